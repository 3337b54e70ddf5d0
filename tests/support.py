"""What many tests share: real robots, random trees, and Pinocchio as the independent reference."""

import contextlib
import json
import warnings
import xml.etree.ElementTree as ET
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import armwright as aw
from armwright.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"
ROBOTS = SHARED / "robots"
needs_shared = pytest.mark.skipif(not ROBOTS.is_dir(), reason="the folder ../shared is absent")

URDF_PATHS = {path.parent.name: path for path in sorted(ROBOTS.glob("*/*.urdf"))}
# For pytest.mark.parametrize; it skips with a reason where there are none.
URDFS = [pytest.param(path, id=name) for name, path in URDF_PATHS.items()] or [
    pytest.param(None, marks=needs_shared, id="shared")
]
WITHOUT_INERTIAS = {"kuka_kr6_r900", "fanuc_m900ib"}


class _Pinocchio:
    """Skips a test on first use where Pinocchio has no build, as on the newest Python."""

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest probes every global
            raise AttributeError(name)
        return getattr(pytest.importorskip("pinocchio"), name)


pin = _Pinocchio()


def load_quietly(source, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", aw.ArmwrightWarning)
        return aw.load(source, **options)


def assert_close(actual, expected, tolerance=1e-9):
    """Equal relative to the largest finite entry, in the same shape."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    scale = max(np.abs(expected[np.isfinite(expected)]).max(initial=0.0), 1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


@contextlib.contextmanager
def compiling_nothing():
    with mock.patch("armwright.backends.kernel.Kernel", side_effect=AssertionError("This compiled code.")):
        yield


def run_json(capsys, *arguments):
    """The parsed output of a command that must succeed."""
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def random_urdf(seed, joints=6, chain=False, mimic=False, drives=False, kinds=None):
    """The text of a URDF with links l0..ln, random joints, axes and inertials, and a last frame `tip`."""
    rng = np.random.default_rng(seed)
    kinds = kinds or ["revolute", "revolute", "continuous", "prismatic", "fixed"]

    def numbers(values):
        return " ".join(repr(float(value)) for value in values)

    def origin(size):
        return (
            f'<origin xyz="{numbers(rng.uniform(-size, size, 3))}" rpy="{numbers(rng.uniform(-3, 3, 3))}"/>'
        )

    parts, moving = ['<robot name="random"><link name="l0"/>'], []
    for i in range(1, joints + 1):
        a, b, c = rng.uniform(0.002, 0.02, 3)
        parts.append(
            f'<link name="l{i}"><inertial>{origin(0.1)}<mass value="{rng.uniform(0.5, 3)}"/>'
            f'<inertia ixx="{b + c}" iyy="{a + c}" izz="{a + b}" ixy="0.001" ixz="-0.0005" iyz="0.0002"/>'
            "</inertial></link>"
        )
        kind = kinds[0] if i == 1 else rng.choice(kinds)
        axis = rng.normal(size=3) if rng.random() < 0.5 else np.eye(3)[rng.integers(3)] * rng.choice([-1, 1])
        extra = ""
        if kind != "fixed":
            if mimic and moving and rng.random() < 0.35:
                leader = rng.choice(moving)
                extra += f'<mimic joint="{leader}" multiplier="{rng.uniform(-2, 2)}" offset="0.1"/>'
            if drives:
                extra += f'<dynamics damping="{rng.uniform(0, 2)}" friction="{rng.uniform(0, 1)}"/>'
            moving.append(f"j{i}")
        parent = i - 1 if chain else rng.integers(max(0, i - 3), i)
        parts.append(
            f'<joint name="j{i}" type="{kind}"><parent link="l{parent}"/><child link="l{i}"/>{origin(0.3)}'
            f'<axis xyz="{numbers(axis)}"/><limit lower="-2.5" upper="2.5" effort="0" velocity="0"/>'
            f"{extra}</joint>"
        )
    parts.append(
        f'<link name="tip"/><joint name="mount" type="fixed"><parent link="l{joints}"/><child link="tip"/>'
        f"{origin(0.1)}</joint></robot>"
    )
    return "\n".join(parts)


class Reference:
    """Pinocchio's model of a URDF (path or text), seen through the free joints `joint_names`.

    Mimic joints and drives are read from the XML here, and any other joint is held at its lower limit.
    Pinocchio's velocities are `coupling @ qd`.
    """

    def __init__(self, urdf, joint_names):
        text = urdf.read_text(encoding="utf-8") if isinstance(urdf, Path) else urdf
        self.model = pin.buildModelFromXML(text)
        self.data = self.model.createData()
        joints = {joint.get("name"): joint for joint in ET.fromstring(text).findall("joint")}

        def rule(name):
            if name in joint_names:
                return np.eye(len(joint_names))[joint_names.index(name)], 0.0
            if (mimic := joints[name].find("mimic")) is None:
                return np.zeros(len(joint_names)), float(joints[name].find("limit").get("lower"))
            row, offset = rule(mimic.get("joint"))
            multiplier = float(mimic.get("multiplier", 1))
            return multiplier * row, multiplier * offset + float(mimic.get("offset", 0))

        self.coupling, self.offset = map(np.array, zip(*map(rule, self.model.names[1:]), strict=True))

    def configuration(self, q):
        """Pinocchio's, in which a continuous joint is a cosine and a sine."""
        positions = self.coupling @ q + self.offset
        pairs = zip(self.model.joints[1:], positions, strict=True)
        return np.concatenate([[np.cos(x), np.sin(x)] if joint.nq == 2 else [x] for joint, x in pairs])

    def frame_id(self, frame):
        return self.model.getFrameId(frame, pin.FrameType.BODY)

    def pose(self, q, frame):
        pin.framesForwardKinematics(self.model, self.data, self.configuration(q))
        return self.data.oMf[self.frame_id(frame)].homogeneous

    def jacobian(self, q, frame, axes="world"):
        convention = pin.LOCAL if axes == "local" else pin.LOCAL_WORLD_ALIGNED
        data = self.model.createData()
        full = pin.computeFrameJacobian(
            self.model, data, self.configuration(q), self.frame_id(frame), convention
        )
        return full.reshape(6, -1) @ self.coupling

    def mass_matrix(self, q):
        """Of the rigid bodies."""
        upper = np.triu(pin.crba(self.model, self.data, self.configuration(q)))
        return self.coupling.T @ (upper + np.triu(upper, 1).T) @ self.coupling

    def inverse_dynamics(self, q, qd, qdd):
        """Of the rigid bodies."""
        G = self.coupling
        return G.T @ pin.rnea(self.model, self.data, self.configuration(q), G @ qd, G @ qdd)

    def forward_dynamics(self, q, qd, tau):
        """Of the rigid bodies."""
        return np.linalg.solve(self.mass_matrix(q), tau - self.inverse_dynamics(q, qd, 0 * qd))

    def friction(self, qd):
        v = self.coupling @ qd
        return self.coupling.T @ (self.model.damping * v + self.model.friction * np.sign(v))
