"""The result of a simulation."""

from dataclasses import dataclass

from armwright.trace import Array


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Signals have the axes (batch..., time, joint), and summaries (batch..., joint)."""

    joint_names: tuple[str, ...]
    t: Array  # s, from 0 to the duration, inclusive
    q: Array
    qd: Array
    tau: Array  # applied from each time to the next, within the plant's limits
    q_ref: Array
    rms_error: Array
    peak_error: Array
    peak_torque: Array
    saturation: Array  # the share of steps in which the controller asked for more than the torque limit

    @property
    def error(self) -> Array:
        """q_ref - q."""
        return self.q_ref - self.q

    def __repr__(self) -> str:
        batch = f", batch {self.q.shape[:-2]}" if self.q.ndim > 2 else ""
        return f"<Run of {self.t[-1]:g} s in {len(self.t) - 1} steps, {len(self.joint_names)} joints{batch}>"
