"""Damaged files raise only our errors, and whatever loads is finite and can be saved."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from support import load_quietly, random_urdf

import armwright as aw
from armwright.formats.urdf.writer import write_urdf

HERE = Path(__file__).parent
EXTENSION = (
    '<a:extension xmlns:a="urn:armwright:description" version="1"><a:tip frame="l1"/>'
    '<a:gravity xyz="0 0 1"/><a:joint name="j1" jerk="3"/></a:extension></robot>'
)
SAMPLES = {
    "urdf": random_urdf(3, 4, mimic=True, drives=True).replace("</robot>", EXTENSION).encode(),
    "sdf": (HERE / "nested.sdf").read_bytes(),
    "xml": (HERE / "features.xml").read_bytes(),
    "toml": (Path(aw.__file__).parent / "formats/arms/panda.toml").read_bytes(),
}
ODD = [
    b"",
    b"0",
    b"-1",
    b"1e14",
    b"1e308",
    b"1e-320",
    b"nan",
    b"inf",
    b"-inf",
    b"true",
    b"[]",
    b"{}",
    b"9" * 400,
    b"world",
    b"\xff",
    b"\n",
]


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 3])):
        pattern = rng.choice(
            [
                rb"[-\d.e]*\d",
                rb"[-\d.e]*\d",
                rb"\w+",
                rb'(?<=")[^"<>=\n]*(?=")',
                rb"<[^<>]*/>",
                rb".*\n",
                rb".",
            ]
        )
        pieces = list(re.finditer(pattern, data))
        if pieces:
            piece = rng.choice(pieces)
            other = rng.choice([rng.choice(ODD), rng.choice(ODD), rng.choice(pieces)[0], piece[0] * 2, b""])
            data = data[: piece.start()] + other + data[piece.end() :]
    return data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("suffix", SAMPLES)
def test_damage_raises_only_our_errors(suffix, tmp_path, monkeypatch, rounds=250, seed=0):
    monkeypatch.chdir(tmp_path)
    rng, path, loaded = random.Random(seed), tmp_path / f"robot.{suffix}", 0
    for _ in range(rounds):
        path.write_bytes(damaged(SAMPLES[suffix], rng))
        try:
            robot = load_quietly(path)
        except aw.ArmwrightError:
            continue
        loaded += 1
        again = load_quietly(write_urdf(robot.description, ""))
        assert again.joint_names == robot.joint_names
        for body in robot.model.bodies:
            assert np.isfinite([*body.inertia.parameters, *body.placement.matrix().flat]).all()
    assert 0.05 * rounds < loaded < 0.95 * rounds
