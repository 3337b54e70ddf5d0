"""The one form of a remark about a description, a trajectory, a fit or a study."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Protocol

from armwright.errors import ArmwrightWarning

Severity = Literal["error", "warning", "note"]


class Part(Protocol):
    """A link, a joint or a robot."""

    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...


@dataclass(frozen=True)
class Finding:
    """One thing that the user should know."""

    severity: Severity  # an error makes results wrong; a warning may; a note is for the record
    code: str  # the kind of finding, such as "inertia"
    subject: str  # the name of the link, joint or robot
    message: str

    @staticmethod
    def on(part: Part, severity: Severity, code: str, predicate: str) -> Finding:
        """A finding whose message starts with the part's label."""
        return Finding(severity, code, part.name, f"{part.label} {predicate}")

    def __str__(self) -> str:
        return f"{self.severity} [{self.code}] {self.message}"


def messages(findings: Iterable[Finding], *severities: Severity) -> tuple[str, ...]:
    """Of the findings of these severities."""
    return tuple(finding.message for finding in findings if finding.severity in severities)


def warn_of(findings: Iterable[Finding]) -> None:
    """Warn of errors and warnings, on behalf of the caller's caller, who is the user."""
    for message in messages(findings, "error", "warning"):
        warnings.warn(message, ArmwrightWarning, stacklevel=3)
