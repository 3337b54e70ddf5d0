"""Which joints are free, follow a free joint or are held still, and which free joint feels each drive."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from armwright.errors import DescriptionError, InputError, listed, unknown_name
from armwright.model.description import Description, Joint, Mimic
from armwright.model.drive import GEARING, SPRING_FORCES, Drive
from armwright.model.tree import Tree
from armwright.values import LARGEST

Row = Mapping[str, float]  # a drive's coordinate, as shares of the free joints


@dataclass(frozen=True)
class Coupling:
    free: tuple[Joint, ...]  # in the order of q
    moving: Mapping[str, Mimic]  # each joint that moves, as a function of a free joint
    held: Mapping[str, float]  # locked joints and their followers, with their positions

    @staticmethod
    def of(description: Description, tree: Tree) -> Coupling:
        joints = {joint.name: joint for joint in tree.joints if joint.moves}
        for name in description.locked:
            if name not in joints:
                raise unknown_name("moving joint", name, joints)
        leaders = {name: joint for name, joint in joints.items() if joint.mimic is None}
        locked = {name: j.limits.lower for name, j in leaders.items() if j.limits.lower == j.limits.upper}
        locked.update(description.locked)

        moving, held = {}, {}
        for name, rule in _resolve_mimics(joints).items():
            if rule.leader in locked:
                held[name] = rule.multiplier * locked[rule.leader] + rule.offset
            else:
                moving[name] = rule
            if name in locked and not math.isclose(locked[name], held.get(name, math.nan), abs_tol=1e-9):
                raise InputError(
                    f"Joint {name!r} mimics {rule.leader!r}, so it cannot be locked apart from it. "
                    f"Lock {rule.leader!r}, which holds its followers too."
                )
        free = {name: joint for name, joint in leaders.items() if name not in locked}
        return Coupling(tuple(free[name] for name in _order(description, free)), moving, held)


def _resolve_mimics(joints: Mapping[str, Joint]) -> dict[str, Mimic]:
    """Each joint as a function of the joint at the head of its chain of leaders."""
    resolved = {name: Mimic(name) for name, joint in joints.items() if joint.mimic is None}
    for name in joints:
        chain: dict[str, Mimic] = {}
        while name not in resolved:
            joint, mimic = joints[name], joints[name].mimic or Mimic(name)
            if name in chain:
                raise joint.error(f"is on a cycle of joints that mimic each other: {listed(list(chain))}.")
            if mimic.leader not in joints:
                cause = unknown_name("moving joint", mimic.leader, joints)
                raise DescriptionError(f"{joint.label} mimics a joint that is missing or fixed. {cause}")
            chain[name], name = mimic, mimic.leader
        for follower, mimic in reversed(chain.items()):
            head, factor = resolved[mimic.leader], mimic.multiplier
            rule = Mimic(head.leader, factor * head.multiplier, factor * head.offset + mimic.offset)
            if max(abs(rule.multiplier), abs(rule.offset)) > LARGEST:
                raise joints[follower].error(f"follows {head.leader!r} with a factor over {LARGEST:g}.")
            resolved[follower] = rule
    return resolved


def _order(description: Description, free: Mapping[str, Joint]) -> Sequence[str]:
    if description.order is None:
        return tuple(free)
    for name in description.order:
        if name not in free:
            raise unknown_name("free joint", name, free)
    if len(description.order) != len(free) or set(description.order) != set(free):
        raise InputError(f"A joint order must name each free joint once: {listed(list(free), 40)}.")
    return description.order


def lumped_drives(tree: Tree, coupling: Coupling, *, followers: bool = True) -> dict[str, Drive]:
    """One drive for each free joint, in the order of q, which takes in those of the joints that are not free.

    The motor of a locked joint still turns with the joints that it is coupled to.
    Without `followers`, mimic joints keep their drives to themselves.
    """
    joints = {joint.name: joint for joint in tree.joints if joint.moves}
    _check_couplings(joints)
    drives = {joint.name: _without(joint.drive, coupling.held) for joint in coupling.free}
    for name, joint in joints.items():
        if name in coupling.held:
            row = _without(joint.drive, coupling.held).shares
        elif joint.mimic and followers:
            row = {coupling.moving[name].leader: coupling.moving[name].multiplier}
            [(host, k)] = row.items()
            drives[host] = (
                _with_servo(drives[host], joint.drive, k) if joint.drive.servo_kp and k else drives[host]
            )
            drives[host] = _with_spring(drives[host], joint, coupling.moving[name])
        else:
            continue
        if any(row.values()) and _geared_terms(joint):
            host, k = _host(joint, row, drives)
            drives[host] = _sum(drives[host], joint, k)
    return drives


def _check_couplings(joints: Mapping[str, Joint]) -> None:
    leaders = {name for name, joint in joints.items() if not joint.mimic}
    for joint in joints.values():
        for name in joint.drive.shares:
            if joint.mimic:
                raise joint.error("is a mimic joint, so it cannot have coupling. Give that to its leader.")
            if name not in leaders or name == joint.name:
                others = sorted(leaders - {joint.name})
                raise joint.error(f"is coupled wrongly. {unknown_name('other joint', name, others)}")


def _with_servo(host: Drive, other: Drive, k: float) -> Drive:
    """Two servos as one, where the other's joint moves k times as fast."""
    stalls = host.servo_stall_torque, abs(k) * other.servo_stall_torque
    is_limited = stalls[1] and (stalls[0] or not host.servo_kp)
    return replace(
        host,
        servo_kp=host.servo_kp + k * k * other.servo_kp,
        servo_kd=host.servo_kd + k * k * other.servo_kd,
        servo_back_emf=host.servo_back_emf + k * k * other.servo_back_emf,
        servo_stall_torque=sum(stalls) if is_limited else 0.0,
        servo_heating=max(host.servo_heating, other.servo_heating / (k * k)),
        servo_thermal_time=max(host.servo_thermal_time, other.servo_thermal_time),
        servo_max_velocity=host.servo_max_velocity or other.servo_max_velocity / abs(k),
        servo_max_acceleration=host.servo_max_acceleration or other.servo_max_acceleration / abs(k),
        servo_dead_band=max(host.servo_dead_band, other.servo_dead_band / abs(k)),
        servo_delay=max(host.servo_delay, other.servo_delay),
    )


def _with_spring(host: Drive, joint: Joint, rule: Mimic) -> Drive:
    """Two springs as one: K (q - r) + m k (m q + offset - rest), where the joint follows m times as fast."""
    drive, m = joint.drive, rule.multiplier
    if drive.cylinder_force or drive.cylinder_stiffness:
        raise joint.error("is a mimic joint, so it cannot have a cylinder. Give that to a free joint.")
    if not (added := m * m * drive.parallel_stiffness):
        return host
    total, rest = host.parallel_stiffness + added, (drive.rest_position - rule.offset) / m
    rest = (host.parallel_stiffness * host.rest_position + added * rest) / total
    return replace(host, parallel_stiffness=total, rest_position=rest)


def _geared_terms(joint: Joint) -> list[str]:
    """Those that act on the motor's coordinate. A spring acts on the joint's own."""
    return [term for term in joint.drive.acting if term not in SPRING_FORCES]


def _without(drive: Drive, held: Mapping[str, float]) -> Drive:
    kept = tuple((name, share) for name, share in drive.shares.items() if name not in held)
    return drive if kept == drive.coupling else replace(drive, coupling=kept)


def _host(joint: Joint, row: Row, drives: Mapping[str, Drive]) -> tuple[str, float]:
    """The free drive that the joint's drive always moves with, and how many times as fast."""
    for name, k in row.items():
        own = {name: 1.0, **drives[name].shares}
        if own.keys() == row.keys() and all(math.isclose(row[j], k * own[j], rel_tol=1e-13) for j in row):
            return name, k
    raise joint.error(
        f"is not free, yet its drive turns with {listed(list(row))} as no free joint's drive does, so its "
        f"{' and '.join(_geared_terms(joint))} cannot be modelled. Set that to 0 first, or use rigid()."
    )


def _sum(host: Drive, joint: Joint, k: float) -> Drive:
    """The joint's drive moves k times as fast as the host, and its torque counts k times."""
    unsigned = ("rotor_inertia", "damping", "friction", "root_friction")
    shares = {term: abs(k) ** GEARING[term] for term in unsigned} | {"offset": k}
    for term in _geared_terms(joint):
        if term not in shares:
            role = "a mimic joint" if joint.mimic else "locked while its motor turns with other joints"
            raise joint.error(f"is {role}, so it cannot have {term}. Give that to a free joint.")
    return replace(host, **{t: getattr(host, t) + x * getattr(joint.drive, t) for t, x in shares.items()})
