"""The product of a matrix of terms and a matrix of numbers, at one node for each result."""

from __future__ import annotations

import numpy as np

from tosaref.ir import Array
from tosaref.terms.graph import FALSE, MOST_PARTS, Op
from tosaref.terms.normal_forms import Builder


def matrix_product(graph: Builder, ids: Array, weights: Array) -> Array:
    distinct, where = np.unique(ids, return_inverse=True)
    where = where.reshape(ids.shape)
    offsets, terms = zip(*(_offset_and_term(graph, term) for term in distinct.tolist()))
    lows, highs = [graph.low[term] for term in terms], [graph.high[term] for term in terms]
    reach = max(map(abs, (1, *offsets, *lows, *highs))) * max(int(weights.max()), -int(weights.min()), 1) * len(weights)
    if reach >= 2**62 or any(graph.nodes[term][0] is Op.SUM and not graph.is_nested(term) for term in terms):
        columns = weights.T.tolist()
        return np.array([[graph.linear(0, zip(row, column)) for column in columns] for row in ids.tolist()], np.int32)
    # Floats are exact below 2**53, and multiply much faster.
    exact = np.float64 if reach < 2**52 else np.int64
    weights = weights.astype(np.int64)
    above, below = np.maximum(weights, 0).astype(exact), np.minimum(weights, 0).astype(exact)
    offset, low, high = (np.array(numbers, exact)[where] for numbers in (offsets, lows, highs))
    rows = np.array(terms, np.int32)[where]
    fingerprints = np.array([graph.fingerprint(term) if term else 0 for term in terms], np.uint64)[where]
    facts = (
        ((rows != FALSE).astype(np.float32) @ (weights != 0).astype(np.float32)) > MOST_PARTS,
        (offset @ (above + below)).astype(np.int64),
        fingerprints @ weights.astype(np.uint64),
        (low @ above + high @ below).astype(np.int64),
        (high @ above + low @ below).astype(np.int64),
    )
    factors = [graph.row(column) for column in weights.T]
    result = np.empty((len(ids), len(factors)), np.int32)
    for at, row in enumerate(map(graph.row, rows)):
        sums = []
        for column, long, constant, *rest in zip(factors, *(fact[at].tolist() for fact in facts)):
            if long:
                sums.append(graph.affine(graph.nested_sum((Op.DOT, (row, column)), *rest), 1, constant))
            else:
                used = np.flatnonzero(column.numbers)
                sums.append(graph.linear(constant, zip(row.numbers[used].tolist(), column.numbers[used].tolist())))
        result[at] = sums
    return result


def _offset_and_term(graph: Builder, term: int) -> tuple[int, int]:
    """Takes off a zero point."""
    constant, parts = graph.parts(term)
    if not parts:
        return constant, FALSE
    return (constant, next(iter(parts))) if list(parts.values()) == [1] else (0, term)
