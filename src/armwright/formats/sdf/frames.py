"""SDF's frame graph: any pose may be relative to any frame, in nested and included models too."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from armwright.errors import listed, unknown_name
from armwright.findings import Finding
from armwright.formats.assets import MOST_INCLUDES, find_asset, read_bytes
from armwright.formats.common import degrees_note, pose_of
from armwright.formats.xml import MOST_NESTING, Node, parse_xml
from armwright.model.tree import check_size
from armwright.spatial import Transform

WORLD = "world"
_VERSIONS = {f"1.{minor}": minor for minor in range(4, 13)}


def minor_version(sdf: Node) -> int:
    version = sdf.attribute("version").strip()
    if sdf.tag != "sdf" or version not in _VERSIONS:
        raise sdf.error(f"only SDF 1.4 to 1.12 can be read, not <{sdf.tag}> version {version}.")
    return _VERSIONS[version]


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "1")


def text_at(parent: Node, path: str, default: str = "") -> str:
    node = parent.optional(path)
    return default if node is None else node.content


@dataclass(frozen=True)
class ModelScope:
    """One model, within which names are looked up."""

    prefix: str
    frame: str  # the model frame's full name
    minor: int  # of the SDF version
    folder: str
    depth: int = 0

    def full(self, name: str) -> str:
        name = name.strip()
        return self.frame if name in ("", "__model__") else name if name == WORLD else self.prefix + name


@dataclass(frozen=True)
class SdfFrame:
    """A link, joint, frame or model."""

    name: str
    node: Node
    scope: ModelScope
    pose: Transform
    relative_to: str
    attached_to: str | None  # None for a link


class FrameGraph:
    def __init__(self, model: Node, minor: int, folder: str) -> None:
        self.parts: dict[str, SdfFrame] = {}
        self.notes: list[Finding] = []
        self.included: list[str] = []
        self._placed_by: dict[str, str] = {}  # models whose pose is that of a frame within them
        self._poses = {WORLD: Transform()}
        self._links = {WORLD: WORLD}
        self._add_model(
            model, model, ModelScope("", WORLD, minor, folder), ModelScope("", "__model__", minor, folder)
        )
        for name, frame in reversed(self._placed_by.items()):
            part = self.parts[name]
            T_model_frame = self._resolve(frame, part.node, {name: Transform()})
            self.parts[name] = replace(part, pose=part.pose @ T_model_frame.inverse())

    def of_kind(self, tag: str) -> list[SdfFrame]:
        return [part for part in self.parts.values() if part.node.tag == tag]

    def pose(self, name: str, user: Node) -> Transform:
        """T_world_frame, with every joint at 0. `user` is the element that names the frame."""
        return self._resolve(name, user, self._poses)

    def link(self, name: str, user: Node) -> str:
        """The link that a frame moves with, or the world."""
        chain, end = self._follow(name, user, "attached_to", self._links)
        self._links.update(dict.fromkeys(chain, self._links[end]))
        return self._links[name]

    def local_pose(self, parent: Node, scope: ModelScope, default: str) -> tuple[Transform, str]:
        """The <pose> in an element, and the frame that it is relative to."""
        node = parent.optional("pose")
        if node is None:
            return Transform(), default
        named = node.get("relative_to", node.get("frame", "")).strip()
        frame = scope.full(named) if named else default
        if not node.content:
            return Transform(), frame
        values = node.numbers(None, 7 if node.get("rotation_format") == "quat_xyzw" else 6)
        turn = values[3:]
        if len(turn) == 3 and is_true(node.get("degrees")):
            turn = list(map(math.radians, turn))
        elif len(turn) == 3:
            self.notes += degrees_note(node, turn)
        return pose_of(node, values[:3], turn), frame

    def _resolve(self, name: str, user: Node, known: dict[str, Transform]) -> Transform:
        for step in reversed(self._follow(name, user, "relative_to", known)[0]):
            known[step] = known[self.parts[step].relative_to] @ self.parts[step].pose
        return known[name]

    def _follow(self, name: str, user: Node, edge: str, known: Mapping[str, object]) -> tuple[list[str], str]:
        """The frames along one kind of edge up to a known frame, and that frame."""
        chain: dict[str, None] = {}
        while name not in known:
            if name not in self.parts:
                raise user.error(str(unknown_name("frame", name, self.parts)))
            if name in chain:
                raise user.error(f"{edge} runs in a cycle through {listed(list(chain))}.")
            chain[name], user = None, self.parts[name].node
            name = getattr(self.parts[name], edge)
        return list(chain), name

    def _add(
        self, name: str, node: Node, scope: ModelScope, relative_to: str, attached_to: str | None
    ) -> None:
        if name in self.parts and node.tag == "joint" and self.parts[name].node.tag == "link":
            name += " (joint)"  # older versions let a joint share a link's name
        if name in self.parts or name == WORLD:
            raise node.error(f"the name {name!r} is a duplicate, or is reserved.")
        self.parts[name] = SdfFrame(
            name, node, scope, *self.local_pose(node, scope, relative_to), attached_to
        )
        if attached_to is None:
            self._links[name] = name
        check_size(node.place, max(len(self._links) - 1, len(self.parts) // 3))

    def _add_model(self, model: Node, placed: Node, outer: ModelScope, scope: ModelScope) -> None:
        """`placed` holds the pose: the model itself, or the <include> that overrides it."""
        known = len(self.parts)
        for node in model.all("link"):
            self._add(scope.full(node.attribute("name")), node, scope, scope.frame, None)
        for node in model.elements():
            if node.tag == "model":
                name = scope.full(node.attribute("name"))
                self._add_model(node, node, scope, replace(scope, prefix=f"{name}::", frame=name))
            elif node.tag == "include":
                self._add_include(node, scope)
        for node in model.all("joint"):
            child = scope.full(node.one("child").content)
            self._add(scope.full(node.attribute("name")), node, scope, child, child)
        for node in model.all("frame"):
            host = scope.full(node.get("attached_to", ""))
            self._add(scope.full(node.attribute("name")), node, scope, host, host)
        if len(self.parts) == known:
            raise model.error("the model has no links.")
        canonical = model.get("canonical_link", "").strip()
        first = scope.full(canonical) if canonical else list(self.parts)[known]
        self._add(scope.frame, placed, outer, outer.frame, first)
        if frame := text_at(placed, "placement_frame", model.get("placement_frame", "")):
            self._placed_by = {scope.frame: scope.full(frame), **self._placed_by}

    def _add_include(self, include: Node, outer: ModelScope) -> None:
        path = _included_file(include, outer.folder)
        self.included.append(path)
        if outer.depth >= MOST_NESTING or len(self.included) > MOST_INCLUDES:
            raise include.error(f"{path} includes itself, or there are over {MOST_INCLUDES:,} includes.")
        sdf = parse_xml(read_bytes(path), path)
        minor, model = minor_version(sdf), sdf.one("model")
        name = outer.full(text_at(include, "name") or model.attribute("name"))
        prefix = outer.prefix if is_true(include.get("merge")) else f"{name}::"
        scope = ModelScope(prefix, name, minor, os.path.dirname(path), outer.depth + 1)
        self._add_model(model, include if include.all("pose") else model, outer, scope)


def _included_file(include: Node, folder: str) -> str:
    uri = include.one("uri").content
    path = find_asset(uri, folder)
    if path is None:
        raise include.error(
            f"{uri} is not on this disk, and nothing is downloaded. Put it beside this model."
        )
    if not os.path.isdir(path):
        return path
    config = os.path.join(path, "model.config")
    files = parse_xml(read_bytes(config), config).all("sdf") if os.path.exists(config) else []
    newest = max(files, key=lambda node: _VERSIONS.get(node.get("version", ""), 0), default=None)
    return os.path.join(path, "model.sdf" if newest is None else newest.content)
