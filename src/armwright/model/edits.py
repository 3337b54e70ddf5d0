"""Edits of a description. Each returns a new one. `free` names its free joints, in the order of q."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, listed, unknown_name
from armwright.model.coupling import Coupling, lumped_drives
from armwright.model.description import MISSING_MESH, POSITION_LIMITS, Description, Drive, Joint, Link
from armwright.model.drive import TERMS, flag_as_number
from armwright.model.tips import find_tips
from armwright.model.tree import Tree, fresh_name
from armwright.spatial import Transform
from armwright.values import as_array, per_joint


def chosen(free: Sequence[str], joints: Iterable[str] | None, also: Sequence[str] = ()) -> Sequence[str]:
    """The joints that a user names: one, several, or by default all the free ones."""
    if joints is None:
        return free
    names = list(joints) if isinstance(joints, Iterable) and not isinstance(joints, str) else [joints]
    for name in names:
        if name not in free and name not in also:
            raise unknown_name("free joint", name, free)
        if names.count(name) > 1:
            raise InputError(f"Joint {name!r} is named twice.")
    return names


def rigid(description: Description) -> Description:
    return description.with_drives({x.name: Drive(passive=x.drive.passive) for x in description.joints})


def set_drives(
    description: Description, joints: Sequence[str], terms: Mapping[str, ArrayLike]
) -> Description:
    if unknown := [term for term in terms if term not in TERMS]:
        raise unknown_name("drive term", unknown[0], TERMS)
    values: dict[str, Any] = {
        term: per_joint(term, flag_as_number(term, value), len(joints)) for term, value in terms.items()
    }
    drives = _drives(description)
    changed = {
        name: replace(drives[name], **{t: x[i] for t, x in values.items()}) for i, name in enumerate(joints)
    }
    return description.with_drives(changed)


def regear(description: Description, free: Sequence[str], ratio: ArrayLike) -> Description:
    ratios, drives = per_joint("The gear ratio", ratio, len(free)), _drives(description)
    if not ratios.all():
        raise InputError("A gear ratio cannot be 0.")
    return description.with_drives(
        {name: drives[name].regeared(x) for name, x in zip(free, ratios, strict=True)}
    )


def set_transmission(description: Description, free: Sequence[str], matrix: ArrayLike) -> Description:
    R, drives = as_array("The transmission", matrix, (len(free),) * 2), _drives(description)
    for i, name in enumerate(free):
        if R[i, i] == 0:
            raise InputError(
                f"The transmission's row {i} must be the motor of {name!r}, but does not turn with it."
            )
        coupling = {other: R[i, j] / R[i, i] for j, other in enumerate(free) if j != i}
        drives[name] = replace(drives[name], gear_ratio=R[i, i], coupling=coupling)
    return description.with_drives(drives)


def set_limits(
    description: Description, names: Sequence[str], limits: Mapping[str, ArrayLike]
) -> Description:
    """Each limit is one value, or one for each of the named joints."""
    values = {key: per_joint(key, value, len(names), finite=False) for key, value in limits.items()}
    joints = {joint.name: joint for joint in description.joints}
    for i, name in enumerate(names):
        given = {key: float(value[i]) for key, value in values.items()}
        if none := [key for key in given if key not in POSITION_LIMITS and given[key] <= 0]:
            hint = " For a joint with no motor, use with_drives(passive=True)." * (given.get("effort") == 0)
            raise InputError(
                f"{none[0]} must be positive, or inf for no limit, not {given[none[0]]:g}.{hint}"
            )
        joint = joints[name] = joints[name].with_limits(**given)
        if joint.limits.lower == joint.limits.upper:
            raise InputError(f"{joint.label} would have no range. To hold it still, use with_locked.")
    return replace(description, joints=tuple(joints.values()))


def lock(description: Description, positions: Mapping[str, float]) -> Description:
    added = replace(description, locked=positions).locked
    for name in added.keys() & description.locked.keys() & description.linked:
        if added[name] != description.locked[name]:
            raise InputError(
                f"Joint {name!r} is held in a closed loop, which moving it alone would tear. Give its "
                "position as `lock` on loading, and the loop's other joints follow."
            )
    order = description.order and [name for name in description.order if name not in added]
    return replace(description, locked={**description.locked, **added}, order=order)


def add_frame(description: Description, name: str, parent: str, origin: Transform) -> Description:
    if any(link.name == name for link in description.links):
        raise InputError(f"The robot already has a frame {name!r}. Give the new one another name.")
    joint = Joint(fresh_name(f"{name}_mount", _names(description)), "fixed", parent, name, origin)
    return replace(description, links=(*description.links, Link(name)), joints=(*description.joints, joint))


def attach(host: Description, part: Description, frame: str, origin: Transform, prefix: str) -> Description:
    """`part` with its base at `origin` in the host's `frame`. The part's joints come last in q."""
    if unknown := [note.subject for note in part.notes if note.code == MISSING_MESH]:
        raise InputError(
            f"The inertia of {listed(unknown)} comes from a missing mesh, and would matter once attached. "
            "Supply the mesh, or give the body an <inertial>."
        )
    part = _renamed(part, lambda name: prefix + (f"{part.name}_base" if name == "world" else name))
    clashes = [
        *({link.name for link in host.links} & {link.name for link in part.links}),
        *({joint.name for joint in host.joints} & {joint.name for joint in part.joints}),
    ]
    if clashes:
        raise InputError(
            f"Both robots use the names {listed(sorted(clashes))}. Give the attached one a prefix."
        )
    root = Tree.of(part).root
    name = fresh_name(f"{root}_mount", _names(host) | _names(part))
    whole = replace(
        host,
        links=(*host.links, *part.links),
        joints=(*host.joints, Joint(name, "fixed", frame, root, origin @ part.base), *part.joints),
        locked={**host.locked, **part.locked},
        linked=host.linked | part.linked,
        order=(*_free_joints(host), *_free_joints(part)),
        payloads={**host.payloads, **part.payloads},
        excluded_pairs=(*host.excluded_pairs, *part.excluded_pairs),
        other_sources=(*host.other_sources, *part.sources),
        notes=(*host.notes, *(note for note in part.notes if note.code != "free-base")),
        urdf=_merged(host.urdf, part.urdf),
        mjcf=(*host.mjcf, *part.mjcf),
    )
    tips, own = find_tips(Tree.of(whole)), {link.name for link in part.links}
    brought = part.tip or (tips[0] if len(tips) == 1 and tips[0] in own else None)
    return replace(whole, tip=brought or _tip(host))


def flatten(description: Description, *, weld_equal_limits: bool = False) -> Description:
    """The same robot in plain links and joints, with its locks, payloads and base pose built in."""
    tree = Tree.of(description)
    held: Mapping[str, float] = {}
    if description.locked or weld_equal_limits:
        coupling = Coupling.of(description, tree)
        held = coupling.held
        description = description.with_drives(lumped_drives(tree, coupling, followers=False))
    joints = [
        replace(joint, kind="fixed", origin=joint.transform(held[joint.name]))
        if joint.name in held
        else joint
        for joint in description.joints
    ]
    loads = description.payloads
    links = [
        replace(x, inertia=x.inertia + loads[x.name]) if x.name in loads else x for x in description.links
    ]
    taken = _names(description)
    for i, link in enumerate(list(links)):  # on a link of its own, a payload shares no excluded pair
        if given := [shape for shape in link.shapes if shape.carried == "payload" and not shape.assumed]:
            links[i] = replace(link, shapes=[shape for shape in link.shapes if shape not in given])
            links.append(Link(name := fresh_name(f"{link.name}_payload", taken), shapes=given))
            joints.append(Joint(fresh_name(f"{name}_mount", taken), "fixed", link.name, name))
    if not np.array_equal(description.base.matrix(), np.eye(4)):
        links.insert(0, Link(fresh_name("world", taken)))
        name = fresh_name(f"{tree.root}_mount", taken)
        joints.insert(0, Joint(name, "fixed", links[0].name, tree.root, description.base))
    flat = replace(
        description, links=tuple(links), joints=tuple(joints), base=Transform(), locked={}, payloads={}
    )
    return flat if _tip(flat) == _tip(description) else replace(flat, tip=_tip(description))


def _drives(description: Description) -> dict[str, Drive]:
    return {joint.name: joint.drive for joint in description.joints}


def _names(description: Description) -> set[str]:
    return {link.name for link in description.links} | {joint.name for joint in description.joints}


def _tip(description: Description) -> str | None:
    tips = (description.tip,) if description.tip else find_tips(Tree.of(description))
    return tips[0] if len(tips) == 1 else None


def _free_joints(description: Description) -> list[str]:
    return [joint.name for joint in Coupling.of(description, Tree.of(description)).free]


def _renamed(description: Description, new: Callable[[str], str]) -> Description:
    def renamed(joint: Joint) -> Joint:
        mimic = joint.mimic and replace(joint.mimic, leader=new(joint.mimic.leader))
        drive = replace(joint.drive, coupling={new(name): k for name, k in joint.drive.shares.items()})
        parent, child = new(joint.parent), new(joint.child)
        return replace(joint, name=new(joint.name), parent=parent, child=child, mimic=mimic, drive=drive)

    urdf, names = copy.deepcopy(description.urdf), _names(description)
    for element in () if urdf is None else urdf.iter():  # such as a transmission's joint
        for key in ("name", "reference") if element.tag != "material" else ():
            if element.get(key) in names:
                element.set(key, new(element.attrib[key]))
    return replace(
        description,
        links=tuple(replace(link, name=new(link.name)) for link in description.links),
        joints=tuple(map(renamed, description.joints)),
        tip=description.tip and new(description.tip),
        locked={new(name): position for name, position in description.locked.items()},
        linked=frozenset(map(new, description.linked)),
        order=description.order and tuple(map(new, description.order)),
        payloads={new(name): load for name, load in description.payloads.items()},
        excluded_pairs=[(new(a), new(b)) for a, b in description.excluded_pairs],
        urdf=urdf,
        mjcf=tuple(replace(x, prefix=new(x.prefix), world=new(x.world)) for x in description.mjcf),
    )


def _merged(host: Element | None, part: Element | None) -> Element | None:
    """Both files' elements under one root. ROS refuses two materials of one name."""
    if part is None:
        return host
    host = Element("robot") if host is None else host
    root = Element("robot", {**part.attrib, **host.attrib})
    materials = {element.get("name") for element in host.findall("material")}
    root.extend([*host, *(e for e in part if e.tag != "material" or e.get("name") not in materials)])
    return root
