"""What a source and its compilation call outside themselves, and the worlds in which they are compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tosaref.compare.outputs import slack_of
from tosaref.dialects.func.outside import is_pure, outside_calls
from tosaref.dialects.memref.storage import external_globals
from tosaref.files import Function
from tosaref.ir import (
    INDEX,
    Array,
    Error,
    InconclusiveError,
    MemRefType,
    Operation,
    UnsupportedError,
    element_of,
    shape_of,
)
from tosaref.ir.sinks import SINK, is_placeholder
from tosaref.runtime.world import World, digest

_WORLDS_FOR_FEW_INPUTS = 24
"""Where there are hardly any input sets, the answers must vary within each."""
_HUGE_INDEX = 2**31


class Surroundings:
    def __init__(self, before: Function, after: Function) -> None:
        self.before, self.after = before, after
        symbols = before.machine.symbols
        calls = list(outside_calls(before.reach, symbols))
        self.old, self.new = dict(calls), dict(outside_calls(after.reach, after.machine.symbols))
        self.pure = {label for label, op in calls if is_pure(op, symbols)}
        self.written = {
            (label, n) for label, op in calls for n, x in enumerate(op.operands) if isinstance(x.type, MemRefType)
        }
        self._given = bool(self.written) or any(op.results or op.regions for _, op in calls)
        self._externals = external_globals(before.reach, symbols)
        self.answers = self._given or bool(self._externals)
        self.answers |= any(op.spec and op.spec.made_up for op in before.reach.walk())
        for label, op in self.new.items():
            self._expect_known(label, op)

    def _expect_known(self, label: str, op: Operation) -> None:
        """A compiler may bring in a library call or an operation, whose meaning then matters."""
        if old := self.old.get(label):
            if op.name != SINK and not _same_call(old, op):
                raise InconclusiveError(f"the signature of {label} has changed, so calls cannot be compared").at(op)
        elif op.name == SINK and all(label != other.spelled for other in self.before.module.walk()):
            raise UnsupportedError(f"tosaref lacks these operations: {label}").at(op)
        elif op.name != SINK and getattr(self.before.machine.symbols.get(label[1:]), "regions", None) != [[]]:
            raise UnsupportedError(f"{label} is only declared, so it cannot be run").at(op)

    def worlds(self, inputs: Sequence[Array]) -> Iterator[World]:
        """They follow from the inputs, so a saved case needs nothing more."""
        few = sum(array.size * (1 if array.dtype == bool else 8) for array in inputs) <= 2
        seed = digest(*map(np.asarray, inputs)) if self.answers else 0
        integers = [x[()] for x in map(np.asarray, inputs) if not x.shape and x.dtype.kind in "iu"]
        for n in range(_WORLDS_FOR_FEW_INPUTS if self.answers and few else 1):
            yield World(seed + n, self.pure, self.written, integers)

    @property
    def notes(self) -> list[str]:
        made_up = f"assumed that {', '.join(self.old)} may do anything, and made up small values for what is given back"
        contents = [f"made up small values for {name}, whose contents are not in the file" for name in self._externals]
        return [made_up, *contents] if self._given else contents

    def doubt(self, inputs: Sequence[Array], exact: bool) -> Error | None:
        """Why a difference may be no fault."""
        for label, op in self.old.items():
            if op.name == SINK and label not in self.new and (op.results or not is_placeholder(label)):
                message = f"tosaref lacks these operations: {label}; the compiler removed it, so it may have a meaning"
                return UnsupportedError(message).at(op)
            if op.regions and label.startswith("test."):
                message = f"tosaref lacks these operations: {label}; the compiler may know how its regions run"
                return UnsupportedError(message).at(op)
            if label in self.pure and op.results and not exact:
                return InconclusiveError(f"the outputs differ, but rounding may change what {label} is given").at(op)
        for name in external_globals(self.after.reach, self.after.machine.symbols):
            if name not in self._externals:
                return UnsupportedError(f"the contents of {name} are not in the file")
        return self._doubt_of_bounds(inputs)

    def _doubt_of_bounds(self, inputs: Sequence[Array]) -> Error | None:
        first = next((op for op in self.before.reach.walk() if op.spec and op.spec.slack), None)
        indices = (x for x, type_ in zip(inputs, self.before.signature.inputs) if type_ == INDEX)
        if first and any(abs(int(x)) >= _HUGE_INDEX for x in indices):
            return InconclusiveError("the programs differ, but bounds assume that no index overflows").at(first)
        last = self.before.op.regions[0][-1].operations[-1]
        users = (op for op in self.before.reach.walk() if op is not last and op.name != SINK)
        for bound in (x.owner for user in users for x in user.operands):
            if bound and slack_of(bound):
                return InconclusiveError("the programs differ, but a looser bound would be right too").at(bound)
        return None


def _same_call(old: Operation, new: Operation) -> bool:
    """Whether they take and give the same, if perhaps in a memref for a tensor."""
    forms = [
        [[(element_of(x.type), shape_of(x.type)) for x in values] for values in (op.operands, op.results)]
        for op in (old, new)
    ]
    return forms[0] == forms[1]
