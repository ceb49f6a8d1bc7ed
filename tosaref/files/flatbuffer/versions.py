"""Which versions of the format can be read. The others number their operators and lay out their tables differently."""

from __future__ import annotations

from tosaref.files.flatbuffer.records import Binary, DamageError, Json, Record
from tosaref.files.flatbuffer.schema import ENUMERATIONS, KNOWN_FEATURES, NEWEST, OLDEST, SETTLED_INPUTS
from tosaref.ir import UnsupportedError

_BORROWED = {("CONST", None), ("IDENTITY", "VARIABLE_READ"), ("IDENTITY", "VARIABLE_WRITE")}
"""Operators to which Arm's writers give no attributes, or those of another."""
_READABLE = "tosaref reads TOSA {}.{} to {}.{}".format(*OLDEST, *NEWEST)


def spelled(version: Record) -> str:
    return f"{version['_major']}.{version['_minor']}.{version['_patch']}{'d' * version['_draft']}"


def checked_graph(file: Binary | Json, name: str) -> Record:
    header = file.root("Header")
    version = header["version"]
    if not version:
        raise DamageError("it states no version")
    number = version["_major"], version["_minor"]
    if min(number) < 0:
        # In the oldest schemas, the current version was the default, which a flatbuffer leaves out.
        stated = f"0.{number[1]}" if number[1] >= 0 else "0.80 or older, since it states no number"
        raise UnsupportedError(f"{name} is a flatbuffer of TOSA {stated}; {_READABLE}")
    if not OLDEST <= number <= NEWEST:
        raise UnsupportedError(f"{name} is a flatbuffer of TOSA {spelled(version)}; {_READABLE}")
    may_be_early = version["_draft"] and not header["software_version"]
    if may_be_early and isinstance(file, Binary) and _is_early(file.root("Outline"), spelled(version)):
        raise UnsupportedError(
            f"{name} is a flatbuffer of TOSA {spelled(version)}, an early draft whose operators differ; {_READABLE}"
        )
    graph = file.root("Graph")
    if graph["compatibility"] and graph["compatibility"]["features"] & ~KNOWN_FEATURES:
        raise UnsupportedError(f"{name} needs features that came to TOSA {spelled(version)} after this tosaref")
    return graph


def _is_early(graph: Record, version: str) -> bool:
    """Drafts from before and after 1.0 share their numbers. The later ones give each operator its own attributes."""
    operators = [op for region in graph["regions"] for block in region["blocks"] for op in block["operators"]]
    named = [(ENUMERATIONS["op"].get(op["op"], ""), op) for op in operators]
    tags = ((name, ENUMERATIONS["op"].get(op["attribute_type"])) for name, op in named)
    if any(name != tag and (name, tag) not in _BORROWED for name, tag in tags):
        return True
    counts = ((len(op["inputs"]), SETTLED_INPUTS[name]) for name, op in named if name in SETTLED_INPUTS)
    return version == "1.0.0d" and any(found != wanted for found, wanted in counts)
