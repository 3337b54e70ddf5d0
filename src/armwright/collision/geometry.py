"""A robot and its fixtures as the tables that compiled code walks. None of it depends on a scene."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from armwright.collision import contact
from armwright.collision.pairs import ALWAYS, Rules, own_pairs, travels
from armwright.collision.parts import Part, Parts
from armwright.collision.walk import Tables, joint_table
from armwright.findings import Finding
from armwright.model.model import WORLD, sampled_poses
from armwright.robot.robot import Robot
from armwright.values import Array

Corners = tuple[
    tuple[float, ...], ...
]  # of boxes along the world's axes: the lowest x, y, z, then the highest

FLOOR = "the mounting plane"
_FAR_FLOOR = 1000.0  # m, that the floor reaches under a slide with no limits


class Geometry:
    """`rows` has the table of pairs for each kind of gap. Those of "scene" suit any scene."""

    def __init__(
        self, robot: Robot, radius: float, floor: float | None, boxes: Corners, cell: Corners
    ) -> None:
        model = self._model = robot.model
        self._parts = parts = Parts(robot.description, model, radius)
        self._rules, self.origin = Rules(robot.description, model, parts, radius), parts.origin
        self.size = model.dof, contact.room_for(len(model.bodies))  # all that the code depends on
        self.left_out: dict[tuple[str, str], str] = {}
        own = list(parts.all)
        moving = [part for part in own if part.body != WORLD]

        reach = max((self._rules.levers(x.root, x.body, WORLD)[0].max() for x in moving), default=0.0)
        reach += sum(travels(model, rigid=0.0)) + sum(
            np.linalg.norm(x.placement.translation - parts.origin * (x.parent == WORLD)) for x in model.bodies
        )
        if not np.isfinite((model.limits.upper - model.limits.lower)[model.prismatic]).all():
            reach += _FAR_FLOOR
        planes = [
            self._floor(robot, height, reach)
            for height in (() if floor is None else (floor, min(floor, 0.0)))
        ]
        fixtures = {
            "box": [self._box(x, f"box {i}" if len(boxes) > 1 else "the box") for i, x in enumerate(boxes, 1)]
        }
        fixtures["cell"] = [self._walls(corners, reach) for corners in cell]

        self._rows_of_parts = {part: parts.forest.place(part.root) for part in parts.all}
        nothing = parts.forest.table()
        joints = joint_table(model, parts.origin, travels(model, rigid=np.inf))
        self.tables = Tables(joints, None, nothing, parts.corner_table(), nothing[:1])
        trials = sampled_poses(model, contact.PIECES_AT_ONCE, homing=False)
        trials[0] = np.clip([model.limits.lower, model.limits.upper], -np.pi, np.pi).mean(axis=0)
        self._trials = contact.piece_rows(np.stack([trials, trials], axis=1), np.zeros(len(trials)))

        compared = {
            "scene": [(a, None) for a in moving],
            **{kind: list(itertools.product(moving, others)) for kind, others in fixtures.items()},
            "floor": [
                (a, planes[0])
                for a in moving
                if planes and self._keeps(a, planes[0], ALWAYS if self._touching(a, planes[1]).all() else "")
            ],
            "links": [
                (a, b)
                for a, b in own_pairs(own)
                if self._keeps(a, b, self._rules.reason_to_leave_out(a, b, self._touching))
            ],
        }
        for a, b in compared["links"]:  # another shape of the same two links may be compared
            self.left_out.pop((a.name, b.name), None)
        self.rows = {kind: self._grouped(pairs, kind) for kind, pairs in compared.items() if pairs}
        self.tables = self.tables._replace(nodes=parts.forest.table())
        self.names = tuple(part.name for part in parts.all)
        self.against = {
            kind: list(dict.fromkeys(b.name for _, b in pairs if b)) for kind, pairs in compared.items()
        }
        self.shaped = sum(not part.assumed for part in moving)
        noted = [x for x in robot.description.notes if x.code == "shapes"]
        self.findings = (
            *(replace(x, severity="warning") for x in noted),
            *parts.findings,
            *self._findings_on_pairs(),
        )

    def _keeps(self, a: Part, b: Part, reason: str) -> bool:
        if reason:
            self.left_out[a.name, b.name] = reason
        return not reason

    def _findings_on_pairs(self) -> Iterable[Finding]:
        for reason in dict.fromkeys(self.left_out.values()):
            names = [f"{b} and {a}" for (a, b), own in reversed(self.left_out.items()) if own == reason]
            yield Finding("note", "pair-left-out", "", f"Not compared, as {reason}: {'; '.join(names)}.")

    # Fixtures

    def _floor(self, robot: Robot, height: float, reach: float) -> Part:
        side, pose = 2.0 ** np.ceil(np.log2(4 * (reach + abs(height)) + 1)), np.eye(4)
        pose[2, 3] = height - side / 2
        return self._parts.add_fixture(
            FLOOR, np.full((1, 3), side), (robot.description.base.matrix() @ pose)[None]
        )

    def _box(self, corners: Iterable[Iterable[float]] | Iterable[float], name: str) -> Part:
        low, high = np.reshape(np.array(corners), (-1, 2, 3)).swapaxes(0, 1)
        poses = np.tile(np.eye(4), (len(low), 1, 1))
        poses[:, :3, 3] = 0.5 * (low + high)
        return self._parts.add_fixture(name, high - low, poses)

    def _walls(self, corners: tuple[float, ...], reach: float) -> Part:
        """Six blocks, each so thick that the arm cannot reach through it."""
        inside = np.reshape(corners, (2, 3))
        outside = np.array(
            [np.minimum(inside[0], self.origin), np.maximum(inside[1], self.origin)]
        ) + np.array([[-2], [2]]) * (reach + 1)
        walls = np.tile(outside, (6, 1, 1))
        for wall, (side, axis) in zip(walls, itertools.product(range(2), range(3)), strict=True):
            wall[1 - side, axis] = inside[side, axis]
        return self._box(walls, "the cell's walls")

    # Pairs

    def _touching(self, a: Part, b: Part) -> Array:
        row = self._row(self._rows_of_parts[a], a.root, a.body, self._rows_of_parts[b], b.body)
        tables, prove = (
            self.tables._replace(pairs=np.array([row], np.float32)),
            contact.prove_kernel(*self.size, 1),
        )
        return prove(self._trials, 0.0, *tables) != contact.FREE

    def _row(
        self, a_row: int, a_root: Array, a: int, b_row: int | None, b: int, margin: bool = False
    ) -> list[float]:
        levers = self._rules.levers(a_root, a, b)
        return [a_row, b_row or 0, a + 1, b + 1, b_row is None, margin, *levers.flat]

    def _grouped(self, pairs: list[tuple[Part, Part | None]], kind: str) -> Array:
        """One row for all of a body's parts that meet the same parts of another. Outer bodies come first."""
        partners: dict[tuple[Part, int, bool], list[Part | None]] = {}
        for a, b in pairs:
            margin = kind != "links" or (b is not None and self._rules.keep_margin(a, b))
            partners.setdefault((a, b.body if b else WORLD, margin), []).append(b)
        groups: dict[tuple[int, int, bool, tuple[Part | None, ...]], list[Part]] = {}
        for (a, body, margin), others in partners.items():
            groups.setdefault((a.body, body, margin, tuple(others)), []).append(a)
        rows, forest = [], self._parts.forest
        for (a_body, b_body, margin, others), own in sorted(groups.items(), key=lambda item: -item[0][0]):
            a = forest.group(np.concatenate([part.root for part in own]))
            if kind == "scene":
                rows.append(self._row(forest.place(a), a, a_body, None, WORLD, margin))
                continue
            b = forest.group(np.concatenate([part.root for part in others if part]))
            if b_body != WORLD and b["radius"] < a["radius"]:  # a sphere stands for A, and a box for B
                a, a_body, b, b_body = b, b_body, a, a_body
            rows.append(self._row(forest.place(a), a, a_body, forest.place(b), b_body, margin))
        return np.array(rows, np.float32)
