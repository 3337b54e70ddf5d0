"""The loops that <connect> and <weld> equalities close."""

from collections.abc import Iterator, Sequence

import numpy as np

from armwright.errors import listed
from armwright.formats.mjcf.source import MjcfFile
from armwright.model.description import Loop
from armwright.model.loops import WELD
from armwright.spatial import Transform
from armwright.spatial.rotations import rotation_quaternion


def read_loops(mjcf: MjcfFile, bodies: Sequence[str], joints: Sequence[str]) -> Iterator[Loop]:
    """`bodies` and `joints` are their names, by index."""
    if not mjcf.closures:
        return
    model, mujoco = mjcf.model, mjcf.mujoco
    rest = dict(zip(joints, model.qpos0[model.jnt_qposadr].tolist(), strict=True))
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    driven = frozenset(joints[j] for j in model.actuator_trnid[on_joints, 0])
    for equality in mjcf.closures:
        i, welds = equality.id, equality.type == mujoco.mjtEq.mjEQ_WELD
        ends, data = [model.eq_obj1id[i], model.eq_obj2id[i]], model.eq_data[i]
        points = WELD if welds else WELD[:1]
        if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE.value:
            poses = [Transform(rotation_quaternion(*model.site_quat[x]), model.site_pos[x]) for x in ends]
            ends = model.site_bodyid[ends]
        elif welds:  # the anchor is in the second body
            poses = [Transform(rotation_quaternion(*data[6:10]), data[3:6]), Transform(translation=data[:3])]
        else:
            poses = [Transform(translation=data[:3]), Transform(translation=data[3:6])]
        first, second = (np.array([pose.apply(point) for point in points]) for pose in poses)
        links = bodies[ends[0]], bodies[ends[1]]
        label = f"{mjcf.place(equality)}: the <{'weld' if welds else 'connect'}> equality on {listed(links)}"
        yield Loop(label, links, first, second, rest, driven)
