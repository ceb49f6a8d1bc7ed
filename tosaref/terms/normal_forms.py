"""The scalar operations, each of which gives its result in normal form and with its range."""

from __future__ import annotations

import operator
from math import gcd

from tosaref.terms.graph import FALSE, MOST_SHIFT, TRUE, Graph, NotModelledError, Op, Parts, Row

_MOST_BITS = 1024
_SUM = Op.SUM
"""Looking up a member of an enum is slow."""
_BITWISE = {Op.AND: operator.and_, Op.OR: operator.or_, Op.XOR: operator.xor}


def signed_width(low: int, high: int) -> int:
    return max(high, ~low, 0).bit_length() + 1


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


class Builder(Graph):
    def known(self, a: int) -> int | None:
        return self.low[a] if self.low[a] == self.high[a] else None

    def is_condition(self, a: int) -> bool:
        return self.low[a] >= 0 and self.high[a] <= 1

    def add(self, a: int, b: int) -> int:
        if self.low[b] == self.high[b]:
            return self.affine(a, 1, self.low[b])
        return self.linear(0, ((a, 1), (b, 1))) if a else b

    def subtract(self, a: int, b: int) -> int:
        if self.low[b] == self.high[b]:
            return self.affine(a, 1, -self.low[b])
        return FALSE if a == b else self.linear(0, ((a, 1), (b, -1)))

    def affine(self, a: int, factor: int, constant: int = 0) -> int:
        """As `linear`, with a short way for a sum of one part, which is by far the commonest."""
        if factor == 1 and not constant:
            return a
        node = self.nodes[a]
        is_sum = node[0] is _SUM
        if (is_sum and len(node) != 3) or self.low[a] == self.high[a] or self.is_nested(a):
            return self.linear(constant, ((a, factor),))
        if is_sum:
            a, constant, factor = int(node[2]), constant + factor * node[1][0], factor * node[1][1]
            if factor == 1 and not constant:
                return a
        low, high = constant + factor * self.low[a], constant + factor * self.high[a]
        node = _SUM, (constant, factor), a
        return self.make(node, low, high) if factor > 0 else self.make(node, high, low)

    def negation(self, a: int) -> int:
        return 1 - a if a <= TRUE else self.affine(a, -1, 1)

    def _divided(self, constant: int, parts: Parts, divisor: int) -> int:
        return self.linear(constant // divisor, [(term, factor // divisor) for term, factor in parts.items()])

    def multiply(self, a: int, b: int) -> int:
        low, high = self.low, self.high
        if low[a] == high[a]:
            return self.affine(b, low[a])
        if low[b] == high[b]:
            return self.affine(a, low[b])
        if self.is_condition(a) and self.is_condition(b):
            return self.bitwise(Op.AND, a, b)
        ends = low[a] * low[b], low[a] * high[b], high[a] * low[b], high[a] * high[b]
        least, most = min(ends), max(ends)
        if (most - least).bit_length() > _MOST_BITS:
            raise NotModelledError(f"a product has more than {_MOST_BITS} bits")
        return self.make((Op.PRODUCT, None, min(a, b), max(a, b)), max(least, 0) if a == b else least, most)

    def floor(self, a: int, divisor: int) -> int:
        """By a positive number."""
        low, high = self.low[a] // divisor, self.high[a] // divisor
        if divisor == 1 or low == high:
            return a if divisor == 1 else self.constant(low)
        if high == low + 1:
            return self.affine(self.negative(self.affine(a, 1, -high * divisor)), -1, high)
        constant, parts = self.parts(a)
        if (common := gcd(divisor, *parts.values())) > 1:
            return self.floor(self._divided(constant, parts, common), divisor // common)
        whole = [(term, factor // divisor) for term, factor in parts.items() if not factor % divisor]
        if whole or not 0 <= constant < divisor:
            rest = self.linear(constant % divisor, [part for part in parts.items() if part[1] % divisor])
            # A long sum may be found again in another grouping.
            if rest != a and not self.is_nested(a):
                return self.linear(constant // divisor, [*whole, (self.floor(rest, divisor), 1)])
        for term, factor in parts.items():
            if factor == 1 and len(parts) == 1 and (inner := self.nodes[term])[0] is Op.FLOOR:
                return self.floor(self.affine(inner[2], 1, constant * inner[1]), divisor * inner[1])
        return self.make((Op.FLOOR, divisor, a), low, high)

    def quotient(self, a: int, b: int) -> int:
        """Towards zero, and 0 for a divisor of 0."""
        low, high = self.low[a], self.high[a]
        if (divisor := self.known(b)) is None:
            most = max(high, -low)
            positive = low >= 0 and self.low[b] >= 0
            return self.make((Op.QUOTIENT, None, a, b), 0 if positive else -most, most)
        if abs(divisor) == 1 or not divisor:
            return self.affine(a, divisor)
        if low >= 0 and divisor > 0:
            return self.floor(a, divisor)
        return self.make((Op.QUOTIENT, None, a, b), *sorted((_truncated(low, divisor), _truncated(high, divisor))))

    def floor_quotient(self, a: int, b: int) -> int:
        if self.low[b] == self.high[b] > 0:
            return self.floor(a, self.low[b])
        quotient = self.quotient(a, b)
        rest = self.subtract(a, self.multiply(quotient, b))
        return self.subtract(quotient, self.select(self.negative(b), self.less(FALSE, rest), self._short(rest, b)))

    def _short(self, rest: int, divisor: int) -> int:
        return self.bitwise(Op.AND, self.negative(rest), self.less(FALSE, divisor))

    def shift(self, op: Op, a: int, amount: int) -> int:
        amount = self.clamp(amount, 0, MOST_SHIFT)
        if (known := self.known(amount)) is not None:
            return self.affine(a, 1 << known) if op is Op.LEFT else self.floor(a, 1 << known)
        move = operator.lshift if op is Op.LEFT else operator.rshift
        ends = [move(x, by) for x in (self.low[a], self.high[a]) for by in (self.low[amount], self.high[amount])]
        return self.make((op, None, a, amount), min(ends), max(ends))

    def wrap(self, a: int, width: int, least: int) -> int:
        """The number from `least` on that has the same `width` low bits."""
        turns = (self.low[a] - least) >> width
        if turns == (self.high[a] - least) >> width:
            return self.affine(a, 1, -turns << width)
        constant, parts = self.parts(a)
        half, size = 1 << width >> 1, 1 << width
        scaled = [(self._unwrapped(term, width), half - (half - factor) % size) for term, factor in parts.items()]
        a = self.linear(half - (half - constant) % size, scaled)
        turns = (self.low[a] - least) >> width
        if turns == (self.high[a] - least) >> width:
            return self.affine(a, 1, -turns << width)
        if width == 1 and least:
            return self.affine(self.wrap(a, 1, 0), -1)
        return self.make((Op.WRAP, (width, least), a), least, least + size - 1)

    def _unwrapped(self, a: int, width: int) -> int:
        node = self.nodes[a]
        return int(node[2]) if node[0] is Op.WRAP and node[1][0] >= width else a

    def bitwise(self, op: Op, a: int, b: int) -> int:
        if a == b:
            return FALSE if op is Op.XOR else a
        if self.known(a) is not None:
            a, b = b, a
        if (mask := self.known(b)) is not None and (masked := self._masked(op, a, mask)) is not None:
            return masked
        lows, highs = (self.low[a], self.low[b]), (self.high[a], self.high[b])
        top = 1 << signed_width(min(lows), max(highs)) - 1
        low, high = 0 if min(lows) >= 0 else -top, top - 1
        if op is Op.AND and max(lows) >= 0:
            low, high = 0, min(most for least, most in zip(lows, highs) if least >= 0)
        return self.make((op, None, min(a, b), max(a, b)), low, high)

    def _masked(self, op: Op, a: int, mask: int) -> int | None:
        if (known := self.known(a)) is not None:
            return self.constant(_BITWISE[op](known, mask))
        if mask in (0, -1) or (mask == 1 and self.is_condition(a)):
            if op is Op.XOR:
                return self.affine(a, -1, mask) if mask else a
            return a if (op is Op.AND) == bool(mask) else self.constant(mask)
        if op is Op.AND and mask > 0 and not mask & (mask + 1):
            return self.wrap(a, mask.bit_length(), 0)
        return None

    def negative(self, a: int) -> int:
        if self.high[a] < 0 or self.low[a] >= 0:
            return TRUE if self.high[a] < 0 else FALSE
        if self.high[a] - self.low[a] == 1:
            return self.affine(a, -1)
        constant, parts = self.parts(a)
        common = gcd(*parts.values())
        if next(iter(parts.values())) < 0:
            return self.negation(self._negative(self._divided(constant // common * common + common, parts, -common)))
        return self._negative(self._divided(constant, parts, common) if common > 1 else a)

    def _negative(self, a: int) -> int:
        low, high = self.low[a], self.high[a]
        return (
            self.affine(a, -1)
            if (low, high) == (-1, 0)
            else self.make((Op.NEGATIVE, None, a), int(high < 0), int(low < 0))
        )

    def less(self, a: int, b: int) -> int:
        if self.high[a] < self.low[b] or self.low[a] >= self.high[b]:
            return TRUE if self.high[a] < self.low[b] else FALSE
        return self.negative(self.subtract(a, b))

    def at_most(self, a: int, b: int) -> int:
        return self.negation(self.less(b, a))

    def within(self, a: int, low: int, high: int) -> int:
        if low <= self.low[a] and self.high[a] <= high:
            return TRUE
        return self.bitwise(Op.AND, self.at_most(self.constant(low), a), self.at_most(a, self.constant(high)))

    def equal(self, a: int, b: int) -> int:
        if a == b:
            return TRUE
        constant, parts = self.parts(self.subtract(a, b))
        if not parts:
            return int(not constant)
        common = gcd(*parts.values()) * (1 if next(iter(parts.values())) > 0 else -1)
        if constant % common:
            return FALSE
        a = self._divided(constant, parts, common)
        low, high = self.low[a], self.high[a]
        if low > 0 or high < 0:
            return FALSE
        if high - low <= 1:
            return self.affine(a, 1 if low else -1, 1)
        return self.make((Op.ZERO, None, a), 0, 1)

    def truth(self, a: int) -> int:
        return a if self.is_condition(a) else self.negation(self.equal(a, FALSE))

    def select(self, condition: int, a: int, b: int) -> int:
        condition = self.truth(condition)
        if condition <= TRUE or a == b:
            return a if condition else b
        constant, parts = self.parts(condition)
        if constant == 1 and list(parts.values()) == [-1] and self.is_condition(opposite := next(iter(parts))):
            condition, a, b = opposite, b, a
        a, b = self._arm(a, condition, 3), self._arm(b, condition, 4)
        (offset, these), (base, those) = self.parts(a), self.parts(b)
        if these == those:
            return self.linear(0, ((b, 1), (condition, offset - base)))
        if (test := self.nodes[condition])[0] is Op.NEGATIVE:
            edge, tested = self.parts(test[2])
            for op, sign in (Op.MINIMUM, 1), (Op.MAXIMUM, -1):
                gap = {term: sign * (these.get(term, 0) - those.get(term, 0)) for term in these | those}
                if sign * (offset - base) - edge in (0, 1) and tested == {t: f for t, f in gap.items() if f}:
                    return self.extreme(op, a, b)
        low, high = min(self.low[a], self.low[b]), max(self.high[a], self.high[b])
        return self.make((Op.SELECT, None, condition, a, b), low, high)

    def _arm(self, a: int, condition: int, position: int) -> int:
        node = self.nodes[a]
        return int(node[position]) if node[0] is Op.SELECT and node[2] == condition else a

    def extreme(self, op: Op, a: int, b: int) -> int:
        """The minimum or the maximum. A clamp is always a minimum of a maximum."""
        low, high = self.low, self.high
        if a == b or high[a] <= low[b]:
            return a if op is Op.MINIMUM else b
        if high[b] <= low[a]:
            return b if op is Op.MINIMUM else a
        if low[a] == high[a]:
            a, b = b, a
        inner = self.nodes[a]
        if low[b] == high[b] and inner[0] in (op, Op.MINIMUM) and self.known(inner[3]) is not None:
            if inner[0] is op:
                return self.extreme(op, inner[2], self.extreme(op, inner[3], b))
            return self.extreme(Op.MINIMUM, self.extreme(op, inner[2], b), inner[3])
        if low[b] != high[b] and b < a:
            a, b = b, a
        pick = min if op is Op.MINIMUM else max
        return self.make((op, None, a, b), pick(low[a], low[b]), pick(high[a], high[b]))

    def clamp(self, a: int, low: int, high: int) -> int:
        if low <= self.low[a] and self.high[a] <= high:
            return a
        return self.extreme(Op.MINIMUM, self.extreme(Op.MAXIMUM, a, self.constant(low)), self.constant(high))

    def magnitude(self, a: int) -> int:
        if self.low[a] >= 0 or self.high[a] <= 0:
            return self.affine(a, 1 if self.low[a] >= 0 else -1)
        ends = sorted((a, self.affine(a, -1)))
        return self.make((Op.MAXIMUM, None, *ends), 0, max(self.high[a], -self.low[a]))

    def table(self, values: Row, index: int) -> int:
        index = self.clamp(index, 0, len(values.numbers) - 1)
        reached = values.numbers[self.low[index] : self.high[index] + 1]
        return self.make((Op.TABLE, values, index), int(reached.min()), int(reached.max()))

    def choice(self, entries: list[int], index: int) -> int:
        index = self.clamp(index, 0, len(entries) - 1)
        reached = entries[self.low[index] : self.high[index] + 1]
        if len(set(reached)) == 1:
            return reached[0]
        low, high = min(map(self.low.__getitem__, reached)), max(map(self.high.__getitem__, reached))
        return self.make((Op.CHOICE, None, self.affine(index, 1, -self.low[index]), *reached), low, high)

    def bit_length(self, a: int) -> int:
        a = self.extreme(Op.MAXIMUM, a, FALSE)
        return self.make((Op.BIT_LENGTH, None, a), self.low[a].bit_length(), self.high[a].bit_length())

    def popcount(self, a: int) -> int:
        a = self.extreme(Op.MAXIMUM, a, FALSE)
        if (known := self.known(a)) is not None:
            return self.constant(known.bit_count())
        return self.make((Op.POPCOUNT, None, a), 0, self.high[a].bit_length())
