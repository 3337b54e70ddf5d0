"""Inverse kinematics: one solution, every branch, or a continuous path."""

from armwright.ik.path import PathError as PathError
