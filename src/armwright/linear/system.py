"""Linear systems in state-space form."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armwright.values import Array, as_finite

NUDGE = 1e-6  # of a value, or of 1 if that is more
_TAYLOR_TERMS = 14  # reach rounding for a norm of 1/2
_SOLVED_AT_ONCE = 1 << 21  # entries of all the matrices
_STILL = 1e-2  # rad/s: slower poles are rounding about a pole at 0


class Modes(NamedTuple):
    """Oscillations, the slowest first."""

    frequency: Array  # undamped, rad/s
    damping: Array  # ratio; negative if it grows
    shape: Array  # a row for each mode: how far each output swings, with 1 for the farthest


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace:
    """x' = A x + B u and y = C x + D u, where x' is the rate or, if `dt` is above 0, the next sample.

    It unpacks into its four matrices: `control.ss(*system, system.dt)`, `scipy.signal.lti(*system)`.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float = 0.0

    def __iter__(self) -> Iterator[Array]:
        return iter((self.A, self.B, self.C, self.D))

    @property
    def poles(self) -> Array:
        """In 1/s, so log(z) / dt if it is sampled. The poles at z = 0, which only delay, are left out."""
        rates = self.rates_of(np.linalg.eigvals(self.A))
        return rates[np.isfinite(rates)]

    @property
    def modes(self) -> Modes:
        """Its pairs of poles that oscillate."""
        values, vectors = np.linalg.eig(self.A)
        rates = self.rates_of(values)
        kept = np.flatnonzero((rates.imag > _STILL) & np.isfinite(rates))
        kept = kept[np.argsort(np.abs(rates[kept]))]
        frequency, swings = np.abs(rates[kept]), (self.C @ vectors[:, kept]).T
        farthest = swings[np.arange(len(kept)), np.abs(swings).argmax(axis=1), None]
        shape = np.divide(swings, farthest, out=np.zeros_like(swings), where=farthest != 0).real
        return Modes(frequency, -rates[kept].real / frequency, shape)

    def response(self, frequency: ArrayLike) -> Array:
        """Complex gains at frequencies in rad/s, with the axes (frequency..., output, input)."""
        s = 1j * as_finite("frequency", frequency)
        z, size = (np.exp(s * self.dt) if self.dt else s).reshape(-1, 1, 1), len(self.A)
        parts = np.array_split(z, 1 + z.size * size**2 // _SOLVED_AT_ONCE)
        gains = [self.C @ np.linalg.solve(x * np.eye(size) - self.A, self.B) + self.D for x in parts]
        return np.concatenate(gains).reshape(*s.shape, *self.D.shape)

    def rates_of(self, eigenvalues: Array) -> Array:
        """Eigenvalues of `A`, in 1/s."""
        if not self.dt:
            return eigenvalues + 0j
        with np.errstate(divide="ignore"):
            size = np.where(np.abs(eigenvalues) > 1e-12, np.log(np.abs(eigenvalues)), -np.inf)
        return np.asarray(size / self.dt + 1j * (np.angle(eigenvalues) / self.dt))

    def __repr__(self) -> str:
        time = f"sampled every {self.dt:g} s" if self.dt else "continuous"
        return f"<StateSpace: {len(self.A)} states, {self.B.shape[1]} inputs, {len(self.C)} outputs, {time}>"


def held(system: StateSpace, seconds: float) -> tuple[Array, Array]:
    """Φ and Γ of x(t) = Φ x(0) + Γ u, for an input that is held: the blocks of exp([A B; 0 0] t).

    By scaling and squaring. Importing SciPy's would take longer than all the analysis of a comparison.
    """
    size, inputs = system.B.shape
    X = np.vstack([np.hstack([system.A, system.B]), np.zeros((inputs, size + inputs))]) * seconds
    squarings = max(0, math.frexp(np.abs(X).sum(axis=0).max())[1] + 1)
    X, unit = X / 2.0**squarings, np.eye(len(X))
    change = np.zeros_like(X)  # exp(X) - 1, which keeps the digits of slow modes
    for k in range(_TAYLOR_TERMS, 0, -1):
        change = X @ (unit + change) / k
    for _ in range(squarings):
        change = change @ change + 2.0 * change
    return (unit + change)[:size, :size], change[:size, size:]


def differences(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    """The Jacobian at `x` of a function of rows, and by how much the function jumps there.

    Slopes are taken to either side of `x`, and not across it. So a jump, as of dry friction at rest, adds
    nothing. Unlike the tracer's derivatives, differences pass through a law's loops and solvers.
    """
    h = NUDGE * np.maximum(1.0, np.abs(x))
    rows = x + np.array([-2.0, -1.0, 1.0, 2.0])[:, None, None] * np.diag(h)
    far_below, below, above, far_above = function(rows.reshape(-1, len(x))).reshape(4, len(x), -1)
    rise = (far_above - above) + (below - far_below)
    return rise.T / (2.0 * h), (above - below - rise).T
