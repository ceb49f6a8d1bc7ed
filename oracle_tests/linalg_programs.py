"""Generated linalg programs, each with its inputs."""

import re

from lowered_programs import FLOATS, random_values, shaped, structured

from tosaref.dialects.linalg.bodies import ARITY
from tosaref.dialects.linalg.named import NAMED

_INTEGER_STEPS = ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
_FLOAT_STEPS = ["addf", "subf", "mulf", "maximumf", "minimumf"]
OLD_NAMES = {f"linalg.{old}": (name, 13) for name, row in NAMED.items() for old in row.formerly.split()} | {
    name: (name, 13) for name, row in NAMED.items() if row.history and row.loops and "pooling" not in name
}
_OF_FLOATS = {*(name for name, arity in ARITY.items() if arity == 1), "powf"}
APPROXIMATE = {"exp", "log", "rsqrt", "tanh", "erf", "powf"}


def _program(rng, head, shapes, elements, outputs=1, special=0.03, **options):
    """A shape of None makes a scalar."""
    kind = rng.choice(["tensor", "tensor", "memref"])
    types = [element if shape is None else shaped(shape, element, kind) for shape, element in zip(shapes, elements)]
    inputs = [random_values(rng, element, tuple(shape or ()), special) for shape, element in zip(shapes, elements)]
    return structured(head, types[:-outputs], types[-outputs:], **options), inputs


def _map(loops, results):
    return f"affine_map<({', '.join(f'd{loop}' for loop in range(loops))}) -> ({', '.join(results)})>"


def _projection(sizes, loops):
    return _map(len(sizes), [f"d{loop}" for loop in loops]), [sizes[loop] for loop in loops]


def _subset(rng, count, least=0):
    return rng.permutation(count)[: rng.integers(least, count + 1)].tolist()


def _access(rng, sizes):
    """A map with windows, reversals, quotients and constants, and a shape that it stays within."""
    results, shape = [], []
    for _ in range(rng.integers(4)):
        (i, j), k = rng.integers(len(sizes), size=2), rng.integers(1, 4)
        choices = [
            (f"d{i}", sizes[i]),
            (f"d{i} * {k} + d{j}", (sizes[i] - 1) * k + sizes[j]),
            (f"{sizes[i] - 1} - d{i}", sizes[i]),
            (f"d{i} floordiv {k}", (sizes[i] - 1) // k + 1),
            (f"(d{i} + d{j}) mod {k}", k),
            (f"{k - 1}", k),
        ]
        result, size = choices[rng.integers(len(choices))]
        results.append(result)
        shape.append(size)
    return _map(len(sizes), results), shape


def _body(rng, t, inputs, outputs, loops):
    values = [f"%a{n}" for n in range(inputs + outputs)]
    lines = [f"^bb0({', '.join(f'{value}: {t}' for value in values)}):"]
    steps = _FLOAT_STEPS if t in FLOATS else _INTEGER_STEPS
    if loops and rng.random() < 0.3:
        lines.append(f"%i = linalg.index {rng.integers(loops)} : index")
        lines.append(f"%j = arith.index_cast %i : index to {'i32' if t in FLOATS else t}")
        lines += [f"%f = arith.sitofp %j : i32 to {t}"] if t in FLOATS else []
        values.append("%f" if t in FLOATS else "%j")
    for n in range(rng.integers(4)):
        lines.append(f"%t{n} = arith.{rng.choice(steps)} {rng.choice(values)}, {rng.choice(values)} : {t}")
        values.append(f"%t{n}")
    for n in range(outputs):
        term = values[-1] if len(values) > inputs + outputs else values[0]
        pair = rng.permutation([f"%a{inputs + n}" if rng.random() < 0.8 else rng.choice(values), term])
        lines.append(f"%u{n} = arith.{rng.choice([*steps, steps[0], steps[0]])} {', '.join(pair)} : {t}")
    lines.append(f"linalg.yield {', '.join(f'%u{n}' for n in range(outputs))} : {', '.join([t] * outputs)}")
    return "\n".join(lines)


def _element(rng):
    return rng.choice(["i1", "i5", "i8", "i16", "i32", "i48", "i64", "f16", "f32", "f32", "f64"])


def generic(rng):
    sizes, t = rng.integers(1, 6, rng.integers(1, 5)).tolist(), _element(rng)
    loops, kept, outputs = len(sizes), _subset(rng, len(sizes)), rng.choice([1, 1, 2])
    accesses = [_projection(sizes, rng.permutation(loops)), *(_access(rng, sizes) for _ in range(rng.integers(3)))]
    accesses += [_projection(sizes, rng.permutation(kept)) for _ in range(outputs)]
    maps, shapes = zip(*accesses)
    kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in range(loops))
    head = f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{kinds}]}}"
    body = _body(rng, t, len(maps) - outputs, outputs, loops)
    return _program(rng, head, shapes, [t] * len(maps), outputs, tail=f"{{\n{body}\n}}")


def _function_program(rng, head, function, shapes):
    floats = function in _OF_FLOATS or ("unsigned" not in function and rng.random() < 0.5)
    t = rng.choice(["f32", "f64"] if floats else ["i8", "i32", "i64"] + ["i1"] * (function in ("add", "mul")))
    elements = ["i1", t, t, t] if function == "select" else [t] * len(shapes)
    text, inputs = _program(rng, head, shapes, elements, special=0.3)
    if function.startswith("div") and not floats:
        inputs[1][(inputs[1] == 0) | (inputs[1] == -1)] = 3
    return text, inputs


def elementwise(rng, function):
    sizes = rng.integers(2, 5, 3).tolist()
    accesses = [_projection(sizes, _subset(rng, 3, 1)) for _ in range(ARITY[function])]
    maps, shapes = zip(*accesses, _projection(sizes, range(3)))
    head = f"linalg.elementwise kind=#linalg.elementwise_kind<{function}> indexing_maps = [{', '.join(maps)}]"
    return _function_program(rng, head, function, shapes)


def _mixed_types(rng, name):
    """The types of two inputs and the output."""
    choices = [("i8", "i8", "i32"), ("i8", "i16", "i48"), ("i32", "i64", "i16"), ("i32", "i32", "i32")]
    if not re.search("unsigned|quantized|_q$", name):
        choices += [("f32", "f32", "f32"), ("f16", "f16", "f32"), ("i8", "f64", "f32"), ("f16", "f16", "f16")]
        choices.append(("i1", "i1", "i1"))
    return choices[rng.integers(len(choices))]


def _cast(rng):
    return "{cast = #linalg.type_fn<cast_unsigned>}" if rng.random() < 0.5 else ""


def named(rng, name, definition=None, elements=None, steps=True):
    """The table only gives the shapes here, and MLIR refuses those that do not fit its own definition."""
    definition = definition or NAMED[name]
    if definition.formula[0] in ARITY and not definition.loops:
        return _function_program(rng, name, definition.formula[0], [(3, 4)] * len(definition.operands))
    sizes = dict(zip(definition.loops, rng.integers(2, 5 if len(definition.loops) < 7 else 4, 9).tolist()))
    reach, attributes = dict(sizes), _cast(rng) if definition.casts and not elements else ""
    if windows := definition.windows:
        steps = steps and "c" in definition.loops
        strides, dilations = rng.integers(1, 4 if steps else 2, (2, len(windows))).tolist()
        for window, stride, dilation in zip(windows, strides, dilations):
            reach[window.lower()] = (sizes[window.lower()] - 1) * stride + (sizes[window] - 1) * dilation + 1
        type_ = f"tensor<{len(windows)}xi64>"
        attributes = f"{{strides = dense<{strides}> : {type_}, dilations = dense<{dilations}> : {type_}}}" * steps
    *ins, out = [
        (3, 4) if subscript == "..." else [(sizes if n else reach)[letter] for letter in subscript]
        for n, subscript in enumerate(definition.operands)
    ]
    *sources, target = elements or _mixed_types(rng, name)
    elements = [*[*sources, "i32", "i32"][: len(ins)], target]
    if name == "linalg.fill":
        elements[0] = target
    return _program(rng, f"{name} {attributes}", [shape or None for shape in ins] + [out], elements, special=0.005)


def with_user_maps(rng, name):
    """Each input is transposed at random, and the first may be broadcast."""
    definition = NAMED.get(name, NAMED["linalg.batch_matmul"])
    sizes = rng.integers(2, 5, len(definition.loops)).tolist()
    a, b, out = ([definition.loops.index(letter) for letter in subscript] for subscript in definition.operands)
    a, b = ([*loops[:-2], *rng.permutation(loops[-2:])] for loops in (a, b))
    if name == "linalg.contract":
        a, b, out = map(rng.permutation, (a, b, out))
    elif rng.random() < 0.3:
        a = [len(sizes) - 1]
    maps, shapes = zip(*(_projection(sizes, loops) for loops in (a, b, out)))
    head = f"{name} indexing_maps = [{', '.join(maps)}] {_cast(rng)}"
    return _program(rng, head, shapes, _mixed_types(rng, name))


def rearrangement(rng, name):
    sizes, t = rng.integers(1, 5, rng.integers(1, 5)).tolist(), _element(rng)
    order, axes = rng.permutation(len(sizes)).tolist(), sorted(_subset(rng, len(sizes), 1))
    others = [size for axis, size in enumerate(sizes) if axis not in axes]
    arguments, _, body = _body(rng, t, 1, 1, 0).removeprefix("^bb0").partition(":\n")
    shapes, tail = {
        "linalg.transpose": ([sizes, [sizes[axis] for axis in order]], f"permutation = {order}"),
        "linalg.broadcast": ([others, sizes], f"dimensions = {axes}"),
        "linalg.reduce": ([sizes, others], f"dimensions = {axes} {arguments} {{\n{body}\n}}"),
        "linalg.map": ([sizes, sizes], f"{arguments} {{\n{body}\n}}"),
    }[name]
    return _program(rng, name, shapes, [t, t], tail=tail, arrow=False)


def random_fill(rng):
    shapes = [None, None, None, rng.integers(1, 9, 2).tolist()]
    return _program(rng, "linalg.fill_rng_2d", shapes, ["f64", "f64", "i32", rng.choice(["f32", "f64"])])


def softmax(rng):
    shape, t = rng.integers(1, 6, rng.integers(1, 4)).tolist(), rng.choice(["f32", "f64"])
    text = structured(f"linalg.softmax dimension({rng.integers(len(shape))})", [shaped(shape, t)], [shaped(shape, t)])
    return re.sub(r"-> \((\S+)\)\n", r"-> \1\n", text), [random_values(rng, t, tuple(shape), 0.03) for _ in range(2)]


def repacking(rng, name):
    plain, t = rng.integers(1, 8, rng.integers(1, 4)).tolist(), _element(rng)
    inner, outer = _subset(rng, len(plain), 1), rng.permutation(len(plain)).tolist()
    tiles = rng.integers(1, 5, len(inner)).tolist()
    packed = [-(-plain[axis] // dict(zip(inner, tiles)).get(axis, 1)) for axis in outer] + tiles
    shapes = (plain, packed) if name == "linalg.pack" else (packed, plain)
    source, target = (shaped(shape, t) for shape in shapes)
    padding = f"padding_value(%p : {t})" if name == "linalg.pack" else ""
    text = f"""func.func @main(%x: {source}, %p: {t}) -> {target} {{
      %e = tensor.empty() : {target}
      %y = {name} %x {padding} outer_dims_perm = {outer} inner_dims_pos = {inner} inner_tiles = {tiles}
        into %e : {source} -> {target}
      return %y : {target}
    }}"""
    return text, [random_values(rng, t, tuple(shapes[0])), random_values(rng, t, ())]


def quantization(rng):
    """The stored form of %x, and the expressed form of %s."""
    t, width, unsigned = rng.choice(["f16", "f32", "f64"]), rng.choice([4, 8, 16]), rng.random() < 0.5
    storage = f"{'u' if unsigned else 'i'}{width}{rng.choice(['', '<1:6>'])}"
    shape, axis = (3, 4, 5), rng.integers(-2, 3)
    pairs = [f"{rng.uniform(0.1, 3):.5f}:{rng.integers(1, 7)}" for _ in range(shape[axis])]
    parameters = f", {pairs[0]}" if axis < 0 else f":{axis}, {{{', '.join(pairs)}}}"
    real, stored, quantized = (shaped(shape, e) for e in (t, f"i{width}", f"!quant.uniform<{storage}:{t}{parameters}>"))
    text = f"""func.func @main(%x: {real}, %s: {stored}) -> ({stored}, {real}) {{
      %0 = quant.qcast %x : {real} to {quantized}
      %1 = quant.scast %0 : {quantized} to {stored}
      %2 = quant.scast %s : {stored} to {quantized}
      %3 = quant.dcast %2 : {quantized} to {real}
      return %1, %3 : {stored}, {real}
    }}"""
    return text, [random_values(rng, t, shape, 0.1), random_values(rng, f"i{width}", shape, 0.3)]
