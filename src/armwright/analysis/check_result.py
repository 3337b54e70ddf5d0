"""What `check` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from armwright.errors import listed
from armwright.findings import Finding as Finding
from armwright.findings import Severity as Severity


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. Printed, it says each finding and counts them."""

    findings: tuple[Finding, ...]  # the gravest first

    @staticmethod
    def of(findings: Iterable[Finding]) -> CheckResult:
        """The findings, sorted with the gravest first."""
        return CheckResult(
            tuple(sorted(findings, key=lambda found: get_args(Severity).index(found.severity)))
        )

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not self.count("error")

    def count(self, severity: Severity) -> int:
        """The number of findings that are an "error", a "warning" or a "note"."""
        return sum(finding.severity == severity for finding in self.findings)

    def __str__(self) -> str:
        counts = {severity: self.count(severity) for severity in get_args(Severity)}
        summary = ", ".join(f"{n} {severity}{'s' * (n != 1)}" for severity, n in counts.items())
        alike: dict[tuple[str, str], list[Finding]] = {}
        for finding in self.findings:  # the same words about other links or joints are said once
            alike.setdefault(
                (finding.severity, finding.message.split(repr(finding.subject), 1)[-1]), []
            ).append(finding)
        lines = [
            f"{first} Likewise {listed([finding.subject for finding in rest])}." if rest else str(first)
            for first, *rest in alike.values()
        ]
        return "\n".join([*lines, f"{summary}."])
