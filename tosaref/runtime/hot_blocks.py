"""Writes a block that runs often as one Python function, with its scalars in local variables.

A step with a formula is inlined, and any other calls its kernel. At a value that formulas cannot take, such as poison
or a whole array of lanes, the function hands its variables back, and the plain loop over steps goes on from there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import index
from textwrap import indent
from typing import TYPE_CHECKING, Any

import numpy as np

from tosaref.ir import I1, Error, Kernel, MemRefType, TensorType, Value, dtype_of
from tosaref.ir.formulas import FLOATS, WIDTHS, Formula, is_plain
from tosaref.runtime.cells import Cells
from tosaref.runtime.coverage import is_comparison
from tosaref.runtime.kernels import attributed
from tosaref.runtime.purity import captured_by
from tosaref.runtime.values import MemRef

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine
    from tosaref.runtime.steps import Plan, Step, Values

Compiled = Callable[["Values", Sequence[Any]], Any]
"""From the machine's values and the block's arguments to its outcome, or to the number of the step to go on from."""

CompiledLoop = Callable[["Values", Iterator[int], Sequence[Any]], tuple[int | None, int, Sequence[Any]] | None]
"""From the values, the counter's points and what is carried to the number of the step to go on from, or None at the
end, with the last point and what is carried. It gives None if it cannot start."""

_NAMES = {"Error": Error, "MemRef": MemRef, "np": np, "index": index}
_BLOCK = """\
def run(values, arguments):
    try:
{body}
        return {outcome}
    except Unusual as unusual:
        return hand_back(unusual, locals(), values)
"""
_LOOP = """\
def run(values, points, arguments):
    try:
{before}
        passed = point = 0
    except Unusual:
        return None
    try:
      for point in points:
        spend({steps})
        passed += 1
        charge({work})
{body}
        arguments = {outcome}
    except Unusual as unusual:
        return hand_back(unusual, locals(), values), point, arguments
    finally:
        if passed:
            passes[block] += passed
    return None, point, arguments
"""


class _UnusualError(Exception):
    """The step of this number cannot have its formula. `results` are those of the step before, as its kernel gave."""

    def __init__(self, number: int, results: Iterable[tuple[Value, Any]] = ()) -> None:
        self.number, self.results = number, results


def compiled(plan: Plan, machine: Machine) -> Compiled | None:
    """The function, if it would gain anything."""
    return _Writer(plan, machine, False).function(_BLOCK) if _gains(plan) else None


def compiled_loop(plan: Plan, steps: int, machine: Machine) -> CompiledLoop | None:
    """Likewise for all turns through a block whose first argument is a counter. Each turn spends `steps`."""
    if not _gains(plan) or WIDTHS.get(plan.block.arguments[0].type, 1) == 1:
        return None
    writer, budget = _Writer(plan, machine, True), machine.budget
    writer.names.update(spend=budget.spend, charge=budget.charge, passes=machine.coverage.passes, block=plan.block)
    return writer.function(_LOOP, steps=steps, work=plan.work)


def _gains(plan: Plan) -> bool:
    return any(map(_formula, plan.steps)) and not any(step.parts for step in plan.steps)


def _formula(step: Step) -> Formula | None:
    spec = step.op.spec
    if not spec or not spec.formula or len(step.results) > 1 or not all(is_plain(v.type) for v in step.results):
        return None
    known = all(is_plain(v.type) or isinstance(v.type, MemRefType | TensorType) for v in step.operands)
    return spec.formula(step.op) if known else None


class _Writer:
    """A value is `held` as kernels take it, `bare` as formulas do, or both. Each is made when it is first needed."""

    def __init__(self, plan: Plan, machine: Machine, loops: bool) -> None:
        self.plan, self.known, self.coverage = plan, machine.constants.known, machine.coverage
        self.lines: list[str] = []
        self.before = [] if loops else self.lines
        """The lines for values from outside, which a loop runs only once."""
        self.names: dict[str, Any] = {"Unusual": _UnusualError, **_NAMES}
        self.held: dict[Value, str] = {}
        self.bare: dict[Value, str] = {plan.block.arguments[0]: "point"} if loops else {}
        self.positions = {value: n for n, value in enumerate(plan.block.arguments[loops:])}
        self.own = {*plan.block.arguments, *(value for step in plan.steps for value in step.results)}
        self.made: dict[Value, tuple[str, Kernel]] = {}
        """The variable in which each result is made, and the function from that to what kernels take."""
        self.seen_outside = {value for op in plan.block.operations for value in captured_by(op)}
        self.seen_outside.update(*(op.operands for op in plan.block.operations if op.regions))

    def function(self, frame: str, **numbers: int) -> Kernel:
        plan = self.plan
        self.store([*plan.block.arguments, *plan.constants])
        for number, step in enumerate(plan.steps):
            self.step(number, step)
        given = "".join(f"{self.as_held(value)}, " for value in (plan.last.operands if plan.last else ()))
        outcome = f"{self.named(plan.branch) if plan.branch else ''}({given})"
        before, body = (indent("\n".join(lines), " " * 8) for lines in (self.before, self.lines))
        source = frame.format(before=before, body=body, outcome=outcome, **numbers)
        self.names["hand_back"] = _handing_back(plan, self.made)
        exec(compile(source, "<block>", "exec"), self.names)  # The source has only our own names, and integers.
        run: Kernel = self.names["run"]
        return run

    def write(self, value: Value, text: str) -> None:
        (self.lines if value in self.own else self.before).append(text)

    def named(self, thing: Any) -> str:
        name = f"g{len(self.names)}"
        self.names[name] = thing
        return name

    def is_stored(self, value: Value) -> bool:
        """Whether a region or another block looks for it among the machine's values."""
        return value in self.seen_outside or value in self.plan.shared

    def store(self, values: Iterable[Value]) -> None:
        for value in filter(self.is_stored, values):
            self.write(value, f"values[{self.named(value)}] = {self.as_held(value)}")

    def boxing(self, value: Value) -> str:
        """An expression for the value as kernels take it, which needs no new variable."""
        if value in self.held:
            return self.held[value]
        if value in self.known:
            return self.named(self.known[value])
        if value in self.bare and value.type == I1:
            return f"(np.True_ if {self.bare[value]} else np.False_)"
        if value in self.bare:
            # NumPy's constructors take five times as long as an operation on a zero.
            return f"({self.named(dtype_of(value.type).type(0))} | {self.bare[value]})"
        return f"arguments[{self.positions[value]}]" if value in self.positions else f"values[{self.named(value)}]"

    def as_held(self, value: Value) -> str:
        if value not in self.held and value not in self.known:
            self.write(value, f"h{len(self.held)} = {self.boxing(value)}")
            self.held[value] = f"h{len(self.held)}"
        return self.boxing(value)

    def as_bare(self, value: Value, number: int) -> str:
        type_ = value.type
        if value in self.bare:
            return self.bare[value]
        if isinstance(type_, TensorType):
            return self.as_held(value)
        dtype = dtype_of(type_)
        known: Any = self.known.get(value)
        if type(known) is dtype.type:
            return f"({known.item()!r})" if type_ in WIDTHS else self.named(known)
        held, name = self.as_held(value), f"b{len(self.bare)}"
        if isinstance(type_, MemRefType):
            usual = f"{held}.cells if type({held}) is MemRef else None"
            self.write(value, f"{name} = {usual}\nif {name} is None or {name}.dtype is not {self.named(dtype)}:")
            self.write(value, f"    {name} = {self.named(_cells)}({held}, {self.named(dtype)}, {number})")
        else:
            usual = held if type_ in FLOATS else f"{'bool' if dtype.kind == 'b' else 'index'}({held})"
            scalar = self.named(dtype.type)
            other = f"{self.named(_bare)}({held}, {scalar}, {number})"
            self.write(value, f"{name} = {usual} if type({held}) is {scalar} else {other}")
        self.bare[value] = name
        return name

    def step(self, number: int, step: Step) -> None:
        if formula := _formula(step):
            self.inline(number, step, formula)
        else:
            self.call(step)
        self.store(step.results)
        for value in self.plan.unused[number]:
            if self.is_stored(value):
                self.lines.append(f"del values[{self.named(value)}]")
            if not is_plain(value.type):
                self.lines.append(f"del {self.held[value]}")

    def call(self, step: Step) -> None:
        call = f"{self.named(step.kernel)}({', '.join(map(self.as_held, step.operands))})"
        for value in step.results:
            self.held[value] = f"h{len(self.held)}"
            self.made[value] = self.held[value], lambda held: held
        targets = ", ".join(self.held[value] for value in step.results)
        self.lines.append(f"try: {targets + ' = ' if targets else ''}{call}")
        self.lines.append(f"except Error as error: error.at({self.named(step.op)}); raise")

    def inline(self, number: int, step: Step, formula: Formula) -> None:
        operands = [self.as_bare(value, number) for value in step.operands]
        result = f"b{len(self.bare)}"
        text, guard = (template.format(*operands, r=result) for template in (formula.statements, formula.guard))
        if is_comparison(step.op):
            coverage = self.named(self.coverage)
            unwatched = f"({coverage}.meetings is None or {coverage}.has_met({self.named(step.op)}))"
            guard = f"{unwatched} and ({guard})" if guard else unwatched
        slowly = f"{self.named(_by_kernel(step, number))}({', '.join(map(self.boxing, step.operands))})"
        slowly = f"{result} = {slowly}" if step.results else slowly
        if formula.indexes:
            text = f"if not ({guard}): raise IndexError\n{text}"
            text = f"try:\n{indent(text, '    ')}\nexcept IndexError:\n    {slowly}"
        elif guard:
            text = f"if {guard}:\n{indent(text, '    ')}\nelse:\n    {slowly}"
        self.lines.append(text)
        for value in step.results:
            self.bare[value], self.made[value] = result, (result, dtype_of(value.type).type)
            if value.type in FLOATS:
                self.held[value] = result


def _cells(memref: Any, dtype: np.dtype[Any], number: int) -> Cells:
    if type(memref) is not MemRef or memref.data.dtype != dtype:
        raise _UnusualError(number)
    cells = memref.cells = memref.cells or Cells(memref)
    return cells


def _bare(value: Any, scalar: type, number: int, results: Iterable[tuple[Value, Any]] = ()) -> Any:
    if type(value) is np.ndarray and not value.ndim:
        value = value[()]
    if type(value) is not scalar:
        raise _UnusualError(number, results)
    return value if isinstance(value, np.floating) else value.item()  # type: ignore[attr-defined]


def _by_kernel(step: Step, number: int) -> Kernel:
    """What stands in for a formula whose guard fails."""
    kernel = attributed(step.op, step.kernel)
    if not step.results:
        return kernel
    value, scalar = step.results[0], dtype_of(step.results[0].type).type
    return lambda *operands: _bare(result := kernel(*operands), scalar, number + 1, [(value, result)])


def _handing_back(plan: Plan, made: dict[Value, tuple[str, Kernel]]) -> Kernel:
    def hand_back(unusual: _UnusualError, variables: dict[str, Any], values: Values) -> int:
        for step in plan.steps[: unusual.number]:
            for value in step.results:
                name, held = made[value]
                if name in variables:
                    values[value] = held(variables[name])
        values.update(unusual.results)
        return unusual.number

    return hand_back
