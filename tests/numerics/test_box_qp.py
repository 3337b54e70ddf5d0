import numpy as np
import pytest
from scipy.optimize import lsq_linear
from support import assert_close

from armwright.numerics.box_qp import solve_box_qp
from armwright.trace.ldl import factorise


def dense(matrix, held):
    return factorise(matrix, np.zeros(len(matrix)), held=held)


@pytest.mark.parametrize("seed", range(10))
def test_the_minimum_is_that_of_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    root, target, bound = rng.normal(size=(6, 6)), rng.normal(size=6), rng.uniform(0.1, 1.0, 6)
    matrix, guess = root @ root.T + 0.1 * np.eye(6), rng.choice([-1.0, 0.0, 1.0], 6)
    multipliers, active, converged = solve_box_qp(matrix, target, bound, guess, 200, dense)

    weight = np.linalg.inv(np.linalg.cholesky(matrix))
    expected = lsq_linear(weight, weight @ target, (-bound, bound), method="bvls")
    assert converged
    assert_close(target - matrix @ multipliers, expected.x)
    assert active.tolist() == expected.active_mask.tolist()


def test_too_few_iterations_are_reported():
    assert not solve_box_qp(np.eye(3), np.full(3, 2.0), np.ones(3), np.zeros(3), 3, dense)[2]
