"""What was measured on an arm: times, positions and torques, on the joint side and in SI units."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.findings import Finding
from armwright.values import Array, as_finite, set_fields

SIGNALS = ("q", "tau", "qd", "q_motor")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """One row a sample, and one column a joint. The clock may be uneven, repeat a stamp, jump or restart."""

    t: Array  # s
    q: Array
    tau: Array
    _: KW_ONLY
    qd: Array | None = None  # as measured
    q_motor: Array | None = None  # the motors' own encoders, as joint positions, where `q` is the links'
    starts: Sequence[int] = ()  # rows at which another run begins
    transmission: Array | None = None  # with which motor-side columns were converted
    source: str = "The log"
    files: tuple[str, ...] = ()  # that it was read from
    joint_names: Sequence[str] = ()  # of the columns; needed only where they are not all of the robot's
    held: Mapping[str, float] = field(default_factory=dict)  # where a fit locks the joints that it lacks
    left_out: Mapping[str, int] = field(default_factory=dict)  # the file's rows that it lacks, by the reason
    findings: tuple[Finding, ...] = ()  # from reading it

    def __post_init__(self) -> None:
        t = as_finite("t", self.t)
        signals = {name: as_finite(name, x) for name in SIGNALS if (x := getattr(self, name)) is not None}
        q = signals.get("q", np.zeros(0))
        if t.ndim != 1 or q.ndim != 2 or len(q) != len(t) or "tau" not in signals:
            raise InputError(
                f"A log needs t of shape (samples,), and q and tau of shape (samples, joints), "
                f"but t is {t.shape} and q is {q.shape}."
            )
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
        shared = [name for name in ("t", *SIGNALS) if all(getattr(log, name) is not None for log in logs)]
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
        signals = ", ".join(name for name in SIGNALS if getattr(self, name) is not None)
        return f"<Log of {len(self.t):,} samples of {self.q.shape[1]} joints: {signals}>"
