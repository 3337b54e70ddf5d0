"""One closed-loop run, or a batch of them."""

from armwright.simulation.run import Run
from armwright.simulation.simulate import simulate

__all__ = ["Run", "simulate"]
