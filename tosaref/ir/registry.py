"""Dialects, which collect declarations, and the registry of dialects that a program is read with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from itertools import chain
from pkgutil import walk_packages
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, TypeVar, Unpack

from tosaref.ir.binding import Attributes
from tosaref.ir.effects import CONTROLS, OPAQUE, Effect
from tosaref.ir.errors import UsageError
from tosaref.ir.formulas import Formula
from tosaref.ir.operations import Operation
from tosaref.ir.sinks import SINK
from tosaref.ir.spec import Fuse, History, OpSpec, Prepare, Role, Stacking, Syntax, Verify
from tosaref.ir.types import FunctionType, Type
from tosaref.ir.units import Evaluate, Outline
from tosaref.ir.uses import Use

if TYPE_CHECKING:
    import numpy as np

    from tosaref.runtime.machine import Machine
    from tosaref.text.parser import Parser

_Prepare = TypeVar("_Prepare", bound=Prepare)


class Spelling(TypedDict, total=False):
    attributes: type[Attributes]
    syntax: Syntax | None
    history: History


class Traits(Spelling):
    """The fields of `OpSpec` that a declaration states."""

    effect: Effect
    verify: Verify
    on_terms: NotRequired[Prepare | None]
    operands: NotRequired[Mapping[int, Use]]
    role: NotRequired[Role]
    lanewise: NotRequired[bool]
    constant: NotRequired[bool]
    literal: NotRequired[str | None]
    fuse: NotRequired[Fuse | None]
    stacked: NotRequired[Stacking]
    formula: NotRequired[Callable[[Operation], Formula | None] | None]
    in_nest: NotRequired[Callable[[Operation, Machine], Any] | None]
    ufunc: NotRequired[np.ufunc | None]
    unsigned: NotRequired[bool]
    made_up: NotRequired[bool]
    shows_bits: NotRequired[bool]
    slack: NotRequired[Callable[[Operation], int]]
    any_elements: NotRequired[bool]
    vector_elements: NotRequired[bool]


class Dialect:
    """The operations that the modules of `package` declare. Those modules are imported when one is first looked for."""

    def __init__(
        self, name: str, package: str | None = None, functions: Mapping[tuple[str, FunctionType], str] | None = None
    ) -> None:
        self.name, self._package = name, package
        self.functions = functions or {}
        """For the name and type of a function that a program only declares, the operation that a call to it means."""
        self.syntax: Syntax | None = None
        """That of every operation with this prefix that declares none, be it known or not."""
        self.units: Callable[[Evaluate], Outline] | None = None
        """For a plug-in whose compiler splits a program into units: begins to follow one compilation."""
        self.types: dict[str, Callable[[Parser], Type]] = {}
        """By a name such as `!my.type`, what reads the rest of a plug-in's type."""
        self.retyping: set[str] = set()
        """The passes of a plug-in's compiler that change element types on purpose, and keep the values."""
        self.replacing: dict[str, str] = {}
        """For each that is meant to change values too, the element type that it replaces."""
        self._specs: dict[str, OpSpec] = {}

    def add(self, spec: OpSpec) -> None:
        if self._specs.setdefault(spec.name, spec) is not spec:
            raise ValueError(f"{spec.name} is declared twice")

    def operation(self, *names: str, **traits: Unpack[Traits]) -> Callable[[_Prepare], _Prepare]:
        """Declare operations, with the function that prepares their kernels."""

        def declare(prepare: _Prepare) -> _Prepare:
            for name in names:
                self.add(OpSpec(name=name, prepare=prepare, **traits))
            return prepare

        return declare

    def terminator(self, *names: str, **spelling: Unpack[Spelling]) -> None:
        """Declare operations that only hand their operands to the operation around them, which checks the types."""
        for name in names:
            self.add(OpSpec(name=name, effect=CONTROLS, verify=_nothing, role=Role.YIELD, lanewise=True, **spelling))

    def spelled(self, *names: str, **spelling: Unpack[Spelling]) -> None:
        """Declare operations that are only read. One that its history does not rewrite is `unsupported`."""
        for name in names:
            self.add(OpSpec(name=name, effect=OPAQUE, verify=None, **spelling))

    def synonym(self, name: str, meaning: str, role: Role = Role.PLAIN, **spelling: Unpack[Spelling]) -> None:
        """Declare an operation that is another dialect's, under a name and syntax of its own."""
        self.add(OpSpec(name=name, effect=OPAQUE, verify=None, synonym=meaning, role=role, **spelling))

    @cached_property
    def specs(self) -> Mapping[str, OpSpec]:
        """By each of their names, older ones included."""
        if self._package:
            for module in walk_packages(getattr(import_module(self._package), "__path__", []), f"{self._package}."):
                import_module(module.name)
        return {name: spec for spec in self._specs.values() for name in (*spec.formers, spec.name)}


def _nothing(op: object, machine: object) -> None:
    pass


class Registry:
    """`plugins` is called only for an operation that no other dialect has, since looking for them takes time."""

    def __init__(self, dialects: Iterable[Dialect], plugins: Callable[[], Iterable[Dialect]] = tuple) -> None:
        self._dialects, self._plugins = {dialect.name: dialect for dialect in dialects}, plugins
        self._found: dict[str, OpSpec | None] = {}
        self._runnable: dict[str, OpSpec | None] = {}
        self._syntaxes: dict[str, Syntax | None] = {}

    def extended(self, *dialects: Dialect) -> Registry:
        return Registry(self._dialects.values(), lambda: (*self._plugins(), *dialects))

    @property
    def plugins(self) -> list[Dialect]:
        return list(self._plugins())

    def declaration(self, name: str) -> OpSpec | None:
        """That of the operation which has this name, or had it."""
        if name not in self._found:
            own = self._dialects.get(name.partition(".")[0])
            dialects = chain([own] if own else [], self._dialects.values())
            spec = next((dialect.specs[name] for dialect in dialects if name in dialect.specs), None)
            self._found[name] = spec or self._plugged.get(name)
        return self._found[name]

    def is_built_in(self, name: str) -> bool:
        own = self._dialects.get(name.partition(".")[0])
        return own is not None and name in own.specs

    @cached_property
    def _plugged(self) -> dict[str, OpSpec]:
        specs: dict[str, OpSpec] = {}
        for plugin in self._plugins():
            for name, spec in plugin.specs.items():
                if specs.setdefault(name, spec) is not spec or any(name in d.specs for d in self._dialects.values()):
                    raise UsageError(f"the plug-in for {plugin.name} declares {name}, which is declared already")
        return specs

    @cached_property
    def types(self) -> dict[str, Callable[[Parser], Type]]:
        """The readers of the plug-ins' types."""
        return {name: read for plugin in self._plugins() for name, read in plugin.types.items()}

    @cached_property
    def retyping(self) -> set[str]:
        return {name for plugin in self._plugins() for name in plugin.retyping}

    @cached_property
    def replacing(self) -> dict[str, str]:
        return {name: type_ for plugin in self._plugins() for name, type_ in plugin.replacing.items()}

    def meaning(self, function: str, type_: FunctionType) -> str | None:
        """The operation that a call to this declared function stands for."""
        return next(filter(None, (d.functions.get((function, type_)) for d in self._dialects.values())), None)

    def syntax(self, name: str) -> Syntax | None:
        if name not in self._syntaxes:
            spec, dialect = self.declaration(name), self._dialects.get(name.partition(".")[0])
            former = spec.formers.get(name) if spec else None
            own = (former and former.syntax) or (spec and spec.syntax)
            self._syntaxes[name] = own or (dialect.syntax if dialect else None)
        return self._syntaxes[name]

    def get(self, name: str) -> OpSpec | None:
        """The declaration, if the operation can be run."""
        if name not in self._runnable:
            spec = self.declaration(name)
            self._runnable[name] = spec if spec and spec.verify and spec.name == name else None
        return self._runnable[name]

    def __getitem__(self, name: str) -> OpSpec:
        if spec := self.get(name):
            return spec
        raise KeyError(name)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[OpSpec]:
        """Every operation that can be run, and that a program can name."""
        tables = (*(dialect.specs for dialect in self._dialects.values()), self._plugged)
        specs = dict.fromkeys(spec for table in tables for spec in table.values())
        return (spec for spec in specs if spec.verify and spec.name != SINK)
