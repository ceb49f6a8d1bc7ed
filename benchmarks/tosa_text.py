"""Writes a TOSA function, one operator at a time, in the generic form that release 22 reads."""

import numpy as np

DTYPES = {"i8": "i1", "i16": "<i2", "i32": "<i4", "f32": "<f4"}


class Tensor:
    def __init__(self, name, shape, element="f32"):
        self.name, self.shape, self.element = name, tuple(shape), element
        self.type = f"tensor<{'x'.join(map(str, shape))}x{element}>"


def arrays(**attributes):
    return ", ".join(f"{name} = array<i64: {', '.join(map(str, values))}>" for name, values in attributes.items())


class Function:
    def __init__(self):
        self.arguments, self.lines = [], []

    def argument(self, element, *shape):
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", shape, element))
        return self.arguments[-1]

    def op(self, name, operands, shape=None, attributes="", element=None):
        """The result is like the first operand, unless told otherwise."""
        result = Tensor(f"%v{len(self.lines)}", shape or operands[0].shape, element or operands[0].element)
        names, types = (", ".join(getattr(x, part) for x in operands) for part in ("name", "type"))
        self.lines.append(f'{result.name} = "tosa.{name}"({names}) {{{attributes}}} : ({types}) -> {result.type}')
        return result

    def constant(self, values, element="f32"):
        values = np.atleast_1d(values).astype(DTYPES[element])
        type_ = Tensor("", values.shape, element).type
        return self.op("const", [], values.shape, f'values = dense<"0x{values.tobytes().hex()}"> : {type_}', element)

    def sizes(self, *sizes):
        result = Tensor(f"%v{len(self.lines)}", sizes)
        result.type, values = f"!tosa.shape<{len(sizes)}>", f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        self.lines.append(f'{result.name} = "tosa.const_shape"() {{values = {values}}} : () -> {result.type}')
        return result

    def reshape(self, x, *shape):
        return x if x.shape == shape else self.op("reshape", [x, self.sizes(*shape)], shape)

    def reduce(self, name, x, axis=2):
        return self.op(f"reduce_{name}", [x], (*x.shape[:axis], 1, *x.shape[axis + 1 :]), f"axis = {axis} : i32")

    def mul(self, x, y, shift=0):
        return self.op("mul", [x, y, self.constant(shift, "i8")])

    def rescale(self, x, scale, element, zero_points=(0, 0), rounding="DOUBLE_ROUND"):
        """`scale` is a float, or one for each channel."""
        fraction, exponent = np.frexp(scale)
        operands = [self.constant(np.floor(fraction * 2**31), "i32"), self.constant(31 - exponent, "i8")]
        operands += map(self.constant, zero_points, (x.element, element))
        attributes = (
            f"scale32 = true, rounding_mode = #tosa.rounding_mode<{rounding}>, input_unsigned = false, "
            f"output_unsigned = false, per_channel = {str(np.ndim(scale) > 0).lower()}"
        )
        return self.op("rescale", [x, *operands], None, attributes, element)

    def text(self, result):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        head = f"func.func @main({arguments}) -> {result.type} {{"
        return "\n".join([head, *self.lines, f"return {result.name} : {result.type}", "}", ""])
