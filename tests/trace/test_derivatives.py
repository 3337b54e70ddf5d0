"""Differentiation of the graph, against complex steps and central differences."""

import functools

import numpy as np
import pytest

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.trace import Argument, atan2, clip, cos, exp, log, rint, row, scan, sign, sin, sqrt, where
from armwright.trace.derivatives import Linearisation, frozen, implicit, jacobian, jvp, repeat, vjp
from armwright.trace.graph import OPERATIONS, apply
from armwright.trace.ldl import factorise
from armwright.trace.stacks import stack_rows


def every_operation(x):
    a, b, c = x
    smooth = sin(a * b) / (2.0 + cos(c)) - sqrt(a * a + 1.0) + atan2(b, c) * abs(a) + 1.0 / b
    stepped = where(a < b, a * c, -b) + clip(c, -0.5, 0.5) * sign(a) + rint(b) * c
    return np.array([smooth, stepped, a, 3.0, smooth + exp(a) * log(b * b)])


def central_differences(function, x, step=1e-6):
    return np.stack(
        [(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))], -1
    )


def in_both_modes(_, x):
    linear = Linearisation(every_operation, x)
    return np.array([[linear.pull(e)[0] for e in np.eye(5)], np.array([linear.push(e) for e in np.eye(3)]).T])


def test_every_operation_has_a_rule():
    for op, meaning in OPERATIONS.items():
        x = np.array([0.7, 1.3, 0.4])[: getattr(meaning, "nin", 3)]
        differences = [(apply(op, *(x + h)) - apply(op, *(x - h))) / 2e-6 for h in 1e-6 * np.eye(len(x))]
        np.testing.assert_allclose(jacobian(lambda x, op=op: apply(op, *x), x), differences, atol=1e-8)


def test_both_modes_match_differences_compiled_and_on_floats():
    points = np.random.default_rng(0).uniform(0.2, 2, (40, 3)) * np.random.default_rng(1).choice(
        [-1, 1], (40, 3)
    )
    compiled = Compiled(in_both_modes, None, [Argument("x", (3,))])(points)
    for x, modes in zip(points, compiled, strict=True):
        for found in *modes, *in_both_modes(None, x):
            np.testing.assert_allclose(found, central_differences(every_operation, x), atol=1e-6)


def test_equal_arguments_and_closures_are_kept_apart():
    def gradients(_, x):
        return np.array(vjp(lambda a, b: a * b * b * x[0], [x[0], x[0]], 1.0))

    np.testing.assert_allclose(Compiled(gradients, None, [Argument("x", (1,))])([2.0]), [8.0, 16.0])


def test_second_derivatives():
    hessian = jacobian(lambda x: jacobian(lambda y: y[0] ** 3 * sin(y[1]), x), np.array([2.0, 0.5]))
    s, c = np.sin(0.5), np.cos(0.5)
    np.testing.assert_allclose(hessian, [[12 * s, 12 * c], [12 * c, -8 * s]])


def test_a_nan_on_the_unused_side_of_a_where_is_harmless():
    def slopes(_, x):
        def function(x):
            return where(x > 0.0, x * sqrt(x) / x, 3.0 * x)

        return np.array([jvp(function, [x], [1.0]), vjp(function, [x], 1.0)[0]])

    found = Compiled(slopes, None, [Argument("x", ())])([-1.0, 0.0, 4.0])
    np.testing.assert_allclose(found, [[3, 3], [3, 3], [0.25, 0.25]])


def pendulums(x, loop):
    """Nested loops, with a state that shifts, a table, a search, and a NaN on an unused side."""
    root = sqrt(x[2])

    def inner(state, i):
        return np.array([state[1] + row(np.array([0.5, -1.0]), i) * sin(state[0]) * x[1], state[0]])

    def outer(state, i):
        doublings = frozen(scan(lambda n, _: (2.0 * n, None, n * abs(state[0]) > 9.0), 1.0, 50)[0])
        return loop(inner, state, 2) + where(x[2] > 0.0, root * state, i * x[0] / doublings)

    return loop(outer, np.array([x[0], 0.3]), 3)


def written_out(step, state, count):
    return functools.reduce(step, map(float, range(count)), state)


def slopes_of_pendulums(_, x, loop):
    linear = Linearisation(lambda x: pendulums(x, loop), x)
    curvature = jacobian(lambda x: vjp(lambda x: pendulums(x, loop), [x], np.ones(2))[0], x)
    return (
        linear.value,
        linear.push(np.array([1.0, 2, 3])),
        linear.pull(np.array([1.0, -2]))[0],
        curvature[:2, :2],
    )


def test_a_loop_has_the_derivatives_of_its_steps():
    states = np.array([[0.4, 0.7, 0.5], [-0.2, 1.1, -1.0]])
    compiled = Compiled(slopes_of_pendulums, None, [Argument("x", (3,))], loop=repeat)
    for x, *in_batch in zip(states, *compiled(states), strict=True):
        expected = slopes_of_pendulums(None, x, written_out)
        for found in (in_batch, compiled(x), slopes_of_pendulums(None, x, repeat)):
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, b, rtol=1e-12, equal_nan=False)


def test_a_state_may_be_wider_than_a_row_of_a_table():
    x = np.linspace(0.5, 1.5, 5000)
    (gradient,) = vjp(lambda x: repeat(lambda y, _: y * y, x, 2), [x], np.ones(len(x)))
    np.testing.assert_allclose(gradient, 4 * x**3)


def test_outside_a_trace_a_loop_over_constants_gives_floats():
    slopes = jacobian(lambda x: x * repeat(lambda total, i: total + i, 0.0, 4), np.ones(2))
    assert slopes.tolist() == [[6.0, 0.0], [0.0, 6.0]]


def cube_root(a):
    """By bisection, whose steps have no slope."""

    def halve(ends, _):
        middle = ends.sum() / 2
        ends = where(middle**3 < a, np.array([middle, ends[1]]), np.array([ends[0], middle]))
        return ends, None, ends[1] - ends[0] < 1e-14

    return scan(halve, np.array([0.0, 9.0]), 99)[0][:1]


def test_a_root_has_the_derivatives_of_its_equation_to_any_order():
    def root(a):
        x = cube_root(a)
        return implicit(x, lambda x: a - x * x * x, factorise(np.array([3.0 * x * x]), [0.0]))

    def slope(function):
        return lambda a: jvp(function, [a], [1.0])

    def slopes(_, a):
        return np.ravel([slope(root)(a), slope(slope(root))(a), slope(slope(slope(root)))(a)])

    expected = np.array([1 / 3, -2 / 9, 10 / 27]) * 2.0 / 8.0 ** np.arange(1, 4)
    np.testing.assert_allclose(slopes(None, 8.0), expected)
    np.testing.assert_allclose(Compiled(slopes, None, [Argument("a", ())])(8.0), expected)
    with pytest.raises(InputError, match="loop cannot be differentiated"):
        slope(cube_root)(8.0)


def test_loops_that_stop_and_wrong_directions_are_refused():
    with pytest.raises(InputError, match="loop cannot be differentiated"):
        jvp(lambda x: scan(lambda total, _: (total + x, None, total > 1.0), 0.0, 3)[0], [1.0], [1.0])
    with pytest.raises(InputError, match="must have 2 numbers"):
        jvp(np.sum, [np.ones(2)], [np.ones(3)])


def outer_product(_, a, b, layout):
    return stack_rows(lambda unit: np.array([*(b / (unit @ a)), 0.0, 2.0]), len(a), layout)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 9, 17])
@pytest.mark.parametrize("layout", ["unrolled", "direct", "loop", "lanes"])
def test_every_layout_of_rows_gives_the_matrix_and_notices_infinity(count, layout):
    compiled = Compiled(outer_product, None, [Argument("a", (count,)), Argument("b", (9,))], layout=layout)
    batch = () if layout == "lanes" else (11,)
    a, b = (np.random.default_rng(count).uniform(1, 2, (*batch, n)) for n in (count, 9))
    found = compiled(a, b)
    np.testing.assert_allclose(found[..., :9], b[..., None, :] / a[..., None])
    assert (found[..., 9:] == [0, 2]).all()
    for i in 0, count - 1:
        broken = a.copy()
        broken[(5, i) if batch else i] = 0.0
        with pytest.raises(InputError, match="not finite.*row 5" if batch else "not finite"):
            compiled(broken, b)


def test_a_hessian_through_where_is_right_at_zero_residual():
    def cost(x):
        residual = where(x[0] > 0, sqrt(x[0]), 0.0) - 2.0
        return residual * residual

    def hessian(_, x):
        return jacobian(lambda x: vjp(cost, [x], 1.0)[0], x)[0, 0]

    found = Compiled(hessian, None, [Argument("x", (1,))])([[4.0], [-1.0]])
    np.testing.assert_allclose(found, [0.125, 0.0])  # of (√x - 2)², it is x^-1.5
