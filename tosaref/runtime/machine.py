"""The loop over operations."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import cache
from math import gcd, prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tosaref.ir import (
    Array,
    Attribute,
    Block,
    Cause,
    Error,
    IllegalError,
    InconclusiveError,
    Kernel,
    LimitError,
    Operation,
    Region,
    Registry,
    ShapedType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Value,
    dtype_of,
    static_shape,
)
from tosaref.runtime.blocks import Repeated, prepared, repeated
from tosaref.runtime.budget import Budget, steps_of
from tosaref.runtime.collector import building
from tosaref.runtime.constants import Constants
from tosaref.runtime.coverage import Coverage, is_comparison
from tosaref.runtime.disputes import Disputes
from tosaref.runtime.kernels import Jump
from tosaref.runtime.observations import Observation, snapshot
from tosaref.runtime.races import UNWATCHED
from tosaref.runtime.settings import HIGHEST_RANK, Settings
from tosaref.runtime.shadows import HANDLE, PARTLY_UNINITIALISED, UNINITIALISED, Causes, Undefined
from tosaref.runtime.symbols import Symbols
from tosaref.runtime.values import MemRef, Shadowed
from tosaref.runtime.work import ELEMENTS_PER_UNIT, is_measured, measured, share_of
from tosaref.runtime.world import World

if TYPE_CHECKING:
    from tosaref.terms import Algebra

Observer: TypeAlias = Callable[[Operation, Kernel], Kernel]
"""Given an operation and its kernel, gives the kernel to run instead: the same, or one that also looks at values."""

STEPS_PER_OBSERVATION, SHOWN_ELEMENTS_PER_STEP = 20, 4
"""An observation is kept and compared, so the budget bounds the memory that they take too."""
_WORK_PER_OBSERVATION, _WORK_PER_SHOWN_VALUE = 8, 3


class Machine:
    """Runs the functions of one verified module. Operations are prepared on first use and kept for later runs."""

    weight = 1
    """How many times the work of a plain run one of its runs takes."""
    stepwise = False
    """Whether a reduction must go through the kernels of its body at each step."""
    algebra: Algebra
    """Only a machine that runs on terms has one, and only that prepares an operation's `on_terms`."""

    def __init__(
        self,
        module: Operation,
        registry: Registry,
        settings: Settings,
        observer: Observer | None = None,
        symbols: Symbols | None = None,
    ) -> None:
        self.module, self.registry, self.settings, self.observer = module, registry, settings, observer
        self.symbols = Symbols(module) if symbols is None else symbols
        self.notes: dict[str, None] = {}
        self.values: dict[Value, Any] = {}
        """The values of the function that is running."""
        self.state: dict[Any, Any] = {}
        """What kernels keep for the length of one run: variables, globals."""
        self.observations: list[Observation] = []
        """What the last run has shown, in order."""
        self.world: World | None = None
        """What answers calls to the outside. Only a comparison makes one up."""
        self.parallel = 0
        """How many parallel loops are open."""
        self.budget = Budget(settings.limits.loop_steps)
        self.budget.weight = self.weight
        self.coverage = Coverage()
        self.causes = Causes()
        self.disputes = Disputes()
        self.constants = Constants()
        self._functions: dict[Operation, Kernel] = {}
        self.scopes = 0
        """How many scopes of stack allocation are open."""
        self._depth = 0
        self._deferred: Error | None = None

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        self.notes[text] = None

    def observe(self, op: Operation, label: str, values: Sequence[Any]) -> None:
        """Record that `op` shows these values, which are its operands, to the outside."""
        shown, types = tuple(map(snapshot, values)), [operand.type for operand in op.operands]
        self.budget.spend(STEPS_PER_OBSERVATION + sum(prod(x.shape) for x in shown) // SHOWN_ELEMENTS_PER_STEP)
        self.budget.charge(_WORK_PER_OBSERVATION + _WORK_PER_SHOWN_VALUE * len(shown))
        self.observations.append(Observation(op, label, shown, types, not self.parallel))

    def defer(self, error: Error) -> None:
        """Raise `error` at the end of this run, unless another ends it first."""
        self._deferred = self._deferred or error

    def run(self, function: Operation, arguments: Sequence[Any], again: bool = False) -> Sequence[Any]:
        """Call a function from a fresh state, or `again` from the state that the last run left."""
        if not again:
            self.state, self._deferred, self.observations, self.parallel = {}, None, [], 0
        self.budget.share = share_of(function)
        with np.errstate(all="ignore"), self.budget:
            results = self.call(function, arguments)
        if self._deferred:
            raise self._deferred
        return results

    def call(self, function: Operation, arguments: Sequence[Any]) -> Sequence[Any]:
        """Call a function in a scope of its own."""
        if function not in self._functions:
            if not function.regions[0]:
                raise UnsupportedError(f"@{function.get('sym_name')} is only declared, so it cannot be run")
            with building():
                self._functions[function] = self.region(function.regions[0])
        if self._depth >= self.settings.limits.nesting:
            raise LimitError(f"calls nest deeper than the limit of {self._depth}; raise it with --max-nesting")
        outer, self.values = self.values, {}
        self._depth += 1
        try:
            return self.in_scope(function, self._functions[function], *arguments)
        finally:
            self.values = outer
            self._depth -= 1

    def in_scope(self, op: Operation, body: Kernel, *arguments: Any) -> Sequence[Any]:
        """Run a region whose end frees what it allocates on the stack. Only its results can outlive it."""
        self.scopes += 1
        try:
            results: Sequence[Any] = body(*arguments)
        finally:
            self.scopes -= 1
        for result in results:
            if type(result) is MemRef and result.allocation.scope > self.scopes and not result.allocation.forbidden:
                place = f" at {op.location}" if op.location else ""
                result.allocation.forbidden = f"was on the stack, and was freed by {op.spelled}{place}"
        return results

    def kernel(self, op: Operation) -> Kernel:
        """Prepare one operation."""
        try:
            prepare = self.registry[op.name].prepare
            if prepare is None:
                raise IllegalError("cannot stand here")
            for result in op.results:
                if isinstance(result.type, ShapedType) and (shape := result.type.shape):
                    self.reserve(static_shape(result.type) or [0] * len(shape), dtype_of(result.type))
            kernel = prepare(op, self)
        except Error as error:
            error.at(op)
            raise
        return self.observer(op, kernel) if self.observer else kernel

    def borrow(self, user: Operation, name: str, operands: Sequence[Type], result: Type, **extra: Attribute) -> Kernel:
        """The kernel of another operation, for one that is defined in its terms. Faults are attributed to `user`."""
        op = Operation.build(name, map(Value, operands), [result], extra, location=user.location)
        op.old_name = user.spelled
        op.spec = self.registry[name]
        prepare = op.spec.prepare
        assert prepare
        return prepare(op, self)

    def region(self, region: Region) -> Kernel:
        """Prepare a region: a function from its arguments to the operands of the terminator that ends it."""
        self.coverage.blocks.update(dict.fromkeys(region))
        if len(region) == 1 and not (region[0].operations and region[0].operations[-1].successors):
            return self.block(region[0])
        shared = {value for block in region for value in _used_from_outside(block)}
        eager = (block for block in region if self.observer or block is region[0] or not _can_wait(block))
        blocks = {block: self.block(block, shared) for block in eager}
        costs = cache(steps_of)

        def run(*arguments: Any) -> Any:
            outcome = blocks[region[0]](*arguments)
            while type(outcome) is Jump:
                if outcome.block not in blocks:
                    blocks[outcome.block] = self.block(outcome.block, shared)
                self.budget.spend(costs(outcome.block))
                outcome = blocks[outcome.block](*outcome.arguments)
            return outcome

        return run

    def block(self, block: Block, shared: Container[Value] = ()) -> Kernel:
        """Prepare a block. Each result is dropped after its last use, unless it is `shared` with other blocks."""
        return prepared(block, shared, self)

    def loop(self, body: Block, steps: int) -> Repeated:
        """Prepare the turns through a body that takes a counter and then what it carries. Each spends `steps`."""
        self.coverage.blocks[body] = None
        self.coverage.loops.add(body)
        return repeated(body, steps, self)

    def constant(self, value: Value) -> Any:
        """What an operand of an operation that is being prepared holds in every run, or None. It may be `Shadowed`.

        An observer may change any value, so a machine that has one knows none.
        """
        return self.constants.known.get(value)

    def quietly(self, action: Callable[[], Any], values: dict[Value, Any], work: int) -> Any:
        """The outcome of an action that leaves no trace on the run. It is None after a fault, a note or much work."""
        before = self.values, self.state, self.notes, self._deferred, self.parallel
        self.values, self.state, self.notes, self._deferred = values, {}, {}, None
        try:
            with np.errstate(all="ignore"), self.budget.aside(work):
                outcome = action()
            return None if self.notes or self._deferred or UNWATCHED in self.state else outcome
        except Error:
            return None
        finally:
            self.values, self.state, self.notes, self._deferred, self.parallel = before

    def counted(self, op: Operation) -> Kernel:
        """The kernel of an operation in a block, which also serves coverage and the count of work."""
        kernel = self.kernel(op)
        if is_comparison(op):
            kernel = self.coverage.probed(op, kernel)
        return measured(op, kernel, self.budget.charge) if is_measured(op) else kernel

    def reserve(self, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
        """Refuse an array beyond the limit, before it is allocated. Results of static shape are checked already."""
        if len(shape) > HIGHEST_RANK:
            raise LimitError(f"a tensor has rank {len(shape)}, more than the limit of {HIGHEST_RANK}")
        size, limit = prod(map(int, shape)) * dtype.itemsize, self.settings.limits.tensor_bytes
        # NumPy needs strides even for an array with no elements, and an operator may widen them.
        if not size and prod(filter(None, map(int, shape))) > 2**56:
            raise LimitError(f"the shape {list(map(int, shape))} is beyond what an array can hold")
        if size > limit:
            raise LimitError(
                f"a tensor of shape {list(map(int, shape))} takes {size:,} bytes, more than the limit of {limit:,}; "
                "raise it with --max-tensor-bytes"
            )
        self.budget.afford(size // ELEMENTS_PER_UNIT)

    def cause(self, op: Operation, what: str) -> Array:
        """The handle for elements that `op` leaves undefined. `what` is like "poison (shift too far)"."""
        return self.causes.handle(Undefined(op, what))

    def regrouped(self, op: Operation, causes: Array, old: int, new: int) -> Array:
        """The flat causes of elements of `new` bits, which `op` makes of elements of `old` bits, lowest first.

        Poison in one piece spreads to the element. An uninitialised piece spoils only its own bits, which may be
        dropped later, so such an element is neither defined nor undefined.
        """
        if old == new:
            return causes.reshape(-1)
        unit = gcd(old, new)
        pieces = np.repeat(causes, old // unit).reshape(-1, new // unit)
        whole, partly = (self.causes.are(pieces, what) for what in (UNINITIALISED, PARTLY_UNINITIALISED))
        poison = np.where(whole | partly, HANDLE.type(0), pieces).max(axis=-1)
        fresh = np.where(whole.all(axis=-1), pieces[..., 0], self.cause(op, PARTLY_UNINITIALISED))
        if max(old, new) <= 64:
            bits, known = self.causes.bits(causes.reshape(-1, 1))
            parts = (bits >> np.arange(0, old, unit, dtype=np.uint64)) & np.uint64(2**unit - 1)
            bits = (parts.reshape(pieces.shape) << np.arange(0, new, unit, dtype=np.uint64)).sum(axis=-1)
            known = np.repeat(known, old // unit).reshape(pieces.shape).all(axis=-1) & ~whole.all(axis=-1)
            fresh = np.where(known, self.causes.of_bits(op, bits, new), fresh)
        return np.where((poison == 0) & pieces.any(axis=-1), fresh, poison)

    def defined(self, value: Any, use: str) -> Any:
        """`value`, which is about to be an output, an index or a condition, and so must hold no poison."""
        if type(value) is not Shadowed:
            return value
        causes = np.asarray(value.shadow)
        if not causes.any():
            return value.data
        certain = (causes != 0) & ~self.causes.are(causes, PARTLY_UNINITIALISED)
        if not certain.any():
            raise InconclusiveError(f"{use} comes from {PARTLY_UNINITIALISED}, and tosaref does not follow its bits")
        first = np.unravel_index(np.argmax(certain), causes.shape)
        op, what, _ = self.causes[causes[first]]
        element = f"element {list(map(int, first))} of " if first else ""
        others = f" ({count} of {causes.size} elements are)" if (count := np.count_nonzero(causes)) > 1 else ""
        place = f" at {op.location}" if op.location else ""
        message = f"{element}{use} is undefined{others}: {what} from {op.spelled}{place}"
        raise UnpredictableError(message, cause=Cause.POISON, origin=op)


def _can_wait(block: Block) -> bool:
    """Whether it only computes scalars, loads, stores and branches, and so is prepared when it first runs.

    Most such blocks never do, since their nest runs over lanes. Any other may hold an array beyond the limits, or
    regions that coverage must know of, and that should not depend on the inputs.
    """
    plain = all(op.spec and (op.spec.lanewise or op.spec.in_nest) and not op.regions for op in block.operations)
    return plain and not any(isinstance(value.type, ShapedType) for op in block.operations for value in op.results)


def _used_from_outside(block: Block) -> set[Value]:
    used = {value for op in block.operations for user in op.walk() for value in user.operands}
    return used.difference(*(op.results for op in block.operations))
