"""The version of the specification that a module is written for."""

from __future__ import annotations

import re

from tosaref.ir import DialectAttribute, Operation

_VERSION = re.compile(r'\bspecification_version\s*=\s*"?(\d{1,9})\.(\d{1,9})')


def declared_spec(module: Operation) -> str | None:
    """What `tosa.target_env` says. `tosa.fbs_version` decides nothing: Arm's tools stamp every graph as 1.1."""
    target = module.attributes.get("tosa.target_env")
    if not isinstance(target, DialectAttribute) or not (found := _VERSION.search(target.body or "")):
        return None
    return "1.1" if (int(found[1]), int(found[2])) >= (1, 1) else "1.0"
