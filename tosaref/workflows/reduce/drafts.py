"""A program under edit, in the spelling of the compiler's release, with its inputs and passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tosaref.compilers.pipelines import Pass
from tosaref.dialects import installed
from tosaref.dialects.tosa.operator import Operator
from tosaref.files import Program
from tosaref.files.functions import is_function
from tosaref.ir import (
    INDEX,
    Array,
    Attribute,
    Block,
    Dense,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    Number,
    Operation,
    Role,
    ShapeType,
    Source,
    Symbol,
    TensorType,
    Type,
    Value,
    has_values,
)
from tosaref.ir.effects import Moves
from tosaref.runtime import Settings
from tosaref.text import text_of

_BLANKS = ("tensor.empty", "linalg.init_tensor")
_NAME = "before.mlir"
_VALUES_SINCE, _ARITH_SINCE = 21, 14


@dataclass(eq=False)
class Draft:
    """Edits are made to a `copy`, and end with `tidied`. After that a draft does not change."""

    module: Operation
    entry: str
    inputs: list[Array]
    passes: Sequence[Pass]
    settings: Settings
    release: int

    @cached_property
    def function(self) -> Operation:
        return next(op for op in self.module.walk() if is_function(op) and op.get("sym_name") == self.entry)

    @property
    def body(self) -> Block:
        return self.function.body

    @property
    def is_straight(self) -> bool:
        return len(self.function.regions[0]) == 1

    @property
    def steps(self) -> list[Operation]:
        """The operations that compute something."""
        return [op for op in self.body.operations[:-1] if not is_leaf(op)]

    @cached_property
    def text(self) -> str:
        return text_of(self.module)

    @cached_property
    def program(self) -> Program:
        return Program(Source(_NAME, self.text), self.settings, self.entry, self.release)

    def constant(self, type_: TensorType, array: Array) -> Operation:
        if not any(op.dialect == "tosa" for op in self.steps):
            return self._arith_constant(type_, Dense.of(array, type_))
        key = "values" if self.release >= _VALUES_SINCE else "value"
        return Operation.build("tosa.const", [], [type_], {key: Dense.of(array, type_)})

    def number(self, type_: Type, value: float) -> Operation:
        return self._arith_constant(type_, Number(float(value) if isinstance(type_, FloatType) else int(value), type_))

    def _arith_constant(self, type_: Type, value: Attribute) -> Operation:
        name = "arith.constant" if self.release >= _ARITH_SINCE else "std.constant"
        return Operation.build(name, [], [type_], {"value": value})

    def copy(self) -> Draft:
        return replace(self, module=self.module.clone(), inputs=list(self.inputs))

    def given(self, inputs: Sequence[Array] | None = None, passes: Sequence[Pass] | None = None) -> Draft:
        """The same program, which need not be printed and parsed again."""
        other = replace(self, inputs=list(inputs or self.inputs), passes=passes or self.passes)
        other.text, other.program = self.text, self.program
        return other

    def tidied(self) -> Draft:
        """This draft, less the operations, arguments and symbols that nothing uses."""
        while self._drop_dead():
            pass
        used = {value for op in self.function.walk() for value in op.operands}
        kept = [n for n, value in enumerate(self.body.arguments) if value in used]
        self.body.arguments, self.inputs = [self.body.arguments[n] for n in kept], [self.inputs[n] for n in kept]
        self.sign()
        while self._drop_symbols():
            pass
        return self

    def sign(self) -> None:
        """Make the function's type agree with its body."""
        attributes = self.function.attributes
        key = "function_type" if "function_type" in attributes else "type"
        results = tuple(value.type for value in self.body.operations[-1].operands)
        inputs = tuple(value.type for value in self.body.arguments)
        attributes[key] = FunctionType(inputs, results if self.is_straight else attributes[key].results)
        attributes.pop("arg_attrs", None)
        attributes.pop("res_attrs", None)

    def _drop_dead(self) -> bool:
        used = {value for op in self.function.walk() for value in op.operands}
        dropped = False
        for block in blocks_of(self.function):
            alive = []
            for op in block.operations:
                if op.results and used.isdisjoint(op.results) and not _may_write(op):
                    dropped = True
                else:
                    alive.append(op)
            block.operations = alive
        return dropped

    def _drop_symbols(self) -> bool:
        named = {a.name for op in self.module.walk() for a in op.attributes.values() if isinstance(a, Symbol)}
        members = self.module.body.operations
        idle = [op for op in members if is_function(op) and op.get("sym_name") not in {self.entry, *named}]
        self.module.body.operations = [op for op in members if op not in idle]
        return bool(idle)

    def computed(self, wanted: Sequence[Value], end: int = -1) -> list[Array | None]:
        """What these values hold when the operations before `end` have run; None for one that is not fully defined."""
        mapping: dict[object, Value] = {}
        probe = replace(self, module=self.module.clone(mapping))
        probe.body.operations[end:-1] = []
        probe.body.operations[-1].operands = [mapping[value] for value in wanted]
        probe.sign()
        program = Program(Source(_NAME, ""), self.settings, self.entry, self.release, [probe.module])
        outputs = program.function.evaluate(self.inputs)[: len(wanted)]
        return [np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None for value in outputs]


def parameters_of(op: Operation, shapes: bool) -> dict[str, int]:
    """The positions of a TOSA operator's compile-time constants: its shapes, or else its zero points and the like."""
    spec = installed().declaration(op.name)
    if not isinstance(spec, Operator):
        return {}
    slots = enumerate(zip(spec.operand_names(len(op.operands)), spec.signature.operands, op.operands))
    return {name: n for n, (name, slot, _) in slots if slot.constant and (slot.column == "shape") == shapes}


def _may_write(op: Operation) -> bool:
    """Whether it, or what is nested in it, does more to a memref than to read it or to make a view."""
    for inner in op.walk():
        if any(isinstance(value.type, MemRefType) for value in inner.operands):
            spec = installed().declaration(inner.name)
            if not (spec and (spec.role is Role.YIELD or (inner.results and isinstance(spec.effect, Moves)))):
                return True
    return False


def is_constant(op: Operation) -> bool:
    spec = installed().declaration(op.name)
    return bool(spec and spec.literal)


def is_leaf(op: Operation) -> bool:
    """Whether it only stands for a constant or for a tensor to fill."""
    return is_constant(op) or op.name in _BLANKS


def is_scalar(type_: Type) -> bool:
    return type_ == INDEX or isinstance(type_, IntegerType | FloatType)


def is_data(value: Value) -> bool:
    """Whether it could be an argument or a result."""
    return has_values(value.type) and not isinstance(value.type, ShapeType | MemRefType)


def value_key(constant: Operation) -> str:
    return "values" if "values" in constant.attributes else "value"


def blocks_of(op: Operation) -> Iterator[Block]:
    return (block for inner in list(op.walk()) for region in inner.regions for block in region)


def substitute(root: Operation, mapping: dict[Value, Value]) -> None:
    for op in root.walk():
        op.operands = [mapping.get(value, value) for value in op.operands]
