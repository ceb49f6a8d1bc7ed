"""Which programs to generate."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from tosaref.generate.programs.builder import HIGHEST_RANK, Builder
from tosaref.generate.programs.chains import continuations
from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.dynamic import with_dynamic_arguments, with_dynamic_results
from tosaref.generate.programs.elements import OLDEST, VERSION_1, exists
from tosaref.generate.programs.families import FAMILIES
from tosaref.generate.programs.graphs import Graph
from tosaref.generate.programs.inverses import INVERSES
from tosaref.generate.programs.refusals import is_lowered, is_lowered_with_dynamic_sizes
from tosaref.ir import I32, QuantizedType, Type, UsageError

_WEIGHTS = {
    **dict.fromkeys(("rescale", "cast"), 6),
    **dict.fromkeys(("resize", "clamp", "mul"), 4),
    **dict.fromkeys(("transpose", "reshape", "pad", "slice", "concat"), 3),
    **dict.fromkeys(("conv2d", "depthwise_conv2d", "avg_pool2d", "max_pool2d", "argmax", "table", "negate"), 2),
}
"""These have the most modes or the most rewrites, so they are drawn more often."""

_FOLLOWERS = (0, 1, 1, 1, 1, 2)
_DYNAMIC = (*[None] * 24, *[with_dynamic_arguments] * 6, *[with_dynamic_results] * 2)
_Rows = Mapping[str, Sequence[Type]]


class Recipe:
    """`ops` defaults to the TOSA operators. `types` limits each operation's first data operand.

    `strict` keeps to the specification, as Arm's model needs: no dynamic sizes, quantized types or other types that
    only MLIR has. Each mention in `common` makes a type come up more often.
    """

    def __init__(
        self,
        release: int,
        ops: Iterable[str] | None = None,
        types: Iterable[str] | None = None,
        strict: bool = False,
        common: Sequence[Type] = (),
    ) -> None:
        if release < OLDEST:
            raise UsageError(f"cannot generate programs for release {release}; the oldest is {OLDEST}")
        names = list(FAMILIES)
        if ops is not None:
            names = _known([op if "." in op else f"tosa.{op}" for op in ops], FAMILIES)
        taken = {name: family.elements + (() if strict else family.loose) for name, family in FAMILIES.items()}
        every = {_type_name(element): None for elements in taken.values() for element in elements}
        wanted = every if types is None else _known(list(types), every)
        rows = {
            name: [
                element for element in taken[name] if _type_name(element) in wanted and exists(element, release, name)
            ]
            for name in names
            if FAMILIES[name].since <= release < FAMILIES[name].until
        }
        self.release, self.strict = release, strict
        self.rows = [(name, elements) for name, elements in rows.items() if elements]
        if not self.rows:
            raise UsageError(f"none of the operations {names} takes one of {list(wanted)} on release {release}")
        plain = _only(rows, lambda name, element: not isinstance(element, QuantizedType))
        usual = _only(plain, lambda name, element: strict or is_lowered(name, element, release))
        usual = {name: [*row, *(element for element in common if element in row)] for name, row in usual.items()}
        quantized = _only(rows, lambda name, element: isinstance(element, QuantizedType))
        self._quantized = quantized
        self._tables = [table for table in (*[usual] * 22, plain, quantized) if table]

    def graph(self, choices: Choices, most_operations: int = 4) -> Graph:
        return self._grown(choices, partial(_add_any, most_operations))

    def motif(self, choices: Choices, first: Collection[str] = ()) -> Graph:
        """An operation, from `first` if one of those takes the types, and then what rewrites look for after it."""
        return self._grown(choices, partial(_add_motif, first))

    def _grown(self, choices: Choices, add: Callable[[Builder, _Rows], None]) -> Graph:
        b = Builder(choices, self.release, self.strict)
        rows = choices.pick(self._tables)
        if rows is self._quantized:
            b.quantized = True
            rows = {name: [*rows[name], I32] if name == "tosa.rescale" else rows[name] for name in rows}
        b.baked = b.one_in(6)
        b.splats = b.choices.boolean() and b.baked
        b.daring = self.strict or b.one_in(10)
        if self.release >= VERSION_1 and b.one_in(10):
            b.highest_rank = HIGHEST_RANK
        dynamic = choices.pick(_DYNAMIC)
        add(b, rows)
        if dynamic and not self.strict and (b.daring or is_lowered_with_dynamic_sizes(b.graph, self.release)):
            return dynamic(b.graph, choices)
        return b.graph


def favoured(names: Collection[str]) -> list[str]:
    """Each name as often as it should be drawn."""
    return [*names, *(name for name in names for _ in range(1, _WEIGHTS.get(name.removeprefix("tosa."), 1)))]


def _add_any(most: int, b: Builder, rows: _Rows) -> None:
    choices, names, count = b.choices, favoured(rows), 0

    def add_and_go_on() -> bool:
        nonlocal count
        name, chained, earlier = choices.pick(names), choices.boolean(), len(b.graph.nodes)
        if chained and (options := continuations(b, rows, most - count)):
            choices.pick(options)()
        count += len(b.graph.nodes) - earlier
        if len(b.graph.nodes) == earlier:
            FAMILIES[name].add(b, name, rows[name])
            count += 1
        return choices.integer(0, 2) > 0

    while count < most and choices.group(add_and_go_on):
        pass


def _add_motif(first: Collection[str], b: Builder, rows: _Rows) -> None:
    leaders = [name for name in rows if name in INVERSES] * 2
    name = b.choices.pick([name for name in rows if name in first] or favoured(rows) + leaders)
    FAMILIES[name].add(b, name, rows[name])
    for room in range(b.choices.pick(_FOLLOWERS), 0, -1):
        if options := continuations(b, rows, room + 1):
            b.choices.pick(options)()


def _only(rows: _Rows, keep: Callable[[str, Type], bool]) -> _Rows:
    kept = {name: [element for element in elements if keep(name, element)] for name, elements in rows.items()}
    return {name: elements for name, elements in kept.items() if elements}


def _type_name(element: Type) -> str:
    return "quantized" if isinstance(element, QuantizedType) else str(element)


def _known(names: list[str], known: Collection[str]) -> list[str]:
    """The names in the table's order, so that a set of them gives the same programs in every process."""
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"cannot generate {', '.join(unknown)}; choose from {', '.join(known)}")
    return [name for name in known if name in names]
