"""The table of terms, in which equal terms have one id, and an operand's id is less than its user's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, TypeAlias

import numpy as np

from tosaref.ir import Array

FALSE, TRUE = 0, 1
"""The ids of the constants 0 and 1."""
MOST_SHIFT = 128
MOST_PARTS = 4
"""A sum of more parts is not opened to be added to or scaled, so that each step of a long sum costs the same."""
_WORD = 2**64 - 1


class NotModelledError(Exception):
    """Terms cannot say what the program does. The text completes "tested only, because"."""


class Op(IntEnum):
    """With the meaning of a node's parameter, where it has one."""

    CONSTANT = auto()
    """The value."""
    VARIABLE = auto()
    """Its own id."""
    SUM = auto()
    """The constant, then each operand's coefficient."""
    DOT = auto()
    """A `Row` of ids and a `Row` of their coefficients."""
    PRODUCT = auto()
    FLOOR = auto()
    """The divisor, which is positive."""
    QUOTIENT = auto()
    LEFT = auto()
    RIGHT = auto()
    WRAP = auto()
    """The width, and the least result."""
    AND = auto()
    OR = auto()
    XOR = auto()
    NEGATIVE = auto()
    ZERO = auto()
    SELECT = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    TABLE = auto()
    """A `Row` of the values."""
    CHOICE = auto()
    BIT_LENGTH = auto()
    POPCOUNT = auto()
    FLOAT = auto()
    """What is done, the format of the operands and that of the result. None stands for an integer."""
    POISONED = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """Numbers that many nodes share. Equal rows of one graph are one object."""

    numbers: Array


Node: TypeAlias = tuple[Any, ...]
"""An `Op`, its parameter, and then the ids of its operands."""
Parts: TypeAlias = dict[int, int]
"""The coefficient of each term in a sum."""


class Graph:
    def __init__(self, limit: int) -> None:
        self.nodes: list[Node] = []
        self.low: list[int] = []
        self.high: list[int] = []
        self.limit = limit
        self._ids: dict[Node, int] = {}
        self._rows: dict[tuple[str, bytes], Row] = {}
        self._nested: dict[int, int] = {}
        """The long sums and those that hold them, by fingerprint."""
        self._fingerprints: dict[int, int] = {}
        self.constant(0)
        self.constant(1)

    def _append(self, node: Node, low: int, high: int) -> int:
        term = len(self.nodes)
        if term >= self.limit:
            raise NotModelledError(f"it takes more than {self.limit:,} terms")
        self.nodes.append(node)
        self.low.append(low)
        self.high.append(high)
        return term

    def constant(self, value: int) -> int:
        node = Op.CONSTANT, value
        term = self._ids.get(node)
        if term is None:
            term = self._ids[node] = self._append(node, value, value)
        return term

    def variable(self, low: int, high: int) -> int:
        if low > high:
            raise NotModelledError("an input's range is empty")
        return self.constant(low) if low == high else self._append((Op.VARIABLE, len(self.nodes)), low, high)

    def make(self, node: Node, low: int, high: int) -> int:
        """The id of a node that is in normal form, and whose values lie from `low` to `high`."""
        if low == high:
            return self.constant(low)
        term = self._ids.get(node)
        if term is None:
            term = self._ids[node] = self._append(node, low, high)
        return term

    def row(self, numbers: Array) -> Row:
        key = numbers.dtype.str, numbers.tobytes()
        if key not in self._rows:
            self._rows[key] = Row(np.frombuffer(key[1], numbers.dtype))
        return self._rows[key]

    def is_long(self, term: int) -> bool:
        node = self.nodes[term]
        return node[0] is Op.DOT or (node[0] is Op.SUM and len(node) > MOST_PARTS + 2)

    def is_nested(self, term: int) -> bool:
        """Whether it is a long sum, or a sum that holds one."""
        return term in self._fingerprints

    def opened(self, term: int) -> Node:
        """Its node, with a `DOT` spelled as a `SUM`."""
        node = self.nodes[term]
        return _spelled(node) if node[0] is Op.DOT else node

    def parts(self, term: int) -> tuple[int, Parts]:
        """A term as a constant and a few parts."""
        node = self.nodes[term]
        if node[0] is Op.SUM and len(node) <= MOST_PARTS + 2:
            return node[1][0], dict(zip(node[2:], node[1][1:]))
        return (node[1], {}) if node[0] is Op.CONSTANT else (0, {term: 1})

    def linear(self, constant: int, scaled: Iterable[tuple[int, int]]) -> int:
        """The constant plus each term times its coefficient."""
        parts: Parts = {}
        nodes = self.nodes
        for term, factor in scaled:
            node = nodes[term]
            if node[0] is Op.CONSTANT:
                constant += factor * node[1]
            elif node[0] is Op.SUM and len(node) <= MOST_PARTS + 2:
                constant += factor * node[1][0]
                for part, coefficient in zip(node[2:], node[1][1:]):
                    parts[part] = parts.get(part, 0) + factor * coefficient
            else:
                parts[term] = parts.get(term, 0) + factor
        return self._sum(constant, parts)

    def _sum(self, constant: int, parts: Parts) -> int:
        terms = sorted([term for term, factor in parts.items() if factor])
        if len(terms) == 1 and not constant and parts[terms[0]] == 1:
            return terms[0]
        if constant and len(terms) > MOST_PARTS:
            return self.linear(constant, [(self._sum(0, parts), 1)])
        low = high = constant
        factors, nested = [constant], len(terms) > MOST_PARTS
        for term in terms:
            factor = parts[term]
            factors.append(factor)
            low += factor * (self.low if factor > 0 else self.high)[term]
            high += factor * (self.high if factor > 0 else self.low)[term]
            nested = nested or term in self._fingerprints
        node = Op.SUM, tuple(factors), *terms
        if not nested:
            return self.make(node, low, high)
        fingerprint = sum([parts[term] * self.fingerprint(term) for term in terms]) & _WORD
        if not fingerprint and not (flat := self._flattened(node))[1]:
            return self.constant(flat[0])
        return self.nested_sum(node, (fingerprint + constant) & _WORD, low, high)

    def fingerprint(self, term: int) -> int:
        """A hash that is linear, so that it is the same however a sum is grouped."""
        if term in self._fingerprints:
            return self._fingerprints[term]
        # SplitMix64's mixer.
        mixed = (term + 1) * 0x9E3779B97F4A7C15 & _WORD
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _WORD
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _WORD
        return mixed ^ mixed >> 31

    def nested_sum(self, node: Node, fingerprint: int, low: int, high: int) -> int:
        """The fingerprint only finds a candidate: two sums get one id when all their coefficients agree."""
        term = self._nested.get(fingerprint)
        if term is None:
            term = self._nested[fingerprint] = self._append(node, low, high) if low < high else self.constant(low)
        elif self.nodes[term] == node or self._flattened(self.nodes[term]) == self._flattened(node):
            return term
        else:
            term = self.make(node, low, high)
        if low < high:
            self._fingerprints[term] = fingerprint
        return term

    def _flattened(self, node: Node) -> tuple[int, Parts]:
        if node[0] is Op.CONSTANT:
            return node[1], {}
        constant, flat, factor = 0, dict[int, int](), 1
        waiting: Parts = {}
        while True:
            _, (offset, *coefficients), *terms = _spelled(node) if node[0] is Op.DOT else node
            constant += factor * offset
            for term, coefficient in zip(terms, coefficients):
                into = waiting if term in self._fingerprints else flat
                into[term] = into.get(term, 0) + factor * coefficient
            if not waiting:
                return constant, {term: coefficient for term, coefficient in flat.items() if coefficient}
            last = max(waiting)
            node, factor = self.nodes[last], waiting.pop(last)

    def cone(self, roots: Sequence[int], through_long_sums: bool = True) -> dict[int, Node | None]:
        """What the roots depend on, with operands before their users. A leaf that is not constant has None."""
        cone: dict[int, Node | None] = {}
        stack: list[tuple[int, Node | None]] = [(root, None) for root in reversed(roots)]
        while stack:
            term, node = stack.pop()
            if term in cone:
                continue
            if node or self.nodes[term][0] is Op.VARIABLE or (not through_long_sums and self.is_long(term)):
                cone[term] = node
            else:
                node = self.opened(term)
                stack.append((term, node))
                stack += [(operand, None) for operand in node[:1:-1] if operand not in cone]
        return cone


def _spelled(dot: Node) -> Node:
    terms, factors = (row.numbers for row in dot[1])
    present = (terms != FALSE) & (factors != 0)
    return Op.SUM, (0, *factors[present].tolist()), *terms[present].tolist()
