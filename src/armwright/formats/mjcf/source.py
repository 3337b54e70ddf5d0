"""An MJCF file and its includes, compiled by MuJoCo without the assets that no physics depends on."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from armwright.errors import DescriptionError, import_extra, listed
from armwright.findings import Finding, Severity
from armwright.formats.assets import MOST_INCLUDES, find_asset, read_bytes
from armwright.formats.common import WORKAROUNDS
from armwright.formats.xml import MOST_MJCF_NESTING, Node, parse_xml
from armwright.model.description import MISSING_MESH
from armwright.model.tree import OPEN_THE_LOOP, check_size

_NOT_FINITE = re.compile(r"(?=[-+.\de\s]*nan)(?:[-+.\de\s]|nan)*+", re.IGNORECASE)
_UNUSED_SECTIONS = ("sensor", "contact", "keyframe", "visual", "size", "statistic")


def import_mujoco() -> Any:
    return import_extra("mujoco", "mjcf", "Reading MJCF, or simulating in MuJoCo,")


@dataclass
class MjcfFile:
    root: Node
    source: str
    folder: str
    included: list[str] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    meshes: list[tuple[Any, str, list[float]]] = field(default_factory=list)  # a geom, its file and its scale

    def __post_init__(self) -> None:
        self.mujoco = import_mujoco()
        self._folders = [self.folder]
        self._splice_includes()
        text = self._one_element_a_line()
        try:
            self.spec = self.mujoco.MjSpec.from_string(text)
            self.spec.compiler.fusestatic = self.spec.compiler.discardvisual = False  # each body is a frame
            self._refuse_what_cannot_be_modelled()
            self._drop_assets()
            self.model = self.spec.compile()
        except DescriptionError:
            raise
        except (ValueError, RuntimeError, self.mujoco.FatalError) as error:
            cause = " ".join(str(error).split()).removeprefix("XML ").removeprefix("Error: ")
            raise DescriptionError(
                f"{self._place_in(cause)}: MuJoCo refuses it: {re.sub(r',? line [0-9]+', '', cause)}"
            ) from None

    def place(self, element: Any) -> str:
        """Of an element of MuJoCo's spec."""
        return self._place_in(element.info) if len(self._folders) == 1 else self.source

    def _place_in(self, text: str) -> str:
        line = re.search(r"line (\d+)", text)
        return (
            self._places[int(line[1]) - 1] if line and 0 < int(line[1]) <= len(self._places) else self.source
        )

    def _splice_includes(self) -> None:
        """Here, not in MuJoCo, so that included files get the same encodings, limits and messages."""
        waiting = [(self.root, self.folder, 1)]
        while waiting:
            parent, folder, depth = waiting.pop()
            if depth > MOST_MJCF_NESTING:
                raise parent.error(f"the limit of nesting is {MOST_MJCF_NESTING}.")
            children, pending = [], [(child, folder) for child in reversed(parent.elements())]
            while pending:
                child, home = pending.pop()
                if child.tag == "include":
                    path = self._included_file(child, home)
                    inner = parse_xml(read_bytes(path), path).elements()
                    pending += [(node, os.path.dirname(path)) for node in reversed(inner)]
                elif parent is not self.root or child.tag not in _UNUSED_SECTIONS:
                    children.append(child)
                    waiting.append((child, home, depth + 1))
            parent[:] = children
            self._locate_file(parent, folder)

    def _included_file(self, include: Node, home: str) -> str:
        name = include.attribute("file")
        path = find_asset(name, self.folder) or find_asset(name, home)
        if path is None:
            raise include.error(f"the included file {name} does not exist.")
        if path in self.included or len(self.included) >= MOST_INCLUDES:
            raise include.error(f"{name} is included twice or in a cycle, or is one include too many.")
        self.included.append(path)
        return path

    def _locate_file(self, node: Node, home: str) -> None:
        if node.tag == "model" and "file" in node.attrib:  # another model, for <attach>
            path = self._included_file(node, home)
            self._folders.append(os.path.dirname(path))
            node.set("file", path)
        elif node.tag == "mesh" and home != self.folder and node.get("file"):
            node.set("file", find_asset(node.attrib["file"], home) or node.attrib["file"])

    def _one_element_a_line(self) -> str:
        """So that the line in MuJoCo's message tells the element, and hence its own file and line."""
        nodes = self.root.descendants()
        kinds = [node.tag for node in nodes]
        check_size(self.source, kinds.count("body"), kinds.count("joint"))
        self._places = [node.place for node in nodes]
        for node in nodes:
            node.text, node.tail = "\n", None
            node.attrib = {key: v for key, v in node.items() if not key.startswith(("xmlns", "xsi:"))}
            for key, value in node.items():
                if key != "name" and _NOT_FINITE.fullmatch(value):
                    raise node.error(f'{key!r} of <{node.tag}> must be numbers, not "{value}".')
        return ElementTree.tostring(self.root, encoding="unicode")

    def _refuse_what_cannot_be_modelled(self) -> None:
        kinds = self.mujoco.mjtEq
        targets = {body.name for body in self.spec.bodies if body.mocap}
        for equality in self.spec.equalities:
            if equality.type == kinds.mjEQ_JOINT:
                continue
            ends = [name for name in (equality.name1, equality.name2) if name]
            what = (
                f"{self.place(equality)}: the <{equality.type.name[5:].lower()}> equality on {listed(ends)}"
            )
            if equality.active and equality.type == kinds.mjEQ_TENDON:
                raise DescriptionError(f"{what} cannot be modelled. Write it as <joint> equalities.")
            if equality.active and not targets.intersection(ends):
                raise DescriptionError(f"{what} closes a loop, which cannot be modelled. {OPEN_THE_LOOP}")
            severity: Severity = "warning" if equality.active else "note"
            self.notes.append(Finding(severity, "ignored", equality.name, f"{what} is ignored."))
        for joint in self.spec.joints:
            if joint.type == self.mujoco.mjtJoint.mjJNT_BALL:
                raise DescriptionError(
                    f"{self.place(joint)}, in joint {joint.name!r} of body {joint.parent.name!r}: "
                    f"a ball joint cannot be modelled. {WORKAROUNDS['ball']}"
                )
        if flexes := [flex.name for flex in self.spec.flexes]:
            raise DescriptionError(f"{self.source}: the flex {flexes[0]!r} cannot be modelled. Remove it.")

    def _drop_assets(self) -> None:
        """A geom that needs a file becomes a massless speck, unless its body's inertia comes from it."""
        spec, needed = self.spec, set()
        meshes = {mesh.name: mesh for mesh in spec.meshes}
        moving: set[Any] = set()
        for body in spec.bodies[1:]:
            jointed = any(joint.type != self.mujoco.mjtJoint.mjJNT_FREE for joint in body.joints)
            if jointed or body.parent in moving or spec.compiler.settotalmass > 0:
                moving.add(body)
        for geom in spec.geoms:
            mesh = meshes.get(geom.meshname)
            if mesh is not None:
                path = self._mesh_file(mesh)
                if mesh.file:
                    self.meshes.append((geom, path, list(mesh.scale)))
                if self._adds_inertia(geom):
                    if not mesh.file or find_asset(path, self.folder):
                        needed.add(mesh.name)
                        continue
                    self._lacks_mesh(geom, path, geom.parent in moving)
            if mesh is not None or geom.hfieldname:
                geom.type, geom.meshname, geom.hfieldname = self.mujoco.mjtGeom.mjGEOM_SPHERE, "", ""
                geom.size, geom.mass, geom.density = [1e-6, 0.0, 0.0], 0.0, 0.0
        for material in spec.materials:
            material.textures = [""] * len(material.textures)
        for light in spec.lights:
            light.texture = ""
        for name in needed:
            meshes[name].file = meshes[name].file and find_asset(self._mesh_file(meshes[name]), self.folder)
        for asset in *spec.textures, *spec.skins, *spec.hfields, *(meshes[m] for m in meshes.keys() - needed):
            spec.delete(asset)

    def _mesh_file(self, mesh: Any) -> str:
        name = os.path.basename(mesh.file) if self.spec.strippath else mesh.file
        path = name if "://" in name else os.path.join(mesh.compiler.meshdir, name)
        if find_asset(path, self.folder):
            return path
        return next(filter(None, (find_asset(path, folder) for folder in self._folders)), path)

    def _adds_inertia(self, geom: Any) -> bool:
        body, modes = geom.parent, self.mujoco.mjtInertiaFromGeom
        mode, (first, last) = body.compiler.inertiafromgeom, body.compiler.inertiagrouprange
        from_geoms = mode == modes.mjINERTIAFROMGEOM_TRUE or (
            mode == modes.mjINERTIAFROMGEOM_AUTO and not body.explicitinertial
        )
        heavy = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # an unset mass is NaN
        return from_geoms and heavy and first <= geom.group <= last and body.parent is not None

    def _lacks_mesh(self, geom: Any, path: str, moving: bool) -> None:
        name = geom.parent.name
        cause = f"{self.place(geom)}: the inertia of body {name!r} comes from {path}, which is missing."
        if moving:
            raise DescriptionError(f"{cause} Put the mesh there, or give the body an <inertial>.")
        if not any(note.subject == name for note in self.notes[-1:]):
            message = f"{cause} The body is fixed, so no torque depends on it."
            self.notes.append(Finding("note", MISSING_MESH, name, message))
