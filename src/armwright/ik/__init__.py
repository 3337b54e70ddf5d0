"""Inverse kinematics: one solution, every branch, or a continuous path."""

from armwright.ik.path import PathError, ik_path
from armwright.ik.result import Cause, IKResult
from armwright.ik.solve import solve_ik

__all__ = ["Cause", "IKResult", "PathError", "ik_path", "solve_ik"]
