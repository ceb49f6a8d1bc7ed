"""The property that recorded and generated programs share: both evaluators give identical results."""

import numpy as np
from hypothesis import reject

from tosaref.ir import IllegalError, UnpredictableError, element_of, shape_of


class Disagreement(AssertionError):
    """`kind` is "types", "values", "invalid-ir", "undefined-behavior" or "compiler-crash"."""

    def __init__(self, kind, detail, before, inputs=()):
        super().__init__(f"{kind}: {detail}\n{before.source.text}\ninputs: {inputs}")
        self.kind, self.detail, self.before, self.inputs = kind, str(detail), before, inputs


def bits(array):
    """The bytes of the elements, with all NaNs alike."""
    with np.errstate(invalid="ignore"):
        nans = array != array
    return array.dtype, array.shape, nans.tobytes(), array[~nans].tobytes()


def output_types(program):
    return [(shape_of(type_), element_of(type_)) for type_ in program.function.output_types]


def assert_agreement(before, after, inputs):
    """Inputs on which the source is not defined are rejected."""
    try:
        expected = before.run(*inputs)
    except UnpredictableError:
        reject()
    try:
        # Bufferization turns arguments into memrefs, which follow the source's outputs.
        actual = after.run(*inputs)[: len(expected)]
    except (IllegalError, UnpredictableError) as error:
        kind = "invalid-ir" if isinstance(error, IllegalError) else "undefined-behavior"
        raise Disagreement(kind, error, before, inputs) from None
    was, now = output_types(before), output_types(after)[: len(expected)]
    if was != now:
        raise Disagreement("types", f"{was} became {now}", before, inputs)
    if list(map(bits, expected)) != list(map(bits, actual)):
        raise Disagreement("values", f"{expected} became {actual}", before, inputs)
