"""Learned inverse kinematics. Calling either function needs the `learn` extra; importing them does not."""

from armwright.learning.functions import load_ik, train_ik

__all__ = ["load_ik", "train_ik"]
