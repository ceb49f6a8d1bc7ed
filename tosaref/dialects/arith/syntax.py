"""Custom syntax of operations on scalars, which math and index share with arith."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias, get_args

from tosaref.dialects.arith.flags import FloatPredicate, IntegerPredicate, ModeName
from tosaref.ir import (
    I1,
    I32,
    I64,
    Dense,
    DialectAttribute,
    Number,
    Operation,
    ShapedType,
    Syntax,
    TensorType,
    Type,
    Unit,
    VectorType,
)
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer

Types: TypeAlias = Sequence[Type]

INTEGER_PREDICATES, _MODES = get_args(IntegerPredicate), get_args(ModeName)
_UNITS = {"exact": "isExact", "nneg": "nonNeg"}
_FLAGS = {"overflow": "overflowFlags", "fastmath": "fastmath"}


class Form(NamedTuple):
    """What follows the colon: types with `separator` between them, which stand for those of operands and results."""

    separator: str
    counts: tuple[int, ...]
    expand: Callable[[Types, int], tuple[Types, Types]]
    """From the written types and the number of operands."""
    written: Callable[[Types, Types], Types]
    predicates: Sequence[str] = ()
    """One of them comes before the operands."""
    bounded: bool = False
    """The operands are written `%x to [%low, %high]`."""


def _booleans(type_: Type) -> Type:
    return replace(type_, element=I1) if isinstance(type_, TensorType | VectorType) else I1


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


def _elementwise(form: Form, p: Parser, op: Operation) -> Types:
    if predicates := form.predicates:
        op.attributes["predicate"] = Number(read_case(p, predicates))
        p.expect(",")
    op.operands = p.operands()
    if form.bounded:
        p.expect("to")
        op.operands += p.listed(p.operand, "[]")
    if not p.accept(":"):
        _read_modifiers(p, op)
        p.attribute_dict(op.attributes)
        p.expect(":")
    types = [p.type()]
    if 3 in form.counts:
        p.expect(",")
        types.append(p.type())
    if max(form.counts) > 1 and (1 not in form.counts or p.peek(form.separator)):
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


def _print_elementwise(form: Form, out: Printer, op: Operation) -> str | None:
    signature = out.signature(op)
    if not op.operands or not op.results or op.regions or op.successors:
        return None
    types = form.written(signature.inputs, signature.results)
    if len(types) not in form.counts:
        return None
    if tuple(map(tuple, form.expand(types, len(op.operands)))) != (signature.inputs, signature.results):
        return None
    operands, said = out.values(op.operands), _modifiers(op)
    modifiers = "".join(f" {text}" for text in said.values())
    if form.bounded:
        operands = f"{out.value(op.operands[0])} to [{out.values(op.operands[1:])}]"
    if predicates := form.predicates:
        if not (predicate := _case_text(op, "predicate", predicates, I64)):
            return None
        operands, said["predicate"] = f"{predicate}, {operands}", predicate
    spelled = ", ".join(map(str, types))
    if form.separator == "to":
        spelled = f"{', '.join(map(str, types[:-1]))} to {types[-1]}"
    return f"{op.name} {operands}{modifiers}{out.attribute_dict(op.attributes, said)} : {spelled}"


def _type_of(value: object) -> Type | None:
    return I1 if isinstance(value, bool) else value.type if isinstance(value, Number | Dense) else None


def _constant(p: Parser, op: Operation) -> Types:
    p.attribute_dict(op.attributes)
    start = p.pos
    value = op.attributes["value"] = p.attribute()
    if type_ := _type_of(value):
        return (type_,)
    return (p.type(),) if p.accept(":") else p.fail("expected a number or elements, with a type", start)


def _print_constant(out: Printer, op: Operation) -> str | None:
    value = op.attributes.get("value")
    if op.operands or op.regions or [result.type for result in op.results] != [_type_of(value)]:
        return None
    return f"{op.name}{out.attribute_dict(op.attributes, ('value',))} {out.attribute(value)}"


def _splat(p: Parser, op: Operation) -> Types:
    op.operands = [p.operand()]
    p.attribute_dict(op.attributes)
    p.expect(":")
    return (p.type(),)


def syntax_of(form: Form) -> Syntax:
    return Syntax(partial(_elementwise, form), partial(_print_elementwise, form))


_SAME = Form(",", (1,), lambda t, n: ([t[0]] * n, t), lambda ins, outs: outs[:1])
_TEST = Form(",", (1,), lambda t, n: ([t[0]] * n, [_booleans(t[0])]), lambda ins, outs: ins[:1])

SAME, CLAMP, TEST = syntax_of(_SAME), syntax_of(_SAME._replace(bounded=True)), syntax_of(_TEST)
CMPI = syntax_of(_TEST._replace(predicates=INTEGER_PREDICATES))
CMPF = syntax_of(_TEST._replace(predicates=get_args(FloatPredicate)))
TWICE = syntax_of(Form(",", (1,), lambda t, n: ([t[0]] * n, [t[0]] * 2), lambda ins, outs: outs[:1]))
CARRY = syntax_of(Form(",", (2,), lambda t, n: ([t[0]] * n, t), lambda ins, outs: outs))
EACH = syntax_of(Form(",", (2,), lambda t, n: (t, t[:1]), lambda ins, outs: ins))
CAST = syntax_of(Form("to", (2,), lambda t, n: (t[:1], t[1:]), lambda ins, outs: [*ins, *outs]))
SCALED = syntax_of(Form("to", (3,), lambda t, n: (t[:2], t[2:]), lambda ins, outs: [*ins, *outs]))
SELECT = syntax_of(
    Form(
        ",",
        (1, 2),
        lambda t, n: ([t[0] if len(t) == 2 else I1, t[-1], t[-1]], t[-1:]),
        lambda ins, outs: [ins[0], *outs] if isinstance(ins[0], ShapedType) else outs,
    )
)
CONSTANT, SPLAT = Syntax(_constant, _print_constant), Syntax(_splat)
