"""A folder for each dialect, with its operations' syntax, history, rules and kernels."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from tosaref.ir import Dialect, Registry, UsageError

ENTRY_POINTS = "tosaref.dialects"


def installed() -> Registry:
    """The dialects in this folder, and those that installed packages offer."""
    return _installed(tuple(sys.path))


@cache
def _installed(path: tuple[str, ...]) -> Registry:
    packages = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__) if module.ispkg)
    return Registry([package.DIALECT for package in packages if hasattr(package, "DIALECT")], _plugins)


def _plugins() -> Iterator[Dialect]:
    from importlib.metadata import entry_points  # It is slow to import.

    for point in entry_points(group=ENTRY_POINTS):
        try:
            dialect = point.load()
            _ = dialect.specs
        except Exception as error:
            raise UsageError(f"the plug-in {point.value} cannot be loaded: {error!r}") from None
        yield dialect
