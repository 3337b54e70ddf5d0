"""The Riccati sweep for joints whose inputs are their accelerations.

A knot is z = (q, qd, qdd), and its state x = (q, qd). A step is linear, and the same for every robot, so the
sweep multiplies by no matrix of the dynamics.

A quadratic ½ δᵀ H δ + gᵀ δ + ½ c is held as the one symmetric matrix [[H, g], [gᵀ, c]].
"""

from typing import NamedTuple

import numpy as np

from armwright.trace import Scalar, lane, spread
from armwright.trace.ldl import factorise
from armwright.values import Array


class Step(NamedTuple):
    """qd' = qd + dt qdd, and q' = q + dt (qd + share dt qdd)."""

    dt: Scalar
    share: float = 0.5  # which is exact while qdd is constant; 1 is the semi-implicit Euler method

    def after(self, z: Array) -> Array:
        """x' = F z."""
        q, qd, qdd = z.reshape(3, -1)
        return np.concatenate([q + self.dt * (qd + self.share * self.dt * qdd), qd + self.dt * qdd])

    def before(self, quadratic: Array) -> Array:
        """A quadratic in δx', as one in δz."""
        n, dt = len(quadratic) // 2, self.dt

        def pulled(rows: Array) -> Array:
            by_q, by_qd = rows[:n], rows[n:-1]
            return np.concatenate([by_q, by_qd + dt * by_q, dt * (by_qd + self.share * dt * by_q), rows[-1:]])

        return pulled(pulled(quadratic).T)


def upper(matrix: Array) -> Array:
    """A symmetric matrix's own entries. The others then have no user, and get no code."""
    return matrix[np.triu_indices(len(matrix))]


def symmetric(entries: Array) -> Array:
    """The inverse of `upper`."""
    size = int((2 * len(entries)) ** 0.5)
    matrix = np.empty((size, size), dtype=entries.dtype)
    matrix[np.triu_indices(size)] = matrix.T[np.triu_indices(size)] = entries
    return matrix


def step_back(
    stage: Array, to_go: Array, step: Step, damping: Scalar, floor: Scalar, lanes: int
) -> tuple[Array, Array]:
    """From the quadratics of a knot in δz and of all that follows in δx': that of both in δx, and the policy.

    The policy [K, k] gives the δqdd = K δx + k that minimises their sum. The diagonal of the Hessian
    in δqdd is first raised by the share `damping`, and by `floor`. The policy's columns are found side by
    side, in that many SIMD lanes.
    """
    n = len(to_go) // 2
    both = symmetric(upper(stage + step.before(to_go)))
    u, x = slice(2 * n, 3 * n), [*range(2 * n), 3 * n]
    coupling = both[u][:, x]
    hessian = both[u, u] + np.diag(damping * both[u, u].diagonal() + floor)
    policy = -factorise(hessian, np.zeros(n)).solve(_in_lanes(coupling, lanes))
    change, policy = (_from_lanes(each, lanes, len(x)) for each in (coupling.T @ policy, policy))
    return both[x][:, x] + change, policy


def _in_lanes(matrix: Array, lanes: int) -> Array:
    """With each run of that many columns as one. Spare lanes repeat the last."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % lanes)], mode="edge")
    return np.array([[spread(run) for run in line.reshape(-1, lanes)] for line in padded])


def _from_lanes(matrix: Array, lanes: int, columns: int) -> Array:
    if lanes == 1:
        return matrix
    return np.array([[lane(line[j // lanes], j % lanes) for j in range(columns)] for line in matrix])
