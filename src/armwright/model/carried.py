"""The shapes of tools and payloads. One that is given none gets a sphere, which is marked as assumed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from armwright.model.description import Description, Shape
from armwright.spatial import Inertia, Transform
from armwright.values import Array

_DENSITY = 2700.0  # kg/m³, aluminium's


def assumed_sphere(centre: Array, radius: float) -> list[Shape]:
    """None if it has no size."""
    size, place = np.full(3, 2 * radius), Transform(translation=centre)
    return [Shape("sphere", size, place, collision=True, carried="tool", assumed=True)] if radius > 0 else []


def tool_sphere(point: Array) -> list[Shape]:
    """From the frame that a tool is fixed to, to the tool's point in that frame."""
    return assumed_sphere(0.5 * point, 0.5 * math.hypot(*point))


def payload_sphere(payload: Inertia) -> list[Shape]:
    """Round the centre of mass. It reaches the frame, and holds a solid ball of that mass.

    It also holds the uniform box of that inertia, whose half diagonal is sqrt(3 trace(I) / 2m).
    """
    if payload.mass <= 0:
        return []
    ball = (0.75 * payload.mass / (math.pi * _DENSITY)) ** (1 / 3)
    box = math.sqrt(1.5 * max(float(np.trace(payload.central_tensor)), 0.0) / payload.mass)
    return assumed_sphere(payload.com, max(math.hypot(*payload.com), ball, box))


def with_tool_shapes(description: Description, link: str, shapes: Iterable[Shape]) -> Description:
    return _with_shapes(description, link, [replace(shape, carried="tool") for shape in shapes], drop=False)


def with_payload_shapes(description: Description, link: str, shapes: Iterable[Shape]) -> Description:
    """In place of those of the link's earlier payload."""
    return _with_shapes(description, link, [replace(shape, carried="payload") for shape in shapes], drop=True)


def payload_shapes(description: Description, link: str) -> list[Shape] | None:
    """Those that the link's payload was given, if any."""
    shapes = next(x.shapes for x in description.links if x.name == link)
    return [shape for shape in shapes if shape.carried == "payload" and not shape.assumed] or None


def _with_shapes(description: Description, name: str, added: Sequence[Shape], *, drop: bool) -> Description:
    links = (
        replace(link, shapes=(*(x for x in link.shapes if not drop or x.carried != "payload"), *added))
        if link.name == name
        else link
        for link in description.links
    )
    return replace(description, links=tuple(links))
