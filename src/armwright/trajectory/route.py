"""A plan's waypoints as joint positions, and the free ways between them."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.ik.solve import solve_ik
from armwright.paths.ends import NoPathError
from armwright.paths.finding import find_path
from armwright.paths.tilt import Cone, Tilt
from armwright.robot.robot import Robot
from armwright.spatial.poses import pose_matrices, require_rigid
from armwright.trajectory.limits import InfeasibleError
from armwright.trajectory.splines import as_times, as_waypoints, unwrapped
from armwright.values import Array, as_numbers


class Route:
    """`values` are joint positions or poses of the tip; for the `tool`, poses or positions."""

    def __init__(
        self,
        clearance: Clearance,
        robot: Robot,
        start: ArrayLike | None,
        values: Iterable[Any],
        seed: int,
        time_limit: float,
        *,
        tool: bool,
        tilt: Tilt | float | None = None,
    ) -> None:
        self.cone: Cone | None = None
        self._clearance, self._robot, self._seed, self._time_limit = clearance, robot, seed, time_limit
        rows: list[Any] = [*([] if start is None else [start]), *values]
        self._count, self._found = len(rows), dict[int, Array]()
        rows = [as_numbers(f"Waypoint {i + 1}", pose_matrices(value)) for i, value in enumerate(rows)]
        of_joints = rows[: int(start is not None)] if tool else rows
        given = {i: x for i, x in enumerate(of_joints) if x.shape == (robot.dof,)}
        if given and robot.model.continuous.any():
            given = dict(zip(given, unwrapped(robot, as_waypoints(list(given.values()))), strict=True))
        for i, value in enumerate(rows):
            is_target = tool and (i > 0 or start is None)
            rows[i] = (
                given[i] if i in given else self._reach(i, rows[i - 1] if i else None, value, tool=is_target)
            )
            if i == 0 and tilt is not None:
                self.cone = Cone.of(robot, tilt, as_waypoints(rows[:1])[0])
        self.waypoints = as_waypoints(rows)

    @functools.cached_property
    def legs(self) -> list[Array]:
        """From each waypoint to the next: the corners of a polyline that is proved free."""
        edges = np.array([self.waypoints[:-1], self.waypoints[1:]]).swapaxes(0, 1)
        free = np.zeros(len(edges), bool)
        if len(edges) > 1:
            free = self._clearance.prove(edges) & (self.cone is None or self.cone.holds_edges(edges))
        legs = [
            edge if free[i] else self._found[i] if i in self._found else self._search(i, *edge)
            for i, edge in enumerate(edges)
        ]
        return legs or [self._search(0, *self.waypoints[[0, 0]])]

    def corners(self, times: ArrayLike | None) -> tuple[Array, Array | None]:
        """The waypoints with the legs' corners between them, which share out each leg's time."""
        points = np.vstack([self.waypoints[:1], *(leg[1:] for leg in self.legs)])
        if times is None:
            return points, None
        t = as_times(times, len(self.waypoints), repeats=True)
        later = [t[:1]]
        for leg, (begin, end) in zip(self.legs, itertools.pairwise(t), strict=False):
            way = np.cumsum(np.sqrt(np.abs(np.diff(leg, axis=0)).max(axis=1)) + 1e-9)
            later.append(np.append(begin + (end - begin) * way[:-1] / way[-1], end))
        return points, np.concatenate(later)

    def _reach(self, i: int, previous: Array | None, target: Array, *, tool: bool) -> Array:
        """The joint positions for a target. In a scene, the search chooses among those for a pose."""
        robot, is_pose, in_scene = self._robot, np.shape(target) == (4, 4), self._clearance.scene is not None
        if not (is_pose or tool):
            raise InputError(
                f"Waypoint {i + 1} has {np.size(target)} values, but the robot has {robot.dof} free joints: "
                f"{', '.join(robot.joint_names)}."
            )
        if is_pose:
            require_rigid(f"Waypoint {i + 1}", target)
        elif self.cone and previous is not None and target.shape == (3,):  # it keeps its orientation
            target, is_pose = np.column_stack([robot.pose(previous)[:, :3], [*target, 1.0]]), True
        if (in_scene or self.cone) and is_pose and previous is not None:
            self._found[i - 1] = self._search(i - 1, previous, target)
            return self._found[i - 1][-1]
        found = solve_ik(robot, target, previous, seed=self._seed, clearance=self._clearance)
        if not found.success:
            raise InfeasibleError(f"Waypoint {i + 1} cannot be reached. {found.reason}")
        return found.q

    def _search(self, i: int, start: Array, goal: Array) -> Array:
        tilt = self.cone.tilt if self.cone else None
        try:
            return find_path(
                self._clearance, start, goal, tilt=tilt, seed=self._seed, time_limit=self._time_limit
            ).waypoints
        except NoPathError as error:
            leg = f"From waypoint {i + 1} to {i + 2} of {self._count}: " * (self._count > 2)
            raise InfeasibleError(f"{leg}{error}") from None
