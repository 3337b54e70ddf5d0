"""The planar two-link arm of the textbooks."""

import numpy as np

from armwright.errors import InputError
from armwright.model.description import Description, Joint, Link
from armwright.spatial import Inertia, Transform
from armwright.values import as_number


def describe_two_link(m1: float = 1.0, m2: float = 1.0, l1: float = 1.0, l2: float = 1.0) -> Description:
    """In the x-y plane with gravity along -y: point masses at the link ends, and q1 from the x axis."""
    for name, value in {"m1": m1, "m2": m2, "l1": l1, "l2": l2}.items():
        if as_number(name, value) < 0:
            raise InputError(f"{name} must not be negative, but it is {value}.")
    elbow, tip = (Transform(translation=np.array([length, 0.0, 0.0])) for length in (l1, l2))
    links = (
        Link("base"),
        Link("link1", Inertia(m1).transformed(elbow)),
        Link("link2", Inertia(m2).transformed(tip)),
        Link("tip"),
    )
    joints = (
        Joint("joint1", "continuous", "base", "link1"),
        Joint("joint2", "continuous", "link1", "link2", elbow),
        Joint("tip_mount", "fixed", "link2", "tip", tip),
    )
    return Description("two_link", links, joints, gravity=np.array([0.0, -9.81, 0.0]))
