"""Flatbuffers that Arm's tools wrote, and ones that are built here field by field."""

import json
import random
import struct

import flatbuffers
import numpy as np
import pytest
from arm import Model
from command import said

import tosaref
from tosaref.ir import Error, UnsupportedError, UsageError

BOOL, INT4, INT48, FP32 = 1, 2, 6, 7
ADD, ABS, EXP, CONST, IDENTITY, COND_IF, RESHAPE_BLOCK_SCALED = 15, 32, 37, 67, 68, 70, 97
X = np.array([-1, 2], np.float32)


def written(builder, item):
    """A tuple is a table. Its scalars are pairs of a type's name and a value, in a set."""
    if isinstance(item, str | bytes):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    parts = [part if part is None or isinstance(part, set) else written(builder, part) for part in item]
    if isinstance(item, list):
        builder.StartVector(4, len(parts), 4)
        for part in reversed(parts):
            builder.PrependUOffsetTRelative(part)
        return builder.EndVector()
    builder.StartObject(len(parts))
    for slot, part in enumerate(parts):
        if isinstance(part, set):
            [(kind, value)] = part
            getattr(builder, f"Prepend{kind}Slot")(slot, value, None)
        elif part is not None:
            builder.PrependUOffsetTRelativeSlot(slot, part, 0)
    return builder.EndObject()


def tensor(name, shape=(2,), type_=FP32, data=None, variable=False, outside=(0, 0)):
    place = [{("Uint64", number)} for number in outside]
    return name, np.array(shape, np.int32), {("Uint32", type_)}, data, {("Bool", variable)}, None, None, *place


def operator(number, inputs, outputs, location=None, attributes=(), tag=None):
    return {("Uint32", number)}, {("Uint8", tag or number)}, attributes, inputs, outputs, location and (location,)


def graph(operators, tensors, inputs, outputs, version=(1, 0, 0), draft=False):
    builder = flatbuffers.Builder()
    stamp = (*({("Int32", number)} for number in version), {("Bool", draft)})
    builder.Finish(written(builder, (stamp, [("main", [("main", operators, tensors, inputs, outputs)])])), b"TOSA")
    return bytes(builder.Output())


def two_layers(**stamp):
    """The operators are not in the order in which they run."""
    operators = [operator(EXP, ["stem/abs:0"], ["y"], 'loc("head")'), operator(ABS, ["x"], ["stem/abs:0"])]
    return graph(operators, [tensor(name) for name in ("x", "stem/abs:0", "y")], ["x"], ["y"], **stamp)


def constant(*description, **named):
    return graph([operator(CONST, [], ["c"])], [tensor("c", *description, **named)], [], ["c"])


@pytest.fixture(scope="module")
def loop():
    """Doubles its argument three times."""
    f, i, b = "tensor<2xf32>", "tensor<1xi32>", "tensor<1xi1>"
    return Model().serialized(f"""func.func @main(%x: {f}) -> {f} {{
      %n = "tosa.const"() <{{values = dense<3> : {i}}}> : () -> {i}
      %r:2 = "tosa.while_loop"(%x, %n) ({{
      ^bb0(%a: {f}, %k: {i}):
        %zero = "tosa.const"() <{{values = dense<0> : {i}}}> : () -> {i}
        %go = "tosa.greater"(%k, %zero) : ({i}, {i}) -> {b}
        "tosa.yield"(%go) : ({b}) -> ()
      }}, {{
      ^bb0(%a: {f}, %k: {i}):
        %one = "tosa.const"() <{{values = dense<1> : {i}}}> : () -> {i}
        %less = "tosa.sub"(%k, %one) : ({i}, {i}) -> {i}
        %twice = "tosa.add"(%a, %a) : ({f}, {f}) -> {f}
        %held = "tosa.clamp"(%twice) <{{min_val = -5.5 : f32, max_val = 99.0 : f32}}> : ({f}) -> {f}
        "tosa.yield"(%held, %less) : ({f}, {i}) -> ()
      }}) : ({f}, {i}) -> ({f}, {i})
      return %r#0 : {f}
    }}""")


def test_a_loop_runs_from_bytes_and_from_its_texts(loop):
    program = tosaref.load(loop)
    for each in (program, tosaref.parse(str(program)), tosaref.parse(program.source.text)):
        assert each.run(X)[0].tolist() == [-5.5, 16]


def test_places_are_those_of_the_text(loop):
    built = tosaref.load(loop)
    places = [
        [(op.location.line, op.location.column) for op in program.parts[0].walk()]
        for program in (built, tosaref.parse(built.source.text))
    ]
    assert places[0] == places[1]


def test_a_trace_has_the_names_and_locations(tmp_path):
    (tmp_path / "m.tosa").write_bytes(two_layers())
    np.save(tmp_path / "in.npy", X)
    assert said("run", tmp_path / "m.tosa", "-i", f"x={tmp_path / 'in.npy'}", "--trace", tmp_path / "t")[0] == 0
    values = json.loads((tmp_path / "t/index.json").read_text())["values"][1:]
    assert [(v["name"], v["origin"]) for v in values] == [("%stem_abs_0", '"stem/abs:0"'), ("%y", '"head"')]


@pytest.mark.parametrize(
    ("type_", "data", "values"),
    [
        (INT4, b"\x9f\x07", [-1, -7, 7]),
        (BOOL, b"\1\0\1\0\0\0\0\0", [True, False, True]),
        (INT48, b"\xfe" + b"\xff" * 5 + b"\0\0\0\0\0\1", [-2, 2**40]),
    ],
)
def test_packed_constants(type_, data, values):
    assert tosaref.load(constant([len(values)], type_, data)).run()[0].tolist() == values


def test_weights_may_follow_the_buffer():
    data = constant(outside=(1001, 8)).ljust(1001, b"\0") + X.tobytes()
    assert tosaref.load(data).run()[0].tolist() == X.tolist()
    with pytest.raises(UsageError, match="cut off"):
        tosaref.load(data[:-1])


def test_a_variable_is_read_and_written_in_order():
    steps = [(IDENTITY, ["v"], ["old"]), (ADD, ["old", "x"], ["sum"]), (IDENTITY, ["sum"], ["v"]), (ABS, ["v"], ["y"])]
    tensors = [tensor("v", data=struct.pack("<2f", -10, 20), variable=True), *map(tensor, ["old", "x", "sum", "y"])]
    program = tosaref.load(graph([operator(*step) for step in steps], tensors, ["x"], ["old", "y"]))
    assert [output.tolist() for output in program.run(X)] == [[-10, 20], [11, 22]]


@pytest.mark.parametrize("version", [(0, 80, 0), (1, 2, 0), (2, 0, 0)])
def test_another_version_is_refused_by_its_number(version):
    with pytest.raises(UnsupportedError, match=r"TOSA {}\.{}\.{};".format(*version)):
        tosaref.load(two_layers(version=version))


@pytest.mark.parametrize("old", [operator(ADD, ["x", "x"], ["y"], tag=3), operator(28, ["x", "x"], ["y"])])
def test_an_early_draft_is_refused_by_its_number(old):
    with pytest.raises(UnsupportedError, match=r"1\.0\.0d, an early draft"):
        tosaref.load(graph([old], [tensor("x"), tensor("y")], ["x"], ["y"], draft=True))


def test_a_late_draft_may_read_a_variable_by_identity():
    tensors = [tensor("v", data=X.tobytes(), variable=True), tensor("y")]
    data = graph([operator(IDENTITY, ["v"], ["y"], tag=74)], tensors, [], ["y"], draft=True)
    assert tosaref.load(data).run()[0].tolist() == X.tolist()


def test_a_newer_operator_is_unsupported_by_name():
    data = graph(
        [operator(RESHAPE_BLOCK_SCALED, ["x"], ["y"])], [tensor("x"), tensor("y", (), 5)], ["x"], ["y"], (1, 1, 0), True
    )
    [error] = tosaref.load(data).verify()
    assert isinstance(error, UnsupportedError) and "tosa.reshape_block_scaled" in str(error)


def test_a_graph_that_contains_itself_is_refused():
    branch = operator(COND_IF, ["c"], [], attributes=("main", "main"))
    with pytest.raises(UsageError, match="contains itself"):
        tosaref.load(graph([branch], [tensor("c", (1,), BOOL)], ["c"], []))


def test_a_garbled_name_is_damage():
    with pytest.raises(UsageError, match="damaged"):
        tosaref.load(two_layers().replace(b"stem", b"stew", 1))


def test_a_cut_that_takes_more_than_padding_is_bad_usage(loop):
    for length in range(8, len(loop) - 8, 13):
        with pytest.raises(UsageError, match="cut off"):
            tosaref.load(loop[:length])


def test_damage_gives_only_diagnostics(loop):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        data, at = bytearray(loop), rng.randrange(8, len(loop) - 4)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff\xff\xff\x7f", bytes(4)])
        data[at : at + len(patch)] = patch
        try:
            program = tosaref.load(bytes(data))
            assert all(map(str, program.verify())) and program.source.text
        except Error as error:
            refused += isinstance(error, UsageError)
    assert refused > 200


@pytest.mark.parametrize("element", ["f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "bf16"])
def test_narrow_floats_are_unpacked_as_arm_packs_them(element):
    values, type_ = [1.0, -2.0, 0.5, 4.0, 1.5], f"tensor<5x{element}>"
    data = Model().serialized(f"""func.func @main() -> {type_} {{
      %0 = "tosa.const"() <{{values = dense<{values}> : {type_}}}> : () -> {type_}
      return %0 : {type_}
    }}""")
    assert tosaref.load(data).function.op.body.operations[0].get("values").tolist() == values
