"""Gymnasium's two interfaces to a `Task`."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from armwright.environments.task import Episodes, Options, Task, TaskName
from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.robot.loading import load
from armwright.robot.robot import Robot
from armwright.simulation.simulator_state import SimulatorState
from armwright.values import Array, as_whole

MOST_ENVIRONMENTS = 1_000_000
_LARGEST_OBSERVED = 1e9  # far beyond the speed at which a run has diverged

Info = dict[str, Any]


class _Arms:
    """What one arm and many have in common."""

    def _set_up(self, robot: Robot | PathLike, task: TaskName, options: dict[str, Any]) -> tuple[Box, Box]:
        """The spaces of one arm's observations and actions."""
        if (mode := options.pop("render_mode", None)) is not None:
            raise InputError(f"There is no render_mode {mode!r}. Show a list of state.q with armwright.view.")
        for name in options.keys() - (known := [field.name for field in fields(Options)]):
            raise unknown_name("option", name, known)
        self.robot = robot if isinstance(robot, Robot) else load(robot)
        self._task = Task(self.robot, task, Options(**options))
        self.simulator = self._task.simulator
        self._episodes: Episodes | None = None
        observations = Box(-_LARGEST_OBSERVED, _LARGEST_OBSERVED, (self._task.observation_size,))
        return observations, Box(-1.0, 1.0, (self.robot.dof,))

    @property
    def state(self) -> SimulatorState:
        """The simulator's, now."""
        return self._started().state

    @property
    def target(self) -> Array:
        """Where the frame should be now, in the world."""
        return self._started().target[..., 0, :]

    def _started(self) -> Episodes:
        if self._episodes is None:
            raise gymnasium.error.ResetNeeded("Call reset first.")
        return self._episodes


class ArmEnv(_Arms, gymnasium.Env[Array, Array]):
    """One arm, whose tip must reach a target or track a moving one. `options` are those of `Options`."""

    def __init__(self, robot: Robot | PathLike = "ur5e", task: TaskName = "reach", **options: Any) -> None:
        self.observation_space, self.action_space = self._set_up(robot, task, options)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        if options:
            raise InputError(f"reset takes no options, but got {', '.join(map(repr, options))}.")
        super().reset(seed=seed)
        self._episodes = self._task.start(self.np_random, ())
        observation, distance = self._task.observe(self._episodes)
        return observation, {"distance": distance, "diverged": False}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        self._episodes, action = self._task.advance(self._started(), action)
        observation, distance = self._task.observe(self._episodes)
        reward, terminated, truncated = self._task.judge(self._episodes, action, distance)
        info = {"distance": distance, "diverged": bool(self.state.diverged)}
        return observation, float(reward), bool(terminated), bool(truncated), info


class ArmVectorEnv(_Arms, VectorEnv[Array, Array, Array]):
    """`num_envs` of `ArmEnv`, as one batch of the simulator."""

    def __init__(
        self,
        robot: Robot | PathLike = "ur5e",
        task: TaskName = "reach",
        *,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self.num_envs = as_whole("num_envs", num_envs, 1, MOST_ENVIRONMENTS)
        if autoreset_mode not in [*AutoresetMode, *(modes := [mode.value for mode in AutoresetMode])]:
            raise unknown_name("autoreset_mode", str(autoreset_mode), modes)
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = self._set_up(robot, task, options)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """`options={"reset_mask": mask}` resets only some rows."""
        for name in (options or {}).keys() - {"reset_mask"}:
            raise unknown_name("reset option", name, ["reset_mask"])
        super().reset(seed=seed)
        if (mask := (options or {}).get("reset_mask")) is None:
            self._episodes = self._task.start(self.np_random, (self.num_envs,))
            self._ended[:] = False
        elif (mask := np.asarray(mask)).shape != self._ended.shape or mask.dtype != bool:
            raise InputError(f"reset_mask must be {self.num_envs} of True or False.")
        else:
            self._restart(mask)
        return self._observed()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        self._episodes, actions = self._task.advance(self._started(), actions)
        stale = self._ended.copy() if self._mode is AutoresetMode.NEXT_STEP else np.zeros_like(self._ended)
        if stale.any():
            self._restart(stale)
        observations, info = self._observed()
        rewards, terminated, truncated = self._task.judge(self._started(), actions, info["distance"])
        rewards[stale], terminated[stale] = 0.0, False
        self._ended = ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            final = np.full(self.num_envs, None)
            final[ended] = np.fromiter(observations[ended], dtype=object)
            last = {"final_obs": final, "_final_obs": ended, "final_info": info, "_final_info": ended}
            self._restart(ended)
            observations, info = self._observed()
            info |= last
        return observations, rewards, terminated, truncated, info

    def _restart(self, rows: Array) -> None:
        self._episodes = self._task.start(self.np_random, (self.num_envs,), self._started(), rows)
        self._ended = self._ended & ~rows

    def _observed(self) -> tuple[Array, Info]:
        observations, distance = self._task.observe(self._started())
        everywhere = np.ones(self.num_envs, dtype=bool)
        info = {"distance": distance, "diverged": self.state.diverged}
        return observations, info | {f"_{name}": everywhere for name in info}
