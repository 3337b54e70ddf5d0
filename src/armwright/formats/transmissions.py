"""Gear ratios, couplings and rotors from the <transmission>s of ros_control, ros2_control and Drake."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from armwright.errors import DescriptionError, listed
from armwright.findings import Finding
from armwright.formats.xml import Node, set_attributes
from armwright.model.description import Description, Drive, Joint

_FRICTION_AT_JOINTS = "transmission"  # the code of a note that a coupling was left out for friction's sake
_DRAKE_ROTOR, _DRAKE_RATIO = "actuator/drake:rotor_inertia", "actuator/drake:gear_ratio"
_REDUCTION, _REDUCTION_2 = "mechanicalReduction", "mechanical_reduction"  # in ROS 1 and ROS 2
_PAIRED = ("DifferentialTransmission", "FourBarLinkageTransmission")


def with_transmissions(description: Description, root: Node) -> Description:
    """A transmission that cannot be read changes no torque at the joints, so it is noted, not refused."""
    transmissions = [*root.all("transmission"), *root.all("ros2_control/transmission")]
    if not transmissions:
        return description
    joints = {joint.name: joint for joint in description.joints if joint.moves}
    drives: dict[str, Drive] = {}
    notes = list(description.notes)
    for node in transmissions:
        try:
            read = _read(node, joints, drives)
        except DescriptionError as error:
            if node.all(_DRAKE_ROTOR):  # which does change torques
                raise
            notes.append(
                Finding("note", "ignored", node.get("name", ""), f"{error} This transmission is left out.")
            )
            continue
        if lossy := [name for name, x in read.items() if x.coupling and (x.damping or x.friction)]:
            message = (
                f"the coupling is left out, since the file puts the friction of {listed(lossy)} at the "
                "joint, and a coupled drive has it at the motor. To couple them, use with_transmission."
            )
            notes.append(Finding("warning", _FRICTION_AT_JOINTS, lossy[0], node.located(message)))
        else:
            drives.update(read)
    return replace(description.with_drives(drives), notes=tuple(notes))


def without_resolved_notes(description: Description) -> Description:
    """Our extension may give the coupling that a transmission could not."""
    coupled = {joint.name for joint in description.joints if joint.drive.coupling}
    notes = [n for n in description.notes if n.code != _FRICTION_AT_JOINTS or n.subject not in coupled]
    return replace(description, notes=tuple(notes)) if coupled else description


def update_rotors(robot: Node, joints: Sequence[Joint]) -> None:
    """Let Drake feel edited rotors. Reductions stay as they are, since real hardware is run by them."""
    wanted = {joint.name: joint.drive.rotor_inertia for joint in joints if joint.moves}
    for node in robot.all("transmission"):
        rotor = node.optional(_DRAKE_ROTOR)
        if rotor is not None and (name := node.one("joint").attribute("name")) in wanted:
            ratio = _drake_ratio(node)
            if ratio and rotor.number("value") * ratio * ratio != wanted[name]:
                set_attributes(rotor, value=wanted[name] / ratio / ratio)


def _read(node: Node, joints: Mapping[str, Joint], known: Mapping[str, Drive]) -> dict[str, Drive]:
    kind = "".join(x.content for x in (*node.all("type"), *node.all("plugin"))[:1]) or node.get("type", "")
    kind = kind.rpartition("/")[2] or "SimpleTransmission"
    outputs, motors = _by_role(node, "joint"), _by_role(node, "actuator")
    names = [output.attribute("name") for output in outputs]
    if absent := [name for name in names if name not in joints]:
        if node.all(_DRAKE_ROTOR):  # as where the joint has been locked
            return {}
        raise node.error(f"{listed(absent)} is missing or fixed.")
    drives = [known.get(name, joints[name].drive) for name in names]
    if len(names) == 1 and (kind == "SimpleTransmission" or node.all(_DRAKE_ROTOR)):
        return {names[0]: _simple(node, drives[0])}
    if kind not in _PAIRED or len(set(names)) != 2 or len(outputs) != 2 or len(motors) != 2:
        raise node.error(f"a {kind} of {len(outputs)} joints and {len(motors)} actuators is not known.")
    if any(joints[name].mimic or drive.coupling for name, drive in zip(names, drives, strict=True)):
        raise node.error(f"one of {listed(names)} is a mimic joint, or is already coupled.")
    return dict(zip(names, _paired(kind, names, drives, [*motors, *outputs]), strict=True))


def _by_role(node: Node, tag: str) -> list[Node]:
    """ROS 1 goes by <role>, as in joint1 and joint2. ROS 2, whose roles are attributes, goes by order."""
    return sorted(node.all(tag), key=lambda part: [role.content for role in part.all("role")])


def _simple(node: Node, drive: Drive) -> Drive:
    """Drake's rotor is felt times its own ratio squared, whatever the reduction beside it."""
    if (rotor := node.optional(_DRAKE_ROTOR)) is not None:
        ratio = _drake_ratio(node)
        drive = replace(drive, rotor_inertia=rotor.number("value") * ratio * ratio)
    if node.all(_DRAKE_RATIO):
        return replace(drive, gear_ratio=_drake_ratio(node) or 1.0)
    ratio = _reduction(node, f"actuator/{_REDUCTION}", _REDUCTION, f"joint/{_REDUCTION_2}")
    return drive if ratio == 1 else replace(drive, gear_ratio=ratio)


def _paired(kind: str, names: list[str], drives: list[Drive], parts: list[Node]) -> Iterator[Drive]:
    """Motor i turns by a_i times row i of the mixing matrix, times the joints' positions."""
    a1, a2, j1, j2 = (_reduction(part, _REDUCTION, _REDUCTION_2) for part in parts)
    mixing = [[j1, j2], [j1, -j2]] if kind == "DifferentialTransmission" else [[j1, 0.0], [1.0, j2]]
    for i, (a, row) in enumerate(zip((a1, a2), mixing, strict=True)):
        coupling = ((names[1 - i], row[1 - i] / row[i]),) if row[1 - i] else ()
        yield replace(drives[i], gear_ratio=a * row[i], coupling=coupling)


def _drake_ratio(node: Node) -> float:
    gear = node.optional(_DRAKE_RATIO)
    return 1.0 if gear is None else gear.number("value")


def _reduction(node: Node, *paths: str) -> float:
    for given in (found for path in paths for found in node.all(path)):
        if not 1e-7 < abs(ratio := given.number(None)) < 1e7:
            raise given.error(f"no gearbox has a reduction of {ratio:g}.")
        return ratio
    return 1.0
