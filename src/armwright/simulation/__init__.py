"""One closed-loop run, or a batch of them."""

from armwright.simulation.differentiable import stepper
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.run import Run
from armwright.simulation.setup import Plane, Servo, Setup
from armwright.simulation.simulate import simulate

__all__ = ["MujocoPlant", "Plane", "Run", "Servo", "Setup", "simulate", "stepper"]
