"""The examples reach what they set out to."""

import runpy
from pathlib import Path

import pytest

pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_payload_is_found():
    names = runpy.run_path(str(EXAMPLES / "fit_payload.py"))
    assert names["mass"].item() == pytest.approx(1.5, abs=0.005)
    assert names["com"].tolist() == pytest.approx([0.02, -0.03, 0.08], abs=0.001)


def test_the_policy_reaches_its_goals():
    names = runpy.run_path(str(EXAMPLES / "tool_velocity_policy.py"))
    assert names["before"] > 0.1 and names["after"] < 0.01
