"""Rounding the corners between steps, and cutting a program into runs from one stop to the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armwright.programs.legs import Leg, between, state_at
from armwright.trajectory.resampling import ROUNDING
from armwright.trajectory.trajectory import Trajectory
from armwright.values import Array

_TURN_AS_LENGTH = 0.1  # m/rad; so that a radius also bounds the blend of a step that mostly turns the tool
_SHARES = np.linspace(0.0, 0.5, 33)  # of a leg, of which a blend takes half at most
_WIDTHS = 1.0, 0.7, 0.5, 0.25, 0.1  # of the radius, which are tried in turn
_LENGTHENINGS = 1.0, 0.5  # of the way from the radius to the middle of a free move


def runs(legs: Sequence[Leg]) -> Iterator[list[Leg]]:
    """Each starts and ends at rest. A step's share of a run is up to three legs: a blend has two halves."""
    moving, radii, last = list[Leg](), list[float](), 0
    for leg in legs:
        if moving and leg.stage.number != last + 1:  # a wait, grasp or release lies between
            radii[-1] = 0.0
        if leg.path.duration:
            moving.append(_by_length(leg))
            radii.append(leg.stage.step.blend)
        elif moving:
            radii[-1] = min(radii[-1], leg.stage.step.blend)
        last = leg.stage.number

    run, begin = list[Leg](), 0.0
    for leg, following, radius in zip(moving, [*moving[1:], None], radii, strict=False):
        halves = _blend(leg, following, radius) if following and radius else []
        end = leg.path.duration - (halves[0].path.duration if halves else 0.0)
        if end - begin > 1e-9:
            run.append(replace(leg, path=between(leg.path, begin, end)))
        run, begin = run + halves, halves[1].path.duration if halves else 0.0
        if not halves:
            yield run
            run = []


def _by_length(leg: Leg) -> Leg:
    """With a parameter that is about the tool's way, so that the halves of a blend meet near its corner."""
    q = state_at(leg.path, 2.0 * _SHARES[::4] * leg.path.duration)[0]
    poses = leg.stage.robot.pose(q)
    length = _apart(poses[1:], poses[:-1]).sum() + 0.01 * np.abs(q[1:] - q[:-1]).sum()
    return replace(leg, path=leg.path.rescaled(float(length)))


def _apart(a: Array, b: Array) -> Array:
    """Of poses, in m."""
    change = a - b
    chords = np.sqrt((change[..., :3, :3] ** 2).sum(axis=(-2, -1)) / 8.0)  # sin(angle / 2)
    turns = 2.0 * _TURN_AS_LENGTH * np.arcsin(np.minimum(chords, 1.0))
    return np.asarray(np.maximum(np.linalg.norm(change[..., :3, 3], axis=-1), turns))


def _blend(arriving: Leg, leaving: Leg, radius: float) -> list[Leg]:
    """The widest that is proved, or none. It is two parabolas, which meet the legs with their velocities."""
    a, b, robot = arriving.path, leaving.path, arriving.stage.robot
    q = np.array([state_at(a, a.duration * (1.0 - _SHARES))[0], state_at(b, b.duration * _SHARES)[0]])
    poses = robot.pose(q)
    reaches = np.array(
        [np.interp(radius, np.maximum.accumulate(x), _SHARES) for x in _apart(poses, poses[0, 0])]
    )
    tries = [width * reaches for width in _WIDTHS]
    # A free move has no path to keep to. So beside a step that has one, its side may be longer.
    if (free := np.array([leg.stage.step.kind == "move" for leg in (arriving, leaving)])).sum() == 1:
        tries[:0] = [reaches + free * share * (_SHARES[-1] - reaches) for share in _LENGTHENINGS]
    for ta, tb in np.array(tries) * [a.duration, b.duration]:
        if min(ta, tb) < 1e-7:
            break
        (qa, va), (qb, vb) = state_at(a, a.duration - ta), state_at(b, tb)
        hull = np.array([qa + 0.5 * ta * va, qb - 0.5 * tb * vb])
        velocity = 2.0 * (hull[1] - hull[0]) / (ta + tb)
        first = [qa, va, (velocity - va) / (2.0 * ta)]
        second = [hull[0] + 0.5 * ta * velocity, velocity, (vb - velocity) / (2.0 * tb)]
        halves = [
            replace(leg, path=Trajectory(np.array([0.0, span]), np.array([piece])))
            for leg, span, piece in ((arriving, ta, first), (leaving, tb, second))
        ]
        near = _apart(robot.pose(second[0]), poses[0, 0]) <= radius
        if (
            near
            and arriving.stage.allowed.overshoot(hull).max() <= 0
            and all(half.is_proved(ROUNDING) for half in halves)
        ):
            return halves
    return []
