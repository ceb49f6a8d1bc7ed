"""Declarations, the binding of attributes, and plug-ins."""

import sys
from typing import Literal

import pytest
from command import said, written
from tools import mlir_opt

import tosaref
from tosaref.ir import I32, DenseArray, Number, Operation, OpSpec, Unit
from tosaref.plugin import EXACT, Attributes, Dialect, IllegalError, UnsupportedError


class Window(Attributes):
    size: int
    pad: tuple[int, int] = (0, 0)
    mode: Literal["wrap", "clip"] = "wrap"
    global_: bool = False
    without_effect = ("alignment",)


def bind(**attributes):
    op = Operation("toy.window", attributes=attributes)
    Window.expect_known(op)
    return Window.of(op)


def test_attributes_are_bound_to_typed_fields_with_their_defaults():
    assert bind(size=Number(3), alignment=Number(8)) == Window(size=3, pad=(0, 0), mode="wrap", global_=False)
    given = {"size": Number(3), "pad": DenseArray((1, 2), I32), "mode": Number(1), "global": Unit()}
    assert bind(**given) == Window(size=3, pad=(1, 2), mode="clip", global_=True)


@pytest.mark.parametrize(
    ("attributes", "error", "words"),
    [
        ({}, IllegalError, "needs the attribute 'size'"),
        ({"size": "3"}, IllegalError, "'size' must be an integer"),
        ({"size": Number(3), "pad": DenseArray((1,), I32)}, IllegalError, "'pad' must be a list of 2"),
        ({"size": Number(3), "mode": "mirror"}, UnsupportedError, "mirror of the attribute 'mode'"),
        ({"size": Number(3), "saturate": Unit()}, UnsupportedError, "'saturate'"),
    ],
)
def test_what_does_not_bind_is_refused_by_name(attributes, error, words):
    with pytest.raises(error, match=words):
        bind(**attributes)


@pytest.mark.parametrize("effect", [{}, {"effect": None}])
def test_an_omitted_effect_fails_at_registration(effect):
    with pytest.raises(TypeError, match="effect"):
        Dialect("toy").operation("toy.same", verify=print, **effect)(print)


def test_an_operation_cannot_be_declared_twice():
    dialect = Dialect("toy")
    dialect.add(OpSpec(name="toy.same", effect=EXACT, verify=print))
    with pytest.raises(ValueError, match="declared twice"):
        dialect.add(OpSpec(name="toy.same", effect=EXACT, verify=print))


PLUGIN = """
from tosaref.plugin import EXACT, Attributes, Dialect

DIALECT = Dialect("toy")

class Scale(Attributes):
    by: int

@DIALECT.operation("toy.scale", effect=EXACT, attributes=Scale, verify=lambda op, machine: Scale.of(op))
def scale(op, machine):
    by = Scale.of(op).by
    return lambda x: x * by
"""
CUSTOM = "func.func @main(%x: i8) -> i8 {{\n  %0 = {}\n  return %0 : i8\n}}"
GENERIC = """"func.func"() <{{function_type = (i8) -> i8, sym_name = "main"}}> ({{
^bb0(%x: i8):
  %0 = {}
  "func.return"(%0) : (i8) -> ()
}}) : () -> ()"""
DOUBLED = CUSTOM.format("arith.addi %x, %x : i8")


def scaled(attributes, function=CUSTOM):
    return function.format(f'"toy.scale"(%x) {attributes} : (i8) -> i8')


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source=PLUGIN):
        record = tmp_path / "toy_dialect-1.dist-info"
        record.mkdir()
        (record / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-dialect\nVersion: 1\n")
        (record / "entry_points.txt").write_text("[tosaref.dialects]\ntoy = toy_dialect:DIALECT\n")
        (tmp_path / "toy_dialect.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("toy_dialect", None)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (scaled("{by = 2}"), "ok"),
        (scaled("{by = 3}"), "mismatch"),
        (scaled("{by = 2, toy.note}"), "ok"),
        (scaled("{by = 2, saturate}"), "unsupported"),
        (scaled("<{by = 2, saturate}>"), "unsupported"),
        (scaled("<{by = 2}> {note}"), "ok"),
        (scaled("{by = 2, note}", GENERIC), "ok"),
        (scaled("<{by = 2, saturate}>", GENERIC), "unsupported"),
        (GENERIC.replace("main", "other").format("arith.addi %x, %x : i8") + scaled("{by = 2, new}"), "unsupported"),
    ],
)
def test_a_plug_in_is_found_and_only_discardable_attributes_are_passed_over(install, tmp_path, after, verdict):
    install()
    _, text = said("diff", *written(tmp_path, before=DOUBLED, after=after), "--entry", "main", "--runs", 8)
    assert text.startswith(f"{verdict}:"), text


def test_an_operation_is_unsupported_without_its_plug_in(tmp_path):
    status, text = said("verify", *written(tmp_path, program=scaled("{by = 2}")))
    assert status == 5 and "toy.scale" in text


def test_a_plug_in_that_cannot_be_loaded_is_named(install, tmp_path):
    install(PLUGIN.replace("effect=EXACT, ", ""))
    status, text = said("verify", *written(tmp_path, program=scaled("{by = 2}")))
    assert status == 2 and "toy_dialect:DIALECT" in text and "effect" in text


@pytest.mark.parametrize("attributes", ["<{by = true}> {note}", "<{by = true}>", "{by = true}"])
def test_properties_are_printed_apart_where_they_were_read_so(attributes):
    assert f'"toy.scale"(%x) {attributes} :' in str(tosaref.parse(scaled(attributes, GENERIC)))


def test_a_compiler_from_before_properties_gets_one_dictionary(tmp_path):
    [program] = written(tmp_path, program=GENERIC.format('"arith.addi"(%x, %x) : (i8, i8) -> i8'))
    status, text = said("diff", program, "--opt", mlir_opt(16), "--pipeline", "cse", "--runs", 2)
    assert status == 0, text
