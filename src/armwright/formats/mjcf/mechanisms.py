"""The tendons, equalities and actuators of a saved MJCF file: its source's, but for what has been edited."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from armwright.formats.mjcf.kept import REFERENCES, Kept
from armwright.formats.xml import Node, add, set_attributes
from armwright.model.coupling import Coupling
from armwright.model.description import Description, Drive, Joint, JointLimits
from armwright.model.drive import SERVO_TERMS
from armwright.model.limits import bound_limits
from armwright.model.tree import Tree, fresh_name

DRIVE_ATTRIBUTES = {"rotor_inertia": "armature", "damping": "damping", "friction": "frictionloss"}
SPRING_ATTRIBUTES = {"parallel_stiffness": "stiffness", "rest_position": "springref"}
_READ_BACK = ("servo_kp", "servo_kd", "servo_delay")  # from a position actuator
_FINEST_STEP = 5e-4  # s, down to which a scene's step leaves room for a servo's delay
# By default a joint creeps under any load, and would end at its goal where a real servo's sticks short.
_HARD_FRICTION: dict[str, object] = {"solimpfriction": [0.999, 0.999, 0.001], "solreffriction": [0.005, 1]}
_PASSIVE = {"stiffness", "damping", "frictionloss", "armature", "range"}


class Mechanisms:
    def __init__(self, flat: Description, tree: Tree, kept: Kept) -> None:
        self.kept, self.joints = kept, {joint.name: joint for joint in tree.joints if joint.moves}
        coupling = Coupling.of(replace(flat, order=None), tree)
        self.leaders = {name: rule.leader for name, rule in coupling.moving.items()}
        # Followers whose range is taken for a mistake, which MuJoCo would enforce.
        mistaken = {note.subject for note in bound_limits(tree, coupling)[1] if note.code == "limits"}
        self.unbounded = mistaken - kept.as_read.keys()
        tendons = {tendon.get("name"): tendon for tendon in kept.sections["tendon"]}
        self.targets = {
            actuator: _references(tendons.get(actuator.get("tendon", ""), actuator), "joint")
            for actuator in kept.sections["actuator"]
        }
        self.renewed = self._renewed()
        self.rescaled: list[str] = []  # once written: the joints whose control means another thing now
        self.new_servos = any(self.joints[name].drive.servo_kp for name in self.renewed)

    def _renewed(self) -> set[str]:
        """The free joints that get a new actuator. One that drove several takes all of them with it."""
        driven = [{self.leaders.get(name, name) for name in names} for names in self.targets.values()]
        indirect = {  # a cap on these joints would not bind all their actuators
            self.leaders[name]
            for names in self.targets.values()
            for name in names & self.joints.keys()
            if self.joints[name].mimic
        }
        free = set(self.leaders.values())
        stale = {name for name in free if not self._is_as_read(self.joints[name], indirect)}
        stale |= {name for names in driven for name in names} - free  # those have been welded
        while more := {name for names in driven if names & stale for name in names} - stale:
            stale |= more
        return stale & free

    def _is_as_read(self, joint: Joint, indirect: Collection[str]) -> bool:
        """Whether its actuators still give its servo and its effort, if need be under a lower cap."""
        if joint.name not in self.kept.actuated:
            return joint.name in self.kept.released
        read = self.kept.as_read[joint.name]
        new, old = joint.limits, read.limits
        return (
            all(getattr(joint.drive, term) == getattr(read.drive, term) for term in (*SERVO_TERMS, "passive"))
            and (joint.drive.offset == read.drive.offset or not joint.drive.servo_kp)
            and (new.effort == old.effort or (new.effort < old.effort and joint.name not in indirect))
            and (not joint.drive.servo_kp or old.lower <= new.lower <= new.upper <= old.upper)
        )

    def plain(self, joint: Joint) -> Joint:
        """As it reads back with no extension. A new actuator has no gear."""
        if not joint.moves:
            return joint
        drive, limits, read = joint.drive, joint.limits, self.kept.as_read.get(joint.name)
        plain = Drive(
            **{term: drive_attributes(drive).get(key, 0.0) for term, key in DRIVE_ATTRIBUTES.items()},
            **{term: getattr(drive, term) for term in (() if joint.mimic else _READ_BACK)},
            **{
                term: getattr(drive, term) for term in (SPRING_ATTRIBUTES if drive.parallel_stiffness else ())
            },
            gear_ratio=read.drive.gear_ratio
            if read and self.leaders[joint.name] not in self.renewed
            else 1.0,
            coupling=drive.coupling if drive_attributes(drive) else (),
        )
        if self.leaders[joint.name] in self.renewed and drive.servo_stall_torque:
            limits = replace(limits, effort=min(limits.effort, drive.servo_stall_torque))
        free = joint.name in self.unbounded or limits.lower == limits.upper
        stops = JointLimits() if free else JointLimits(limits.lower, limits.upper)
        return replace(
            joint, drive=plain, limits=stops if joint.mimic else replace(stops, effort=limits.effort)
        )

    def joint_attributes(self, joint: Joint) -> dict[str, object]:
        """All but its name, type and place."""
        limits, own = self.plain(joint).limits, self.kept.joints.get(joint.name, {})
        attributes: dict[str, object] = dict(own)
        linear = {} if joint.drive.coupling else drive_attributes(joint.drive)
        _, *higher = str(attributes.pop("damping", 0)).split()
        attributes |= linear | (
            {"damping": [linear.get("damping", 0), *map(float, higher)]} if higher else {}
        )
        _, *higher = str(attributes.pop("stiffness", 0)).split()
        if joint.drive.parallel_stiffness:
            attributes |= {key: getattr(joint.drive, term) for term, key in SPRING_ATTRIBUTES.items()}
        if higher:
            attributes["stiffness"] = [joint.drive.parallel_stiffness, *map(float, higher)]
        if math.isfinite(limits.lower) or math.isfinite(limits.upper):
            attributes["range"] = [limits.lower, limits.upper]
        if self.leaders[joint.name] in self.renewed or not (
            joint.mimic or limits.effort == self.kept.as_read[joint.name].limits.effort
        ):
            attributes = {
                key: value for key, value in attributes.items() if not key.startswith("actuatorfrc")
            }
            if math.isfinite(limits.effort):
                attributes["actuatorfrcrange"] = [-limits.effort, limits.effort]
        if self.leaders[joint.name] in self.renewed and joint.drive.servo_back_emf and joint.drive.friction:
            attributes = _HARD_FRICTION | attributes
        return attributes

    def write(self, root: Node, bodies: Mapping[str, str]) -> None:
        """After the bodies, which are named by link. What refers to a part that is gone is left out."""
        present = {(node.tag, node.get("name")) for node in root.one("worldbody").descendants()}
        present.add(("body", "world"))

        def remaining(section: str) -> list[Node]:
            nodes = self.kept.sections[section]
            for node in nodes:
                node.attrib |= {k: bodies.get(v, v) for k, v in node.items() if REFERENCES.get(k) == "body"}
            return [
                node
                for node in nodes
                if all(
                    (kind, x) in present for kind in {*REFERENCES.values()} for x in _references(node, kind)
                )
            ]

        tendons = remaining("tendon")
        present.update(("tendon", tendon.get("name")) for tendon in tendons)
        actuators, equalities = self._actuators(remaining("actuator")), remaining("equality")
        used = {name for node in (*actuators, *equalities) for name in _references(node, "tendon")}
        tendons = [x for x in tendons if x.get("name") in used or _PASSIVE & x.attrib.keys()]
        root.one("contact").extend(remaining("contact"))
        add(root, "tendon").extend([*tendons, *self._coupled_drives()])
        add(root, "equality").extend([*equalities, *self._mimics()])
        add(root, "actuator").extend(actuators)
        joints = {name for tag, name in present if tag == "joint"}
        if (
            joints == {*self.kept.as_read, *(x["name"] for x in self.kept.loose.values())}
            and not self.renewed & self.kept.actuated
        ):
            add(root, "keyframe").extend(self.kept.sections["keyframe"])

    def _coupled_drives(self) -> list[Node]:
        """A fixed tendon's length is the drive's coordinate."""
        section = Node("tendon")
        for joint in self.joints.values():
            if joint.drive.coupling and (terms := drive_attributes(joint.drive)):
                tendon = add(
                    section, "fixed", name=fresh_name(joint.name, self.kept.taken["tendon"]), **terms
                )
                for name, share in (joint.name, 1.0), *joint.drive.shares.items():
                    add(tendon, "joint", joint=name, coef=share)
        return section.elements()

    def _mimics(self) -> list[Node]:
        section = Node("equality")
        for joint in self.joints.values():
            if joint.mimic and joint.name not in self.kept.constrained:
                line = [joint.mimic.offset, joint.mimic.multiplier, 0, 0, 0]
                add(section, "joint", joint1=joint.name, joint2=joint.mimic.leader, polycoef=line)
        return section.elements()

    def _actuators(self, old: list[Node]) -> list[Node]:
        """In the source's order, with a new one in the place, and with the name, of the one it replaces."""
        waiting = {
            name: joint
            for name, joint in self.joints.items()
            if name in self.renewed and not joint.drive.passive
        }
        hosts = itertools.takewhile(lambda name: name not in self.kept.actuated, self.joints)
        actuators = [self._actuator(waiting.pop(name)) for name in hosts if name in waiting]
        for actuator in old:
            driven = {self.leaders[name] for name in self.targets[actuator]}
            if not driven & self.renewed:
                actuators.append(_shortened(actuator))
            elif replaced := sorted(driven & waiting.keys()):
                actuators.append(new := self._actuator(waiting.pop(replaced[0]), actuator.get("name")))
                if _control(_shortened(actuator)) != _control(new):
                    self.rescaled.append(replaced[0])
        return [*actuators, *map(self._actuator, waiting.values())]

    def _actuator(self, joint: Joint, name: str | None = None) -> Node:
        drive, limits = joint.drive, joint.limits
        node = Node("position" if drive.servo_kp else "motor")
        set_attributes(
            node, name=name or fresh_name(joint.name, self.kept.taken["actuator"]), joint=joint.name
        )
        if drive.servo_kp:
            if has_bias(drive):  # the same actuator, written out
                node.tag, bias = "general", [-drive.offset, -drive.servo_kp, -drive.servo_kd]
                set_attributes(node, gainprm=drive.servo_kp, biastype="affine", biasprm=bias)
            else:
                set_attributes(node, kp=drive.servo_kp, kv=drive.servo_kd)
            if drive.servo_stall_torque:
                set_attributes(node, forcerange=[-drive.servo_stall_torque, drive.servo_stall_torque])
            if drive.servo_delay:  # MuJoCo keeps one control a step
                step = min(float(self.kept.option.get("timestep", _FINEST_STEP)), _FINEST_STEP)
                set_attributes(
                    node, delay=drive.servo_delay, nsample=str(math.ceil(drive.servo_delay / step) + 1)
                )
            if math.isfinite(limits.lower) and math.isfinite(limits.upper):
                set_attributes(node, ctrlrange=[limits.lower, limits.upper])
        return node


def has_bias(drive: Drive) -> bool:
    """Whether its offset goes into its servo's actuator."""
    return bool(drive.servo_kp and drive.offset and not drive.coupling)


def drive_attributes(drive: Drive) -> dict[str, float]:
    """Back-EMF is outside the limit on a servo's torque, so to MuJoCo it is damping."""
    terms = vars(drive) | {"damping": drive.damping + drive.servo_back_emf}
    return {key: terms[term] for term, key in DRIVE_ATTRIBUTES.items() if terms[term]}


def _references(element: Node, kind: str) -> set[str]:
    return {value for node in element.descendants() for k, value in node.items() if REFERENCES.get(k) == kind}


def _control(actuator: Node) -> tuple[str, str | None, float]:
    """What sets the meaning of its control."""
    kind = "position" if actuator.get("biastype") == "affine" else actuator.tag
    return kind, actuator.get("joint"), float(actuator.get("gear", "1").split()[0])


def _shortened(general: Node) -> Node:
    """As <motor> or <position>, if it is one."""
    law = {k: v for k, v in general.items() if k.startswith(("gain", "bias", "dyn", "act", "input"))}
    rest = {key: value for key, value in general.items() if key not in law}
    gain, *more = map(float, law.pop("gainprm", "1").split())
    b0, b1, b2, *_ = map(float, f"{law.pop('biasprm', '')} 0 0 0".split())
    if general.tag != "general" or any(more):
        return general
    law = dict(law.items() - {("biastype", "none"), ("dyntype", "none"), ("input", "")})
    if not law and gain == 1:
        return Node("motor", rest)
    if (
        law.pop("input", "pos") == "pos"
        and law == {"biastype": "affine"}
        and (b0, b1) == (0, -gain)
        and b2 <= 0
    ):
        set_attributes(position := Node("position", rest), kp=gain, kv=-b2)
        return position
    return general
