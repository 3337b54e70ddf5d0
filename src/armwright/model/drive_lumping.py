"""One drive for each free joint, which takes in the drives of the joints that are not free."""

import math
from collections.abc import Mapping
from dataclasses import replace

from armwright.errors import listed, unknown_name
from armwright.model.coupling import Coupling
from armwright.model.description import Joint
from armwright.model.drive import Drive
from armwright.model.tree import Tree

Row = Mapping[str, float]  # a drive's coordinate, as shares of the free joints


def lumped_drives(tree: Tree, coupling: Coupling, *, followers: bool = True) -> dict[str, Drive]:
    """In the order of q. The motor of a locked joint still turns with the joints that it is coupled to.

    Without `followers`, mimic joints keep their drives to themselves.
    """
    joints = {joint.name: joint for joint in tree.joints if joint.moves}
    _check_couplings(joints)
    drives = {joint.name: _without(joint.drive, coupling.held) for joint in coupling.free}
    for name, joint in joints.items():
        if name in coupling.held:
            row = dict(_without(joint.drive, coupling.held).coupling)
        elif joint.mimic and followers:
            row = {coupling.moving[name].leader: coupling.moving[name].multiplier}
        else:
            continue
        if any(row.values()) and joint.drive.acting:
            host, k = _host(joint, row, drives)
            drives[host] = _sum(drives[host], joint, k)
    return drives


def _check_couplings(joints: Mapping[str, Joint]) -> None:
    leaders = {name for name, joint in joints.items() if not joint.mimic}
    for joint in joints.values():
        for name, _ in joint.drive.coupling:
            if joint.mimic:
                raise joint.error("is a mimic joint, so it cannot have coupling. Give that to its leader.")
            if name not in leaders or name == joint.name:
                others = sorted(leaders - {joint.name})
                raise joint.error(f"is coupled wrongly. {unknown_name('other joint', name, others)}")


def _without(drive: Drive, held: Mapping[str, float]) -> Drive:
    kept = tuple((name, share) for name, share in drive.coupling if name not in held)
    return drive if kept == drive.coupling else replace(drive, coupling=kept)


def _host(joint: Joint, row: Row, drives: Mapping[str, Drive]) -> tuple[str, float]:
    """The free drive that the joint's drive always moves with, and how many times as fast."""
    for name, k in row.items():
        own = {name: 1.0, **dict(drives[name].coupling)}
        if own.keys() == row.keys() and all(math.isclose(row[j], k * own[j], rel_tol=1e-13) for j in row):
            return name, k
    raise joint.error(
        f"is not free, yet its drive turns with {listed(list(row))} as no free joint's drive does, so its "
        f"{' and '.join(joint.drive.acting)} cannot be modelled. Set that to 0 first, or use rigid()."
    )


def _sum(host: Drive, joint: Joint, k: float) -> Drive:
    """The joint's drive moves k times as fast as the host, and its torque counts k times."""
    shares = {
        "rotor_inertia": k * k,
        "damping": k * k,
        "friction": abs(k),
        "root_friction": abs(k) ** 1.5,
        "offset": k,
    }
    for term in joint.drive.acting:
        if term not in shares:
            role = "a mimic joint" if joint.mimic else "locked while its motor turns with other joints"
            raise joint.error(f"is {role}, so it cannot have {term}. Give that to a free joint.")
    return replace(host, **{t: getattr(host, t) + x * getattr(joint.drive, t) for t, x in shares.items()})
