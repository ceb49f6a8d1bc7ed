"""Terms are held to Python's integers, and to NumPy's floats."""

import operator
import random

import numpy as np
import pytest

from tosaref.ir import FloatType, IntegerType, dtype_of
from tosaref.terms import Algebra, NotModelledError, decide, floats
from tosaref.terms.easier_forms import with_value
from tosaref.terms.evaluation import Step, values_of
from tosaref.terms.forms import Form, form_of
from tosaref.terms.graph import Op
from tosaref.terms.solver import solve

I8, I32, I64 = IntegerType(8), IntegerType(32), IntegerType(64)
TABLE = [5, -7, 0, 100, 3]
RANGES = [(0, 1), (-1, 0), (-4, 3), (0, 7), (3, 9), (-9, -2), (-128, 127), (-(2**31), 2**31 - 1), (-(2**63), 2**63 - 1)]
NUMBERS = [0, 1, -1, 2, -2, 3, 4, 6, 7, -8, 16, 255, 256, 2**31, -(2**31), 2**64]


def clamp(x, low, high):
    return min(max(x, low), high)


def quotient(a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def wrapping(width, signed):
    least = -(2 ** (width - 1)) * signed
    return 1, lambda x: x.wrap(width, signed), lambda x: (x - least) % 2**width + least


PLAIN = ["add", "add", "add", "sub", "sub", "mul", "and_", "or_", "xor", "lt", "le", "gt", "ge"]
OPERATIONS = [
    *((2, getattr(operator, name), getattr(operator, name)) for name in PLAIN),
    *(wrapping(width, signed) for width in (1, 3, 32, 64) for signed in (False, True)),
    (1, abs, abs),
    (1, operator.neg, operator.neg),
    (1, operator.invert, operator.not_),
    (1, lambda x: x.fits(3), lambda x: -4 <= x < 4),
    (1, lambda x: x.bit_length(), lambda x: max(x, 0).bit_length()),
    (1, lambda x: x.popcount(), lambda x: max(x, 0).bit_count()),
    (1, lambda x: x.algebra.lookup(TABLE, x), lambda x: TABLE[clamp(x, 0, 4)]),
    (1, lambda x: ((x >> 1) + 1) // 3, lambda x: ((x >> 1) + 1) // 3),
    (1, lambda x: x.minimum(5).maximum(-2), lambda x: clamp(x, -2, 5)),
    (2, lambda a, b: a.eq(b), operator.eq),
    (2, lambda a, b: a.minimum(b), min),
    (2, lambda a, b: a.maximum(b), max),
    (2, lambda a, b: a.quotient(b), quotient),
    (2, operator.floordiv, lambda a, b: b and a // b),
    (2, operator.lshift, lambda a, b: a << clamp(b, 0, 128)),
    (2, operator.rshift, lambda a, b: a >> clamp(b, 0, 128)),
    *((2, lambda a, b, k=k: (a < b + k).select(a, b), lambda a, b, k=k: a if a < b + k else b) for k in range(-1, 3)),
    *((2, lambda a, b, k=k: (a < b + k).select(b, a), lambda a, b, k=k: b if a < b + k else a) for k in range(-1, 3)),
    (3, lambda c, a, b: c.select(a, b), lambda c, a, b: a if c else b),
    (
        4,
        lambda i, *xs: i.algebra.lookup(i.algebra.rearranged(lambda *a: np.stack(a), *xs), i),
        lambda i, *xs: xs[clamp(i, 0, 2)],
    ),
    (6, lambda *xs: sum(xs), lambda *xs: sum(xs)),
]


def random_terms(seed, points=12):
    """Terms, each with its values at some points. The variables come first."""
    chance, algebra, pool = random.Random(seed), Algebra(), []
    for low, high in chance.choices(RANGES, k=6):
        values = [chance.choice((low, high, clamp(0, low, high), chance.randint(low, high))) for _ in range(points)]
        pool.append((algebra.variables((), I64, low, high), values))
    constants = [(algebra.constant(number), [number] * points) for number in NUMBERS]
    for arity, on_terms, on_numbers in chance.choices(OPERATIONS, k=25):
        terms, values = zip(*(chance.choice(chance.choice((pool, pool[-3:], constants))) for _ in range(arity)))
        try:
            pool.append((on_terms(*terms), [int(on_numbers(*point)) for point in zip(*values)]))
        except NotModelledError:
            break
    return algebra, pool, {int(term.ids): values for term, values in pool[:6]}


def whole_form(algebra, terms):
    ids = [int(term.ids) for term in terms]
    return form_of(algebra.graph, ids, algebra.graph.cone(ids))


def solver_agrees(form, inputs, outputs):
    """Whether Z3 finds that nothing but these outputs can come of these inputs."""
    steps = list(form.steps)

    def equals(position, number):
        steps.append(
            Step(Op.SUM, (-number, 1), (position,), steps[position].low - number, steps[position].high - number)
        )
        steps.append(Step(Op.ZERO, None, (len(steps) - 1,), 0, 1))
        return len(steps) - 1

    goals = [equals(at, x) for at, x in zip([at for at, s in enumerate(steps) if s.op is Op.VARIABLE], inputs)]
    right = [equals(at, x) for at, x in zip(form.goals, outputs)]
    steps.append(Step(Op.SUM, (len(right), *[-1] * len(right)), tuple(right), 0, len(right)))
    return solve(Form(tuple(steps), (*goals, len(steps) - 1)), 10**7)[0] is False


def test_normal_forms_and_ranges_keep_every_value():
    for seed in range(250):
        algebra, pool, inputs = random_terms(seed)
        form, variables = whole_form(algebra, [term for term, _ in pool])
        found = values_of(form.steps, [np.array(inputs[variable], object) for variable in variables])
        for goal, (_, values) in zip(form.goals, pool):
            assert np.broadcast_to(found[goal], len(values)).tolist() == values, seed
            assert form.steps[goal].low <= min(values) <= max(values) <= form.steps[goal].high, seed
        term, values = pool[-1]
        assert algebra.evaluate(term, {variable: column[0] for variable, column in inputs.items()}) == values[0], seed


def test_the_solver_gives_terms_the_same_values():
    for seed in range(20):
        algebra, pool, inputs = random_terms(seed, points=1)
        form, variables = whole_form(algebra, [term for term, _ in pool])
        assert solver_agrees(form, [inputs[x][0] for x in variables], [values[0] for _, values in pool]), seed


def test_a_form_keeps_its_values_when_a_variable_is_fixed():
    for seed in range(150):
        algebra, pool, inputs = random_terms(seed, points=1)
        form, variables = whole_form(algebra, [term.eq(values[0]) for term, values in pool])
        positions = [at for at, step in enumerate(form.steps) if step.op is Op.VARIABLE]
        given = {at: inputs[variable] for at, variable in zip(positions, variables)}
        smaller, left = with_value(form, positions[0], given[positions[0]][0])
        found = values_of(smaller.steps, [np.array(given[at], object) for at in left])
        assert all(found[goal] == 1 for goal in smaller.goals), seed


def test_a_product_that_is_shifted_by_an_unknown_is_decided():
    algebra = Algebra()
    x, y, shift = (algebra.variables((), type_) for type_ in (I32, I32, I8))
    once, twice = (x * y + (1 << shift - 1)) >> shift, ((x * y >> shift - 1) + 1) >> 1
    assert decide(algebra, once.eq(twice), [shift >= 1, shift <= 40], work=10**7).holds
    wrong = twice + (shift.eq(37) & x.eq(123456))
    found = decide(algebra, once.eq(wrong), [shift >= 1, shift <= 40], work=10**7).counterexample
    assert (found[int(shift.ids)], found[int(x.ids)]) == (37, 123456)


def test_a_sum_has_one_id_however_it_is_grouped():
    algebra, chance = Algebra(), np.random.default_rng(0)
    x, weights = algebra.variables((3, 20), I8), chance.integers(-128, 128, (20, 4))
    weights[2:, 0] = 0
    total = algebra.constant(7)
    for k in chance.permutation(20):
        total = (total + (x[:, k, None] - 3) * weights[k]).wrap(32)
    product = (x - 3) @ weights + 7
    assert np.array_equal(total.ids, product.ids)
    assert np.array_equal(product.ids, (x @ weights + (7 - 3 * weights.sum(0))).ids)
    data = chance.integers(-128, 128, x.shape)
    assert np.array_equal(algebra.concrete(product, algebra.assignment(x, data, I8), I32), (data - 3) @ weights + 7)


def test_sums_with_one_fingerprint_stay_apart():
    algebra = Algebra()
    x = algebra.variables((8,), I8)
    assert decide(algebra, x.sum().eq(x.sum() + x[0] * 2**64)).holds is False


def test_poison_rides_in_a_value_and_spares_the_arm_not_taken():
    algebra = Algebra()
    x = algebra.variables((2,), I8)
    y = algebra.lift(algebra.value(x.poisoned(x < 0), I8), I8) + 1
    assert decide(algebra, y.is_poison().eq(x < 0)).holds
    assert decide(algebra, ~(x >= 0).select(y, 0).is_poison()).holds


def test_a_rare_difference_is_found_unless_it_is_assumed_away():
    algebra = Algebra()
    x = algebra.variables((), I32)
    claim = (x * 3).wrap(32).ne(123456789)
    assert decide(algebra, claim, work=100).holds is None
    assert decide(algebra, claim).counterexample == {int(x.ids): 41152263}
    assert decide(algebra, claim, x < 1000).holds


def test_a_difference_that_no_sum_reaches_is_not_reported():
    algebra = Algebra()
    total = algebra.variables((1, 6), I8, 0, 3) @ np.full((6, 1), 2)
    assert decide(algebra, total.ne(5)).holds
    assert decide(algebra, total.ne(6)).holds is False


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_floats_agree_with_numpy(name):
    type_, f16, algebra = FloatType(name), FloatType("f16"), Algebra()
    dtype, (a, b) = dtype_of(type_), (algebra.variables((), type_) for _ in range(2))
    whole = floats.to_integer(a, type_).clamp(-1000, 1000)
    rules = [
        (floats.less(a, b, type_), I8, np.less),
        (floats.equal(a, b, type_), I8, np.equal),
        (floats.is_infinite(a, type_), I8, lambda x, y: np.isinf(x)),
        (floats.rounded(a, type_, "even"), type_, lambda x, y: np.rint(x)),
        (floats.arithmetic("div", a, b, type_), type_, np.divide),
        (floats.converted(a, type_, f16), f16, lambda x, y: x.astype(float).astype(np.float16)),
        (whole, I32, lambda x, y: np.nan_to_num(np.trunc(x.astype(float))).clip(-1000, 1000)),
        (floats.from_integer(whole, f16), f16, lambda x, y: np.nan_to_num(np.trunc(x.astype(float))).clip(-1000, 1000)),
    ]
    form, variables = whole_form(algebra, [term for term, _, _ in rules])
    with np.errstate(all="ignore"):
        for pair in (2.5, 3), (-0.0, 0), (np.nan, 1), (-np.inf, 1e-7), (-1e30, -7.75), (-3.5, np.nan):
            x, y = (np.array(number).astype(dtype) for number in pair)
            given = algebra.assignment(a, x, type_) | algebra.assignment(b, y, type_)
            for term, result, expected in rules:
                found = algebra.concrete(term, given, result).astype(float)
                np.testing.assert_array_equal(found, np.asarray(expected(x, y)).astype(float))
            outputs = [algebra.evaluate(term, given).item() for term, _, _ in rules]
            assert solver_agrees(form, [given[variable] for variable in variables], outputs)
