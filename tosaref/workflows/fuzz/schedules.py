"""Transform scripts that keep the meaning of any program they are applied to."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tosaref.generate.programs.choices import Choices

_OP = "!transform.any_op"
_RANKS = range(1, 8)
"""Sizes are given for each loop, so operations are taken by their number of loops."""

Step = Callable[[Choices, int, int], str]
"""From a number of loops and a release, what to do to one operation `%op` that has as many."""


def _signature(results: int) -> str:
    return f"({_OP}) -> " + (_OP if results == 1 else f"({', '.join([_OP] * results)})")


def _flag(name: str, release: int) -> str:
    return name if release >= 24 else f"{{{name}}}"


def _sizes(choices: Choices, rank: int, options: Sequence[int] = (1, 0, 2, 2, 3)) -> list[int]:
    sizes = [choices.pick(options) for _ in range(rank)]
    return sizes if any(sizes) else [1, *sizes[1:]]


def _order(choices: Choices, rank: int) -> list[int]:
    rest = list(range(rank))
    return [rest.pop(choices.integer(0, len(rest) - 1)) for _ in range(rank)]


def _tiled(sizes: Sequence[int]) -> str:
    results = 1 + sum(map(bool, sizes))
    return f"%t:{results} = transform.structured.tile_using_for %op tile_sizes {sizes} : {_signature(results)}"


def _tile(choices: Choices, rank: int, release: int) -> str:
    return _tiled(_sizes(choices, rank))


def _fuse(choices: Choices, rank: int, release: int) -> str:
    sizes = _sizes(choices, rank)
    results = 1 + sum(map(bool, sizes))
    keyword = "tile_sizes " if release >= 22 else ""
    return f"%t:{results} = transform.structured.fuse %op {keyword}{sizes} : {_signature(results)}"


def _vectorized(handle: str, sizes: Sequence[int], choices: Choices, release: int) -> str:
    lanes = f" vector_sizes {sizes}" if sizes else ""
    option = choices.pick((None, "vectorize_nd_extract", "create_named_contraction" if release >= 22 else None))
    options = f" {_flag(option, release)}" if option else ""
    return f"transform.structured.vectorize {handle}{lanes}{options} : {_OP}"


def _vectorize(choices: Choices, rank: int, release: int) -> str:
    return _vectorized("%op", [], choices, release)


def _vectorize_masked(choices: Choices, rank: int, release: int) -> str:
    """Vectors must cover the iteration space, and only tiling first makes that certain."""
    sizes = _sizes(choices, rank, (4, 2, 3, 4, 1) if rank < 4 else (2, 1, 3) if rank < 6 else (2, 1))
    lanes = [size + (choices.integer(0, 3) == 3) for size in sizes]
    return f"{_tiled(sizes)}\n{_vectorized('%t#0', lanes, choices, release)}"


def _interchange(choices: Choices, rank: int, release: int) -> str:
    return (
        f"%g = transform.structured.generalize %op : {_signature(1)}\n"
        f"%t = transform.structured.interchange %g iterator_interchange = {_order(choices, rank)} : {_signature(1)}"
    )


def _split(choices: Choices, rank: int, release: int) -> str:
    loop, point = choices.integer(0, rank - 1), choices.pick((1, 1, 2))
    results = "%t" if release >= 20 else "%t:2"
    return f"{results} = transform.structured.split %op after {point} {{dimension = {loop}}} : {_OP}"


def _tile_forall(choices: Choices, rank: int, release: int) -> str:
    return f"%t:2 = transform.structured.tile_using_forall %op tile_sizes {_sizes(choices, rank)} : {_signature(2)}"


def _simply(name: str, results: int = 1) -> Step:
    return lambda choices, rank, release: f"%t:{results} = transform.structured.{name} %op : {_signature(results)}"


STEPS: dict[str, Step] = {
    "vectorize": _vectorize,
    "masked": _vectorize_masked,
    "tile": _tile,
    "fuse": _fuse,
    "interchange": _interchange,
    "forall": _tile_forall,
    "split": _split,
    "scalarize": _simply("scalarize"),
    "decompose": _simply("decompose"),
    "specialize": _simply("specialize"),
    "flatten": _simply("flatten_elementwise"),
    "transpose_matmul": _simply("transpose_matmul"),
    "transpose_conv2d": _simply("transpose_conv2d"),
    "img2col": _simply("convert_conv2d_to_img2col", 2),
}
_BY_RANK = ("masked", "tile", "fuse", "interchange", "forall", "split")

TENSOR_PATTERNS = {
    "linalg.erase_unnecessary_inputs": 19,
    "linalg.fold_unit_extent_dims_via_reshapes": 19,
    "linalg.fold_unit_extent_dims_via_slices": 19,
    "linalg.tiling_canonicalization": 19,
    "linalg.fold_add_into_dest": 20,
    "linalg.decompose_pad": 20,
    "linalg.decompose_pack_unpack": 21,
    "linalg.fold_pack_unpack_into_empty": 21,
    "memref.resolve_ranked_shaped_type_result_dims": 19,
    "tensor.rewrite_as_constant": 19,
    "linalg.pad_vectorization": 20,
    "tensor.bubble_up_extract_slice": 21,
    "tensor.decompose_concat": 19,
    "tensor.drop_redundant_insert_slice_rank_expansion": 19,
    "tensor.fold_into_pack_and_unpack": 19,
    "tensor.fold_tensor_empty": 19,
    "tensor.fold_tensor_subset_ops": 19,
    "tensor.merge_consecutive_insert_extract_slice": 19,
    "tensor.reassociative_reshape_folding": 19,
}
"""Each set of patterns, with the first release that has it."""
VECTOR_PATTERNS = {
    "vector.cast_away_vector_leading_one_dim": 19,
    "vector.transfer_permutation_patterns": 19,
    "vector.reduction_to_contract": 19,
    "vector.drop_unit_dims_with_shape_cast": 20,
    "vector.fold_arith_extension": 19,
    "vector.sink_ops": 21,
    "vector.lower_bitcast": 19,
    "vector.lower_broadcast": 19,
    'vector.lower_contraction lowering_strategy = "outerproduct"': 19,
    'vector.lower_contraction lowering_strategy = "dot"': 19,
    'vector.lower_contraction lowering_strategy = "parallelarith"': 19,
    "vector.lower_create_mask": 19,
    "vector.lower_gather": 19,
    "vector.lower_interleave": 19,
    "vector.lower_masked_transfers": 19,
    "vector.lower_masks": 19,
    "vector.lower_outerproduct": 19,
    "vector.lower_scan": 19,
    "vector.lower_shape_cast": 19,
    "vector.lower_transpose": 19,
    'vector.lower_transpose lowering_strategy = "shuffle_1d"': 19,
    "tensor.fold_tensor_subset_ops_into_vector_transfers": 19,
}


def _tolerant(body: str, handle: str, argument: str) -> str:
    return f"transform.sequence {handle} : {_OP} failures(suppress) {{\n^bb0({argument}: {_OP}):\n{_indented(body)}\n}}"


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.split("\n"))


def _in_each_function(body: str) -> str:
    each = _indented(_tolerant(body, "%each", "%f"))
    return _tolerant(
        f'%all = transform.structured.match ops{{["func.func"]}} in %module : {_signature(1)}\n'
        f"transform.foreach %all : {_OP} {{\n^bb0(%each: {_OP}):\n{each}\n}}",
        "%root",
        "%module",
    )


def on_each(name: str, step: str) -> str:
    """`step` on every operation `%any` of this name."""
    each = _indented(_tolerant(step, "%one", "%any"))
    return _in_each_function(
        f'%ops = transform.structured.match ops{{["{name}"]}} in %f : {_signature(1)}\n'
        f"transform.foreach %ops : {_OP} {{\n^bb0(%one: {_OP}):\n{each}\n}}"
    )


def on_operations(name: str, choices: Choices, release: int) -> str:
    """One of `STEPS` on every linalg operation."""
    # Fusing along a reduction would run the accumulator's producer again in each tile, and threads would race on it.
    matcher = "parallel" if name in ("fuse", "forall") else "loops"
    matches = {rank: f"transform.collect_matching @{matcher}_{rank}" for rank in _RANKS}
    if name not in _BY_RANK:
        matches = {0: "transform.structured.match interface{LinalgOp}"}
    parts = []
    for rank, match in matches.items():
        each = _indented(_tolerant(STEPS[name](choices, rank, release), "%one", "%op"))
        parts.append(
            f"%ops{rank} = {match} in %f : {_signature(1)}\n"
            f"transform.foreach %ops{rank} : {_OP} {{\n^bb0(%one: {_OP}):\n{each}\n}}"
        )
    return _in_each_function("\n".join(parts))


def vectorize_all(choices: Choices, release: int) -> str:
    options = ("vectorize_nd_extract", "vectorize_padding", "disable_multi_reduction_to_contract_patterns")
    chosen = ", ".join(option for option in options if choices.boolean())
    name = "transform.structured.vectorize_children_and_apply_patterns"
    flags = f"<{chosen}>" if release >= 24 else f"{{{chosen}}}"
    return _in_each_function(f"%v = {name} %f {flags if chosen else ''} : {_signature(1)}")


def patterns(table: dict[str, int], choices: Choices, release: int) -> str:
    """One set at a time, since two sets may undo each other for ever."""
    name = choices.pick([name for name, first in table.items() if release >= first])
    return _in_each_function(f"transform.apply_patterns to %f {{\n  transform.apply_patterns.{name}\n}} : {_OP}")


def _matcher(name: str, rank: int, release: int) -> str:
    parallel = f"transform.match.structured.dim %structured[all] {_flag('parallel', release)} : {_OP}\n    "
    kinds = parallel if name == "parallel" else ""
    number = "!transform.param<i64>"
    return f"""transform.named_sequence @{name}_{rank}(%op: {_OP} {{transform.readonly}}) -> {_OP} {{
  transform.match.structured %op : {_OP} {{
  ^bb0(%structured: {_OP}):
    %loops = transform.match.structured.rank %structured : ({_OP}) -> {number}
    %wanted = transform.param.constant {rank} : i64 -> {number}
    transform.match.param.cmpi eq %loops, %wanted : {number}
    {kinds}transform.match.structured.yield
  }}
  transform.yield %op : {_OP}
}}"""


def script(parts: Sequence[str], release: int) -> str:
    body = "\n".join([*parts, "transform.yield"])
    main = f"transform.named_sequence @__transform_main(%root: {_OP} {{transform.readonly}}) {{\n{_indented(body)}\n}}"
    sequences = [
        _matcher(name, rank, release) for name in ("loops", "parallel") for rank in _RANKS if f"@{name}_{rank}" in body
    ]
    sequences.append(main)
    return "\n".join(["module attributes {transform.with_named_sequence} {", *map(_indented, sequences), "}\n"])
