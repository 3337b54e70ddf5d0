"""The state of a `Simulator`: what users see of it, what it hides, and its file."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import State
from armwright.errors import InputError
from armwright.files import PathLike, write_bytes
from armwright.foreign import on_host
from armwright.simulation.plant import PlantState
from armwright.simulation.sampled_plant import Commands, SampledState, Sensors
from armwright.tables.text import check_size
from armwright.trace import Scalar
from armwright.values import Array, as_finite

_FORMAT, _VERSION = "armwright simulator state", 1


@dataclass(frozen=True, eq=False, slots=True)
class SimulatorState:
    """All that a run's future depends on. Its arrays are NumPy's, PyTorch's or JAX's, batch axes first."""

    q: Any  # of the links
    qd: Any
    hidden: Any  # rotors, friction, stops, readings, noise, commands on their way, and the run's own numbers

    @property
    def t(self) -> Any:
        """Seconds since the reset."""
        return self.hidden[..., 0][()]

    @property
    def diverged(self) -> Any:
        """With `on_divergence="mark"`, whether the run has run away. It then stands still until a reset."""
        return self.hidden[..., 1] > 0

    @property
    def tau(self) -> Any:
        """What the motors gave, within their limits, as a mean over the last period."""
        return self._joints(0)

    @property
    def measured(self) -> State:
        """What the encoders read now."""
        return State(self._joints(1), self._joints(2))

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        """Its three fields."""
        return self.q, self.qd, self.hidden

    def take(self, index: Any) -> SimulatorState:
        """Some rows of a batch, by any index of its axes. A row that is taken twice branches."""
        if self.q.ndim == 1:
            raise InputError("This state has no batch axes. To branch it, step it with a batch of actions.")
        return SimulatorState(*(x[index] for x in self.arrays))

    def _joints(self, block: int) -> Any:
        dof = self.q.shape[-1]
        return self.hidden[..., 2 + block * dof : 2 + (block + 1) * dof]


FIELDS = tuple(field.name for field in fields(SimulatorState))


class Hidden(NamedTuple):
    """`SimulatorState.hidden`, in order. A change here needs a new version of the file.

    The run's constants follow it: its start, and any parameters and servo of its own.
    """

    t: Scalar
    diverged: Scalar
    tau: Array
    sensors: Sensors
    steps: Scalar
    arm: PlantState  # without the links' positions and velocities
    commands: Commands
    goal: Array  # a servo's last

    @staticmethod
    def of(state: SampledState, dt: Scalar, tau: Array, goal: Array) -> Hidden:
        arm, dof = state.arm, len(tau)
        arm = replace(arm, position=arm.position[dof:], velocity=arm.velocity[dof:])
        goal = goal if state.commands.queue.shape[1] > 1 else goal[:0]
        return Hidden(state.steps * dt, 0.0, tau, state.sensors, state.steps, arm, state.commands, goal)

    def sampled_state(self, q: Array, qd: Array) -> SampledState:
        position, velocity = np.concatenate([q, self.arm.position]), np.concatenate([qd, self.arm.velocity])
        arm = replace(self.arm, position=position, velocity=velocity)
        return SampledState(self.steps, arm, self.sensors, self.commands)


def write_state(path: PathLike, state: SimulatorState, signature: dict[str, Any]) -> None:
    header = json.dumps({"format": _FORMAT, "version": _VERSION, "simulator": signature})
    arrays: dict[str, Any] = {
        name: as_finite(name, on_host(x)) for name, x in zip(FIELDS, state.arrays, strict=True)
    }
    np.savez(buffer := io.BytesIO(), header=header, **arrays)
    write_bytes(path, buffer.getvalue())


def read_state(path: PathLike, signature: dict[str, Any]) -> SimulatorState:
    try:
        with zipfile.ZipFile(path) as packed:
            check_size(path, sum(entry.file_size for entry in packed.infolist()))
        with np.load(path) as archive:
            header = json.loads(str(archive["header"]))
            if (header["format"], header["version"]) != (_FORMAT, _VERSION):
                found = f"version {header['version']} of an {header['format']}"
                raise InputError(f"{path} is {found}. This release reads version {_VERSION} of an {_FORMAT}.")
            for name, ours in signature.items():
                if (theirs := header["simulator"][name]) != ours:
                    raise InputError(f"{path} is of another simulator: its {name} is {theirs}, not {ours}.")
            arrays = (as_finite(f"{name} in {path}", archive[name]) for name in FIELDS)
            return SimulatorState(*map(np.atleast_1d, arrays))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or is not a state that a Simulator saved.") from None
