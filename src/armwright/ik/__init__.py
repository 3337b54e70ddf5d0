"""Inverse kinematics: one solution, every branch, or a continuous path."""

from armwright.ik.branches import ik_branches
from armwright.ik.path import PathError, ik_path
from armwright.ik.result import Branches, Cause, IKResult
from armwright.ik.solve import solve_ik

__all__ = ["Branches", "Cause", "IKResult", "PathError", "ik_branches", "ik_path", "solve_ik"]
