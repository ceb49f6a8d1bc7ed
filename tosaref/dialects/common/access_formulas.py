"""Formulas for one defined element at indices that are in bounds. All else is left to the kernels."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation
from tosaref.ir.formulas import FLOATS, Formula, is_plain


def _operands(op: Operation, first: int) -> list[str]:
    return [f"{{{n}}}" for n in range(first, len(op.operands))]


def _place(indices: Sequence[str]) -> tuple[str, str]:
    """The subscript, and the test that no index is negative. One that is too large raises `IndexError`."""
    return f"[({''.join(f'{index}, ' for index in indices)})]", f"({' | '.join(indices) or 0}) >= 0"


def _reachable(memref: str) -> str:
    return f"not ({memref}.odd or (t := {memref}.allocation).forbidden)"


def load(op: Operation, indices: Sequence[str] | None = None, guard: str = "True") -> Formula:
    """By default the indices are the operands after the memref. Other ones may be variables that `guard` sets."""
    place, unsigned = _place(_operands(op, 1) if indices is None else indices)
    view = "data" if op.results[0].type in FLOATS else "integers"
    guard = f"{guard} and {unsigned} and {_reachable('{0}')} and not {{0}}.shadow{place}"
    guard += f" and (not t.loops or {{0}}.touches({place[1:-1]}))"
    return Formula(f"{{r}} = {{0}}.{view}{place}", guard, indexes=True)


def store(op: Operation, indices: Sequence[str] | None = None, guard: str = "True") -> Formula | None:
    if not is_plain(op.operands[0].type):
        return None
    place, unsigned = _place(_operands(op, 2) if indices is None else indices)
    view = "data" if op.operands[0].type in FLOATS else "integers"
    guard = f"{guard} and {unsigned} and {_reachable('{1}')} and not t.constant"
    guard += f" and (not t.loops or {{1}}.writes({place[1:-1]}, {{0}}))"
    return Formula(f"{{1}}.{view}{place} = {{0}}\n{{1}}.shadow{place} = 0", guard, indexes=True)


def extract(op: Operation) -> Formula:
    place, unsigned = _place(_operands(op, 1))
    element = f"{{0}}{place}" if op.results[0].type in FLOATS else f"{{0}}.item({place[1:-1]})"
    return Formula(f"{{r}} = {element}", f"type({{0}}) is np.ndarray and {unsigned}", indexes=True)
