"""A work cell from URDF, SDF or MJCF: the links' shapes, where they are with every joint at 0."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from armwright.errors import InputError, listed
from armwright.files import PathLike
from armwright.findings import Finding
from armwright.formats.assets import find_asset
from armwright.formats.mjcf.reader import MjcfReader
from armwright.formats.mjcf.source import MjcfFile
from armwright.formats.reading import read_expanded
from armwright.formats.sdf.frames import FrameGraph, SdfFrame, is_true, minor_version, text_at
from armwright.formats.sdf.reader import pose_in_link, read_shape
from armwright.formats.urdf.reader import read_shape as read_urdf_shape
from armwright.formats.urdf.reader import read_urdf
from armwright.formats.xml import Node, parse_xml
from armwright.model.description import Description, Link, Shape
from armwright.model.model import WORLD, Model
from armwright.model.tree import Tree
from armwright.scene.obstacles import Obstacle
from armwright.scene.scene import Scene
from armwright.scene.shapes import as_obstacle, half_space
from armwright.spatial import Transform, rotation_z_to
from armwright.spatial.rotations import as_direction

_SAME_POSE = 1e-4  # in m, and in the entries of a rotation
_GROUND = "<model><link name='link'><collision><geometry><plane/></geometry></collision></link></model>"


class Arm(Protocol):
    """What a cell needs of a `Robot`, which is in a higher layer."""

    @property
    def description(self) -> Description: ...
    @property
    def model(self) -> Model: ...


@dataclass(frozen=True)
class _Cell:
    links: Sequence[Link]
    poses: Mapping[str, Transform]  # T_world_link
    moving: Sequence[str]  # the links that joints move
    sources: Sequence[str] = ()
    notes: Sequence[Finding] = ()


def read_cell(path: str, robot: Arm | None, packages: Mapping[str, PathLike]) -> Scene:
    """A shape that cannot be read is an error, since an obstacle is never left out."""
    root, included = read_expanded(path, packages)
    readers = {"robot": _urdf, "mujoco": _mjcf, "sdf": _sdf}
    if root.tag not in readers:
        raise root.error(f"the root is <{root.tag}>, not URDF's <robot>, MJCF's <mujoco> or SDF's <sdf>.")
    cell = readers[root.tag](root, path, os.path.dirname(os.path.abspath(path)))
    cell = cell if robot is None else _round_robot(cell, robot, path)
    obstacles: list[Obstacle] = []
    unseen = []
    for link in cell.links:
        shapes = [shape for shape in link.shapes if shape.collision]
        if link.shapes and not shapes:
            unseen.append(link.name)
        for shape in shapes if shapes or root.tag == "mujoco" else link.shapes:
            placed = replace(shape, origin=cell.poses[link.name] @ shape.origin)
            try:
                obstacles.append(as_obstacle(placed, link.folder, shape.name or link.name))
            except InputError as error:
                raise InputError(f"{link.label}: {error}") from None
    if not obstacles:
        raise InputError(f"{path} holds no obstacles{' but for the robot' if robot else ''}.")
    kept = {link.name for link in cell.links if link.shapes}
    fate = "so they are no obstacles" if root.tag == "mujoco" else "so their visual shapes stand in"
    remarks = {
        f"have no collision shapes, {fate}": unseen,
        "can move, and are taken with their joints at 0": [name for name in cell.moving if name in kept],
    }
    notes = [
        _note(path, f"the links {listed(names)} {remark}.") for remark, names in remarks.items() if names
    ]
    return Scene(obstacles, sources=(*included, *cell.sources), notes=(*cell.notes, *notes))


def _note(path: str, message: str) -> Finding:
    return Finding("note", "scene", os.path.basename(path), f"In {path}, {message}")


def _round_robot(cell: _Cell, robot: Arm, path: str) -> _Cell:
    """Without the file's copy of the robot, and moved so that the robot stands where that copy did.

    A copy has the robot's moving links, under one prefix, in the same poses relative to each other.
    """
    own, names = _zero_poses(robot.description), [body.link for body in robot.model.bodies]
    copies = {}  # by prefix, T_world_file
    for prefix in (x.removesuffix(names[0]) for x in cell.moving if names and x.endswith(names[0])):
        if all(prefix + name in cell.poses for name in names):
            moves = [own[name] @ cell.poses[prefix + name].inverse() for name in names]
            if all(_same(move, moves[0]) for move in moves):
                copies[prefix] = moves[0]
    in_place = [prefix for prefix, move in copies.items() if _same(move, Transform())]
    if not copies:
        return cell
    if not in_place and len(copies) > 1:
        raise InputError(f"{path} holds {len(copies)} such robots. Put yours at one's pose, with with_base.")
    prefix = in_place[0] if in_place else next(iter(copies))
    move, gone = Transform() if in_place else copies[prefix], set()
    for link in robot.description.links:  # a fixed link of the same name may be a table that the robot lacks
        if link.shapes or robot.model.frames[link.name].body != WORLD:
            pose = cell.poses.get(prefix + link.name)
            if link.name != "world" and pose and _same(move @ pose, own[link.name]):
                gone.add(prefix + link.name)
    moved = "" if in_place else ", and the rest is moved to stand round yours as it stood round that"
    return replace(
        cell,
        links=[link for link in cell.links if link.name not in gone],
        poses={name: move @ pose for name, pose in cell.poses.items()},
        notes=(*cell.notes, _note(path, f"the robot itself is left out{moved}.")),
    )


def _same(a: Transform, b: Transform) -> bool:
    return bool(np.abs(a.matrix() - b.matrix()).max() < _SAME_POSE)


def _zero_poses(description: Description) -> dict[str, Transform]:
    tree = Tree.of(description)
    poses = {tree.root: description.base}
    for joint in tree.joints:
        poses[joint.child] = poses[joint.parent] @ joint.origin
    return poses


def _described(description: Description) -> _Cell:
    still = Tree.of(description).welded_to_root()
    moving = [link.name for link in description.links if link.name not in still]
    return _Cell(description.links, _zero_poses(description), moving, description.other_sources)


def _urdf(root: Node, path: str, folder: str) -> _Cell:
    description = read_urdf(root, path, folder)
    nodes = (node.all("collision") or node.all("visual") for node in root.all("link"))
    links = [
        replace(link, shapes=[read_urdf_shape(node, {}) for node in shapes])
        for link, shapes in zip(description.links, nodes, strict=True)
    ]
    return replace(_described(description), links=links)


def _mjcf(root: Node, path: str, folder: str) -> _Cell:
    reader = MjcfReader(MjcfFile(root, path, folder))
    description, model = reader.description(), reader.model
    links = {link.name: link for link in description.links}
    for i in range(model.ngeom):  # a description has no planes
        if reader.geom_kind(i) == "plane" and (model.geom_contype[i] or model.geom_conaffinity[i]):
            link = links[reader.bodies[model.geom_bodyid[i]]]
            below = replace(half_space(reader.geom_pose(i)), name=reader.geoms[i])
            links[link.name] = replace(link, shapes=(*link.shapes, below))
    return replace(_described(description), links=list(links.values()))


def _sdf(root: Node, path: str, folder: str) -> _Cell:
    """A world is read as one model that holds the others."""
    minor, worlds = minor_version(root), root.all("world")
    if len(worlds) > 1:
        raise worlds[1].error("a scene is one <world>.")
    holder = worlds[0] if worlds else root
    for node in *holder.all("population"), *holder.all("actor/link/collision"):
        raise node.error(f"a <{node.tag}> has no fixed pose, so it cannot be an obstacle. Use a <model>.")
    holder[:] = list(_models(holder, folder))
    frames = FrameGraph(holder, minor, folder)
    parts = frames.of_kind("link")
    links = [
        Link(x.name, shapes=_sdf_shapes(x, frames), folder=x.scope.folder, place=x.node.place) for x in parts
    ]
    joints = (x for x in frames.of_kind("joint") if x.node.get("type") != "fixed")
    moving = [frames.link(x.name, x.node) for x in joints]
    return _Cell(
        links, {x.name: frames.pose(x.name, x.node) for x in parts}, moving, frames.included, frames.notes
    )


def _models(world: Node, folder: str) -> Iterator[Node]:
    """Its elements, with Gazebo's own sun and ground, and each model where a saved <state> puts it."""
    states = {node.get("name"): node for node in world.all("state/model")}
    for node in (*world.elements(), *world.all("state/insertions/model")):
        uri = text_at(node, "uri") if node.tag == "include" else ""
        stock = uri.rstrip("/").rpartition("/")[2].lower().replace("%20", "_").replace(" ", "_")
        if stock == "sun":
            continue
        if stock == "ground_plane" and not find_asset(uri, folder):
            ground = parse_xml(_GROUND, node.place)
            ground.set("name", text_at(node, "name") or stock)
            ground.extend(node.all("pose"))
            node = ground
        name = node.get("name") or text_at(node, "name") or stock
        if node.tag in ("model", "include") and name in states:
            if any(scale.numbers(None, 3) != [1.0, 1.0, 1.0] for scale in states[name].all("scale")):
                raise states[name].error("a model that was scaled in Gazebo cannot be read. Set its sizes.")
            node[:] = [*states[name].all("pose"), *node]  # the first counts
        yield node


def _sdf_shapes(link: SdfFrame, frames: FrameGraph) -> list[Shape]:
    shapes = []
    for node in link.node.all("collision") or link.node.all("visual"):
        if is_true(text_at(node, "geometry/mesh/submesh/center")):
            raise node.error("a centred <submesh> cannot be read. Give it a file of its own.")
        if node.all("geometry/plane"):
            given = node.optional("geometry/plane/normal")
            normal = as_direction(
                node.located("the normal"), given.numbers(None, 3) if given is not None else (0, 0, 1)
            )
            shapes.append(half_space(pose_in_link(node, link, frames) @ Transform(rotation_z_to(normal))))
        elif not node.all("geometry/empty"):
            shapes.append(read_shape(node, link, frames))
    return shapes
