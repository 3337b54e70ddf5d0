"""What only MuJoCo feels of the MJCF files that a robot was read from, for saving it as MJCF again.

Solver options, contact parameters, tendons and the like have no place in a description. They are taken
from MuJoCo's own rewriting of each file, with every default class resolved, under the robot's present names.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from armwright.errors import DescriptionError
from armwright.formats.assets import relative_to
from armwright.formats.mjcf.reader import MjcfReader, pose_attributes
from armwright.formats.mjcf.source import MjcfFile
from armwright.formats.xml import Node, parse_xml, set_attributes
from armwright.model.description import Description, Joint, MjcfSource
from armwright.model.loops import open_loops
from armwright.model.tree import by_name, fresh_name
from armwright.spatial import Inertia
from armwright.values import Array

Attributes = dict[str, str]
Numbers = dict[str, Array]

# The kind of element that an attribute refers to.
REFERENCES = {
    **dict.fromkeys(["joint", "joint1", "joint2", "jointinparent"], "joint"),
    **dict.fromkeys(["body", "body1", "body2"], "body"),
    **dict.fromkeys(["site", "site1", "site2", "refsite", "sidesite", "cranksite", "slidersite"], "site"),
    **dict.fromkeys(["geom", "geom1", "geom2"], "geom"),
    **dict.fromkeys(["tendon", "tendon1", "tendon2"], "tendon"),
}
# What the description holds, or what needs a section that is not saved.
_MODELLED = {
    "joint": "name type pos axis range limited armature frictionloss",
    "geom": "type size pos quat fromto mesh hfield fitscale mass density shellinertia rgba",
    "site": "name pos quat fromto mesh",
    "option": "gravity",
    "flag": "gravity limit frictionloss damper spring equality",
}
_ABSENT = {"pos": (0.0, 0.0, 0.0), "quat": (1.0, 0.0, 0.0, 0.0)}
_ROUNDING = 1e-13
_NEVER = ("class", "material", "user")


@dataclass
class Kept:
    """By the names of the description. A shape's name is the one that it was read with."""

    option: Attributes = field(default_factory=dict)
    flags: Attributes = field(default_factory=dict)
    bodies: dict[str, Attributes] = field(default_factory=dict)
    static: set[str] = field(default_factory=set)  # the bodies that nothing moved
    sites: dict[str, Attributes] = field(default_factory=dict)
    joints: dict[str, Attributes] = field(default_factory=dict)
    geoms: dict[tuple[str, str], Attributes] = field(default_factory=dict)  # by link and shape
    meshes: dict[tuple[str, str], Attributes] = field(default_factory=dict)  # likewise, of a geom's asset
    # By link and name, the whole geoms that no shape can be: planes, ellipsoids, meshes with no file.
    whole: dict[str, dict[str, Attributes]] = field(default_factory=lambda: defaultdict(dict))
    loose: dict[str, Attributes] = field(default_factory=dict)  # the free joints of objects with no others
    inertials: dict[str, tuple[Inertia, Numbers]] = field(default_factory=dict)  # as read, and as given
    numbers: dict[tuple[str, str], Numbers] = field(default_factory=dict)  # by tag and name, as given
    sections: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    as_read: dict[str, Joint] = field(default_factory=dict)
    actuated: set[str] = field(default_factory=set)  # the joints of files that have actuators
    constrained: set[str] = field(default_factory=set)  # the joints of files whose equalities still hold
    released: set[str] = field(default_factory=set)  # the joints that those equalities take care of
    taken: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # names, by kind

    def restore_digits(self, world: Node) -> None:
        """Undo the rounding of the way through a description, which rubbing contacts amplify."""
        for node in world.descendants():
            for key, given in self.numbers.get((node.tag, node.get("name", "")), {}).items():
                now = _numbers(node, key)
                given = given[: len(now)]
                same = given / np.copysign(np.linalg.norm(given), now @ given) if key == "quat" else given
                if (now != given).any() and np.abs(now - same).max() < _ROUNDING:
                    set_attributes(node, **{key: given})


def keep_sources(description: Description, folder: str) -> tuple[Kept, Description]:
    """What a file in `folder` keeps, and the robot with the joints set free that kept equalities hold."""
    kept = Kept()
    for source in description.mjcf:
        description = _Source(source, kept).keep(description, folder)
    return kept, description


class _Source:
    def __init__(self, source: MjcfSource, kept: Kept) -> None:
        self.source, self.kept = source, kept
        self.mjcf = MjcfFile(parse_xml(source.text, source.place), source.place, source.folder)
        self.reader = MjcfReader(self.mjcf)
        self.read = self.reader.description()
        self.names: dict[tuple[str, str], str] = {}

    def keep(self, description: Description, folder: str) -> Description:
        kept, root = self.kept, self._rewritten()
        if not (kept.option or kept.flags):  # the host's come first
            kept.option, kept.flags = (_own(root.optional(path)) for path in ("option", "option/flag"))
        joints = {self._name("joint", joint.name): joint for joint in self.read.joints if joint.moves}
        kept.as_read |= joints
        kept.actuated.update(joints if root.all("actuator") else ())
        nodes = {(node.tag, node.get("name", "")): node for node in root.one("worldbody").descendants()}
        self._keep_bodies(nodes)
        self._keep_geoms(nodes, {node.get("name", ""): node for node in root.all("asset/mesh")}, folder)
        paths = ["tendon", "actuator", "contact"]
        if opened := self._opened_as_read(description):
            kept.constrained.update(joints)
            description = self._release(description, opened)
            paths += ["equality"] if self.mjcf.enabled("EQUALITY") else []
        else:  # equalities are then made anew, about the positions 0
            for name in joints:
                kept.joints[name].pop("ref", None)
        for path in paths:
            entries = (node for section in root.all(path) for node in section.elements())
            kept.sections[path] += [self._renamed(node, path) for node in entries if node.tag != "exclude"]
        kept.sections["extension"] += root.all("extension/plugin")
        kept.sections["keyframe"] += self._keyframes() if len(description.mjcf) == 1 else []
        return description

    def _rewritten(self) -> Node:
        """With all that was modelled or worked out put in, so that an edit elsewhere does not change it."""
        spec, model, reader = self.mjcf.spec, self.mjcf.model, self.reader
        for parts, names in (
            (spec.bodies, reader.bodies),
            (spec.joints, reader.joints),
            (spec.geoms, reader.geoms),
        ):
            for part in (part for part in parts if not part.name):
                part.name = names[part.id]
        for joint in spec.joints:
            joint.stiffness[0], joint.springdamper = model.jnt_stiffness[joint.id], [0.0, 0.0]
        for actuator in spec.actuators:
            actuator.biasprm[2] = model.actuator_biasprm[actuator.id, 2]  # from a damping ratio
            if actuator.inheritrange:
                actuator.inheritrange, actuator.actrange = 0.0, model.actuator_actrange[actuator.id]
                actuator.ctrlrange = model.actuator_ctrlrange[model.actuator_ctrladr[actuator.id]]
            if self.mjcf.on_joint(actuator.id):
                actuator.armature = actuator.damping[0] = 0.0
        for tendon in spec.tendons:
            tendon.armature, tendon.damping[0], tendon.frictionloss = reader.properties.tendon_terms[
                :, tendon.id
            ]
        spec.compiler.savecanonical, spec.compiler.savecompiled = True, False  # radians, and every digit
        root = parse_xml(spec.to_xml(), self.source.place)
        _resolve_classes(root)
        return root

    def _name(self, kind: str, name: str) -> str:
        if kind == "site":
            name = self.reader.site_links[name]
        if kind in ("body", "site") and name == "world":
            return self.source.world
        if kind in ("body", "site", "joint"):
            return self.source.prefix + name
        if (kind, name) not in self.names:  # attaching has not kept these apart
            self.names[kind, name] = fresh_name(self.source.prefix + name, self.kept.taken[kind])
        return self.names[kind, name]

    def _renamed(self, element: Node, kind: str) -> Node:
        for node in element.descendants():
            node.attrib = {
                key: self._name(REFERENCES[key], value) if key in REFERENCES else value
                for key, value in node.items()
                if key not in _NEVER
            }
        if "name" in element.attrib:
            element.set("name", self._name(kind, element.attrib["name"]))
        return element

    def _keep_bodies(self, nodes: dict[tuple[str, str], Node]) -> None:
        kept, model, reader = self.kept, self.mjcf.model, self.reader
        inertias = {link.name: link.inertia for link in self.read.links}
        for i, name in enumerate(reader.bodies):
            link, body = self._name("body", name), model.body(i)
            given = nodes["body", name].attrib if i else {}
            kept.bodies[link] = {key: given[key] for key in ("gravcomp", "mocap") if key in given}
            kept.static.update([] if model.body_dofnum[body.weldid[0]] else [link])
            kept.numbers["body", link] = {"pos": body.pos, "quat": body.quat}
            inertial = {"mass": body.mass, "diaginertia": body.inertia, "pos": body.ipos, "quat": body.iquat}
            kept.inertials[link] = inertias[name], inertial
        for name in reader.site_links:
            link, site = self._name("site", name), model.site(name)
            kept.sites[link] = _own(nodes["site", name])
            kept.numbers["site", link] = {"pos": site.pos, "quat": site.quat}
        roots = model.body_rootid[model.jnt_bodyid].tolist()
        for i, name in enumerate(reader.joints):
            own, joint = _own(nodes.get(("joint", name))), self._name("joint", name)
            if model.jnt_type[i] != self.mjcf.mujoco.mjtJoint.mjJNT_FREE:
                kept.joints[joint] = own
                kept.numbers["joint", joint] = {"pos": model.jnt_pos[i], "axis": model.jnt_axis[i]}
            elif roots.count(roots[i]) == 1 and model.body_mass[roots[i]] > 0:
                dof = model.jnt_dofadr[i]
                terms = {"armature": model.dof_armature[dof], "frictionloss": model.dof_frictionloss[dof]}
                own |= {"name": joint, "type": "free"} | {key: str(x) for key, x in terms.items() if x}
                kept.loose[self._name("body", reader.bodies[roots[i]])] = own

    def _keep_geoms(self, nodes: dict[tuple[str, str], Node], assets: dict[str, Node], folder: str) -> None:
        kept, model, reader = self.kept, self.mjcf.model, self.reader
        for i, name in enumerate(reader.geoms):
            link, node = self._name("body", reader.bodies[model.geom_bodyid[i]]), nodes["geom", name]
            own = kept.geoms[link, name] = _own(node) | {"name": self._name("geom", name)}
            numbers = {"pos": model.geom_pos[i], "quat": model.geom_quat[i], "size": model.geom_size[i]}
            if reader.geom_kind(i) == "mesh":  # compiling has moved it to the mesh's centre
                numbers = {key: _numbers(node, key) for key in _ABSENT}
            kept.numbers["geom", own["name"]] = numbers
            if i in reader.meshes:
                kept.meshes[link, name] = reader.meshes[i].settings
            elif (kind := reader.geom_kind(i)) in ("plane", "ellipsoid", "mesh"):
                form = Node("geom", own, type=kind)
                set_attributes(form, rgba=reader.geom_colour(i), **pose_attributes(reader.geom_pose(i)))
                if kind == "mesh":
                    asset = kept.meshes[link, name] = _own(assets[node.attrib["mesh"]])
                    asset.update({"file": relative_to(folder, asset["file"])} if "file" in asset else {})
                else:
                    set_attributes(form, size=model.geom_size[i])
                kept.whole[link][name] = form.attrib

    def _opened_as_read(self, description: Description) -> Description | None:
        """The file as it loads, if the locks and mimic joints that its equalities gave are still in place."""
        try:
            opened = open_loops(self.read)
        except DescriptionError:  # it loaded only with the user's locks
            return None
        joints, given = by_name(description.joints), by_name(self.read.joints)
        for joint in (joint for joint in opened.joints if joint.moves):
            now = joints.get(self._name("joint", joint.name))
            mimic = joint.mimic and replace(joint.mimic, leader=self._name("joint", joint.mimic.leader))
            from_loop = joint.name not in given or joint.mimic != given[joint.name].mimic
            if (
                now is None
                or now.mimic != mimic
                or (from_loop and mimic and mimic.leader in description.locked)
            ):
                return None
        held = all(description.locked.get(self._name("joint", j)) == q for j, q in opened.locked.items())
        return opened if held else None

    def _release(self, description: Description, opened: Description) -> Description:
        """Without the locks and mimic joints that stand for equalities which are written back."""
        joints, links, given = (
            by_name(description.joints),
            by_name(description.links),
            by_name(self.read.joints),
        )
        self.kept.released.update(self._name("joint", name) for name in opened.locked)
        for joint in opened.joints:
            name, read = self._name("joint", joint.name), given.get(joint.name)
            if read is None:  # a term of a sum of mimic joints
                del links[joints.pop(name).child]
            elif joint.mimic != read.mimic:
                edits = {key: getattr(joints[name], key) for key in ("kind", "limits", "drive")}
                edits = {key: x for key, x in edits.items() if x != getattr(joint, key)}
                parent, child = self._name("body", read.parent), joints[name].child
                joints[name] = replace(read, name=name, parent=parent, child=child, **edits)
                self.kept.released.add(name)
        locked = {name: q for name, q in description.locked.items() if name not in self.kept.released}
        return replace(description, links=[*links.values()], joints=[*joints.values()], locked=locked)

    def _keyframes(self) -> Iterator[Node]:
        model = self.mjcf.model
        for name, values in self.mjcf.keyframes:
            sizes = {"qpos": model.nq, "qvel": model.nv, "ctrl": model.nu}
            if model.njnt == len(self.kept.joints) + len(self.kept.loose) and all(
                len(x) == sizes[key] for key, x in values.items()
            ):
                set_attributes(key := Node("key", {"name": name} if name else {}), **values)
                yield key


def _numbers(node: Node, key: str) -> Array:
    return np.array(node.attrib[key].split() if key in node.attrib else _ABSENT.get(key, ()), float)


def _own(node: Node | None) -> Attributes:
    if node is None:
        return {}
    others = {*_MODELLED.get(node.tag, "").split(), *_NEVER}
    return {key: value for key, value in node.items() if key not in others}


def _resolve_classes(root: Node) -> None:
    """Give each element its defaults. MuJoCo writes every actuator as <general>."""
    classes: dict[str, dict[str, Attributes]] = {"main": {}}
    waiting = [(node, "main") for node in root.all("default")]
    while waiting:
        node, parent = waiting.pop()
        own = classes[name := node.get("class", "main")] = dict(classes[parent])
        own.update(
            {x.tag: _over(own.get(x.tag, {}), x.attrib) for x in node.elements() if x.tag != "default"}
        )
        waiting += [(child, name) for child in node.all("default")]
    for section in (node for node in root.elements() if node.tag != "default"):
        waiting = [(node, "main") for node in section.elements()]
        while waiting:
            node, inherited = waiting.pop()
            tag = section.tag if section.tag in ("tendon", "equality") else node.tag
            node.attrib = _over(classes[node.get("class", inherited)].get(tag, {}), node.attrib)
            if section.tag == "worldbody":
                waiting += [(child, node.get("childclass", inherited)) for child in node.elements()]


def _over(defaults: Attributes, given: Attributes) -> Attributes:
    """A short vector replaces only the leading entries. An actuator's inputs go with its type."""
    retyped = "gaintype" in given or "biastype" in given
    merged = {key: value for key, value in defaults.items() if not (retyped and key == "input")} | given
    for key in defaults.keys() & given.keys() - {"input", "material"}:
        words = given[key].split()
        merged[key] = " ".join(words + defaults[key].split()[len(words) :])
    return merged
