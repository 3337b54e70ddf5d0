"""NumPy's look-ups and Cholesky factors on traced values, against NumPy itself."""

import functools

import memory_support as runs
import numpy as np
import pytest
from c_support import needs
from memory_support import assert_agree

import armwright as aw
from armwright import trace as tr
from armwright.backends import Compiled
from armwright.trace.arrays import call_with_numpy
from armwright.trace.derivatives import jacobian, jvp

RNG = np.random.default_rng(0)
KNOTS = np.sort(np.append(RNG.uniform(-2, 2, 36), [0.5, 0.5]))
VALUES, GRID = RNG.normal(size=38), RNG.normal(size=(12, 3, 11))
POSITIONS = np.concatenate([RNG.uniform(-2.5, 2.5, 54), KNOTS[[0, 5, -1]], [0.5] * 3]).reshape(-1, 3)


def look_ups(x, knots, values, grid):
    i = np.floor(2 * x).astype(int)  # from -5 to 4
    k = np.searchsorted(knots, x[0])
    return [
        np.interp(x, knots, values),
        np.interp(x[0], knots, values, left=x[1], right=-1.0),
        np.interp(x[0], knots[:1], values[:1]),
        np.interp(x[0], knots[::3], grid[0, :, :].ravel()[:13]),
        np.interp(3 * x, KNOTS, values, period=5.0),
        np.searchsorted(knots, x),
        knots.searchsorted(x, side="right"),
        values[k - 1],
        values[i],
        values[(x[0] // 0.5).astype(int)],
        values[x.astype(int)],
        np.take(values, 20 * i, mode="wrap"),
        np.take(values, 20 * i, mode="clip"),
        np.take(grid, i[:2], axis=-1),
        grid.take(i[0]),
        grid[i[0]],
        grid[i[0], 1, i[1]],
        grid[i, np.arange(3)],
        grid[..., None, i[2]],
        grid[2:4, :, [i[0], 1]],
        tr.row(grid[::-1, 1], 3 * x[0]),
        tr.row(x, x[0]),
    ]


@pytest.mark.parametrize("run", [runs.single, runs.batch, pytest.param(runs.c, marks=needs("gcc"))])
@pytest.mark.parametrize("kind", ["constant", "argument", "computed"])
def test_look_ups_match_numpy(run, kind):
    def function(x, *tables):
        if kind == "constant":
            tables = KNOTS, VALUES, GRID
        elif kind == "computed":
            tables = tables[0], tables[1] * x[2], tables[2] + x[1]
        return call_with_numpy(look_ups, x, *tables) if tr.is_tracing() else look_ups(x, *tables)

    tables = [np.array([x] * len(POSITIONS)) for x in (KNOTS, VALUES, GRID)]
    assert_agree(run, function, POSITIONS, *tables, tolerance=1e-9)


def test_whole_numbers_divide_exactly():
    def function(x):
        return [np.array([x[0] // n, x[0] % n]) for n in (49, -49, 7, 107)]

    assert_agree(runs.batch, function, np.arange(-220.0, 220.0)[:, None], tolerance=0)


def test_a_large_table_adds_almost_no_code():
    shapes = [tr.Argument("x", ()), tr.Argument("table", (10_000, 2), shared=True)]
    program = tr.trace(lambda x, table: np.interp(x, table[:, 0], table[:, 1]), shapes)
    assert len(program.live) < 200


def test_a_nan_is_not_hidden_by_interpolation():
    with pytest.raises(aw.InputError, match="not finite"):
        Compiled(lambda _, x: np.interp(np.sqrt(x), KNOTS, VALUES), None, [tr.Argument("x", ())])(-1.0)


def differences(function, x):
    return np.array([(function(x + h) - function(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))]).T


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.interp(x[0], KNOTS, VALUES) * np.ones(1),  # reverse mode
        lambda x: np.interp(x, KNOTS, VALUES),
        lambda x: np.interp(x[:1], KNOTS + 0.1 * x[1], VALUES * x[2]),
        lambda x: tr.row(np.outer(VALUES, x), 9 * x[0]),
    ],
)
def test_derivatives_by_the_position_and_by_the_table(function):
    function = functools.partial(call_with_numpy, function)
    points = POSITIONS[:8]
    expected = [differences(function, x) for x in points]
    np.testing.assert_allclose([jacobian(function, x) for x in points], expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(runs.batch(lambda x: jacobian(function, x), points)[0], expected, 1e-5, 1e-6)


def test_a_local_table_is_constant_in_a_derivative_that_reads_it():
    def slope(x):
        tr.set_row(table := tr.local_table(4), 2, x[1])
        found = jvp(lambda y: y * tr.row(table, y), [x[0]], [1.0])
        tr.set_row(table, 2, 0.0)
        return found

    assert runs.single(slope, np.array([[2.5, 7.0], [1.0, 7.0]]))[0].tolist() == [7.0, 0.0]


def test_a_dense_product_is_differentiated():
    def rate(a, da):
        return jvp(lambda m: call_with_numpy(lambda m: m @ m, m), [a], [da])

    a, da = RNG.normal(size=(2, 1, 8, 8))
    np.testing.assert_allclose(runs.single(rate, a, da)[0], a @ da + da @ a, atol=1e-12)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_cholesky_factors_and_triangular_solves(size):
    def function(a, b):
        lower, upper = np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)
        return lower, upper, np.linalg.solve(lower, b), np.linalg.solve(upper, b[:, 0]), np.linalg.inv(lower)

    m = RNG.normal(size=(4, size, size))
    lopsided = m @ m.mT + np.eye(size) + 0.01 * m  # each factor reads its own triangle
    assert_agree(runs.batch, function, lopsided, RNG.normal(size=(4, size, 2)))
    with pytest.raises(aw.InputError, match="not finite"):
        runs.single(np.linalg.cholesky, -lopsided)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: VALUES[x[0]], r"trace\.row"),
        (lambda x: VALUES[x], r"trace\.row"),
        (lambda x: [1.0, 2.0][x[0]], r"trace\.row"),
        (lambda x: np.take(VALUES, x[0]), r"trace\.row"),
        (lambda x: np.take(VALUES, x), r"trace\.row"),
        (lambda x: x[int(x[0])], "astype"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: x[x], "astype"),  # it may be a mask that was passed as numbers
        (lambda x: x.__setitem__(x[0], 1.0), "set_row"),
        (lambda x: np.interp(x, x, x, period=1.0), "x % period"),
        (lambda x: np.interp(x, KNOTS, x), "one length"),
        (lambda x: np.searchsorted(GRID, x), "vector"),
        (lambda x: np.linalg.cholesky(x), "square"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(function, message):
    with pytest.raises(aw.InputError, match=message):
        tr.trace(lambda x: call_with_numpy(function, x), [tr.Argument("x", (3,))])
