"""What each release cannot lower to linalg. It is generated rarely but not never, since other passes take it."""

from __future__ import annotations

from math import inf

from tosaref.generate.programs.elements import FP8, U8
from tosaref.generate.programs.graphs import Graph
from tosaref.ir import BF16, F16, I8, I16, Type

_LAST_TO_REFUSE: dict[tuple[str, Type | None], float] = {
    **dict.fromkeys((("clz", None), ("slice", None)), 13),
    **{(name, element): 13 for name in ("avg_pool2d", "depthwise_conv2d") for element in (I8, I16)},
    **dict.fromkeys((("conv3d", None), ("transpose_conv2d", None)), 15),
    **dict.fromkeys((("scatter", None), ("rfft2d", None), ("clamp", U8)), 16),
    **{(name, element): 16 for name in ("cast", "max_pool2d") for element in (F16, BF16)},
    **{(name, element): inf for name in ("max_pool2d", "max_pool2d_adaptive") for element in FP8},
}
"""By operator and type of the first operand, where None is any type. Measured on releases 13 to 16, 19 and 22."""
_LAST_TO_REFUSE_DYNAMIC: dict[str, float] = {
    **dict.fromkeys(("slice", "conv2d", "depthwise_conv2d"), 14),
    **dict.fromkeys(("reduce_max", "reduce_min", "reduce_sum", "rescale"), 15),
    **dict.fromkeys(("concat", "gather", "max_pool2d"), 16),
    "avg_pool2d": 19,
    **dict.fromkeys(("tile", "resize"), inf),
}
_LAST_ALL_STATIC = 13


def is_lowered(name: str, element: Type, release: int) -> bool:
    return all(release > _LAST_TO_REFUSE.get((name.removeprefix("tosa."), key), 0) for key in (element, None))


def is_lowered_with_dynamic_sizes(graph: Graph, release: int) -> bool:
    names = (node.name.removeprefix("tosa.") for node in graph.nodes)
    return all(release > _LAST_TO_REFUSE_DYNAMIC.get(name, _LAST_ALL_STATIC) for name in names)
