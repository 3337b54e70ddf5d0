"""The parts that are compared: a robot's links and what it carries, its fixtures, and a scene's obstacles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armwright.collision import hulls
from armwright.collision.meshes import fitted
from armwright.collision.nodes import Forest, box_gaps, cloud_tree, moved, primitives
from armwright.errors import listed
from armwright.findings import Finding
from armwright.formats.assets import shape_mesh
from armwright.model.description import Description, Link, Shape
from armwright.model.model import WORLD, Frame, Model
from armwright.model.skeleton import Bone, skeleton
from armwright.scene.scene import Scene
from armwright.spatial import Transform, rotation_z_to
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    link: str  # empty for a fixture
    body: int
    root: Array  # of its tree, in the body's frame
    carried: bool = False  # it is a tool or a payload, and not the link itself
    assumed: bool = False  # it is a capsule from joint to joint

    @property
    def extent(self) -> float:
        """No point of it is further from its body's origin, m."""
        root = self.root[0]
        return float(np.linalg.norm(root["centre"]) + root["radius"] + root["rounding"])


class Parts:
    """Those of one robot, with their trees. `origin` is the world's point that fixed ones are measured from.

    A moving link is one part, and so is each shape of a fixed link, which may be a base, a table or a fence.
    A body with no shapes, or with a mesh that cannot be read, gets capsules of `radius` between its joints.
    """

    def __init__(self, description: Description, model: Model, radius: float) -> None:
        self.origin, self.forest = _shoulder(model), Forest()
        self.all: list[Part] = []
        self.findings: list[Finding] = []
        self.corners = [np.zeros((1, hulls.WIDTH))]  # the table, in parts
        self._unread: list[str] = []  # the links with a mesh that cannot be read
        for link in description.links:
            self._add_link(link, model.frames[link.name])
        shaped = {part.body for part in self.all if not part.carried}
        shaped -= {model.frames[name].body for name in self._unread}
        bones = [
            x for x in skeleton(description, model) if x.body not in shaped or self._is_bare_base(x, radius)
        ]
        stood_in = {bone.body for bone in bones}
        bones += [x for x in self._bare_tips(model, radius) if x.body in shaped]
        for bone in bones:
            self._add_capsule(bone, radius)
        if self._unread:
            names = listed(self._unread, len(self._unread))
            words = f"The meshes of {names} are missing or unreadable, so they were not checked."
            self.findings.append(Finding("warning", "missing-mesh", self._unread[0], words))
        if bare := list(dict.fromkeys(bone.link for bone in bones)):
            capsules, stand = (
                ("A capsule", "stands") if len(bones) == 1 else (f"{len(bones)} capsules", "stand")
            )
            words = (
                f"{capsules} of radius {1000 * radius:.3g} mm from joint to joint {stand} in for "
                f"{listed(bare, len(bare))}. What stands off that line is missed."
            )
            self.findings.append(Finding("warning", "assumed-shape", bare[0], words))
        only_drawn = (
            x.name for x in description.links if x.shapes and not any(y.collision for y in x.shapes)
        )
        if drawn := [name for name in only_drawn if model.frames[name].body not in stood_in]:
            words = f"Only drawn, with no collision shapes, and so not checked: {listed(drawn, len(drawn))}."
            self.findings.append(Finding("warning", "no-shapes", drawn[0], words))
        if all(part.body == WORLD for part in self.all):
            words = "No link that moves has a shape or a length, so no collision could be found."
            self.findings.append(Finding("warning", "no-shapes", description.name, words))

    def add_fixture(self, name: str, sizes: Array, poses: Array) -> Part:
        """Boxes, with their poses in the world."""
        leaves = primitives(["box"] * len(sizes), sizes, _from(self.origin, poses))
        leaves["part"] = len(self.all)
        self.all.append(Part(name, "", WORLD, self.forest.group(leaves)))
        return self.all[-1]

    def _local(self, body: int, pose: Transform) -> Transform:
        return Transform(pose.rotation, pose.translation - self.origin) if body == WORLD else pose

    def _add_capsule(self, bone: Bone, radius: float) -> None:
        start, end = bone.ends
        length = float(np.linalg.norm(end - start))
        pose = self._local(bone.body, Transform(rotation_z_to((end - start) / length), 0.5 * (start + end)))
        size = np.array([[2 * radius, 2 * radius, length + 2 * radius]])
        root = self.forest.plant(primitives(["capsule"], size, pose.matrix()[None]), len(self.all))
        self.all.append(Part(bone.link, bone.link, bone.body, root, assumed=True))

    def _add_link(self, link: Link, frame: Frame) -> None:
        name = link.name
        groups: dict[tuple[str, int], list[Shape]] = {}
        for i, shape in enumerate(shape for shape in link.shapes if shape.collision):
            groups.setdefault((shape.carried, i if frame.body == WORLD else 0), []).append(shape)
            if shape.assumed:
                words = (
                    f"The {shape.carried} on {name!r} has no shape, so a sphere of radius "
                    f"{500 * shape.size.max():.3g} mm is assumed."
                )
                self.findings.append(Finding("warning", "assumed-shape", name, words))
        for (carried, _), shapes in groups.items():
            trees = [self._tree(shape, link.folder, frame.body, frame.placement) for shape in shapes]
            if any(tree is None for tree in trees) and name not in self._unread:
                self._unread.append(name)
            if roots := [self.forest.plant(tree, len(self.all)) for tree in trees if tree is not None]:
                label = f"the payload on {name}" if carried == "payload" else name
                root = self.forest.group(np.concatenate(roots))
                self.all.append(Part(label, name, frame.body, root, carried=bool(carried)))

    def _tree(self, shape: Shape, folder: str, body: int, placement: Transform) -> Array | None:
        pose = self._local(body, placement @ shape.origin)
        if shape.kind != "mesh":
            return primitives([shape.kind], np.abs(shape.size)[None], pose.matrix()[None])
        if (mesh := shape_mesh(shape, folder)) is None:
            return None
        ends = mesh[0] @ pose.rotation.T + pose.translation
        is_room = body == WORLD and (ends.min(axis=0) < 0).all() and (ends.max(axis=0) > 0).all()
        fit = fitted(*mesh, solid=not is_room)
        tree = moved(fit.tree, pose.rotation, pose.apply(fit.middle))
        tree["corners"] += sum(map(len, self.corners))
        self.corners.append(fit.corners)
        return tree

    def _is_bare_base(self, bone: Bone, radius: float) -> bool:
        """Whether the fixed shapes are all of other things, such as a table."""
        fixed, middle = (
            [part for part in self.all if part.body == WORLD],
            bone.ends.mean(axis=0) - self.origin,
        )
        return bone.body == WORLD and all(
            part.link != bone.link and box_gaps(part.root, middle)[0] > radius for part in fixed
        )

    def _bare_tips(self, model: Model, radius: float) -> Iterator[Bone]:
        """A tip that stands clear of the box round its body's shapes is the point of a tool that has none."""
        for tip in model.tips:
            body, point = model.frames[tip].body, model.frames[tip].placement.translation
            roots = [part.root for part in self.all if part.body == body]
            has_fingers = any(body in model.chain(part.body)[:-1] for part in self.all)
            if not roots or body == WORLD or has_fingers or np.linalg.norm(point) <= radius:
                continue
            if box_gaps(Forest().group(np.concatenate(roots)), point)[0] > radius:
                yield Bone(tip, body, np.array([np.zeros(3), point]))


def _shoulder(model: Model) -> Array:
    """The second joint of most arms. The links stay at about one distance from it, as the first two turn."""
    first = model.bodies[0].placement
    height = model.bodies[1].placement.translation[2] if len(model.bodies) > 1 else 0.0
    return first.translation + first.rotation[:, 2] * height


def scene_table(scene: Scene, origin: Array) -> Array:
    forest, roots = obstacle_trees(scene, origin)
    return forest.table(forest.outward(roots))


def obstacle_trees(scene: Scene, origin: Array) -> tuple[Forest, Array]:
    """Each node's part is its obstacle's place in the scene. A mesh is its triangles, and has no inside."""
    forest, roots, plain = Forest(), [], []
    for i, obstacle in enumerate(scene.obstacles):
        if obstacle.kind == "mesh":
            fit, rotation = fitted(obstacle.vertices, obstacle.faces, solid=False), obstacle.pose[:3, :3]
            tree = moved(fit.tree, rotation, rotation @ fit.middle + obstacle.pose[:3, 3] - origin)
            roots.append(forest.plant(tree, i))
        elif obstacle.kind == "points":
            roots.append(forest.plant(cloud_tree(obstacle.xyz - origin, obstacle.radius), i))
        else:
            plain.append((i, obstacle.kind, obstacle.size, obstacle.pose))
    if plain:
        numbers, kinds, sizes, poses = zip(*plain, strict=True)
        roots.append(primitives(list(kinds), np.array(sizes), _from(origin, np.array(poses))))
        roots[-1]["part"] = numbers
    return forest, np.concatenate(roots)


def _from(origin: Array, poses: Array) -> Array:
    shifted = np.array(poses)
    shifted[:, :3, 3] -= origin
    return shifted
