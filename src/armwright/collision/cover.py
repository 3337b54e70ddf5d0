"""What a `Clearance` checks, as spheres and blocks that cover it, whose gaps are smooth."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.collision.covering import boxes_round, spheres_round
from armwright.collision.gaps import BUFFER, MOST_BLOCKS, NEIGHBOURS_BUFFER, NOT_COMPARED, Cover
from armwright.collision.geometry import Geometry
from armwright.collision.nodes import CYLINDER, GROUP, as_nodes
from armwright.collision.parts import Part, obstacle_trees
from armwright.errors import InputError
from armwright.findings import Finding
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD, Model, sampled_poses
from armwright.robot.robot import Robot
from armwright.trace import Argument, Rows
from armwright.values import Array

# As shares of the arm's reach:
_OVERHANG = 0.016  # of a link's spheres
_LARGEST_BASE = 0.25  # a fixed shape of a larger radius gets boxes, not spheres
_MOST_LOST = 0.05  # of all positions, to the buffer of one pair of near neighbours
_BOXES = {"mesh": 64, "points": 256}  # round one obstacle, at most
_TRIALS, _FREE_TRIALS = (
    20_000,
    2000,
)  # positions, at which near neighbours' spheres are set beside their shapes


def cover_of(robot: Robot, clearance: object) -> Cover:
    if not isinstance(clearance, Clearance):
        raise InputError("clearance must be an armwright.Clearance, such as Clearance(robot, scene=scene).")
    if clearance.robot.joint_names != robot.joint_names:
        raise InputError("clearance is for a robot with other joints.")
    own = clearance.robot.cached(_Fit, clearance.fitted)
    blocks = np.concatenate([own.blocks, *_scene_blocks(clearance, len(clearance.fitted.parts))])
    if len(blocks) > MOST_BLOCKS:
        raise InputError(
            f"A controller keeps clear of at most {MOST_BLOCKS:,} obstacles, and this scene takes "
            f"{len(blocks):,}. Leave out those beyond the arm's reach, or join small ones in a box."
        )
    kept = np.where(own.compared, BUFFER * own.reach + clearance.margin * own.keeps_margin, NOT_COMPARED)
    return Cover(own.spheres, own.groups, Rows(blocks), kept.ravel(), own.pairs, own.reach)


def cover_findings(clearance: Clearance) -> tuple[Finding, ...]:
    """The clearance's own, and how much wider the cover is."""
    own = clearance.robot.cached(_Fit, clearance.fitted)
    words = (
        f"{len(own.spheres)} spheres cover the links, and stand out by up to {1000 * own.overhang:.0f} mm. "
        f"They keep {1000 * (clearance.margin + BUFFER * own.reach):.0f} mm from obstacles."
    )
    return *clearance.findings, Finding("note", "cover", clearance.robot.name, words)


class _Fit:
    """All that does not depend on the scene or on the margin."""

    def __init__(self, robot: Robot, geometry: Geometry) -> None:
        self._robot, self._geometry, parts = robot, geometry, geometry.parts
        moving = [part for part in parts if part.body != WORLD]
        if not moving:
            raise InputError("No link that moves has a shape or a length, so there is nothing to keep clear.")
        links = sum(np.linalg.norm(body.placement.translation) for body in _longest_chain(robot))
        self.reach = float(links + max(part.extent for part in moving))

        nodes, compared = as_nodes(geometry.tables.nodes), {b for _, b in geometry.compared}
        neighbours = {b for (_, b), keeps_margin in geometry.compared.items() if not keeps_margin}
        self._spheres: dict[Part, Array] = {}
        blocks, self.overhang = [np.array([[*np.zeros(17), len(parts) + 1]])], 0.0  # one that nothing meets
        for number, part in sorted(enumerate(parts), key=lambda item: item[1].body):
            root, origin = part.root[0], geometry.origin * (part.body == WORLD)
            is_base = part in neighbours and root["radius"] < _LARGEST_BASE * self.reach
            if part.body != WORLD or is_base:
                found, overhang = spheres_round(root, nodes, geometry.tables.corners, _OVERHANG * self.reach)
                labels = np.tile([part.body + 1, number], (len(found), 1))
                self._spheres[part] = np.hstack([found + np.append(origin, 0.0), labels])
                self.overhang = max(self.overhang, overhang)
            elif part in compared:
                blocks.append(_as_blocks(boxes_round(root, nodes, _BOXES["mesh"]), origin, number))
        self.spheres, self.blocks = np.concatenate(list(self._spheres.values())), np.concatenate(blocks)

        self.compared, self.keeps_margin = np.zeros((2, len(parts) + 2, len(parts) + 2), dtype=bool)
        self.compared[:, len(parts)] = self.keeps_margin[:, len(parts)] = True
        pairs, trials = [[0.0, 0.0, NOT_COMPARED]], sampled_poses(robot.model, _TRIALS, homing=False)
        centres = functools.cache(lambda: robot.kernel(_frames, [Argument("q", (robot.dof,))])(trials))
        for (a, b), keeps_margin in geometry.compared.items():
            place = parts.index(a), parts.index(b)
            self.keeps_margin[place] = self.compared[place] = keeps_margin
            if not keeps_margin and (touching := self._nearly_touching(a, b, trials)).any():
                if b in self._spheres:
                    pairs += self._guarding_pairs(a, b, centres(), touching)
                else:
                    self.compared[place] = True
        self.pairs = np.array(pairs)
        self.groups = np.array([self._group(parts.index(part)) for part in moving])

    def _group(self, part: int) -> list[float]:
        owners = self.spheres[:, 5].astype(int)
        own, met = np.flatnonzero(owners == part), np.flatnonzero(self.compared[part, owners])
        centres, radii = self.spheres[own, :3], self.spheres[own, 3:4]
        middle = 0.5 * ((centres - radii).min(axis=0) + (centres + radii).max(axis=0))
        radius = (np.linalg.norm(centres - middle, axis=1) + radii[:, 0]).max()
        return [*middle, radius, *self.spheres[own[0], 4:], own[0], len(own), met.max(initial=-1) + 1]

    def _nearly_touching(self, a: Part, b: Part, trials: Array) -> Array:
        """Within the buffer, so that it holds between trials too; or less, for parts that are mostly so."""
        gap, few = NEIGHBOURS_BUFFER * self.reach, trials[:256]
        touching = self._geometry.touching(a, b, few).mean()
        while gap > 1e-5 and self._geometry.touching(a, b, few, gap).mean() > touching + _MOST_LOST:
            gap /= 2
        return self._geometry.touching(a, b, trials, gap)

    def _guarding_pairs(self, a: Part, b: Part, frames: Array, touching: Array) -> list[list[float]]:
        """Pairs of two near neighbours' spheres, with gaps that rule out each trial in which they touch.

        Such parts are built so close that their spheres overlap in many a free position. So each touching
        trial goes to the overlapping pair that is that deep in the fewest free ones. At most three joints lie
        between the parts, so the trials fill their range closely.
        """
        own = [np.flatnonzero(self.spheres[:, 5] == self._spheres[part][0, 5]) for part in (a, b)]
        first, second = (self.spheres[x] for x in own)
        b_to_a = np.linalg.solve(frames[:, a.body + 1], frames[:, b.body + 1]).astype(np.float32)
        points = b_to_a[:, :3, :3] @ second[:, :3].T.astype(np.float32) + b_to_a[:, :3, 3:]
        radii, buffer = first[:, 3:4] + second[:, 3], NEIGHBOURS_BUFFER * self.reach

        def gaps(points: Array) -> Array:
            apart = points[:, None] - first[:, :3, None].astype(np.float32)
            return (np.linalg.norm(apart, axis=2) - radii).reshape(len(points), -1).T

        hits, free = gaps(points[touching]), np.sort(gaps(points[~touching][:_FREE_TRIALS]), axis=1)
        refused = np.array([np.searchsorted(*x) for x in zip(free, hits + buffer, strict=True)])
        guards, rows = (
            np.where(hits < hits.min(axis=0) + 3 * buffer, refused + hits, np.inf).argmin(axis=0),
            [],
        )
        for k in np.unique(guards):
            i, j = divmod(k, len(second))
            rows.append([own[0][i], own[1][j], hits[k, guards == k].max() + buffer])
        return rows


def _frames(model: Model, q: Array) -> Array:
    return np.array([pose.matrix() for pose in body_poses(model, q).values()])


def _longest_chain(robot: Robot) -> list[Any]:
    bodies = robot.model.bodies
    chains = ([bodies[i] for i in robot.model.chain(last)[1:]] for last in range(len(bodies)))
    return max(chains, key=lambda chain: sum(np.linalg.norm(x.placement.translation) for x in chain))


def _scene_blocks(clearance: Clearance, part: int) -> Iterator[Array]:
    if not clearance.scene:
        return
    origin, kinds = clearance.fitted.origin, [x.kind for x in clearance.scene.obstacles]
    forest, roots = obstacle_trees(clearance.scene, origin)
    nodes, has_tree = as_nodes(forest.table()), roots["children"] > 0
    yield _as_blocks(roots[~has_tree], origin, part)
    spare = (MOST_BLOCKS // 2) // max(has_tree.sum(), 1)
    for root in roots[has_tree]:
        yield _as_blocks(boxes_round(root, nodes, min(_BOXES[kinds[int(root["part"])]], spare)), origin, part)


def _as_blocks(nodes: Array, origin: Array, part: int) -> Array:
    nodes = nodes[(nodes["kind"] != GROUP) | (nodes["children"] > 0)]
    shape = nodes["axes"].reshape(-1, 9), nodes["half"], nodes["rounding"], nodes["kind"] == CYLINDER
    return np.column_stack([nodes["centre"] + origin, *shape, np.full(len(nodes), part)])
