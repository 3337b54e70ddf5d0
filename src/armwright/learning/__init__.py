"""Learned inverse kinematics. It needs the `learn` extra."""

from armwright.backends.foreign import import_extra

for _module in ("torch", "safetensors"):
    import_extra(_module, "learn", "Learned inverse kinematics")

from armwright.learning.solver import Accuracy, LearnedIK, load_ik  # noqa: E402
from armwright.learning.training import train_ik  # noqa: E402

__all__ = ["Accuracy", "LearnedIK", "load_ik", "train_ik"]
