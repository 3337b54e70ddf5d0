"""The ways to turn an error into a step of the joints."""

from armwright.ik.methods import damped, newton, pseudo_inverse, transpose
from armwright.ik.methods.method import Method

DAMPED = damped.METHOD
METHODS = {
    "dls": DAMPED,
    "newton": newton.METHOD,
    "pinv": pseudo_inverse.METHOD,
    "transpose": transpose.METHOD,
}

__all__ = ["DAMPED", "METHODS", "Method"]
