"""The arms that the dynamics benchmarks use, as each library loads them."""

import copy
import tempfile
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import dynibo
import mujoco
import pinocchio as pin

import armwright as aw
from benchmarks.harness import urdf

ARMS = {  # folder: tip, and joints to weld
    "ur5e": ("tool0", ()),
    "xarm6": ("link_eef", ()),
    "xarm7": ("link_eef", ()),
    "panda": ("panda_hand_tcp", ("panda_finger_joint1", "panda_finger_joint2")),
    "iiwa14": ("iiwa_link_ee", ()),
    "kinova_gen3": ("end_effector_link", ()),
    "unitree_g1": ("left_rubber_hand", ()),
}


@dataclass
class Arm:
    urdf: str  # the text that all were given
    robot: aw.Robot  # with its drives
    pinocchio: pin.Model
    mujoco: mujoco.MjModel  # RK4
    dynibo: dynibo.Robot


def without_constraints(model):
    """MuJoCo at its fastest: no limits, dry friction or contacts."""
    bare = copy.copy(model)
    bare.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    return bare


def load_arm(folder):
    """Every library gets the same text: no geometry, and continuous joints as plain revolute ones."""
    tip, welded = ARMS[folder]
    root = ET.parse(urdf(folder)).getroot()
    for parent in [root, *root.findall("link")]:
        for child in list(parent):
            if child.tag not in ("link", "joint", "inertial"):
                parent.remove(child)
    for joint in root.findall("joint"):
        if joint.get("name") in welded:
            joint.set("type", "fixed")
            for mimic in joint.findall("mimic"):
                joint.remove(mimic)
        elif joint.get("type") == "continuous":
            joint.set("type", "revolute")
            joint.find("limit").attrib.update(lower="-7", upper="7")
    text = ET.tostring(root, encoding="unicode")

    model = mujoco.MjModel.from_xml_string(text)
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    model.opt.timestep = 1e-3
    model.dof_damping = 0  # its RK4 diverges on the xArm6's; the work of a step is the same without
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "arm.urdf")
        path.write_text(text, encoding="utf-8")
        return Arm(text, aw.load(path, tip=tip), pin.buildModelFromXML(text), model, dynibo.Robot(str(path)))
