"""The parameters that the dynamics are linear in, as one vector.

It holds ten for each moving link, in the link's frame and with all that is welded to it or carried by it;
then each free joint's rotor inertia; then their damping; then their Coulomb friction; then each further
term that the robot has, of steady friction and of springs. Last come an elastic drive's stiffness and
damping, which act in simulation alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.model.description import Description, Joint, Link
from armwright.model.model import Model
from armwright.spatial import Inertia
from armwright.spatial.inertia import inertia_fault
from armwright.values import Array, as_finite, as_number

ParametersLike = ArrayLike | Mapping[str, float] | None  # all, some by name, or the model's own

LINK_UNITS = {
    "m": "kg",
    **dict.fromkeys(["mx", "my", "mz"], "kg m"),
    **dict.fromkeys(["Ixx", "Ixy", "Ixz", "Iyy", "Iyz", "Izz"], "kg m^2"),
}
DRIVE_UNITS = {  # at a revolute and at a prismatic joint
    "rotor_inertia": ("kg m^2", "kg"),
    "damping": ("N m s/rad", "N s/m"),
    "friction": ("N m", "N"),
}
_FURTHER_UNITS = {
    "stiction": ("N m", "N"),
    "root_friction": ("N m (s/rad)^0.5", "N (s/m)^0.5"),
    "load_friction": ("1", "1"),
    "offset": ("N m", "N"),
    "parallel_stiffness": ("N m/rad", "N/m"),
    "cylinder_force": ("N", "N"),
    "cylinder_stiffness": ("N/m", "N/m"),
    "stiffness": ("N m/rad", "N/m"),
    "spring_damping": ("N m s/rad", "N s/m"),
}
FRICTION_TERMS = ("damping", "friction", "stiction", "root_friction", "load_friction", "offset")
_PER_LINK = len(LINK_UNITS)


def drive_units(model: Model) -> dict[str, tuple[str, str]]:
    """The drive terms that are among a model's parameters."""
    return DRIVE_UNITS | {name: units for name, units in _FURTHER_UNITS.items() if model.drives.has(name)}


def parameter_count(model: Model) -> int:
    return _PER_LINK * len(model.bodies) + len(drive_units(model)) * model.dof


def parameter_names(model: Model) -> tuple[str, ...]:
    links = (f"{body.link}.{name}" for body in model.bodies for name in LINK_UNITS)
    return (*links, *(f"{joint}.{name}" for name in drive_units(model) for joint in model.joint_names))


def parameter_units(model: Model) -> tuple[str, ...]:
    drives = (units[int(sliding)] for units in drive_units(model).values() for sliding in model.prismatic)
    return (*[*LINK_UNITS.values()] * len(model.bodies), *drives)


def split_parameters(model: Model, parameters: Array) -> tuple[Array, Array]:
    """Links × 10, and drive terms × joints."""
    links, drives = np.split(parameters, [_PER_LINK * len(model.bodies)])
    return links.reshape(-1, _PER_LINK), drives.reshape(len(drive_units(model)), model.dof)


def parameters_of(model: Model) -> Array:
    # A moving link's frame differs from its body's by a rotation alone.
    links = (b.inertia.rotated(model.frames[b.link].placement.rotation.T).parameters for b in model.bodies)
    return np.concatenate([*links, *(getattr(model.drives, name) for name in drive_units(model))])


def parameter_vector(model: Model, given: ParametersLike) -> Array:
    if isinstance(given, Mapping):
        named = dict(zip(parameter_names(model), parameters_of(model), strict=True))
        for name, value in given.items():
            if name not in named:
                raise unknown_name("parameter", name, named)
            named[name] = as_number(f"The parameter {name!r}", value)
        return np.array(list(named.values()))
    vector, count = as_finite("parameters", given), parameter_count(model)
    if vector.shape != (count,):
        raise InputError(f"parameters must be {count} values, but its shape is {vector.shape}.")
    return vector


def link_inertias(model: Model, given: ParametersLike = None) -> dict[str, Inertia]:
    """By moving link, in its frame."""
    links, _ = split_parameters(model, parameter_vector(model, {} if given is None else given))
    return {body.link: Inertia.from_parameters(x) for body, x in zip(model.bodies, links, strict=True)}


def link_inertia(model: Model, link: str, given: ParametersLike) -> Inertia:
    inertias = link_inertias(model, given)
    if not isinstance(link, str) or link not in inertias:
        raise unknown_name("moving link", link, inertias)
    return inertias[link]


def parameter_findings(model: Model, parameters: Array) -> Iterator[Finding]:
    """The links that these parameters change to an impossible inertia."""
    before = link_inertias(model)
    for link, inertia in link_inertias(model, parameters).items():
        fault = inertia_fault(inertia)
        if inertia.mass == 0 and inertia.moment.any():
            fault = "has a first moment but no mass, which no real body has and no file can hold"
        if fault and (inertia.parameters != before[link].parameters).any():
            yield Finding("warning", "inertia", link, f"With these parameters, link {link!r} {fault}.")


def with_parameters(model: Model, parameters: Array) -> Model:
    """The model with other parameters, which may be traced and need not be physical."""
    links, drives = split_parameters(model, parameters)
    inertias = {
        i: Inertia.from_parameters(link).rotated(model.frames[body.link].placement.rotation)
        for i, (body, link) in enumerate(zip(model.bodies, links, strict=True))
    }
    terms = dict(zip(drive_units(model), drives, strict=True))
    return replace(model.with_inertias(inertias), drives=replace(model.drives, **terms))


def describe_parameters(description: Description, model: Model, parameters: Array) -> Description:
    """The description of `model`, changed so that it has those parameters.

    A moving link takes up the whole change of its body. If that would leave it an impossible inertia, it
    takes over the inertia of its welded links and payloads too. So does a joint with its mimics' drives.
    """
    (new, new_drives), (old, old_drives) = (
        split_parameters(model, p) for p in (parameters, parameters_of(model))
    )
    own = {link.name: link.inertia for link in description.links}
    inertias, emptied = {}, set()
    for i, body in enumerate(model.bodies):
        if (new[i] != old[i]).any():
            inertias[body.link] = Inertia.from_parameters(own[body.link].parameters + (new[i] - old[i]))
            if inertia_fault(inertias[body.link]) or inertias[body.link].mass <= 0:
                inertias[body.link] = Inertia.from_parameters(new[i])
                emptied.add(i)

    def link_with(link: Link) -> Link:
        if link.name in inertias or model.frames[link.name].body in emptied:
            return replace(link, inertia=inertias.get(link.name, Inertia()))
        return link

    joints = {joint.name: joint for joint in description.joints}
    for k, leader in enumerate(model.joint_names):
        followers = [body.joint for body in model.bodies if body.coordinate == k and body.joint != leader]
        for name, value, before in zip(drive_units(model), new_drives[:, k], old_drives[:, k], strict=True):
            share = before - getattr(joints[leader].drive, name)  # the followers'
            if name == "parallel_stiffness" and share and value != before:  # the springs keep one rest
                rest = model.drives.rest_position[k]
                joints[leader], share = _with_term(joints[leader], "rest_position", rest), np.inf
            if value < share:
                joints.update({follower: _with_term(joints[follower], name, 0.0) for follower in followers})
            if value != before:
                joints[leader] = _with_term(joints[leader], name, value if value < share else value - share)

    payloads = {k: load for k, load in description.payloads.items() if model.frames[k].body not in emptied}
    links = tuple(map(link_with, description.links))
    return replace(description, links=links, joints=tuple(joints.values()), payloads=payloads)


def _with_term(joint: Joint, name: str, value: float) -> Joint:
    term: dict[str, Any] = {name: float(value)}
    return replace(joint, drive=replace(joint.drive, **term))
