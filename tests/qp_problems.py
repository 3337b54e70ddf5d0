"""Random quadratic programs, and DAQP's answers to them, for tests and benchmarks."""

import numpy as np

from armwright.backends import Compiled
from armwright.numerics.qp import Inequalities, solve_qp
from armwright.trace import Argument, length

KINDS = ("plain", "repeated", "vertex", "equalities", "infeasible")


def solver(size):
    def solve(_, inverse, target, table, sides, rows):
        return solve_qp(inverse, target, Inequalities(table, length(table)), 50 * size, sides, rows)

    vectors = {name: Argument(name, (size,)) for name in ("target", "sides", "rows")}
    table = Argument("table", (size + 2,), table=True)
    return Compiled(
        solve, None, [Argument("inverse", (size, size)), vectors.pop("target"), table, *vectors.values()]
    )


def random_problem(rng, size, count, kind):
    """H, the target and the rows. All but an infeasible one admit a known point."""
    root, inside, normals = (
        rng.normal(size=(size, size)),
        rng.normal(size=size),
        rng.normal(size=(count, size)),
    )
    below, above = rng.exponential(size=(2, count))
    below[rng.random(count) < 0.3] = np.inf
    if kind == "repeated":  # multiples and sums of other rows, and a row of zeros
        half = count // 2
        normals[half:] = rng.integers(-1, 2, (count - half, 3)) @ normals[:3]
        normals[-1], above[:3], above[half:] = 0.0, 0.0, 0.0
    if kind == "vertex":  # far more rows meet in one point than it has coordinates
        above[: 3 * size] = 0.0
    if kind == "equalities":
        normals[2] = normals[0] - normals[1]
        below[:3] = above[:3] = 0.0
    lower, upper = normals @ inside - below, normals @ inside + above
    if kind == "infeasible":  # a sum of rows must exceed the sum of their upper bounds
        some = rng.integers(1, min(count - 1, 2 * size))
        normals[-1], upper[-1] = normals[:some].sum(axis=0), np.inf
        lower[-1] = upper[:some].sum() + 10 ** rng.uniform(-4, 0)
    target = inside + 3 * rng.normal(size=size)
    return root @ root.T + 0.05 * np.eye(size), target, np.column_stack([normals, lower, upper])


def daqp_minimum(hessian, target, table):
    """None if there is none."""
    import daqp

    normals, lower, upper = table[:, :-2].copy(), table[:, -2].clip(-1e30), table[:, -1].clip(None, 1e30)
    x, _, flag, _ = daqp.solve(hessian, -hessian @ target, normals, upper, lower, primal_tol=1e-10)
    return x if flag > 0 else None
