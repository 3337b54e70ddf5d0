"""Both sides of each row in the call-for-call tables give the same result."""

import re
from pathlib import Path

import numpy as np
import pytest
import support

import armwright as aw

PAGE = (Path(__file__).parents[1] / "docs" / "coming-from.md").read_text("utf-8")
TABLES = dict(re.findall(r"^\| ([\w ]+) \| Same result \|\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE))
q, q1, qd, qdd, tau, wrench = np.random.default_rng(0).uniform(-1, 1, (6, 6))


def check_rows(peer, **names):
    names.update(np=np, aw=aw, q=q, q1=q1, qd=qd, qdd=qdd, tau=tau, wrench=wrench)
    for row in TABLES[peer].splitlines():
        theirs, ours = re.fullmatch(r"\| `(.*)` \| `(.*)` \|", row).groups()
        steps, _, result = theirs.rpartition("; ")
        exec(steps, names)
        np.testing.assert_allclose(eval(ours, names), eval(result, names), 1e-8, 1e-8, err_msg=row)


def test_pinocchio():
    pin = pytest.importorskip("pinocchio")
    text = support.random_urdf(0, chain=True, drives=True, kinds=["revolute"])
    model = pin.buildModelFromXML(text)
    check_rows(
        "Pinocchio",
        robot=aw.load(text).rigid(),
        pin=pin,
        model=model,
        data=model.createData(),
        frame="tip",
        i=model.getFrameId("tip"),
        ALIGNED=pin.LOCAL_WORLD_ALIGNED,
    )


def test_mujoco(tmp_path):
    mujoco = pytest.importorskip("mujoco")
    path = tmp_path / "arm.xml"
    aw.save(aw.load("ur5e").with_drives(damping=0.5, rotor_inertia=0.1), path)
    m = mujoco.MjModel.from_xml_path(str(path))
    d = mujoco.MjData(m)
    d.qpos, d.qvel, d.qfrc_applied = q, qd, tau
    mujoco.mj_forward(m, d)
    outputs = {"J": np.zeros((6, 6)), "M": np.zeros((6, 6)), "v": np.zeros(6)}
    frame = "wrist_3"
    check_rows(
        "MuJoCo", robot=aw.load(path), mujoco=mujoco, m=m, d=d, frame=frame, i=m.body(frame).id, **outputs
    )


def test_robotics_toolbox(tmp_path):
    rtb = pytest.importorskip("roboticstoolbox")
    arm = rtb.models.DH.Puma560()
    for link in arm.links:
        link.Tc = [0, 0]
    rows = [
        f"[[joint]]\na = {link.a}\nd = {link.d}\nalpha = {link.alpha}\nmass = {link.m}\n"
        f"com = {link.r.tolist()}\ninertia = {np.diag(link.I).tolist()}\n"
        f"rotor_inertia = {link.G**2 * link.Jm}\ndamping = {link.G**2 * link.B}\n"
        for link in arm.links
    ]
    path = tmp_path / "arm.toml"
    path.write_text("\n".join(['version = 1\nconvention = "standard"', *rows]))
    check_rows("Robotics Toolbox", robot=support.load_quietly(path), rtb=rtb, arm=arm, t=np.linspace(0, 2, 9))
