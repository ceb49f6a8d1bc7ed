"""Draws a survey. This alone imports matplotlib, and it leaves pyplot and the global settings alone."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import fill, shorten
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tosaref.ir import Array, is_float, widened
from tosaref.ir.deviations import Deviation
from tosaref.report.differences import count_text, unequal
from tosaref.report.patterns import patterns_of
from tosaref.report.surveys import Layer, Survey

_WRONG, _PERMITTED, _EXACT, _BOUND = "#c62828", "#1f6fb2", "#9a9a9a", "#222222"
_REDS = ListedColormap(colormaps["Reds"](np.linspace(0.45, 1, 64)))
_BLUES = ListedColormap(colormaps["Blues"](np.linspace(0.2, 0.9, 64)))
_MOST_TENSORS, _MOST_CELLS, _MOST_POINTS, _MOST_NAMED_LAYERS = 3, 128, 4000, 48
_WIDTH, _HEAD_HEIGHT, _ROW_HEIGHT = 14, 0.6, 4
_LARGEST = 1e100
"""Axes overflow on the way to the largest f64."""
_LITERAL: dict[str, Any] = {"parse_math": False}
"""For text with a user's names in it, where `$` means nothing."""


def figure_of(survey: Survey, headline: str) -> Figure:
    """A row for each of the first tensors, and one for the layers."""
    tensors = [tensor for tensor in survey.tensors if tensor.wrong.size][:_MOST_TENSORS]
    count = len(tensors) + bool(survey.layers)
    figure = Figure((_WIDTH, _HEAD_HEIGHT + _ROW_HEIGHT * count), layout="constrained")
    lines = filter(None, (shorten(headline, 130, placeholder=" ..."), survey.subject))
    figure.suptitle("\n".join(lines), fontweight="bold", **_LITERAL)
    rows = figure.subfigures(count, 1, squeeze=False, hspace=0.04)[:, 0]
    for row, tensor in zip(rows, tensors):
        _tensor(row, tensor)
    if survey.layers:
        _layers(rows[-1], survey.layers, survey.bounded)
    return figure


def _tensor(row: SubFigure, tensor: Deviation) -> None:
    wrong, differs = np.atleast_1d(tensor.wrong, unequal(tensor.expected, tensor.actual))
    marked = wrong if wrong.any() else differs
    state = "wrong" if wrong.any() else "not equal, but not found wrong"
    title = f"{tensor.name} ({'x'.join(map(str, tensor.wrong.shape)) or 'scalar'}): "
    title += f"{count_text(marked)} {state}" if marked.any() else "every element is equal"
    found = fill("; ".join(pattern.text for pattern in patterns_of(tensor)), 160)
    row.suptitle("\n".join(filter(None, (title, found))), fontsize="medium", **_LITERAL)
    axes = [axis for axis, size in enumerate(wrong.shape) if size > 1] or [wrong.ndim - 1]
    profiled = axes if len(axes) > 1 and marked.any() else []
    grid = row.add_gridspec(len(axes), 3 if profiled else 2, width_ratios=(5, 4, 5) if profiled else (9, 5))
    _map(row.add_subplot(grid[:, 0]), tensor, axes)
    for n, axis in enumerate(profiled):
        strip = row.add_subplot(grid[n, 1])
        _profile(strip, marked, axis, _WRONG if wrong.any() else _PERMITTED)
        if not n:
            strip.set_title(f"share {'wrong' if wrong.any() else 'not equal'} at each index", fontsize="medium")
    _elements(row.add_subplot(grid[:, -1]), tensor)


def _pooled(array: Array) -> Array:
    """The greatest of each block, so that one wrong element of a large tensor is still seen."""
    for axis, size in enumerate(array.shape):
        array = np.maximum.reduceat(array, _blocks(size)[:-1], axis)
    return array


def _blocks(size: int) -> Array:
    return np.linspace(0, size, min(size, _MOST_CELLS) + 1).round().astype(int)


def _map(plot: Axes, tensor: Deviation, axes: Sequence[int]) -> None:
    # Over a bound that has grown to infinity, every error would vanish.
    bounded = tensor.bounds is not None and not (np.isinf(tensor.bounds) & (tensor.errors > 0)).any()
    wrong, amounts = np.atleast_1d(tensor.wrong, tensor.shares if bounded else tensor.errors)
    shown = [1, 2] if wrong.ndim == 4 and {1, 2} <= set(axes) else list(axes[-2:])
    hidden = tuple(axis for axis in range(wrong.ndim) if axis not in shown)
    height, width = (1, *(wrong.shape[axis] for axis in shown))[-2:]
    faulty = bool(wrong.any())
    cells = _pooled(np.where(wrong if faulty else amounts > 0, amounts, -1).max(hidden).reshape(height, width))
    finite = np.minimum(cells[np.isfinite(cells) & (cells > 0)], _LARGEST)
    low, high = (finite.min(), finite.max()) if finite.size else (1, 1)
    norm = LogNorm(low, high) if faulty and high > 30 * low else Normalize(0, high)
    plot.set_facecolor("#f2f2f2")
    image = plot.imshow(
        np.ma.masked_where(cells < 0, np.clip(cells, low, high)),
        _REDS if faulty else _BLUES,
        norm,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
    )
    if finite.size:
        plot.figure.colorbar(image, ax=plot, label="error / bound" if bounded else "error", pad=0.02)
    elif (cells < 0).all():
        plot.text(0.5, 0.5, "no error", color=_EXACT, ha="center", va="center", transform=plot.transAxes)
    others = ", ".join(str(axis) for axis in axes if axis not in shown)
    plot.set_title(
        "where" + (f" (the worst over {'axes' if ',' in others else 'axis'} {others})" if others else ""),
        fontsize="medium",
    )
    plot.set_xlabel(f"axis {shown[-1]}")
    plot.set_ylabel(f"axis {shown[0]}" if len(shown) > 1 else "")
    plot.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    plot.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    plot.tick_params(left=len(shown) > 1, labelleft=len(shown) > 1)


def _profile(plot: Axes, marked: Array, axis: int, colour: str) -> None:
    blocks = _blocks(marked.shape[axis])
    shares = marked.mean(tuple(other for other in range(marked.ndim) if other != axis))
    shares, edges = np.add.reduceat(shares, blocks[:-1]) / np.diff(blocks), blocks - 0.5
    plot.stairs(shares, edges, fill=True, color=colour)
    plot.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.05 * shares.max() or 1), ylabel=f"axis {axis}")
    plot.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    plot.yaxis.set_major_locator(MaxNLocator(3))
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    plot.tick_params(labelsize="small")


def _some(mask: Array) -> Array:
    flat = np.flatnonzero(mask)
    return np.random.default_rng(0).choice(flat, _MOST_POINTS, replace=False) if flat.size > _MOST_POINTS else flat


def _elements(plot: Axes, tensor: Deviation) -> None:
    """With bounds, each error beside its bound. Without, the actual value against the expected one."""
    wrong, expected = tensor.wrong.ravel(), widened(tensor.expected).astype(np.float64).ravel()
    bounds = None if tensor.bounds is None else tensor.bounds.ravel()
    heights = widened(tensor.actual).astype(np.float64).ravel() if bounds is None else tensor.errors.ravel()
    finite = (np.abs(expected) < _LARGEST) & (np.abs(heights) < _LARGEST)
    drawn = finite if bounds is None else finite & (heights > 0)
    size = 6 if wrong.size > 200 else 24
    if bounds is not None and (chosen := _some(finite & (bounds > 0) & (bounds < _LARGEST))).size:
        plot.scatter(expected[chosen], bounds[chosen], size * 2, _BOUND, marker="_", linewidths=0.8, label="bound")
        plot.set_yscale("log")
    for mask, colour, label in ((~wrong, _PERMITTED, "not wrong"), (wrong, _WRONG, "wrong")):
        if (chosen := _some(mask & drawn)).size:
            plot.scatter(expected[chosen], heights[chosen], size, colour, linewidths=0, alpha=0.7, label=label)
    if plot.collections:
        plot.legend(fontsize="small", loc="best")
    if not is_float(tensor.actual):
        plot.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    lost = np.count_nonzero(wrong & ~finite)
    title = "actual against expected" if bounds is None else "error against bound"
    if bounds is not None and (free := np.count_nonzero(bounds >= _LARGEST)):
        title += f" ({free:,} have no bound)"
    plot.set_title(title + (f"\n({lost:,} wrong are NaN or off the scale)" if lost else ""), fontsize="medium")
    plot.set(xlabel="expected value", ylabel="actual value" if bounds is None else "error")


def _layers(row: SubFigure, layers: Sequence[Layer], bounded: bool) -> None:
    """Differences are in each layer's own units, so below them is the share of elements that differ."""
    if bounded or not any(layer.differing for layer in layers):
        plot = lowest = row.subplots()
    else:
        plot, lowest = row.subplots(2, sharex=True, height_ratios=(3, 1))
        lowest.bar(range(len(layers)), [layer.differing for layer in layers], color=_WRONG)
        lowest.set(ylim=(0, 1), ylabel="differing")
        lowest.yaxis.set_major_formatter(PercentFormatter(1))
    _errors(plot, layers, bounded)
    named = range(0, len(layers), -(-len(layers) // _MOST_NAMED_LAYERS))
    style = {"rotation": 45, "rotation_mode": "anchor", "ha": "right", "fontsize": "small", **_LITERAL}
    lowest.set_xticks(named, [_label(layers[n]) for n in named], **style)


def _errors(plot: Axes, layers: Sequence[Layer], bounded: bool) -> None:
    errors = np.array([np.nan if layer.error is None else layer.error for layer in layers])
    wrong = np.array([layer.differing > 0 for layer in layers])
    sizes = np.minimum(errors[np.isfinite(errors) & (errors > 0)], _LARGEST)
    least, most = (
        float(sizes.min(initial=np.inf if sizes.size else 1)),
        float(sizes.max(initial=bounded or not sizes.size)),
    )
    # The scale is linear up to `unit`, so that 0 has a place.
    unit = 10 ** np.floor(np.log10(max(least, 1e-3 if bounded else most * 1e-8)))
    top = max(most, unit) * (10 if np.isinf(errors).any() else 1)
    heights, numbers = np.minimum(errors, top), np.arange(len(layers))
    plot.set_yscale("symlog", linthresh=unit, linscale=max(0.5, np.log10(top / unit) / 6))
    series = (
        (np.isnan(errors), _EXACT, "x", "no counterpart found"),
        (~wrong & (errors >= 0), _PERMITTED, "o", "within its bound" if bounded else "equal"),
        (wrong & np.isfinite(errors), _WRONG, "o", "outside its bound" if bounded else "differs"),
        (wrong & np.isinf(errors), _WRONG, "^", "off the scale"),
    )
    for mask, colour, marker, label in series:
        if mask.any():
            plot.vlines(numbers[mask], 0, np.nan_to_num(heights[mask]), colour, linewidth=1, alpha=0.5)
            plot.scatter(numbers[mask], np.nan_to_num(heights[mask]), 24, colour, marker=marker, label=label, zorder=3)
    if bounded:
        plot.axhline(1, color=_BOUND, linestyle="--", linewidth=1, label="bound")
    if wrong.any():
        first = int(wrong.argmax())
        op, left = layers[first].op, first < len(layers) / 2
        text = f"{op.spelled} at {op.location}: {100 * layers[first].differing:.3g}% of its elements"
        plot.axvline(first, color=_WRONG, linestyle=":", linewidth=1)
        place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "xytext": (5 if left else -5, 0)}
        style = {"color": _WRONG, "ha": "left" if left else "right", "in_layout": False, **place, **_LITERAL}
        plot.annotate(text, (first, 0.97), va="top", **style)
    plot.set(xlim=(-1, len(layers)), ylim=(-0.2 * unit, top * max(3, (top / unit) ** 0.25)))
    plot.set_ylabel("worst error / bound" if bounded else "greatest difference")
    what = "the error that each layer adds, against its own bound" if bounded else "the difference at each layer"
    plot.set_title(what, fontsize="medium")
    plot.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    plot.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    plot.grid(axis="y", alpha=0.25)


def _label(layer: Layer) -> str:
    name = layer.op.results[0].name if layer.op.results else ""
    return f"{layer.op.spelled.removeprefix('tosa.')[:16]} {name[:12]}"
