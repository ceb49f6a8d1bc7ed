"""The separately compiled units in the dumps of one compilation, each as a program."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects import installed
from tosaref.files.programs import Program
from tosaref.ir import Array, Error, Operation, Source
from tosaref.runtime import Settings, deep_stack


class Units:
    """Give it every dump, in order: one of a function leaves out facts that an earlier one had."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        plugins = [dialect for dialect in installed().plugins if dialect.specs]
        self._outlines = [dialect.units(self._evaluate) for dialect in plugins if dialect.units]

    @deep_stack()
    def of(self, dump: Program) -> dict[str, Program | Error]:
        """By name, what to compare with the same unit of another dump. Locations stay those of `dump`."""
        return {
            name: unit if isinstance(unit, Error) else _program(dump, name, unit)
            for outline in self._outlines
            for part in dump.parts
            for name, unit in outline(part).items()
        }

    def _evaluate(self, module: Operation) -> Sequence[Array]:
        return Program(Source("<unit>", ""), self._settings, parts=[module]).run()


def _program(dump: Program, name: str, module: Operation | str) -> Program:
    if isinstance(module, str):
        return dump.compilation(Source(dump.source.name, module), dump.stated_release)
    program = Program(dump.source, dump.settings, name, dump.stated_release, [module])
    program.is_compiled = dump.is_compiled
    return program
