"""`vector.vscale`, and moving a row into or out of a scalable vector."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from tosaref.dialects.common.indexing import part_of, with_part
from tosaref.dialects.common.shaped import expect_same_element
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.dialects.vector.rules import expect_type, sizes_of, vector
from tosaref.dialects.vector.shapes import poison
from tosaref.ir import INDEX, MOVES, Attributes, Number, Operation, Value
from tosaref.ir.scaling import is_scalable, scaled
from tosaref.ir.spec import Scaling
from tosaref.runtime import Kernel, Machine, expect, expect_counts


def _verify_vscale(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    expect_type(op.results[0], INDEX, "the result")


@DIALECT.operation(
    "vector.vscale",
    effect=MOVES,
    verify=_verify_vscale,
    syntax=syntax.VSCALE,
    history=[Scaling(lambda op, vscale: True)],
)
def _vscale(op: Operation, machine: Machine) -> Kernel:
    vscale = np.int64(machine.settings.vscale or 1)
    return lambda: vscale


class Row(Attributes):
    pos: int


def _part_and_whole(op: Operation, inserts: bool) -> Sequence[Value]:
    expect_counts(op, 1 + inserts, 1)
    return op.operands if inserts else (op.results[0], op.operands[0])


def _scale_position(op: Operation, vscale: int, inserts: bool) -> bool:
    """As in `llvm.vector.insert` and `llvm.vector.extract`, the position of a scalable part is scaled with it."""
    part, whole = _part_and_whole(op, inserts)
    expect(is_scalable(whole.type), f"needs a scalable vector, not {whole.type}")
    if isinstance(position := op.attributes.get("pos"), Number) and isinstance(position.value, int):
        op.attributes["pos"] = Number(scaled([position.value], part.type, vscale)[0], position.type)
    return True


def _verify_row(op: Operation, machine: Machine, inserts: bool) -> None:
    part, whole = _part_and_whole(op, inserts)
    expect(len(vector(part, "the part")) == len(vector(whole, "the whole")) == 1, "needs vectors of rank 1")
    expect_same_element(part.type, whole.type)
    expect(Row.of(op).pos % sizes_of(part)[0] == 0, "the position must be a multiple of the length of the part")
    if inserts:
        expect_type(op.results[0], whole.type, "the result")


def _move_row(op: Operation, machine: Machine, inserts: bool) -> Kernel:
    (length,), (limit,) = map(sizes_of, _part_and_whole(op, inserts))
    start = Row.of(op).pos
    if not 0 <= start <= limit - length:
        outside = poison(machine, op, f"poison (a part outside the {limit} elements)", sizes_of(op.results[0]))
        return lambda *operands: outside
    index = (slice(start, start + length),)
    if inserts:
        return lambda part, whole: with_part(whole, index, part)
    return lambda whole: part_of(whole, index)


for _name, _inserts in (("insert", True), ("extract", False)):
    DIALECT.operation(
        f"vector.scalable.{_name}",
        effect=MOVES,
        verify=partial(_verify_row, inserts=_inserts),
        syntax=syntax.SCALABLE_INSERT if _inserts else syntax.SCALABLE_EXTRACT,
        attributes=Row,
        history=[Scaling(partial(_scale_position, inserts=_inserts))],
    )(partial(_move_row, inserts=_inserts))
