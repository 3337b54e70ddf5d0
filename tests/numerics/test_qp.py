import numpy as np
import pytest
from qp_problems import KINDS, daqp_minimum, random_problem, solver
from scipy.optimize import lsq_linear
from support import assert_close

from armwright.numerics.qp import INFEASIBLE, SOLVED, UNFINISHED, Bounds, Inequalities, solve_qp
from armwright.trace.derivatives import jvp

SIZE = 5
SOLVE = solver(SIZE)


@pytest.mark.parametrize("seed", range(10))
def test_the_minimum_in_a_box_is_that_of_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    root, target, bound = rng.normal(size=(6, 6)), rng.normal(size=6), rng.uniform(0.1, 1.0, 6)
    inverse, guess = root @ root.T + 0.1 * np.eye(6), rng.choice([-1.0, 0.0, 1.0], 6)
    found = solve_qp(inverse, target, Bounds(bound), 200, guess)

    weight = np.linalg.inv(np.linalg.cholesky(inverse))
    expected = lsq_linear(weight, weight @ target, (-bound, bound), method="bvls")
    assert found.status == SOLVED
    assert_close(found.x, expected.x)
    assert found.sides.tolist() == expected.active_mask.tolist()


@pytest.mark.parametrize("softness", [None, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_the_minimum_in_a_box_has_a_derivative(seed, softness):
    def solved(root, target, bound):
        found = solve_qp(root @ root.T + 0.1 * np.eye(6), target, Bounds(bound, softness=softness), 200)
        return np.array([found.x, found.multipliers])

    rng = np.random.default_rng(seed)
    problem = rng.normal(size=(6, 6)), rng.normal(size=6), rng.uniform(0.1, 1.0, 6)
    rates = [rng.normal(size=x.shape) for x in problem]
    after, before = (solved(*(x + h * r for x, r in zip(problem, rates, strict=True))) for h in (1e-6, -1e-6))
    assert_close(jvp(solved, problem, rates), (after - before) / 2e-6, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_it_agrees_with_daqp_from_any_guess(kind):
    pytest.importorskip("daqp")
    rng = np.random.default_rng(0)
    for _ in range(200):
        hessian, target, table = random_problem(rng, SIZE, 30, kind)
        expected = daqp_minimum(hessian, target, table)
        assert (expected is None) == (kind == "infeasible")
        for sides in np.zeros(SIZE), rng.choice([-1.0, 0.0, 1.0], SIZE):
            found = SOLVE(np.linalg.inv(hessian), target, table, sides, rng.integers(0, 32, SIZE))
            assert found.status == (INFEASIBLE if expected is None else SOLVED)
            assert expected is None or np.abs(found.x - expected).max() < 1e-8


def test_a_guess_that_holds_one_row_twice_is_dropped():
    rng, sides = np.random.default_rng(0), np.array([1.0, 1.0, 1.0, 0.0, 0.0])
    for _ in range(40):
        hessian, target, table = random_problem(rng, SIZE, 30, "vertex")
        problem = np.linalg.inv(hessian), target, table
        rows = rng.integers(0, 15, (100, SIZE))[:, [0, 0, 1, 2, 3]]
        cold = SOLVE(*problem, 0 * sides, rows[0])
        for guess in rows:
            warm = SOLVE(*problem, sides, guess)
            assert warm.status == SOLVED and np.abs(warm.x - cold.x).max() < 1e-8


def test_the_last_active_set_ends_it_in_one_iteration():
    hessian, target, table = random_problem(np.random.default_rng(1), SIZE, 30, "plain")
    problem = np.linalg.inv(hessian), target, Inequalities(table, len(table))
    cold = solve_qp(*problem, 100)
    warm = solve_qp(*problem, 1, cold.sides, cold.rows)
    assert (solve_qp(*problem, 1).status, warm.status) == (UNFINISHED, SOLVED)
    assert_close(warm.x, cold.x)


def test_crossed_bounds_are_infeasible():
    assert (
        solve_qp(np.eye(2), np.zeros(2), Inequalities(np.array([[1.0, 0, 2, 1]]), 1), 9).status == INFEASIBLE
    )
