"""The grammar of operations, blocks and regions, and the pieces that custom syntax is made of."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tosaref.ir import (
    UNKNOWN,
    AffineExpr,
    AffineMap,
    Block,
    Dim,
    Location,
    Operation,
    Region,
    Registry,
    Source,
    Sym,
    Type,
    Value,
)
from tosaref.text.affine import affine_expression
from tosaref.text.attributes import AttributeReader
from tosaref.text.scanner import SPACE, STRING, SUFFIX, WORD, token

_USE = token(f"%{SUFFIX}(?:#[0-9]+)?")
_NAME = token(f"%{SUFFIX}")
_LONE_RESULT = re.compile(f"(%{SUFFIX}) = {SPACE}")
_NEXT_USE = re.compile(f",{SPACE}(%{SUFFIX}(?:#[0-9]+)?){SPACE}")
_LABEL = token(rf"\^{SUFFIX}")
_UNREAD_PIECE = re.compile(rf"{STRING}|//[^\n]*|[()\[\]{{}}\n]")
_NEXT_OPERATION = re.compile(
    rf"%[^=\n()\[\]]*=|[}}^]|{STRING}\s*\(|[#!]{SUFFIX}\s*=|\{{-#|{WORD}\b(?<!\bins)(?<!\bouts)(?![(<])|\Z"
)
_BARE_NAMES = {"module": "builtin.module", "func": "builtin.func", "return": "func.return", "call": "func.call"}
_MOST_RESULTS = 1 << 16


class Parser(AttributeReader):
    def __init__(self, source: Source, start: int, end: int, nesting: int, registry: Registry) -> None:
        super().__init__(source, start, end, nesting)
        self.registry = registry
        self._values: dict[str, Value] = {}
        self._scope: list[str] = []
        self._ahead: dict[str, tuple[Value, int]] = {}
        """Values that have been used but not yet defined."""
        self._claims: list[tuple[Operation, Value, Type]] = []
        self._labels: dict[str, tuple[Block, int]] = {}
        self._among_properties = False
        """An enclosing operation has `<{...}>`. Whatever printed that puts no property into a `{...}`."""

    def _plugged_type(self, name: str) -> Type | None:
        read = self.registry.types.get(name)
        return read(self) if read else None

    def operand(self) -> Value:
        """`%name`, as a use."""
        start = self.pos
        return self._used(self.take(_USE) or self.fail("expected a value, such as %0"), start)

    def operands(self) -> list[Value]:
        """Any number of uses, with commas between. A comma that no value follows is left."""
        if not self.text.startswith("%", self.pos, self.end):
            return []
        values = [self.operand()]
        while found := _NEXT_USE.match(self.text, self.pos, self.end):
            self.pos = found.end()
            values.append(self._values.get(found[1]) or self._used(found[1], found.start(1)))
        return values

    def declare(self, op: Operation, values: Sequence[Value], types: Sequence[Type]) -> None:
        """Hold operands to the types that the text gives them. A difference becomes the operation's `fault`."""
        if len(values) != len(types):
            offset = op.location.offset if op.location else None
            self.fail(f"{op.name} has {len(values)} operands here, but types for {len(types)}", offset)
        for value, type_ in zip(values, types):
            if value.type is type_:
                continue
            if value.type is not UNKNOWN:
                if value.type != type_:
                    op.fault = op.fault or f"uses {value.name} as {type_}, but it is defined as {value.type}"
            elif value.owner is None:
                self._claims.append((op, value, type_))

    def typed_operands(self, op: Operation) -> list[Value]:
        """`%a, %b : type, type` or nothing. They are declared, but not added to the operation."""
        values = self.operands()
        if values:
            self.expect(":")
            types = [self.type()]
            while len(types) < len(values) and self.accept(","):
                types.append(self.type())
            self.declare(op, values, types)
        return values

    def argument(self, type_: Type = UNKNOWN) -> Value:
        """`%name`, as a new value for `region`. Its type may be set until then."""
        return Value(type_, self.take(_NAME) or self.fail("expected a name, such as %arg0"))

    def typed_argument(self) -> Value:
        """`%name: type`, with an optional location."""
        value = self.argument()
        self.expect(":")
        value.type = self.type()
        self.origin()
        return value

    def origin(self) -> str | None:
        """What an optional `loc(...)` says."""
        return self.bracketed() if self.text.startswith("loc", self.pos) and self.accept("loc") else None

    def successor(self) -> Block:
        """`^label`."""
        start = self.pos
        label = self.take(_LABEL) or self.fail("expected a block, such as ^bb1")
        return self._labels.setdefault(label, (Block(), start))[0]

    def affine_map_of_values(
        self, brackets: str = "[]", entry: Callable[[Callable[[], AffineExpr]], list[AffineExpr]] | None = None
    ) -> tuple[AffineMap, list[Value]]:
        """`[%i + 1, symbol(%n)]`, as a map and its operands: the dimensions, then the symbols.

        Where an item of the list may hold several results, `entry` reads it, given the reader of one expression.
        """
        dims: dict[Value, int] = {}
        symbols: dict[Value, int] = {}

        def variable() -> AffineExpr:
            if not self.accept("symbol"):
                return Dim(dims.setdefault(self.operand(), len(dims)))
            self.expect("(")
            symbol = Sym(symbols.setdefault(self.operand(), len(symbols)))
            self.expect(")")
            return symbol

        def expression() -> AffineExpr:
            return affine_expression(self, variable)

        items = self.listed(lambda: entry(expression) if entry else [expression()], brackets)
        results = [expr for item in items for expr in item]
        return AffineMap(len(dims), len(symbols), tuple(results)), [*dims, *symbols]

    def region(self, arguments: Sequence[Value] | None = None, terminator: str | None = None) -> Region:
        """`{ blocks }`. Custom syntax may name the entry block's `arguments` first, and leave out a `terminator`."""
        start = self.pos
        self.expect("{")
        self.descend()
        outer_scope, self._scope, outer_labels, self._labels = self._scope, [], self._labels, {}
        region: Region = []
        if arguments or not self.peek("^"):
            region.append(Block([self._define(value, start) for value in arguments or ()]))
        defined: set[Block] = set()
        while not self.accept("}"):
            if self.text.startswith("^", self.pos):
                region.append(self._block_header(defined))
            else:
                region[-1].operations.append(self.operation())
        for label, (block, position) in self._labels.items():
            if block not in defined:
                self.fail(f"the block {label} is not defined in this region", position)
        for name in self._scope:
            del self._values[name]
        self._scope, self._labels = outer_scope, outer_labels
        self.depth -= 1
        operations = region[-1].operations
        if terminator and not (operations and operations[-1].name == terminator):
            operations.append(Operation(terminator, location=Location(self.source, start)))
        return region if operations or arguments is not None or region[0].arguments or self._had_label(start) else []

    def isolated_region(self, arguments: Sequence[Value]) -> Region:
        """A region that sees no value from outside, and so may use their names again."""
        outer, self._values = self._values, {}
        region = self.region(arguments)
        self._values = outer
        return region

    def _had_label(self, start: int) -> bool:
        return "^" in self.text[start : self.pos]

    def _block_header(self, defined: set[Block]) -> Block:
        start, block = self.pos, self.successor()
        if block in defined:
            self.fail("this block is defined twice", start)
        defined.add(block)
        if self.peek("("):
            block.arguments = [self._define(value, start) for value in self.listed(self.typed_argument)]
        self.expect(":")
        return block

    def operation(self) -> Operation:
        start = self.pos
        if lone := _LONE_RESULT.match(self.text, start, self.end):
            self.pos, names = lone.end(), [lone[1]]
        elif self.text.startswith("%", start):
            names = [name for group in self.separated(self._result_names) for name in group]
            self.expect("=")
        else:
            names = []
        location = Location(self.source, self.pos)
        if self.text.startswith('"', self.pos):
            op = Operation(self.string(), location=location)
            types = self._generic(op)
        else:
            name = self.optional_word() or self.fail("expected an operation")
            op = Operation(name if "." in name else _BARE_NAMES.get(name) or f"std.{name}", location=location)
            syntax = self.registry.syntax(op.name)
            read = syntax.read if syntax else None
            if not read and "." not in name and not self.depth:
                self.fail(f"expected an operation, not '{name}'", location.offset)
            types = read(self, op) if read else self._unread(op, len(names))
        if names and len(names) != len(types):
            self.fail(f"{op.name} has {len(types)} results here, but names for {len(names)}", start)
        if names:
            op.results = [self._define(Value(type_, name, op), start) for name, type_ in zip(names, types)]
        else:
            op.results = [Value(type_, "", op) for type_ in types]
        op.origin = self.origin()
        if op.regions and "sym_name" in op.attributes:
            self.close_scope()
        return op

    def close_scope(self) -> None:
        """No value is visible beyond the end of a function, so by then each must have been defined."""
        for name, (_, position) in self._ahead.items():
            self.fail(f"{name} is not defined", position)
        claims, self._claims = self._claims, []
        for op, value, type_ in claims:
            self.declare(op, [value], [type_])

    def _result_names(self) -> list[str]:
        name = self.argument().name
        if not self.accept(":"):
            return [name]
        start, count = self.pos, self.integer()
        if not 0 < count <= _MOST_RESULTS:
            self.fail(f"expected a count of results from 1 to {_MOST_RESULTS}", start)
        return [f"{name}#{n}" for n in range(count)]

    def _used(self, name: str, position: int) -> Value:
        known = self._values.get(name) or self._values.get(name.removesuffix("#0") if "#" in name else f"{name}#0")
        return known or self._ahead.setdefault(name, (Value(UNKNOWN, name), position))[0]

    def _define(self, value: Value, position: int) -> Value:
        if value.name in self._values:
            self.fail(f"{value.name} is defined twice", position)
        if self._ahead and value.name in self._ahead:
            used = self._ahead.pop(value.name)[0]
            used.type, used.owner, value = value.type, value.owner, used
        self._values[value.name] = value
        self._scope.append(value.name)
        return value

    def _generic(self, op: Operation) -> Sequence[Type]:
        if not self.accept("()"):
            self.expect("(")
            op.operands = self.operands()
            self.expect(")")
        if self.peek("["):
            op.successors = self.listed(self.successor, "[]")
        if self.accept("<"):
            self.attribute_dict(op.attributes)
            self.expect(">")
            op.has_properties = True
        outer, apart = self._among_properties, self._among_properties or op.has_properties
        if self.peek("("):
            self.depth -= 1  # A region counts once, as in custom syntax.
            self._among_properties = apart
            op.regions = self.listed(self.region)
            self._among_properties = outer
            self.depth += 1
        properties = len(op.attributes)
        self.attribute_dict(op.attributes)
        if apart and len(op.attributes) > properties:
            op.discardable = frozenset(list(op.attributes)[properties:])
        self.expect(":")
        signature = self.function_type()
        self.declare(op, op.operands, signature.inputs)
        return signature.results

    def _unread(self, op: Operation, results: int) -> Sequence[Type]:
        """Pass over an operation of unknown syntax, so that verification can list all that tosaref lacks."""
        assert op.location
        start, depth, end = op.location.offset, 0, self.end
        for piece in _UNREAD_PIECE.finditer(self.text, start, self.end):
            depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
            if depth < 0 or (depth == 0 and piece[0] == "\n"):
                self.seek(piece.start())
                if depth < 0 or _NEXT_OPERATION.match(self.text, self.pos, self.end):
                    end = piece.start()
                    break
        if depth > 0 or start + len(op.name) == len(self.text):
            self.fail(f"{op.name} is never closed: is the text cut short?", start)
        self.seek(end)
        op.unread = self.text[start:end].rstrip()
        return [UNKNOWN] * results
