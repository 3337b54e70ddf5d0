"""Joint motions in time."""

from armwright.trajectory.limits import InfeasibleError
from armwright.trajectory.optimal.timing import time_optimal
from armwright.trajectory.point_to_point import cubic, quintic
from armwright.trajectory.s_curve import jerk_limited
from armwright.trajectory.series import fourier
from armwright.trajectory.splines import spline
from armwright.trajectory.trajectory import Reference, Trajectory, hold
from armwright.trajectory.trapezoid import trapezoidal

__all__ = [
    "InfeasibleError",
    "Reference",
    "Trajectory",
    "cubic",
    "fourier",
    "hold",
    "jerk_limited",
    "quintic",
    "spline",
    "time_optimal",
    "trapezoidal",
]
