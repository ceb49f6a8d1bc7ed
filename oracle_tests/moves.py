"""Generates small programs of vector, tensor, memref and bufferization operations, all of them defined.

Each family is a function that writes its operations to a `Sketch`. Floats are small whole numbers, so the order of
a sum cannot matter. Indices that should stay dynamic are arguments, so MLIR cannot fold them.
"""

import random
from math import prod
from typing import NamedTuple

import numpy as np

DTYPES = {"i1": bool, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64}
DTYPES |= {"f32": np.float32, "f64": np.float64}
NUMBERS = ("i8", "i16", "i32", "i64", "f32", "f64")
INTEGER_KINDS = ("add", "mul", "and", "or", "xor", "minui", "maxui", "minsi", "maxsi")
FLOAT_KINDS = ("add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf")


class Value(NamedTuple):
    name: str
    type: str

    def __str__(self):
        return self.name


def listed(items):
    return ", ".join(map(str, items))


def types(*values):
    return listed(value.type for value in values)


def affine_map(rank, results):
    return f"affine_map<({listed(f'd{n}' for n in range(rank))}) -> ({listed(results)})>"


def row_major(shape):
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Sketch(random.Random):
    """A function under construction, its inputs, and the source of its random choices."""

    def __init__(self, seed):
        super().__init__(seed)
        self.element = self.choice(NUMBERS)
        self.top, self.lines, self.arguments, self.inputs, self.results = [], [], [], [], []

    @property
    def text(self):
        arguments = listed(f"{value}: {value.type}" for value in self.arguments)
        end = f"return {listed(self.results)} : {types(*self.results)}" if self.results else "return"
        return "\n".join(
            [*self.top, f"func.func @main({arguments}) -> ({types(*self.results)}) {{", *self.lines, end, "}"]
        )

    def flip(self):
        return self.random() < 0.5

    def shape(self, least=1, most=3):
        return [self.randint(1, 4) for _ in range(self.randint(least, most))]

    def shuffled(self, count):
        return self.sample(range(count), count)

    def kind(self):
        return self.choice(FLOAT_KINDS if self.element[0] == "f" else INTEGER_KINDS)

    def type(self, kind, shape, element=None, layout=""):
        return f"{kind}<{''.join(f'{size}x' for size in shape)}{element or self.element}{layout}>"

    def vague(self, shape):
        return ["?" if self.flip() else size for size in shape]

    def op(self, text, type_):
        """Add an operation with one result. A `$` stands for its type."""
        value = Value(f"%x{len(self.lines)}", type_)
        self.lines.append(f"{value} = {text.replace('$', type_)}")
        return value

    def ops(self, text, *results):
        name = f"%x{len(self.lines)}"
        self.lines.append(f"{name}:{len(results)} = {text}")
        return [Value(f"{name}#{n}", type_) for n, type_ in enumerate(results)]

    def data(self, shape, element=None):
        element = element or self.element
        low, high = (0, 1) if element == "i1" else (-4, 4) if element[0] == "f" else (-(2**62), 2**62)
        return np.array([self.randint(low, high) for _ in range(prod(shape))]).astype(DTYPES[element]).reshape(shape)

    def argument(self, type_, array):
        self.arguments.append(Value(f"%a{len(self.arguments)}", type_))
        self.inputs.append(array)
        return self.arguments[-1]

    def scalar(self):
        return self.argument(self.element, self.data(()))

    def index(self, number):
        return self.argument("index", np.int64(number))

    def indices(self, numbers):
        return listed(map(self.index, numbers))

    def mixed(self, numbers):
        """Some of the numbers as operands: their text in an operation, and their text in a type."""
        hidden = self.vague(numbers)
        return listed(self.index(n) if shown == "?" else n for n, shown in zip(numbers, hidden)), hidden

    def dynamic_sizes(self, shape, hidden):
        return self.indices(size for size, shown in zip(shape, hidden) if shown == "?")

    def point(self, shape):
        return self.indices(self.randrange(size) for size in shape)

    def array(self, kind, shape, shown=None):
        return self.argument(self.type(kind, shown or shape), self.data(shape))

    def _zeros(self, shape):
        return listed([self.op("arith.constant 0 : $", "index")] * len(shape))

    def vector(self, shape, element=None, data=None):
        element = element or self.element
        stored = "i8" if element == "i1" else element
        data = self.data(shape, element) if data is None else data
        flat = [prod(shape)]
        base = self.argument(self.type("memref", flat, stored), np.ravel(data).astype(DTYPES[stored]))
        row = self.op(f"vector.load {base}[{self._zeros(flat)}] : {base.type}, $", self.type("vector", flat, stored))
        if element == "i1":
            row = self.op(f"arith.trunci {row} : {row.type} to $", self.type("vector", flat, element))
        if not shape:
            first = self.op(f"vector.extract {row}[0] : $ from {row.type}", element)
            return self.op(f"vector.broadcast {first} : {element} to $", self.type("vector", shape, element))
        return self.op(f"vector.shape_cast {row} : {row.type} to $", self.type("vector", shape, element))

    def vector_or_scalar(self, shape):
        return self.vector(shape) if shape else self.scalar()

    def mask(self, shape):
        type_, way = self.type("vector", shape, "i1"), self.randrange(3)
        if way == 0:
            return self.op(f"vector.create_mask {self.indices(self.randint(-1, n + 2) for n in shape)} : $", type_)
        if way == 1:
            return self.op(f"vector.constant_mask {[self.randint(1, size) for size in shape]} : $", type_)
        return self.vector(shape, "i1")

    def maybe_masked(self, text, type_, lanes):
        if self.flip():
            return self.op(text, type_)
        mask = self.mask(lanes)
        return self.op(f"vector.mask {mask} {{ {text} }} : {mask.type} -> $", type_)

    def show(self, *values):
        """Make values outputs. A vector is stored in a new argument."""
        for value in values:
            if not value.type.startswith("vector"):
                self.results.append(value)
                continue
            *sizes, element = value.type[7:-1].replace("index", "i64").split("x")
            flat = [prod(map(int, sizes))]
            if "index" in value.type:
                value = self.op(f"arith.index_cast {value} : {value.type} to $", self.type("vector", sizes, element))
            cast = "shape_cast" if sizes else "broadcast"
            row = self.op(f"vector.{cast} {value} : {value.type} to $", self.type("vector", flat, element))
            base = self.argument(self.type("memref", flat, element), np.zeros(flat, DTYPES[element]))
            self.lines.append(f"vector.store {row}, {base}[{self._zeros(flat)}] : {types(base, row)}")

    def window(self, shape):
        """A slice of this shape: its text, and its offsets, sizes and strides, each as numbers and as in a type."""
        strides = [self.randint(1, 2) for _ in shape]
        offsets = [self.randrange(size) for size in shape]
        sizes = [self.randint(1, (size - 1 - at) // step + 1) for size, at, step in zip(shape, offsets, strides)]
        texts, hidden = zip(*map(self.mixed, (offsets, sizes, strides)))
        return " ".join(f"[{text}]" for text in texts), (offsets, sizes, strides), hidden

    def kept_axes(self, sizes):
        drops = self.flip()  # Dropping only some of the sizes of 1 can crash MLIR.
        return [axis for axis, size in enumerate(sizes) if size != 1 or not drops]

    def groups(self, rank):
        groups = [[0]]
        for axis in range(1, rank):
            groups.append([axis]) if self.flip() else groups[-1].append(axis)
        return groups


FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def _transfer(s, reads):
    """A base, indices, a vector's shape, attributes, and the shape of the mask."""
    shape = [size + 1 for size in s.shape()]
    dims = s.sample(range(len(shape)), s.randint(1, len(shape)))
    lengths = {dim: s.randint(1, 4) for dim in dims}
    starts = [s.randrange(size + (dim in dims)) for dim, size in enumerate(shape)]
    axes = [(f"d{dim}", lengths[dim], starts[dim] + lengths[dim] <= shape[dim] and s.flip()) for dim in dims]
    if reads and s.flip():
        axes.insert(s.randint(0, len(axes)), (0, s.randint(1, 3), True))
    results, sizes, in_bounds = zip(*axes)
    attributes = f"{{permutation_map = {affine_map(len(shape), results)}, in_bounds = [{listed(in_bounds).lower()}]}}"
    base = s.array(s.choice(["tensor", "memref"]), shape, s.vague(shape))
    # MLIR makes invalid IR of a masked write of several dimensions that skips a later one.
    maskable = reads or len(dims) == 1 or min(dims) == len(shape) - len(dims)
    return base, s.indices(starts), sizes, attributes, [lengths[dim] for dim in sorted(dims)] if maskable else None


@family
def transfer_read(s):
    base, at, shape, attributes, lanes = _transfer(s, reads=True)
    own = f", {s.mask(lanes)}" if s.flip() else ""
    text = f"vector.transfer_read {base}[{at}], {s.scalar()}{own} {attributes} : {base.type}, $"
    s.show(s.op(text, s.type("vector", shape)) if own else s.maybe_masked(text, s.type("vector", shape), lanes))


@family
def transfer_write(s):
    base, at, shape, attributes, lanes = _transfer(s, reads=False)
    value, own = s.vector(shape), f", {s.mask(lanes)}" if lanes and s.flip() else ""
    text = f"vector.transfer_write {value}, {base}[{at}]{own} {attributes} : {types(value, base)}"
    s.show(s.op(text, base.type)) if base.type.startswith("tensor") else s.lines.append(text)


@family
def broadcast_and_transpose(s):
    shape = s.shape()
    source = s.vector_or_scalar([size if s.flip() else 1 for size in shape[s.randint(0, len(shape)) :]])
    wide = s.op(f"vector.broadcast {source} : {source.type} to $", s.type("vector", shape))
    order = s.shuffled(len(shape))
    for value in wide, s.vector(shape):
        turned = s.type("vector", [shape[axis] for axis in order])
        s.show(s.op(f"vector.transpose {value}, {order} : {value.type} to $", turned))


@family
def bitcast(s):
    old, new = (s.choice(["i1", "i8", "i16", "i32", "i64", "f32"][skip:]) for skip in (0, 1))
    outer, bits = s.shape(0, 2), 64 * s.randint(1, 2)
    source = s.vector([*outer, bits // int(old[1:])], old)
    s.show(s.op(f"vector.bitcast {source} : {source.type} to $", s.type("vector", [*outer, bits // int(new[1:])], new)))


@family
def extract_and_insert(s):
    shape = s.shape()
    whole, depth = s.vector(shape), s.randint(1, len(shape))
    position = [s.randrange(size) for size in shape[:depth]]
    if depth == len(shape) and s.flip():  # MLIR lowers a dynamic index only in the last dimension.
        position[-1] = s.index(position[-1])
    part = s.vector_or_scalar(shape[depth:])
    s.show(s.op(f"vector.extract {whole}[{listed(position)}] : $ from {whole.type}", part.type))
    s.show(s.op(f"vector.insert {part}, {whole}[{listed(position)}] : {part.type} into $", whole.type))


@family
def strided_slices(s):
    shape = s.shape()
    whole, depth = s.vector(shape), s.randint(1, len(shape))
    offsets = [s.randrange(size) for size in shape]
    sizes = [s.randint(1, size - offset) for size, offset in zip(shape, offsets)]
    attributes = f"{{offsets = {offsets[:depth]}, sizes = {sizes[:depth]}, strides = {[1] * depth}}}"
    result = s.type("vector", sizes[:depth] + shape[depth:])
    s.show(s.op(f"vector.extract_strided_slice {whole} {attributes} : {whole.type} to $", result))
    part, attributes = s.vector(sizes[-depth:]), f"{{offsets = {offsets}, strides = {[1] * depth}}}"
    s.show(s.op(f"vector.insert_strided_slice {part}, {whole} {attributes} : {part.type} into $", whole.type))


@family
def shuffles(s):
    row, first, second = s.shape(0, 1), s.randint(1, 4), s.randint(1, 4)
    a, b, c = (s.vector([count, *row]) for count in (first, second, first))
    picks = s.choices(range(first + second), k=s.randint(1, 6))
    s.show(s.op(f"vector.shuffle {a}, {b} {picks} : {types(a, b)}", s.type("vector", [len(picks), *row])))
    *outer, last = [first, *row]
    s.show(s.op(f"vector.interleave {a}, {c} : {a.type} -> $", s.type("vector", [*outer, 2 * last])))
    pairs, half = s.vector([2 * first]), s.type("vector", [first])
    s.show(*s.ops(f"vector.deinterleave {pairs} : {pairs.type} -> {half}", half, half))


@family
def elements(s):
    shape = s.shape(1, 2)
    whole = s.vector(shape)
    parts = s.ops(f"vector.to_elements {whole} : {whole.type}", *[s.element] * prod(shape))
    s.show(s.op(f"vector.from_elements {listed(s.sample(parts, len(parts)))} : $", whole.type))
    s.show(s.op("vector.step : $", s.type("vector", s.shape(1, 1), "index")))


@family
def loads_and_stores(s):
    shape, lanes = [*s.shape(0, 2), 8], s.randint(1, 6)
    base, value = s.array("memref", shape, s.vague(shape)), s.vector([lanes])
    starts = [*shape[:-1], 9 - lanes]
    for name in s.sample(["maskedload", "expandload", "maskedstore", "compressstore"], 4):
        mask = s.mask([lanes])
        text = f"vector.{name} {base}[{s.point(starts)}], {mask}, {value} : {types(base, mask, value)}"
        s.show(s.op(f"{text} into $", value.type)) if name.endswith("load") else s.lines.append(text)
    s.show(s.op(f"vector.load {base}[{s.point(starts)}] : {base.type}, $", value.type))
    s.lines.append(f"vector.store {value}, {base}[{s.point(starts)}] : {types(base, value)}")


@family
def gather_and_scatter(s):
    shape, lanes = [*s.shape(0, 1), 6], [s.randint(1, 6)]
    base, starts = s.array("memref", shape), [s.randrange(size) for size in shape]
    origin = int(np.ravel_multi_index(starts, shape))
    steps = [position - origin for position in s.sample(range(prod(shape)), lanes[0])]
    offsets, mask, value = s.vector(lanes, s.choice(["i8", "i32", "index"]), steps), s.mask(lanes), s.vector(lanes)
    operands = f"{base}[{s.indices(starts)}] [{offsets}], {mask}, {value} : {types(base, offsets, mask, value)}"
    s.show(s.op(f"vector.gather {operands} into $", value.type))
    s.lines.append(f"vector.scatter {operands}")


@family
def reductions(s):
    lanes = [s.randint(1, 7)]
    source, start = s.vector(lanes), f", {s.scalar()}" if s.flip() else ""
    mask = s.op(f"vector.constant_mask [{s.randint(1, *lanes)}] : $", s.type("vector", lanes, "i1"))
    text = f"vector.reduction <{s.kind()}>, {source}{start} : {source.type} into $"
    s.show(s.op(text, s.element), s.op(f"vector.mask {mask} {{ {text} }} : {mask.type} -> $", s.element))


@family
def multi_reductions(s):
    shape = [s.randint(1, 3) for _ in s.shape()]
    axes = sorted(s.sample(range(len(shape)), s.randint(1, len(shape))))
    source, start = s.vector(shape), s.vector_or_scalar([n for axis, n in enumerate(shape) if axis not in axes])
    text = f"vector.multi_reduction <{s.kind()}>, {source}, {start} {axes} : {source.type} to $"
    s.show(s.maybe_masked(text, start.type, shape))


@family
def scans(s):
    shape = s.shape(1, 3)
    axis = s.randrange(len(shape))
    source, start = s.vector(shape), s.vector(shape[:axis] + shape[axis + 1 :])
    attributes = f"{{inclusive = {s.choice(['true', 'false'])}, reduction_dim = {axis} : i64}}"
    text = f"vector.scan <{s.kind()}>, {source}, {start} {attributes} : {types(source, start)}"
    s.show(*s.ops(text, source.type, start.type))


@family
def contractions(s):
    """Each dimension is of the left operand, of the right one, a batch, or summed."""
    roles = ["sum", *s.choices(["left", "right", "batch", "sum"], k=s.randint(0, 3))]
    s.shuffle(roles)
    space = [s.randint(1, 3) for _ in roles]
    used = [[dim for dim in s.shuffled(len(roles)) if roles[dim] != absent] for absent in ("right", "left", "sum")]
    left, right, start = (s.vector_or_scalar([space[dim] for dim in dims]) for dims in used)
    maps = listed(affine_map(len(roles), [f"d{dim}" for dim in dims]) for dims in used)
    iterators = listed('"reduction"' if role == "sum" else '"parallel"' for role in roles)
    trait = f"{{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
    s.show(
        s.maybe_masked(
            f"vector.contract {trait} {left}, {right}, {start} : {types(left, right)} into $", start.type, space
        )
    )


@family
def products(s):
    rows, columns = s.shape(1, 1), s.shape(0, 1)
    left, right, start = s.vector(rows), s.vector_or_scalar(columns), s.vector(rows + columns)
    s.show(s.op(f"vector.outerproduct {left}, {right} : {types(left, right)}", start.type))
    text = f"vector.outerproduct {left}, {right}, {start} {{kind = #vector.kind<{s.kind()}>}} : {types(left, right)}"
    s.show(s.maybe_masked(text, start.type, rows + columns))
    shape = s.shape(1, 2)
    # Thirds are inexact, so a product that is rounded before the sum shows.
    a, b, c = (s.vector(shape, "f32", s.data(shape, "f32") / 3) for _ in range(3))
    s.show(s.op(f"vector.fma {a}, {b}, {c} : $", a.type))


@family
def memrefs_of_vectors(s):
    shape = [*s.shape(1, 2), 4]  # LLVM pads rows whose length is not a power of two.
    whole, row = s.vector(shape), s.vector(shape[1:])
    cell = s.op("memref.alloca() : $", f"memref<{whole.type}>")
    s.lines.append(f"memref.store {whole}, {cell}[] : {cell.type}")
    rows = s.op(f"vector.type_cast {cell} : {cell.type} to $", s.type("memref", shape[:1], row.type))
    s.lines.append(f"memref.store {row}, {rows}[{s.point(shape[:1])}] : {rows.type}")
    s.show(s.op(f"memref.load {rows}[{s.point(shape[:1])}] : {rows.type}", row.type))
    s.show(s.op(f"memref.load {cell}[] : {cell.type}", whole.type))


@family
def tensor_slices(s):
    shape = [size + 2 for size in s.shape()]
    whole = s.array("tensor", shape, s.vague(shape))
    text, (_, sizes, _), (_, hidden, _) = s.window(shape)
    kept = s.kept_axes(hidden)
    part = s.array("tensor", [sizes[axis] for axis in kept], [hidden[axis] for axis in kept])
    s.show(s.op(f"tensor.extract_slice {whole}{text} : {whole.type} to $", part.type))
    s.show(s.op(f"tensor.insert_slice {part} into {whole}{text} : {part.type} into $", whole.type))
    s.show(s.op(f"tensor.extract {whole}[{s.point(shape)}] : {whole.type}", s.element))
    s.show(s.op(f"tensor.insert {s.scalar()} into {whole}[{s.point(shape)}] : $", whole.type))


@family
def reshapes(s):
    kind, shape = s.choice(["tensor", "memref"]), s.shape(1, 4)
    groups, hidden = s.groups(len(shape)), s.vague(shape)
    for group in groups:  # MLIR can crash on a group whose inner sizes are dynamic.
        hidden[group[0] + 1 : group[-1] + 1] = shape[group[0] + 1 : group[-1] + 1]
    text = listed(s.index(size) if shown == "?" else size for size, shown in zip(shape, hidden))
    merged = ["?" if any(hidden[a] == "?" for a in group) else prod(shape[a] for a in group) for group in groups]
    source = s.array(kind, shape, hidden)
    few = s.op(f"{kind}.collapse_shape {source} {groups} : {source.type} into $", s.type(kind, merged))
    many = s.op(f"{kind}.expand_shape {few} {groups} output_shape [{text}] : {few.type} into $", source.type)
    turned = s.sample(shape, len(shape))
    sizes = s.argument(s.type(kind, [len(shape)], "index"), np.array(turned))
    other = s.op(f"{kind}.reshape {source}({sizes}) : ({types(source, sizes)}) -> $", s.type(kind, turned))
    s.show(few, many, other, s.op(f"{kind}.cast {source} : {source.type} to $", s.type(kind, shape)))
    s.show(s.op(f"{kind}.dim {other}, {s.point([len(shape)])} : {other.type}", "index"))
    s.show(s.op(f"{kind}.rank {few} : {few.type}", "index"))


def _element_body(s, rank):
    """A region whose element depends on every index."""
    lines = [f"^bb0({listed(f'%i{axis}: index' for axis in range(rank))}):", "%s0 = arith.constant 3 : index"]
    for axis in range(rank):
        lines += [
            f"%m{axis} = arith.muli %s{axis}, %s0 : index",
            f"%s{axis + 1} = arith.addi %m{axis}, %i{axis} : index",
        ]
    return "\n".join(["{", *lines, f"%e = arith.index_cast %s{rank} : index to i32", "tensor.yield %e : i32", "}"])


@family
def pad_and_generate(s):
    s.element, shape = "i32", s.shape()
    hidden, body = s.vague(shape), _element_body(s, len(shape))
    source = s.array("tensor", shape, hidden)
    (low, before), (high, after) = (s.mixed([s.randint(0, 2) for _ in shape]) for _ in range(2))
    padded = s.type("tensor", ["?" if "?" in sizes else sum(sizes) for sizes in zip(before, hidden, after)])
    s.show(s.op(f"tensor.pad {source} low[{low}] high[{high}] {body} : {source.type} to $", padded))
    s.show(s.op(f"tensor.generate {s.dynamic_sizes(shape, hidden)} {body} : $", s.type("tensor", hidden)))


@family
def new_tensors(s):
    shape = s.shape(1, 2)
    hidden, axis = s.vague(shape), s.randrange(len(shape))
    sizes, type_ = s.dynamic_sizes(shape, hidden), s.type("tensor", hidden)
    splat = s.op(f"tensor.splat {s.scalar()}{f'[{sizes}]' if sizes else ''} : $", type_)
    built = s.op(f"tensor.from_elements {listed(s.scalar() for _ in range(prod(shape)))} : $", s.type("tensor", shape))
    parts = [splat, built, s.array("tensor", [*shape[:axis], s.randint(1, 3), *shape[axis + 1 :]])]
    s.shuffle(parts)
    joined = s.type("tensor", [*shape[:axis], "?", *shape[axis + 1 :]])
    s.show(s.op(f"tensor.concat dim({axis}) {listed(parts)} : ({types(*parts)}) -> $", joined))
    for name in "tensor.empty", "bufferization.alloc_tensor":
        source, blank = s.array("tensor", shape, hidden), s.op(f"{name}({sizes}) : $", type_)
        s.show(s.op(f"bufferization.materialize_in_destination {source} in {blank} : ($, $) -> $", type_))


def _strided(s, shape):
    return s.type("memref", shape, layout=f", strided<[{listed('?' * len(shape))}], offset: ?>")


def _times(a, b):
    return 0 if 0 in (a, b) else "?" if "?" in (a, b) else a * b


@family
def aliasing_views(s):
    """Writes through a chain of views, and reads through the others."""
    shape = [size + 3 for size in s.shape()]
    base = s.array("memref", shape)
    view = s.op(f"memref.cast {base} : {base.type} to $", _strided(s, shape))
    for _ in range(2):
        text, (_, shape, _), (_, hidden, _) = s.window(shape)
        view = s.op(f"memref.subview {view}{text} : {view.type} to $", _strided(s, hidden))
        order = s.shuffled(len(shape))
        permutation = affine_map(len(shape), [f"d{axis}" for axis in order])[len("affine_map<") : -1]
        shape, hidden = ([sizes[axis] for axis in order] for sizes in (shape, hidden))
        view = s.op(f"memref.transpose {view} {permutation} : {view.type} to $", _strided(s, hidden))
        source = s.array("memref", shape, hidden)
        s.lines.append(f"memref.copy {source}, {view} : {source.type} to {view.type}")
        s.lines.append(f"memref.store {s.scalar()}, {view}[{s.point(shape)}] : {view.type}")
        s.show(s.op(f"memref.load {view}[{s.point(shape)}] : {view.type}", s.element))
    results = [s.type("memref", []), *["index"] * (1 + 2 * len(shape))]
    s.show(*s.ops(f"memref.extract_strided_metadata {view} : {view.type} -> {listed(results)}", *results)[1:])


@family
def static_subviews(s):
    shape = [size + 2 for size in s.shape()]
    base = s.array("memref", shape)
    text, _, (offsets, sizes, steps) = s.window(shape)
    kept = s.kept_axes(sizes)
    terms = list(map(_times, offsets, row_major(shape)))
    strides = [_times(steps[axis], row_major(shape)[axis]) for axis in kept]
    layout = f", strided<[{listed(strides)}], offset: {'?' if '?' in terms else sum(terms)}>"
    result = s.type("memref", [sizes[axis] for axis in kept], layout=layout)
    s.show(s.op(f"memref.subview {base}{text} : {base.type} to $", result))


@family
def reinterpretations(s):
    base, shape = s.array("memref", [48]), s.shape()
    inner = s.op(
        f"memref.subview {base}[5] [9] [1] : {base.type} to $",
        s.type("memref", [9], layout=", strided<[1], offset: 5>"),
    )
    parts = [s.randint(0, 9)], shape, [s.randint(0, 4) for _ in shape]
    (offset, sizes, strides), (start, hidden, steps) = zip(*map(s.mixed, parts))
    result = s.type("memref", hidden, layout=f", strided<[{listed(steps)}], offset: {start[0]}>")
    text = f"to offset: [{offset}], sizes: [{sizes}], strides: [{strides}]"
    view = s.op(f"memref.reinterpret_cast {inner} {text} : {inner.type} to $", result)
    s.lines.append(f"memref.store {s.scalar()}, {view}[{s.point(shape)}] : {view.type}")
    s.show(view)


@family
def views_of_bytes(s):
    pool = s.argument("memref<160xi8>", s.data([160], "i8"))
    for _ in range(3):
        s.element, shape = s.choice(["i8", "i16", "i32", "i64"]), s.shape(0, 2)
        hidden = s.vague(shape)
        operands = f"{pool}[{s.index(8 * s.randrange(4))}][{s.dynamic_sizes(shape, hidden)}]"
        view = s.op(f"memref.view {operands} : {pool.type} to $", s.type("memref", hidden))
        s.lines.append(f"memref.store {s.scalar()}, {view}[{s.point(shape)}] : {view.type}")
        s.show(view)


@family
def globals_and_allocations(s):
    shape = s.shape()
    type_, hidden = s.type("memref", shape), s.vague(shape)
    s.top.append(f'memref.global "private" @g : {type_} = dense<{s.data(shape).tolist()}>')
    first, second = (s.op("memref.get_global @g : $", type_) for _ in range(2))
    s.lines.append(f"memref.store {s.scalar()}, {first}[{s.point(shape)}] : {type_}")
    heap = s.op(f"memref.alloc({s.dynamic_sizes(shape, hidden)}) {{alignment = 64}} : $", s.type("memref", hidden))
    aligned = s.op(f"memref.assume_alignment {heap}, 64 : $", heap.type)
    s.lines.append(f"memref.copy {second}, {aligned} : {type_} to {heap.type}")
    scope = f"""memref.alloca_scope -> ($) {{
      %stack = memref.alloca() : {type_}
      memref.copy {heap}, %stack : {heap.type} to {type_}
      %element = memref.load %stack[{s.point(shape)}] : {type_}
      memref.alloca_scope.return %element : $
    }}"""
    far = s.op(f"memref.memory_space_cast {second} : {type_} to $", s.type("memref", shape, layout=", 1"))
    s.show(s.op(scope, s.element), second, s.op(f"memref.load {far}[{s.point(shape)}] : {far.type}", s.element))
    a, b = (
        s.op(f"memref.extract_aligned_pointer_as_index {x} : {x.type} -> $", "index")
        for x in s.sample([first, second, heap, aligned], 2)
    )
    s.show(s.op(f"arith.cmpi eq, {a}, {b} : index", "i1"))
    s.lines.append(f"memref.dealloc {heap} : {heap.type}")


@family
def atomic_updates(s):
    shape, floats = s.shape(), s.element[0] == "f"
    memrefs = [s.array("memref", shape) for _ in range(2)]
    first, second = s.ops(f"memref.distinct_objects {listed(memrefs)} : {types(*memrefs)}", *(x.type for x in memrefs))
    s.lines.append(f"memref.prefetch {first}[{s.point(shape)}], read, locality<3>, data : {first.type}")
    kinds = "addf maximumf minimumf maxnumf minnumf" if floats else "addi andi ori xori maxs maxu mins minu"
    for kind in ("assign", *kinds.split()):
        s.show(
            s.op(
                f"memref.atomic_rmw {kind} {s.scalar()}, {first}[{s.point(shape)}] : ($, {first.type}) -> $", s.element
            )
        )
    # LLVM compares and exchanges only integers.
    if not floats:
        update = f"""memref.generic_atomic_rmw {second}[{s.point(shape)}] : {second.type} {{
        ^bb0(%old: $):
          %new = arith.subi {s.scalar()}, %old : $
          memref.atomic_yield %new : $
        }}"""
        s.op(update, s.element)


@family
def reallocations(s):
    old, new = s.shape(2, 2)
    # Release 22 expands a reallocation to a smaller static size into invalid IR.
    source, hidden = s.array("memref", [old]), ["?"] if new < old else s.vague([new])
    heap = s.op("memref.alloc() : $", source.type)
    s.lines.append(f"memref.copy {source}, {heap} : {source.type} to {heap.type}")
    size = f"({s.index(new)})" if "?" in hidden else ""
    moved = s.op(f"memref.realloc {heap}{size} : {heap.type} to $", s.type("memref", hidden))
    for at in range(old, new):
        s.lines.append(f"memref.store {s.scalar()}, {moved}[{s.index(at)}] : {moved.type}")
    s.show(moved)


@family
def buffers_and_tensors(s):
    shape = s.shape()
    hidden = s.vague(shape)
    tensor, memref, target = (s.array(kind, shape, hidden) for kind in ("tensor", "memref", "memref"))
    buffer = s.op(f"bufferization.to_buffer {tensor} read_only : {tensor.type} to $", memref.type)
    clone = s.op(f"bufferization.clone {buffer} : $ to $", memref.type)
    s.lines.append(f"memref.store {s.scalar()}, {clone}[{s.point(shape)}] : {clone.type}")
    read = s.op(f"bufferization.to_tensor {memref} restrict : {memref.type} to $", tensor.type)
    copy = s.op(f"bufferization.alloc_tensor() copy({read}) : $", tensor.type)
    s.lines.append(
        f"bufferization.materialize_in_destination {copy} in writable {target} : ({types(copy, target)}) -> ()"
    )
    s.lines.append(f"bufferization.dealloc_tensor {copy} : {copy.type}")
    owned = s.argument("i1", s.data((), "i1"))
    retained = s.choice([clone, memref])
    text = f"bufferization.dealloc ({clone} : {clone.type}) if ({owned}) retain ({retained} : {clone.type})"
    s.show(s.op(text, "i1"), retained, tensor)


def generated(name, seed):
    """The text and the inputs of one program of a family."""
    sketch = Sketch(f"{name} {seed}")
    FAMILIES[name](sketch)
    return sketch.text, sketch.inputs
