"""What a search has covered: the sizes that it compared, and the code of the compiled function that ran."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.ir import (
    Array,
    Block,
    Dense,
    FloatType,
    Number,
    Operation,
    Role,
    is_float,
    shape_of,
    static_shape,
    storage_of,
)

_MOST_NAMED = 5
_MOST_RUNS_OF_SIZES = 12


class Extent:
    def __init__(self, function: Function, after: Function | None = None) -> None:
        self.function, self.after = function, after
        self.sizes: dict[str, set[int]] = defaultdict(set)
        """Of the dynamic dimensions of each argument."""
        self._dynamic = [(n, x) for n, x in enumerate(function.op.body.arguments) if static_shape(x.type) is None]
        self._ran: set[Block] = set()
        self._repeated: set[Block] = set()
        self._sizeable = self._filled = self._numeric = False
        ops = after.reach.walk() if after else ()
        self._owners = {block: op for op in ops for region in op.regions for block in region}
        self._homes = {op: block for block in self._owners for op in block.operations if op.regions}

    def add(self, inputs: Sequence[Array], outputs: Sequence[Array] | None) -> None:
        """Count an input set that has just been compared. `outputs` are all that the source showed, if known."""
        dynamic = [(value, inputs[position]) for position, value in self._dynamic]
        for value, array in dynamic:
            declared = shape_of(value.type) or (None,) * array.ndim
            self.sizes[value.name].update(size for size, static in zip(array.shape, declared) if static is None)
        self._sizeable |= not dynamic or any(array.size > 1 for _, array in dynamic)
        self._filled = self._filled or not outputs or any(array.size for array in outputs)
        self._numeric = self._numeric or not outputs or any(map(_has_number, outputs))
        if self.after:
            passes = self.after.machine.coverage.passes
            self._ran.update(passes)
            for body in self.after.machine.coverage.loops - self._repeated:
                if body in self._owners and passes[body] > passes[self._homes[self._owners[body]]]:
                    self._repeated.add(body)

    @property
    def never_ran(self) -> list[Operation]:
        """The first operation of each block that did not run, unless it lies in another such block."""
        blocks = self.after.machine.coverage.blocks if self.after and self._ran else ()
        missed = [block for block in self._owners if block in blocks and block not in self._ran and _acts(block)]
        return [block.operations[0] for block in missed if self._homes.get(self._owners[block]) not in missed]

    @property
    def never_repeated(self) -> list[Operation]:
        loops = self.after.machine.coverage.loops & self._ran - self._repeated if self.after else ()
        return [op for block, op in self._owners.items() if block in loops]

    def hollowness(self, refused: bool) -> str | None:
        """Why the comparisons show nothing, although others might. `refused` is whether any input set was skipped."""
        signature = self.function.signature
        if not self._filled:
            fixed = all(0 in (shape_of(type_) or ()) for type_ in self.function.output_types)
            steady = all(isinstance(storage_of(t), FloatType) and static_shape(t) is not None for t in signature.inputs)
            return None if fixed or steady else "every output that was compared was empty"
        if not self._numeric and not any(map(_holds_nan, self.function.reach.walk())):
            return "every output that was compared was NaN"
        if refused and not self._sizeable:
            return "only inputs of at most one element fitted"
        return None

    def notes(self) -> list[str]:
        sizes = "; ".join(f"{name}: {_spans(each)}" for name, each in self.sizes.items() if each)
        lists = {
            "dynamic sizes tried": sizes,
            "compiled code that never ran": listed(map(_place, self.never_ran)),
            "compiled loops that never ran twice": listed(map(_place, self.never_repeated)),
        }
        return [f"{what} in @{self.function.name}: {text}" for what, text in lists.items() if text]

    def json(self) -> dict[str, Any]:
        def places(ops: Iterable[Operation]) -> list[dict[str, Any]]:
            return [{"op": op.spelled, "location": str(op.location) if op.location else None} for op in ops]

        return {
            "function": self.function.name,
            "sizes": {name: sorted(sizes) for name, sizes in self.sizes.items()},
            "never_ran": places(self.never_ran),
            "never_ran_twice": places(self.never_repeated),
        }


def listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:_MOST_NAMED]) + f" and {len(every) - _MOST_NAMED:,} more" * (len(every) > _MOST_NAMED)


def _place(op: Operation) -> str:
    return f"{op.spelled} at {op.location}" if op.location else op.spelled


def _spans(sizes: Iterable[int]) -> str:
    groups = [[size for _, size in run] for _, run in groupby(enumerate(sorted(sizes)), lambda at: at[1] - at[0])]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in groups]
    return ", ".join(texts if len(texts) <= _MOST_RUNS_OF_SIZES else [*texts[:_MOST_RUNS_OF_SIZES], "...", texts[-1]])


def _acts(block: Block) -> bool:
    """Whether it does more than end its region."""
    return any(op.operands or not op.spec or op.spec.role is not Role.YIELD for op in block.operations)


def _has_number(array: Array) -> bool:
    return bool(array.size) and not (is_float(array) and np.isnan(array).all())


def _holds_nan(op: Operation) -> bool:
    """A constant that is not finite may leave the program no other result."""
    numbers = [each for each in op.attributes.values() if isinstance(each, Number | Dense)]
    arrays = [np.asarray(each.value) if isinstance(each, Number) else each.array for each in numbers]
    return any(is_float(array) and not np.isfinite(array).all() for array in arrays)
