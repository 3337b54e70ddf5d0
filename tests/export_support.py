"""What the tests of exports share: an arm with awkward names, and generated C called from Python."""

import ctypes
from xml.sax.saxutils import quoteattr

import numpy as np
from c_support import library, pointer

import armwright as aw

ROBOT_NAME = 'my "arm" */ --> </description> ${HOME} {{ 7*7 }}\n#error 로봇 ??/\\'
JOINT_NAMES = ("left/'shoulder' \"1\" */ /*\n#error\\", "어깨: [2] # %s%n ${X} <&> \u2028\u202e 🦾", "1e3")


def odd_arm():
    """A revolute, a prismatic and a continuous joint."""
    kinds = [
        ("revolute", "0 1 0", -2, 2, 80),
        ("prismatic", "1 0 0", 0, 0.4, 200),
        ("continuous", "0 1 0", 0, 0, 20),
    ]
    parts = [f'<robot name={quoteattr(ROBOT_NAME)}><link name="l0"/>']
    for i, (name, (kind, axis, lower, upper, effort)) in enumerate(zip(JOINT_NAMES, kinds, strict=True)):
        parts.append(
            f'<link name="l{i + 1}"><inertial><origin xyz="0.1 0 0.02"/><mass value="{3 - i}"/>'
            '<inertia ixx="0.02" iyy="0.03" izz="0.03" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name={quoteattr(name)} type="{kind}"><parent link="l{i}"/><child link="l{i + 1}"/>'
            f'<origin xyz="0.2 0 0"/><axis xyz="{axis}"/>'
            f'<limit lower="{lower}" upper="{upper}" effort="{effort}" velocity="3"/></joint>'
        )
    return aw.load("".join(parts) + "</robot>")


class Exported:
    """The files that `export_c` wrote into a folder under the name ctl, compiled."""

    def __init__(self, folder, dof, dtype=np.float64):
        self.c, self.dof, self.dtype = library(folder / "ctl.c"), dof, dtype
        self.c.ctl_joint_name.restype = self.c.ctl_status_text.restype = ctypes.c_char_p
        self.state = np.zeros(4096)  # room for any ctl_state; the gains come first

    def call(self, name, *arrays):
        return getattr(self.c, f"ctl_{name}")(*map(pointer, arrays))

    def init(self):
        self.call("init", self.state)
        return self

    def step(self, q, qd, q_ref, qd_ref, qdd_ref, dt=1e-3, wrench=None, *extras):
        """The status in words, and the torques."""
        arrays = q, qd, q_ref, qd_ref, qdd_ref, wrench, *extras
        given = [None if x is None else np.array(x, self.dtype) for x in arrays]
        tau, seconds = np.full(self.dof, np.nan, self.dtype), np.ctypeslib.as_ctypes_type(self.dtype)(dt)
        pointers = list(map(pointer, given))
        status = self.c.ctl_step(pointer(self.state), *pointers[:5], seconds, pointer(tau), *pointers[5:])
        return self.c.ctl_status_text(status).decode(), tau
