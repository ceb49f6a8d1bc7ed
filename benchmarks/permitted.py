"""Shows that a fault's outputs are permitted, with nothing from `tosaref.accuracy` or `tosaref.compare`.

The fault is planted again in a compilation that returns every intermediate tensor. The source is then run on those
tensors, each held to the bound of TOSA 1.0 for its own operands. That is a permitted sequence, so `excuse` is a proof.
`Reach` is weaker evidence, since it takes each element by itself. Neither knows flushing or fusing.
"""

import re
from collections import Counter
from contextlib import suppress
from math import ceil, prod

import ml_dtypes
import numpy as np

from tosaref.dialects.tosa.operator import operator_of
from tosaref.ir import Error, is_float, widened
from tosaref.report.differences import unequal

_INCIDENTAL = re.compile(r"%[\w#]+|dense<|>? : .*")
"""Names, types, and whether a constant is a splat or a scalar."""
_RUNS = 16


def _computed(function):
    return [op for op in function.op.body.operations if op.operands and op.results]


def opened(text, function):
    """The generated program, returning what each operator gives after its own results."""
    head, *body, _, end = text.strip().splitlines()
    values = [*function.op.body.operations[-1].operands, *(op.results[0] for op in _computed(function))]
    names, types = ", ".join(value.name for value in values), ", ".join(str(value.type) for value in values)
    return "\n".join([f"{head.partition(' -> ')[0]} -> ({types}) {{", *body, f"return {names} : {types}", end, ""])


def change(original, mutant):
    """The lines that a fault takes out and puts in, in a form that is the same in another compilation."""
    old, new = (Counter(text.strip().splitlines()) for text in (original, mutant))
    return [sorted(_INCIDENTAL.sub("", line).strip() for line in lines) for lines in (old - new, new - old)]


class Step:
    """One operator on given operands, in f64."""

    def __init__(self, op, operands, dtype):
        operator = operator_of(op)
        self.name, self.keywords = op.name.removeprefix("tosa."), operator.keywords(op)
        self.evaluate = operator.applied(operator.function, self.keywords)
        self.operands = [np.asarray(widened(x)) for x in operands]
        self.reference, self.x = widened(self.evaluate(*self.operands)), np.abs(self.operands[0])
        info = ml_dtypes.finfo(dtype)
        self.eps, self.tiny = float(info.eps), float(info.smallest_normal)
        self.exp_base = 3 if info.bits == 32 else 1

    def ulps(self, count):
        return count * self.eps * 2 ** np.floor(np.log2(np.maximum(np.abs(self.reference), self.tiny)))

    def relative(self, count, least=0):
        return count * self.eps * np.maximum(np.abs(self.reference), max(least, self.tiny))

    def dot_product(self, terms, convolves=False):
        sizes = [np.abs(x) for x in self.operands]
        if convolves and not self.keywords.get("local_bound"):
            sizes[0] = np.full_like(self.x, self.x.max())
        wide = str(self.keywords.get("acc_type")) == "f32" or (self.name == "reduce_sum" and self.eps == 2**-7)
        saved = (self.eps / 2**-23) ** 0.5 if wide else 1
        return (ceil(terms / saved) + convolves) * np.maximum(self.eps * self.evaluate(*sizes), 2 * self.tiny)

    def power(self):
        exponent = np.abs(self.operands[1] * np.log(self.x))
        of_exponent = 5.5 * self.eps * np.maximum(exponent, np.abs(0.55 * self.operands[1]))
        return np.abs(self.reference) * np.expm1(of_exponent) + self.relative(self.exp_base + 2 * exponent)

    @property
    def extent(self):
        return self.x.shape[self.keywords["axis"]]


BOUNDS = {
    **dict.fromkeys(("add", "sub", "mul", "cast"), lambda s: s.ulps(0.5)),
    "reciprocal": lambda s: s.ulps(1),
    "rsqrt": lambda s: s.ulps(2),
    "erf": lambda s: s.ulps(5),
    "exp": lambda s: (s.x > 0) * s.relative(s.exp_base + 2 * s.x),
    "log": lambda s: s.relative(5, least=0.5),
    "sigmoid": lambda s: (s.x > 0) * s.relative(2 * (1 + s.x)),
    "tanh": lambda s: (s.x > 0) * s.relative(4 * (s.exp_base + 2 * s.x), least=0.5),
    "sin": lambda s: 2 * s.x * s.eps**0.5,
    "cos": lambda s: (s.x > 0) * (1 + s.x) * s.eps**0.5,
    "pow": Step.power,
    "reduce_product": lambda s: s.relative(((1 + s.eps / 2) ** s.extent - 1) / s.eps),
    "reduce_sum": lambda s: s.dot_product(s.extent),
    "matmul": lambda s: s.dot_product(s.x.shape[-1]),
    "avg_pool2d": lambda s: s.dot_product(prod(s.keywords["kernel"])),
    "conv2d": lambda s: s.dot_product(prod(s.operands[1].shape[1:]), convolves=True),
    "depthwise_conv2d": lambda s: s.dot_product(prod(s.operands[1].shape[:2]), convolves=True),
}
"""Any other operator is exact."""


def _inside(op, operands, rounded, seen):
    inside = ~unequal(rounded, seen)
    if is_float(rounded) and (bound := BOUNDS.get(op.name.removeprefix("tosa."))):
        with np.errstate(all="ignore"):
            step = Step(op, operands, rounded.dtype)
            error = np.abs(widened(seen) - step.reference)
            inside = inside | (np.isfinite(error) & (error <= bound(step)))
    elif is_float(rounded):
        inside = inside & ((rounded != 0) | (np.signbit(rounded) == np.signbit(seen)))
    return inside


def excuse(source, inputs, outputs, intermediates):
    """Why these outputs are permitted, or None.

    They are "in bounds" if every intermediate tensor is. They are "masked" if they stay the same when the elements
    that are out of bounds get the reference's values.
    """
    tensors, mended = dict(zip(_computed(source), intermediates)), []

    def observer(op, kernel):
        def run(*operands):
            rounded = np.asarray(kernel(*operands))
            inside = _inside(op, operands, rounded, tensors[op])
            mended.append(not inside.all())
            return np.where(inside, tensors[op], rounded).astype(rounded.dtype)

        return run if op in tensors else kernel

    if differ(source.run(inputs, source.watched(observer)), outputs):
        return None
    return "masked" if any(mended) else "in bounds"


def _perturbed(source, inputs, rng, shares):
    """The outputs when each element of each operator is off by one of these shares of its bound."""

    def observer(op, kernel):
        def run(*operands):
            rounded = np.asarray(kernel(*operands))
            if not is_float(rounded):
                return rounded
            step = Step(op, operands, rounded.dtype)
            limit, result = bound(step), rounded
            error = limit * rng.choice(shares, rounded.shape)
            # Rounding may carry the full error past the bound.
            for part in (0.5, 1):
                moved = np.asarray(step.reference + part * error).astype(rounded.dtype)
                result = np.where(
                    np.isfinite(moved) & (np.abs(widened(moved) - step.reference) <= limit), moved, result
                )
            return result.astype(rounded.dtype)

        bound = BOUNDS.get(op.name.removeprefix("tosa."))
        return run if bound else kernel

    with np.errstate(all="ignore"):
        return source.run(inputs, source.watched(observer))


class Reach:
    """The outputs of runs in which every operator errs at random within its bound."""

    def __init__(self, source, inputs):
        rng, runs = np.random.default_rng(0), [source.run(inputs)]
        for shares in [(-1,), (1,), *[(-1, 1), (-1, -0.3, 0, 0.3, 1)] * (_RUNS // 2 - 1)]:
            with suppress(Error):
                runs.append(_perturbed(source, inputs, rng, shares))
        self.samples = [np.stack(each) for each in zip(*runs)]

    def holds(self, outputs):
        """Whether each element is that of some run, or is a float between the finite ones of two runs."""
        for samples, output in zip(self.samples, outputs):
            reached = ~unequal(samples, np.broadcast_to(output, samples.shape)).all(0)
            if is_float(output):
                finite = np.where(np.isfinite(samples), widened(samples), np.nan)
                reached = reached | (finite <= widened(output)).any(0) & (finite >= widened(output)).any(0)
            if not reached.all():
                return False
        return True


def differ(first, second):
    return any(unequal(a, b).any() for a, b in zip(first, second))
