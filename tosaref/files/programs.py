"""Reading a program, and choosing its function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from tosaref.dialects import installed
from tosaref.dialects.tosa.target import declared_spec
from tosaref.files.built_source import BuiltSource
from tosaref.files.functions import Function
from tosaref.files.names import Port, input_ports, output_ports
from tosaref.files.sources import read_source, source_of
from tosaref.ir import (
    Array,
    Error,
    FunctionType,
    IllegalError,
    Operation,
    ParseError,
    Source,
    UnsupportedError,
    UsageError,
)
from tosaref.ir.canonical import canonical, newest_fitting
from tosaref.ir.scaling import specialise, vscales
from tosaref.runtime import Limits, Settings, Symbols, building, deep_stack
from tosaref.runtime.verification import OUT_OF_SCOPE
from tosaref.text import parse_parts, text_of
from tosaref.text.parts import spans_of_parts

_DEFAULT_LIMITS = Limits()


class Program:
    """MLIR text, parsed. `run`, `verify`, `inputs`, `outputs`, `notes` and `str` are its public interface."""

    @deep_stack()
    @building()
    def __init__(
        self,
        source: Source,
        settings: Settings,
        entry: str | None = None,
        release: int | None = None,
        parts: list[Operation] | None = None,
    ) -> None:
        self.source, self.settings, self.entry, self.stated_release = source, settings, entry, release
        self.registry = installed()
        self.faults: list[ParseError] = []
        """Why the other parts cannot be read."""
        built = [source.module] if isinstance(source, BuiltSource) else None
        self.parts = parts or built or parse_parts(source, settings.limits.nesting, self.registry, self.faults)
        """A module, as written, for each part of the text."""
        self.is_compiled = False
        """Whether it is a compiler's output, whose functions may all be in the LLVM dialect."""
        self._scalable: set[Operation] = set()
        self._at_vscale: dict[int, Program] = {}

    def whole(self) -> Program:
        if self.faults:
            raise self.faults[0]
        return self

    def compilation(self, source: Source, release: int | None = None) -> Program:
        """What a compiler made of it. `strict` is about the source: a compiler may well leave the specification."""
        other = Program(source, replace(self.settings, strict=False), self.entry, release or self.stated_release)
        other.is_compiled = True
        return other

    @cached_property
    def holds_llvm(self) -> bool:
        return "llvm." in self.source.text and any(op.dialect == "llvm" for part in self.parts for op in part.walk())

    def each_part(self) -> Iterator[Program]:
        """A program for each part that can be read, whose lines keep their numbers."""
        text, line = self.source.text, 0
        for start, end in spans_of_parts(text):
            own = text[start:end].removeprefix("// -----")
            with suppress(ParseError):
                yield Program(Source(self.source.name, "\n" * line + own), self.settings, self.entry, self.release)
            line += own.count("\n")

    @deep_stack()
    def run(self, *inputs: Array) -> list[Array]:
        """The function's results, then each memref argument as it is after the call."""
        values = self.function.inputs(inputs)
        outputs = self.function.run(values)
        holders = Counter(map(id, (*values, *outputs)))
        return [np.array(a, order="C", copy=None if a.flags.owndata and holders[id(a)] == 1 else True) for a in outputs]

    @deep_stack()
    def verify(self) -> list[Error]:
        """What is wrong with any function, or with the chosen one, whatever the inputs are."""
        errors = {str(error): error for function in self.verified_functions for error in function.errors}
        errors |= {str(error): error for f in self.verified_functions if not f.errors for error in f.sinks()}
        # At a vscale of 1 alone, a scalable size passes for the fixed one.
        for function in self.verified_functions:
            if not function.errors and self.is_scalable(function):
                errors |= {
                    str(error): error for error in self.at_vscale(function, 1 + (function.settings.vscale == 1)).errors
                }
        return [*self.faults, *sorted(errors.values(), key=lambda error: not isinstance(error, IllegalError))]

    @cached_property
    def verified_functions(self) -> list[Function]:
        """Those that `verify` covers."""
        return [self.function] if self.entry else [f for _, f in self.functions if f.op.regions != [[]]]

    @property
    def inputs(self) -> list[Port]:
        """The name, shape and dtype of each array that `run` takes."""
        return input_ports(self._defined)

    @property
    def outputs(self) -> list[Port]:
        """The name, shape and dtype of each array that `run` gives."""
        return output_ports(self._defined)

    @property
    def _defined(self) -> Function:
        """The function, which may have errors elsewhere than in its signature."""
        op = self.function.op
        whole = op.regions and op.regions[0] and isinstance(op.attributes.get("function_type"), FunctionType)
        return self.function if whole else self.function.verified()

    @property
    def notes(self) -> list[str]:
        """What verifying and running it have remarked on so far."""
        return list({note: None for _, function in self.functions for note in function.machine.notes})

    @deep_stack()
    def __str__(self) -> str:
        return "\n// -----\n\n".join(text_of(part, self.registry) for part in self.parts)

    def variant(self, parts: list[Operation] | None = None, release: int | None = None) -> Program:
        """A program with the same settings, but other modules or the meaning of another release."""
        other = Program(self.source, self.settings, self.entry, release or self.stated_release, parts or self.parts)
        other.faults, other.is_compiled = [] if parts else self.faults, self.is_compiled
        return other

    def is_scalable(self, function: Function) -> bool:
        """Whether one of `functions`, or anything that it calls, depends on vscale."""
        return bool(self._scalable) and not self._scalable.isdisjoint(function.reach.walk())

    def at_vscale(self, function: Function, vscale: int) -> Function:
        """One of `functions`, with this value of vscale."""
        if vscale == function.settings.vscale or not self.is_scalable(function):
            return function
        if vscale not in self._at_vscale:
            self._at_vscale[vscale] = self.variant()
            self._at_vscale[vscale].settings = replace(self.settings, vscale=vscale)
        return self._at_vscale[vscale].functions[[f for _, f in self.functions].index(function)][1]

    @cached_property
    def release(self) -> int:
        return self.stated_release or min(newest_fitting(part, self.registry) for part in self.parts)

    @property
    def module(self) -> Operation:
        """The chosen function's module, in canonical form."""
        return self.function.module

    @cached_property
    @deep_stack()
    @building()
    def functions(self) -> list[tuple[int, Function]]:
        """Every function, with the number of its part."""
        modules, settings = [], {}
        for n, written in enumerate(self.parts):
            part = canonical(written, self.release, self.registry)
            vscale = self.settings.vscale or vscales(op for m in _modules(part) for op in m.body.operations)[0]
            self._scalable |= specialise(part, vscale)
            for module in _modules(part):
                spec = self.settings.spec or declared_spec(module) or declared_spec(part)
                settings[module] = replace(self.settings, vscale=vscale, spec=spec)
                modules.append((n, module))
        members = [(n, module, op) for n, module in modules for op in module.body.operations]
        symbols = {module: Symbols(module) for _, module in modules}
        functions = [
            (n, Function(module, op, settings[module], symbols[module]))
            for n, module, op in members
            if op.name == "func.func"
        ]
        if functions or (self.is_compiled and self.holds_llvm):
            return functions
        self.whole()
        if unknown := [op for _, _, op in members if not op.spec and op.name != "builtin.module"]:
            names = ", ".join(sorted({op.spelled for op in unknown}))
            reason = f"; {OUT_OF_SCOPE['llvm']}" if "llvm." in names else ""
            raise UnsupportedError(f"there is no func.func, and tosaref lacks {names}{reason}").at(unknown[0])
        raise UsageError(f"{self.source.name} has no function")

    @cached_property
    def named(self) -> dict[str, list[tuple[int, Function]]]:
        """`functions` by name, which several parts may share."""
        named: dict[str, list[tuple[int, Function]]] = {}
        for n, function in self.functions:
            named.setdefault(function.name, []).append((n, function))
        return named

    @cached_property
    def public(self) -> list[tuple[int, Function]]:
        """The functions that have a body and can be called from outside, or else all that have a body."""
        defined = [(n, function) for n, function in self.functions if function.op.regions != [[]]]
        public = [(n, f) for n, f in defined if f.op.get("sym_visibility", "public") == "public"]
        return public or defined or self.functions

    @cached_property
    def function(self) -> Function:
        """The one that `entry` names; by default `main`, or the only one."""
        wanted = (self.entry or "main").removeprefix("@")
        found = [function for _, function in self.functions if function.name == wanted]
        if not (found and self.entry):
            self.whole()
        if not found and not self.entry and len(self.public) == 1:
            return self.public[0][1]
        if len(found) > 1:
            raise UsageError(f"{self.source.name} has @{wanted} {len(found)} times; put the one to use in its own file")
        if not found:
            names = ", ".join(f"@{function.name}" for _, function in self.functions)
            raise UsageError(f"{self.source.name} has no @{wanted}; choose one of {names} with --entry")
        return found[0]


def _modules(module: Operation) -> Iterator[Operation]:
    if module.regions and module.regions[0]:
        yield module
        for op in module.body.operations:
            if op.name == "builtin.module":
                yield from _modules(op)


def parse(
    text: str,
    *,
    entry: str | None = None,
    release: int | None = None,
    spec: str | None = None,
    strict: bool = False,
    allow_unpredictable: bool = False,
    limits: Limits = _DEFAULT_LIMITS,
) -> Program:
    """The program in this text. The options are those of the command line."""
    source = Source("<text>", text.removeprefix("\ufeff"))
    return Program(source, Settings(strict, allow_unpredictable, limits, spec=spec), entry, release)


def load(
    path: str | PathLike[str] | bytes,
    *,
    entry: str | None = None,
    release: int | None = None,
    spec: str | None = None,
    strict: bool = False,
    allow_unpredictable: bool = False,
    limits: Limits = _DEFAULT_LIMITS,
) -> Program:
    """The program in this file: text, bytecode, a TOSA flatbuffer or one of Arm's tests.

    Bytes are the content of such a file. The options are those of the command line.
    """
    source = source_of(path, "<bytes>") if isinstance(path, bytes) else read_source(Path(path))
    return Program(source, Settings(strict, allow_unpredictable, limits, spec=spec), entry, release)
