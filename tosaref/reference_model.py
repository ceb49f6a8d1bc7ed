"""Stands in for Arm's Python module `tosa_reference_model`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from math import prod

import numpy as np

from tosaref.dialects.tosa.operators.variables import is_initialised
from tosaref.files import Program, load
from tosaref.files.converters import is_flatbuffer
from tosaref.files.names import Port
from tosaref.ir import Array, Error, IllegalError, LimitError, UnpredictableError, UsageError
from tosaref.ir.types import bit_width
from tosaref.workflows.verify import verify

__all__ = ["GraphStatus", "ThreadingPolicy", "run"]

_LEVELS = {"NONE": None, "EIGHTK": "8K"}


class GraphStatus(IntEnum):
    TOSA_VALID = 0
    TOSA_UNPREDICTABLE = 1
    TOSA_ERROR = 2


class ThreadingPolicy(IntEnum):
    AUTOMATIC = 0
    INHERIT = 1


def run(
    tosa_binary: bytes | bytearray | memoryview,
    inputs: Sequence[Array],
    *,
    inst_id: int = 0,
    debug_filename: str | None = None,
    is_unbuffered: bool = False,
    debug_mode: str | None = None,
    verbosity: str = "NONE",
    dump_intermediates: int = 0,
    initialize_variable_tensor_from_numpy: int = 0,
    fp_format: str = "0.5",
    precise_mode: int = 0,
    bounds_mode: bool = False,
    tosa_level: str = "NONE",
    threading_policy: ThreadingPolicy = ThreadingPolicy.AUTOMATIC,
) -> tuple[list[Array], GraphStatus]:
    """The outputs of a TOSA flatbuffer, which mean nothing unless the status is `TOSA_VALID`.

    A graph that is wrong whatever its inputs are, and inputs that do not fit, raise `ValueError`. What tosaref cannot
    evaluate raises `tosaref.Error`, since no status would be true. Options for logging and threads have no effect.
    """
    if tosa_level not in _LEVELS:
        raise ValueError(f"tosa_level must be {' or '.join(_LEVELS)}")
    lacking = {"dump_intermediates": dump_intermediates, "precise_mode": precise_mode, "bounds_mode": bounds_mode}
    if asked := [name for name, value in lacking.items() if value]:
        raise NotImplementedError(f"tosaref does not implement {' or '.join(asked)}")
    graph = bytes(tosa_binary)
    program = _program(graph)
    if initialize_variable_tensor_from_numpy and any(map(is_initialised, program.module.walk())):
        raise NotImplementedError(
            "tosaref does not implement initialize_variable_tensor_from_numpy for variables that have initial values"
        )
    arrays = _arguments(program, inputs)
    outputs, status = _outcome(program, arrays)
    # A LEVEL_CHECK that fails makes the result unpredictable.
    if status is GraphStatus.TOSA_VALID and _LEVELS[tosa_level] and verify(program, _LEVELS[tosa_level]).findings:
        status = GraphStatus.TOSA_UNPREDICTABLE
    if outputs is None:
        outputs = _stand_ins(program, graph, arrays)
    return list(map(_encoded, outputs)), status


def _program(graph: bytes) -> Program:
    if not is_flatbuffer(graph):
        raise ValueError("Invalid TOSA graph: it is not a TOSA flatbuffer")
    try:
        # As Arm's model does, take what is new in 1.1 whatever the graph's stamp says.
        program = load(graph, spec="1.1", strict=True)
        with suppress(UnpredictableError):
            program.function.verified()
    except LimitError:
        raise
    except (UsageError, IllegalError) as error:
        raise ValueError(f"Invalid TOSA graph: {error}") from error
    return program


def _arguments(program: Program, inputs: Sequence[Array]) -> list[Array]:
    ports = program.inputs
    if len(inputs) != len(ports):
        raise ValueError(f"Invalid inputs. The graph takes {len(ports)}, but {len(inputs)} are given")
    return [_argument(np.asarray(array), port) for array, port in zip(inputs, ports)]


def _argument(array: Array, port: Port) -> Array:
    """Arm's model takes an array's bytes, whatever its dtype and shape. It takes no i4 or i48, so those are values."""
    if port.shape is None or None in port.shape or bit_width(port.type) not in (1, 8 * port.dtype.itemsize):
        return array
    shape = [size or 0 for size in port.shape]
    if array.nbytes != (wanted := prod(shape) * port.dtype.itemsize):
        raise ValueError(f"Invalid inputs. {port.name} has {array.nbytes} bytes, but {port.type} takes {wanted}")
    data = np.ascontiguousarray(array, None if array.dtype.isnative else array.dtype.newbyteorder())
    octets = data.reshape(-1).view(np.uint8)
    return (octets != 0 if port.dtype.kind == "b" else octets.view(port.dtype)).reshape(shape)


def _outcome(program: Program, arrays: Sequence[Array]) -> tuple[list[Array] | None, GraphStatus]:
    try:
        return program.run(*arrays), GraphStatus.TOSA_VALID
    except UnpredictableError:
        return None, GraphStatus.TOSA_UNPREDICTABLE
    except IllegalError:
        return None, GraphStatus.TOSA_ERROR
    except LimitError:
        raise
    except UsageError as error:
        raise ValueError(f"Invalid inputs. {error}") from error


def _stand_ins(program: Program, graph: bytes, arrays: Sequence[Array]) -> list[Array]:
    """Arm's model gives outputs with any status. These are the natural ones if there are any, or else zeros."""
    try:
        return load(graph, spec="1.1", allow_unpredictable=True).run(*arrays)
    except Error:
        return [np.zeros([size or 0 for size in port.shape or ()], port.dtype) for port in program.outputs]


def _encoded(array: Array) -> Array:
    """A float that NumPy lacks is plain bytes."""
    return array if issubclass(array.dtype.type, np.number | np.bool_) else array.view(f"V{array.itemsize}")
