"""What was measured on an arm: times, positions, and torques or goals, on the joint side and in SI units."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from armwright.errors import InputError
from armwright.findings import Finding
from armwright.values import Array, as_finite, set_fields

SIGNALS = ("q", "tau", "qd", "q_motor", "temperature")
COMMANDS = ("goal", "gain", "enabled")  # what a servo was told


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """One row a sample, and one column a joint. The clock may be uneven, repeat a stamp, jump or restart."""

    t: Array  # s
    q: Array
    tau: Array = field(default_factory=lambda: np.zeros(0))  # no columns, if the log has goals instead
    _: KW_ONLY
    qd: Array | None = None  # as measured
    q_motor: Array | None = None  # the motors' own encoders, as joint positions, where `q` is the links'
    temperature: Array | None = None  # of the drives, in °C or K: one column, or one a joint
    starts: Sequence[int] = ()  # rows at which another run begins
    transmission: Array | None = None  # with which motor-side columns were converted
    source: str = "The log"
    files: tuple[str, ...] = ()  # that it was read from
    joint_names: Sequence[str] = ()  # of the columns; needed only where they are not all of the robot's
    held: Mapping[str, float] = field(default_factory=dict)  # where a fit locks the joints that it lacks
    left_out: Mapping[str, int] = field(default_factory=dict)  # the file's rows that it lacks, by the reason
    findings: tuple[Finding, ...] = ()  # from reading it
    goal: Array | None = None  # the positions sent to the servos, each in force until the next
    gain: Array | None = None  # the firmware's proportional gain, in its own unit, where that varies
    enabled: Array | None = None  # 0 while the torque is off, and else 1

    def __post_init__(self) -> None:
        t = as_finite("t", self.t)
        given = {name: x for name in (*SIGNALS, *COMMANDS) if (x := getattr(self, name)) is not None}
        if "goal" in given and not np.size(given.get("tau", ())):
            given.pop("tau", None)
            set_fields(self, {"tau": np.zeros((t.size, 0))})
        if "enabled" in given and np.asarray(given["enabled"]).dtype == bool:
            given["enabled"] = np.asarray(given["enabled"], float)
        signals = {name: as_finite(name, x) for name, x in given.items()}
        q = signals.get("q", np.zeros(0))
        if t.ndim != 1 or q.ndim != 2 or len(q) != len(t) or not {"tau", "goal"} & signals.keys():
            raise InputError(
                f"A log needs t of shape (samples,), and q and tau (or goal) of shape (samples, joints), "
                f"but t is {t.shape} and q is {q.shape}."
            )
        for name in "gain", "enabled", "temperature":  # one column serves all joints
            if name in signals and signals[name].shape in (t.shape, (len(t), 1)):
                signals[name] = signals[name].reshape(-1, 1) + np.zeros(q.shape)
        if "enabled" in signals and not np.isin(signals["enabled"], (0, 1)).all():
            raise InputError(f"{self.source}: enabled must be 1, or 0 while the torque is off.")
        if "gain" in signals and ((signals["gain"] < 0).any() or not signals["gain"].any(axis=0).all()):
            raise InputError(f"{self.source}: a servo's gain must not be negative, nor 0 throughout.")
        for name, x in signals.items():
            if x.shape != q.shape:
                raise InputError(f"{name} must have the shape of q, {q.shape}, not {x.shape}.")
        if len(names := tuple(self.joint_names)) not in (0, q.shape[1]):
            raise InputError(f"The log has {q.shape[1]} joints, but {len(names)} joint_names.")
        set_fields(self, {**signals, "t": t, "starts": tuple(map(int, self.starts)), "joint_names": names})
        set_fields(self, {"held": dict(self.held), "left_out": dict(self.left_out)})

    @staticmethod
    def join(logs: Sequence[Log]) -> Log:
        """Several runs as one log. It has the signals that all of them have."""
        if not logs or not all(isinstance(log, Log) for log in logs):
            raise InputError("Expected a Log, or a list of them. To read a file, use armwright.read_log.")
        if len(logs) == 1:
            return logs[0]
        if len({log.q.shape[1] for log in logs}) > 1:
            raise InputError("These logs have different numbers of joints.")
        if len({log.joint_names for log in logs if log.held}) > 1:
            raise InputError("These logs are of different joints. Fit each arm to its own.")
        if len({log.tau.shape[1] for log in logs}) > 1:
            raise InputError("Some of these logs have torques, and some only goals. Fit them apart.")
        if len({log.gain is None for log in logs}) > 1:
            raise InputError("Some of these logs state the servo's gain. Give it in all of them, or in none.")
        if any(log.enabled is not None for log in logs):
            logs = [replace(x, enabled=np.ones(x.q.shape)) if x.enabled is None else x for x in logs]
        names = "t", *SIGNALS, *COMMANDS
        shared = [name for name in names if all(getattr(log, name) is not None for log in logs)]
        firsts = np.cumsum([0, *(len(log.t) for log in logs[:-1])])
        return Log(
            **{name: np.concatenate([getattr(log, name) for log in logs]) for name in shared},
            starts=[first + row for first, log in zip(firsts, logs, strict=True) for row in (0, *log.starts)],
            transmission=logs[0].transmission,
            source=", ".join(log.source for log in logs),
            files=tuple(file for log in logs for file in log.files),
            joint_names=logs[0].joint_names,
            held=logs[0].held,
            left_out=sum((Counter(log.left_out) for log in logs), Counter[str]()),
            findings=tuple(
                dict.fromkeys(x for log in logs for x in log.findings if x.code != "held" or log is logs[0])
            ),
        )

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in (*SIGNALS, *COMMANDS))
        signals = ", ".join(name for name, x in values if x is not None and x.shape[1])
        return f"<Log of {len(self.t):,} samples of {self.q.shape[1]} joints: {signals}>"
