"""Loading a URDF, beside Pinocchio and MuJoCo, and how that grows with its links."""

import re

import mujoco
import numpy as np
import pinocchio as pin

import armwright as aw
from benchmarks.harness import Row, race, urdf


def tree(links):
    """Chains of 30 revolute joints on one base, since MuJoCo refuses very deep nesting."""
    parts = ['<robot name="tree"><link name="l0"/>']
    for i in range(1, links + 1):
        parts.append(
            f'<link name="l{i}"><inertial><origin xyz="0.1 0 0" rpy="0.1 0.2 0.3"/><mass value="1"/>'
            '<inertia ixx="0.02" ixy="0" ixz="0" iyy="0.03" iyz="0" izz="0.04"/></inertial></link>'
            f'<joint name="j{i}" type="revolute"><parent link="l{0 if i % 30 == 1 else i - 1}"/>'
            f'<child link="l{i}"/><origin xyz="0.2 0 0" rpy="1 0 0"/><axis xyz="0 0 1"/>'
            '<limit lower="-2" upper="2" effort="30" velocity="3"/></joint>'
        )
    return "\n".join([*parts, "</robot>"])


def beside_peers(case, text):
    """MuJoCo would open the meshes, so it alone gets the file without its shapes."""
    bare = re.sub(r"<(visual|collision)\b.*?</\1>", "", text, flags=re.DOTALL)
    statements = ["aw.load(text)", "pin.buildModelFromXML(text)", "mujoco.MjModel.from_xml_string(bare)"]
    ours, *peers = race(statements, {"aw": aw, "pin": pin, "mujoco": mujoco, "text": text, "bare": bare})
    mass = aw.load(text).parameters[: 10 * (theirs := pin.buildModelFromXML(text)).nv : 10].sum()
    model = mujoco.MjModel.from_xml_string(bare)
    moving = pin.computeTotalMass(theirs), model.body_mass[model.body_weldid > 0].sum()
    np.testing.assert_allclose(moving, mass)
    return [Row(case, ours, peer, time) for peer, time in zip(("Pinocchio", "MuJoCo"), peers, strict=True)]


def run():
    for name in "kinova_gen3", "iiwa14", "panda":
        (seconds,) = race(["aw.load(path)"], {"aw": aw, "path": urdf(name)})
        yield Row(f"{name}: load from its file", seconds, target=0.01)
    yield from beside_peers("panda: load from text", urdf("panda").read_text(encoding="utf-8"))
    per_link = {}
    for links in 30, 300:
        rows = beside_peers(f"{links} links: load", tree(links))
        per_link[links] = rows[0].ours / links
        yield from rows
    per_link[3000] = race(["aw.load(text)"], {"aw": aw, "text": tree(3000)})[0] / 3000
    for links in 300, 3000:
        yield Row(
            f"time a link at {links} links, over that at 30",
            per_link[links] / per_link[30],
            target=2,
            unit="x",
        )
