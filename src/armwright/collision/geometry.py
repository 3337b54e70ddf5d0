"""A robot and its fixtures as the tables that compiled code walks. None of it depends on a scene."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.collision import fixtures, proof
from armwright.collision.grids import proved_grid
from armwright.collision.levers import levers, travels, way
from armwright.collision.pairs import ALWAYS, MOUNTED, Rules, own_pairs
from armwright.collision.parts import Part, Parts
from armwright.collision.placing import joint_table, linkage_of
from armwright.collision.tables import PairRow, Tables
from armwright.findings import Finding
from armwright.model.model import WORLD, Model, sampled_poses
from armwright.robot.robot import Robot
from armwright.spatial import Transform
from armwright.values import Array

Corners = tuple[tuple[float, ...], ...]  # of boxes along the world's axes: the lowest x, y, z; the highest

_TRIALS = 64  # random positions; what touches in all of them does so by design
_FAR_FLOOR = 1000.0  # m, that the floor reaches under a slide with no limits
_NEAR = 0.05  # m; meshes that are mostly nearer than this get a grid
_GRID_ROUNDS = 3.0  # of the proof of a run of cells

_Pair = tuple[Part, Part]


class _Tree(NamedTuple):
    row: int
    root: Array
    body: int


class Geometry:
    """`rows` has the table of pairs for each kind of gap. Those of "scene" suit any scene."""

    def __init__(
        self, robot: Robot, radius: float, floor: float | None, boxes: Corners, cell: Corners
    ) -> None:
        description, model = robot.description, robot.model
        parts = self._parts = Parts(description, model, radius)
        self._model, self._rules = model, Rules(description, model, parts, radius)
        self._trials = sampled_poses(model, _TRIALS, homing=False)[:, None].repeat(2, axis=1)
        self.origin = parts.origin
        self.size = model.dof, linkage_of(model)  # all that the code depends on
        own = own_pairs(parts.all)
        moving = [part for part in parts.all if part.body != WORLD]
        fixed = self._add_fixtures(description.base, moving, floor, boxes, cell)
        self._trees = {part: self._tree_of([part]) for part in parts.all}
        self.tables = self._first_tables()

        reasons = {(a, b): self._rules.reason_to_leave_out(a, b, self._share_within) for a, b in own}
        if floor is not None:
            plane, lower = fixed["floor"][0], fixed["floor"].pop()
            reasons |= {(a, plane): ALWAYS for a in moving if self._share_within(a, lower, 0.0) == 1}
        candidates = {kind: itertools.product(moving, others) for kind, others in fixed.items()}
        compared = {
            kind: [pair for pair in pairs if not reasons.get(pair)]
            for kind, pairs in (*candidates.items(), ("links", own))
        }
        self.left_out = {(a.name, b.name): reason for (a, b), reason in reasons.items() if reason}
        self.against = {
            kind: list(dict.fromkeys(b.name for _, b in pairs)) for kind, pairs in compared.items()
        }
        self.parts = parts.all
        # Each pair, and whether it keeps the margin. The moving part comes first.
        self.compared = {pair: self._rules.keep_margin(*pair) for pair in itertools.chain(*compared.values())}
        self.names = tuple(part.name for part in parts.all)
        self.shaped = any(not part.assumed for part in moving)
        noted = (replace(note, severity="warning") for note in description.notes if note.code == "shapes")
        self.findings = (*noted, *parts.findings, *self._findings_on_pairs())

        self.rows = self._rows(moving, compared)
        shapes = self.tables.nodes, self.tables.corners
        if not all(np.isfinite(table).all() for table in shapes):  # no comparison would see a NaN
            raise description.error("has a collision shape whose size or place is beyond what float32 holds.")

    def centres(self, body: int) -> list[Array]:
        """Of the parts on a body, in its frame."""
        return [part.root["centre"][0] for part in self._parts.all if part.body == body]

    def touching(self, a: Part, b: Part, q: Array, gap: float = 0.0) -> Array:
        """For each of some positions, whether two parts are within `gap` (m)."""
        own = self._row(self._trees[a], self._trees[b], margin=True)
        return ~self._prove(own, q[:, None].repeat(2, axis=1), 0.0, gap)

    def _add_fixtures(
        self, base: Transform, moving: list[Part], floor: float | None, boxes: Corners, cell: Corners
    ) -> dict[str, list[Part]]:
        """By kind. A second floor is never above the base: a link that always meets it is mounted there."""
        add, reach = self._parts.add_fixture, _reach(self._model, moving, base.translation)
        heights = () if floor is None else (floor, min(floor, 0.0))
        names = ["the box"] if len(boxes) == 1 else [f"box {i + 1}" for i in range(len(boxes))]
        return {
            "box": [add(name, *fixtures.between(x)) for name, x in zip(names, boxes, strict=True)],
            "cell": [add("the cell's walls", *fixtures.walls(x, base, reach)) for x in cell],
            "floor": [add(fixtures.FLOOR, *fixtures.floor(base, z, reach)) for z in heights],
        }

    def _first_tables(self) -> Tables:
        """With each part's own tree, and no pairs, grids or scene."""
        nodes = self._parts.forest.table()
        return Tables(
            joints=joint_table(self._model, self.origin, travels(self._model, rigid=np.inf)),
            pairs=None,
            nodes=nodes,
            corners=np.concatenate(self._parts.corners, dtype=np.float32),
            cells=np.zeros((1, 1), np.float32),
            scene=nodes[:1].copy(),
        )

    def _rows(self, moving: list[Part], compared: dict[str, list[_Pair]]) -> dict[str, Array]:
        """It adds the groups and the grids that they need to the tables."""
        bodies = itertools.groupby(sorted(moving, key=lambda part: -part.body), lambda part: part.body)
        rows = {"scene": [self._row(self._tree_of(list(group)), None, margin=True) for _, group in bodies]}
        rows |= {kind: list(self._grouped(pairs)) for kind, pairs in compared.items()}
        self.tables = self.tables._replace(nodes=self._parts.forest.table())
        if len(self.tables.corners) > 1:  # there are meshes
            rows["links"] = list(map(self._with_grid, rows["links"]))
        return {kind: _as_table(own) for kind, own in rows.items() if own}

    def _findings_on_pairs(self) -> Iterator[Finding]:
        for reason in dict.fromkeys(self.left_out.values()):
            names = [f"{b} and {a}" for (a, b), own in reversed(self.left_out.items()) if own == reason]
            words = f"Not compared, as {reason}: {'; '.join(names)}."
            yield Finding("warning" if reason == MOUNTED else "note", "pair-left-out", "", words)

    def _tree_of(self, parts: Sequence[Part]) -> _Tree:
        root = self._parts.forest.group(np.concatenate([part.root for part in parts]))
        return _Tree(self._parts.forest.place(root), root, parts[0].body)

    def _row(self, a: _Tree, b: _Tree | None, *, margin: bool) -> PairRow:
        """With no `b`, for the scene."""
        b_row, b_body = (b.row, b.body) if b else (0, WORLD)
        lever, bend = levers(self._model, self.origin, a.root, a.body, b_body)
        return PairRow(a.row, b_row, a.body + 1, b_body + 1, b is None, margin, 0, 0, 0, lever, bend)

    def _grouped(self, pairs: Iterable[_Pair]) -> Iterator[PairRow]:
        """One row for all of a body's parts that meet the same parts of another. Outer bodies come first."""
        partners: dict[tuple[Part, int, bool], list[Part]] = {}
        for a, b in pairs:
            partners.setdefault((a, b.body, self._rules.keep_margin(a, b)), []).append(b)
        groups: dict[tuple[int, bool, tuple[Part, ...]], list[Part]] = {}
        for (a, _, margin), others in partners.items():
            groups.setdefault((a.body, margin, tuple(others)), []).append(a)
        for (_, margin, seconds), firsts in sorted(groups.items(), key=lambda item: -item[0][0]):
            trees = [self._tree_of(firsts), self._tree_of(seconds)]
            if trees[1].body != WORLD or not margin:  # a sphere stands for A, and a box for B
                trees.sort(key=lambda tree: tree.root["radius"][0])
            yield self._row(trees[0], trees[1], margin=margin)

    def _prove(
        self, own: PairRow, edges: Array, slack: Array | float, margin: float, budget: float = 1.0
    ) -> Array:
        tables = self.tables._replace(pairs=_as_table([own._replace(keeps_margin=1)]))
        return proof.prove(self.size[1], tables, edges, slack, margin, budget)

    def _share_within(self, a: Part, b: Part, gap: float) -> float:
        """Of random positions."""
        return float(self.touching(a, b, self._trials[:, 0], gap).mean())

    def _with_grid(self, own: PairRow) -> PairRow:
        """The same row, with a grid if the pair is mostly near and has two turning joints between."""
        inward, outward = way(self._model, int(own.a_body) - 1, int(own.b_body) - 1)
        between = [self._model.bodies[i] for i in inward + outward]
        joints = sorted({x.coordinate for x in between}, key=lambda i: -own.lever[i])
        turning = all(abs(x.multiplier) == 1 and not x.prismatic for x in between)
        if own.keeps_margin or len(joints) != 2 or not turning:
            return own
        if self._prove(own, self._trials, 0.0, _NEAR).mean() > 0.5:
            return own
        grid = proved_grid(
            lambda edges, slack: self._prove(own, edges, slack, 0.0, _GRID_ROUNDS), self._model.dof, *joints
        )
        start = len(self.tables.cells)
        self.tables = self.tables._replace(cells=np.concatenate([self.tables.cells, grid], dtype=np.float32))
        return own._replace(grid=start, first_joint=joints[0], second_joint=joints[1])


def _as_table(rows: list[PairRow]) -> Array:
    return np.array([np.concatenate(own, axis=None) for own in rows], np.float32)


def _reach(model: Model, moving: list[Part], base: Array) -> float:
    """No point of the robot is further from its base, m."""
    if not np.isfinite((model.limits.upper - model.limits.lower)[model.prismatic]).all():
        return _FAR_FLOOR
    offsets = [body.placement.translation - base * (body.parent == WORLD) for body in model.bodies]
    extent = max((part.extent for part in moving), default=0.0)
    return float(np.linalg.norm(offsets, axis=1).sum() + travels(model, rigid=0.0).sum() + extent)
