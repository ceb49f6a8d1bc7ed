"""Custom syntax of the arith and math dialects, and of the same operations in std."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tosaref.ir import (
    I1,
    I32,
    I64,
    Dense,
    DialectAttribute,
    Number,
    Operation,
    ShapedType,
    TensorType,
    Type,
    Unit,
    VectorType,
)
from tosaref.text.legacy_syntax import printer, syntax
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer

Types: TypeAlias = Sequence[Type]

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip
_PREDICATES = {"cmpi": INTEGER_PREDICATES, "cmpf": _FLOAT_PREDICATES}
_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_UNITS = {"exact": "isExact", "nneg": "nonNeg"}
_FLAGS = {"overflow": "overflowFlags", "fastmath": "fastmath"}


class Form(NamedTuple):
    """What follows the colon: types with `separator` between them, which stand for those of operands and results."""

    separator: str
    counts: tuple[int, ...]
    expand: Callable[[Types, int], tuple[Types, Types]]
    """From the written types and the number of operands."""
    written: Callable[[Types, Types], Types]


def _booleans(type_: Type) -> Type:
    return replace(type_, element=I1) if isinstance(type_, TensorType | VectorType) else I1


_SAME = Form(",", (1,), lambda t, n: ([t[0]] * n, t), lambda ins, outs: outs[:1])
_TWICE = Form(",", (1,), lambda t, n: ([t[0]] * n, [t[0]] * 2), lambda ins, outs: outs[:1])
_TEST = Form(",", (1,), lambda t, n: ([t[0]] * n, [_booleans(t[0])]), lambda ins, outs: ins[:1])
_CARRY = Form(",", (2,), lambda t, n: ([t[0]] * n, t), lambda ins, outs: outs)
_EACH = Form(",", (2,), lambda t, n: (t, t[:1]), lambda ins, outs: ins)
_CAST = Form("to", (2,), lambda t, n: (t[:1], t[1:]), lambda ins, outs: [*ins, *outs])
_SELECT = Form(
    ",",
    (1, 2),
    lambda t, n: ([t[0] if len(t) == 2 else I1, t[-1], t[-1]], t[-1:]),
    lambda ins, outs: [ins[0], *outs] if isinstance(ins[0], ShapedType) else outs,
)

_NAMES = {
    _SAME: {
        "arith": "addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi shrui "
        "maxsi maxui minsi minui addf subf mulf divf remf negf maximumf minimumf maxnumf minnumf maxf minf",
        "math": "abs absf absi acos acosh asin asinh atan atan2 atanh cbrt ceil clampf copysign cos cosh ctlz ctpop "
        "cttz erf erfc exp exp2 expm1 floor fma ipowi log log10 log1p log2 powf round roundeven rsqrt sin sinh sqrt "
        "tan tanh trunc",
        "std": "absf addf addi and ceildivi_signed ceilf copysign divf divi_signed divi_unsigned floordivi_signed "
        "floorf fmaf mulf muli negf or remf remi_signed remi_unsigned shift_left shift_right_signed "
        "shift_right_unsigned subf subi xor",
    },
    _TWICE: {"arith": "mulsi_extended mului_extended", "math": "sincos"},
    _TEST: {"arith": "cmpi cmpf", "math": "isfinite isinf isnan isnormal", "std": "cmpi cmpf"},
    _CARRY: {"arith": "addui_extended"},
    _EACH: {"math": "fpowi"},
    _CAST: {
        "arith": "bitcast convertf extf extsi extui fptosi fptoui index_cast index_castui sitofp truncf trunci uitofp",
        "index": "casts castu",
        "std": "fpext fptosi fptoui fptrunc index_cast sexti sitofp trunci uitofp zexti",
    },
    _SELECT: {"arith": "select", "std": "select"},
}
_FORMS = {
    f"{dialect}.{name}": form
    for form, dialects in _NAMES.items()
    for dialect, names in dialects.items()
    for name in names.split()
}


def _predicates(op: Operation) -> Sequence[str]:
    return _PREDICATES.get(op.name[-4:], ())


def read_case(p: Parser, cases: Sequence[str]) -> int:
    """The number of the keyword that comes next, which old releases put in quotes."""
    start, word = p.pos, p.key()
    return cases.index(word) if word in cases else p.fail(f"expected one of {', '.join(cases)}", start)


def _read_modifiers(p: Parser, op: Operation) -> None:
    while True:
        start, word = p.pos, p.optional_word()
        if word is None:
            return
        if word in _FLAGS and p.peek("<"):
            op.attributes[_FLAGS[word]] = DialectAttribute(f"arith.{word}", p.bracketed().strip())
        elif word in _UNITS:
            op.attributes[_UNITS[word]] = Unit()
        elif word in _MODES:
            op.attributes["roundingmode"] = Number(_MODES.index(word), I32)
        else:
            p.fail("expected ':'", start)


@syntax(*_FORMS)
def _elementwise(p: Parser, op: Operation) -> Types:
    form = _FORMS[op.name]
    if predicates := _predicates(op):
        op.attributes["predicate"] = Number(read_case(p, predicates))
        p.expect(",")
    op.operands = p.operands()
    if op.name == "math.clampf":
        p.expect("to")
        op.operands += p.listed(p.operand, "[]")
    if not p.accept(":"):
        _read_modifiers(p, op)
        p.attribute_dict(op.attributes)
        p.expect(":")
    types = [p.type()]
    if 2 in form.counts and (1 not in form.counts or p.peek(form.separator)):
        p.expect(form.separator)
        types.append(p.type())
    operands, results = form.expand(types, len(op.operands))
    p.declare(op, op.operands, operands)
    return results


def _case_text(op: Operation, name: str, cases: Sequence[str], type_: Type) -> str | None:
    return next((word for n, word in enumerate(cases) if op.attributes.get(name) == Number(n, type_)), None)


def _modifiers(op: Operation) -> dict[str, str]:
    """The text of each attribute that has a keyword, in the order of the syntax."""
    said = {name: word for word, name in _UNITS.items() if op.attributes.get(name) == Unit()}
    if mode := _case_text(op, "roundingmode", _MODES, I32):
        said["roundingmode"] = mode
    for word, name in _FLAGS.items():
        flags = op.attributes.get(name)
        if isinstance(flags, DialectAttribute) and flags.name == f"arith.{word}" and flags.body:
            said[name] = f"{word}<{flags.body}>"
    return said


@printer(*_FORMS)
def _print_elementwise(out: Printer, op: Operation) -> str | None:
    form, signature = _FORMS[op.name], out.signature(op)
    if not op.operands or not op.results or op.regions or op.successors:
        return None
    types = form.written(signature.inputs, signature.results)
    if len(types) not in form.counts:
        return None
    if tuple(map(tuple, form.expand(types, len(op.operands)))) != (signature.inputs, signature.results):
        return None
    operands, said = out.values(op.operands), _modifiers(op)
    modifiers = "".join(f" {text}" for text in said.values())
    if op.name == "math.clampf":
        operands = f"{out.value(op.operands[0])} to [{out.values(op.operands[1:])}]"
    if predicates := _predicates(op):
        if not (predicate := _case_text(op, "predicate", predicates, I64)):
            return None
        operands, said["predicate"] = f"{predicate}, {operands}", predicate
    spelled = (" to " if form is _CAST else ", ").join(map(str, types))
    return f"{op.name} {operands}{modifiers}{out.attribute_dict(op.attributes, said)} : {spelled}"


def _type_of(value: object) -> Type | None:
    return I1 if isinstance(value, bool) else value.type if isinstance(value, Number | Dense) else None


@syntax("arith.constant", "std.constant")
def _constant(p: Parser, op: Operation) -> Types:
    p.attribute_dict(op.attributes)
    start = p.pos
    value = op.attributes["value"] = p.attribute()
    if type_ := _type_of(value):
        return (type_,)
    return (p.type(),) if p.accept(":") else p.fail("expected a number or elements, with a type", start)


@printer("arith.constant", "std.constant")
def _print_constant(out: Printer, op: Operation) -> str | None:
    value = op.attributes.get("value")
    if op.operands or op.regions or [result.type for result in op.results] != [_type_of(value)]:
        return None
    return f"{op.name}{out.attribute_dict(op.attributes, ('value',))} {out.attribute(value)}"


@syntax("std.splat")
def _splat(p: Parser, op: Operation) -> Types:
    op.operands = [p.operand()]
    p.attribute_dict(op.attributes)
    p.expect(":")
    return (p.type(),)
