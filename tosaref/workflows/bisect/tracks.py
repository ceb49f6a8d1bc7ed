"""Follows each separately compiled unit, such as a dispatch, through the dumps. Plug-ins say what a unit is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tosaref.files import Program
from tosaref.files.units import Units
from tosaref.ir import Error, Finding, Source
from tosaref.runtime import Settings
from tosaref.workflows.bisect.blocks import holders
from tosaref.workflows.bisect.printouts import Dump, blobs, functions, kind_of, with_blobs
from tosaref.workflows.bisect.stages import UNNAMED, Stage, Watch

_Found = dict[str, Program | Error]


@dataclass
class Track:
    """The stages of one unit. `first` is the earliest that can be run, with which the others are compared."""

    name: str
    first: Stage
    programs: dict[str, Program]
    """By the text of a stage, and by their own."""
    stages: list[Stage] = field(default_factory=list)
    begun: str = UNNAMED
    """The pass whose result the next dump shows, if that is from before a pass."""

    def read(self, before: Program, stage: Stage) -> Program:
        return self.programs[stage.text]

    def add(self, stage: Stage, unit: Program | Error) -> None:
        if isinstance(unit, Program):
            self.programs[stage.text] = self.programs[unit.source.text] = unit
        else:
            stage = replace(stage, failure=(Finding.of(unit, "unsupported"),))
        self.stages.append(stage)


class _Reader:
    """Parses a piece only if it differs from the last one of its kind with the same functions."""

    def __init__(self, settings: Settings, release: int | None) -> None:
        self._settings, self._release = replace(settings, strict=False), release
        self._units = Units(self._settings)
        self._last: dict[tuple[str, ...], tuple[str, _Found]] = {}

    def units(self, text: str, dump: Dump) -> _Found:
        names = [name for name, _, _ in functions(text)]
        key = (kind_of(dump.operation), *names)
        if key not in self._last or self._last[key][0] != text:
            source = Source(f"<{'after' if dump.after else 'before'} {dump.name}>", text)
            self._last[key] = text, self._parsed(source, names)
        return self._last[key][1]

    def _parsed(self, source: Source, names: Sequence[str]) -> _Found:
        try:
            program = Program(source, self._settings, None, self._release).whole()
            program.is_compiled = True
            return self._units.of(program)
        except Error as error:
            return dict.fromkeys(names, error)


def separated(
    found: Sequence[Dump], initial: str, settings: Settings, release: int | None, watch: Watch
) -> tuple[list[Track], list[Dump]]:
    """The tracks, and the dumps that are left for the whole program. `initial` is its source."""
    reader, known = _Reader(settings, release), blobs(initial)
    own = {name for name, _, _ in functions(initial)}
    own -= {name for text in holders(initial) for name, _, _ in functions(text)}
    only_before = not any(dump.after and not dump.failed for dump in found)
    tracks: dict[str, Track] = {}
    left = []
    for dump in found:
        watch.step(f"reading dump {dump.number + 1} of {len(found)}")
        known.update(blobs(dump.text))
        is_inner = own.isdisjoint(dump.functions)
        pieces = [dump.text] if is_inner else holders(dump.text) if dump.is_module else []
        taken = False
        for piece in pieces if dump.complete and dump.functions and not dump.failed else ():
            text = with_blobs(piece, known)
            for name, unit in reader.units(text, dump).items():
                stage = Stage(dump.name, text, dumps=(dump.number,))
                if track := tracks.get(name):
                    track.add(stage if dump.after else replace(stage, name=track.begun), unit)
                elif isinstance(unit, Program) and _runs(unit):
                    track = tracks[name] = Track(name, stage, {text: unit})
                if track:
                    track.begun, taken = dump.name if only_before else UNNAMED, is_inner
        if not taken:
            left.append(dump)
    return list(tracks.values()), left


def _runs(unit: Program) -> bool:
    try:
        return not unit.function.errors
    except Error:
        return False
