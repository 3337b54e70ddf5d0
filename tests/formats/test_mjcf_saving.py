"""A robot that is saved as MJCF moves in MuJoCo as its source does, but for what has been edited."""

import pickle

import mujoco
import numpy as np
import pytest
import trimesh
from support import assert_close

import armwright as aw
from armwright.formats.assets import shape_mesh

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")

ARM = """<mujoco>
  <option integrator="implicitfast" timestep="0.004" cone="elliptic" impratio="10"/>
  <default>
    <joint damping="0.2" armature="0.01" solreflimit="0.01"/><position kp="17.123456789"/>
    <default class="pad"><geom friction="0.4 0.02" condim="4" solref="0.01 1" priority="1"/></default>
  </default>
  <asset><mesh name="wedge" vertex="0 0 0 .1 0 0 0 .05 0 0 0 .04"/></asset>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 .1"/>
    <body name="base">
      <geom type="box" size=".05 .05 .06" pos="0 0 .05"/>
      <body name="upper" pos="0 0 .15" gravcomp="0.5">
        <joint name="pan" ref="10" range="-100 100"/>
        <joint name="tilt" axis="0 1 0" pos=".01 0 0" stiffness="0.3" springref="20" frictionloss="0.01"/>
        <geom type="capsule" fromto="0 0 0 .2 0 0" size=".05"/>
        <body name="hand" pos=".25 0 0" childclass="pad">
          <joint name="wrist" axis="0 1 0" range="-60 60" actuatorfrcrange="-2 3"/>
          <geom name="palm" type="ellipsoid" size=".06 .02 .03" friction="0.9"/>
          <geom type="mesh" mesh="wedge" pos=".02 0 -.04" euler="10 20 30"/>
          <site name="tcp" pos=".1 0 0"/>
          <body name="left" pos=".08 .02 0">
            <joint name="left" type="slide" axis="0 1 0" range="0 .04"/><geom size=".01"/></body>
          <body name="right" pos=".08 -.02 0">
            <joint name="right" type="slide" axis="0 1 0" range="-.04 0"/><geom size=".01"/></body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact><exclude body1="base" body2="upper"/><pair geom1="palm" geom2="floor" friction=".2 .2"/></contact>
  <tendon><fixed name="grip"><joint joint="left" coef=".5"/><joint joint="right" coef="-.5"/></fixed></tendon>
  <equality><joint joint1="right" joint2="left" polycoef="0 -1 0 0 0" solref=".01 1"/></equality>
  <actuator>
    <general name="gripper" tendon="grip" ctrlrange="0 255" gainprm=".015" biasprm="0 -100 -10"
      forcerange="-9 9"/>
    <position name="turn" joint="pan" gear="2" dampratio="1" inheritrange="1" forcerange="-4 4"/>
    <position joint="tilt" kv="1" timeconst="0.05"/>
    <motor joint="wrist" gear="3" ctrlrange="-1 1" armature="0.001"/>
  </actuator>
  <keyframe><key name="home" qpos=".3 .2 .1 .01 -.01" ctrl="100 0 0 0"/></keyframe>
</mujoco>"""
TOWARDS_THE_FLOOR = [200, 2, 1.2, 0.3]


def saved(robot, tmp_path, name="saved.xml"):
    aw.save(robot, tmp_path / name)
    return mujoco.MjModel.from_xml_path(str(tmp_path / name))


def after_a_second(model, controls):
    data = mujoco.MjData(model)
    data.ctrl = controls
    mujoco.mj_step(model, data, round(1 / model.opt.timestep))
    return data


def actuators(model):
    return [model.actuator(i).name for i in range(len(model.actuator_gear))]


def test_it_follows_its_source_into_contact_however_often_it_is_saved(tmp_path):
    source, robot = mujoco.MjModel.from_xml_string(ARM), aw.load(ARM)
    wanted = after_a_second(source, TOWARDS_THE_FLOOR)
    assert wanted.ncon
    for name in "first.xml", "second.xml":
        model = saved(pickle.loads(pickle.dumps(robot)), tmp_path, name)
        assert_close(after_a_second(model, TOWARDS_THE_FLOOR).qpos, wanted.qpos, 1e-8)
        assert_close(model.key("home").qpos, source.key("home").qpos)
        assert actuators(model) == actuators(source)
        robot = aw.load(tmp_path / name)
        assert (aw.diff(robot, ARM).same, aw.diff(robot, ARM).differences) == (True, ())


@pytest.mark.parametrize(
    "actuator",
    [
        '<pid joint="tilt" kp="3" kv="0.2" ki="1"/><pid joint="wrist" kp="1" inheritrange=".1"/>',
        '<intvelocity joint="tilt" kp="9" actrange="-1 1"/><intvelocity joint="wrist" inheritrange=".1"/>',
        '<position joint="tilt" delay="0.02" nsample="8"/><velocity joint="tilt" kv="0.5"/>',
        '<dcmotor joint="tilt" motorconst="0.05" resistance="2"/>',
        '<muscle joint="pan" lengthrange="-2 2" force="3"/><damper joint="tilt" kv="2" ctrlrange="0 1"/>',
        '<general site="tcp" gear="0 0 1 0 0 0" biastype="none" gainprm="2"/>',
    ],
)
def test_every_kind_of_actuator_is_kept(actuator, tmp_path):
    text = ARM.replace('<position joint="tilt" kv="1" timeconst="0.05"/>', actuator)
    text = text.replace(' ctrl="100 0 0 0"', "").replace(
        '<geom name="floor"', '<geom name="floor" pos="0 0 -1"'
    )
    source = mujoco.MjModel.from_xml_string(text)
    runs = (after_a_second(model, 0.3).qpos for model in (saved(aw.load(text), tmp_path), source))
    assert_close(*runs, 1e-8)


def test_nothing_is_rounded_and_a_loose_object_stays_loose(tmp_path):
    """Where contacts rub, MuJoCo's motion is chaotic, and only the very same numbers give it again."""
    cube = '<body pos=".3 .1 .04" euler="10 20 30"><freejoint/><geom type="box" size=".02 .02 .03"/></body>'
    text = ARM.replace("</worldbody>", f"{cube}</worldbody>").replace(' armature="0.001"', "")
    text = text.replace('qpos=".3 .2 .1 .01 -.01"', "")
    models = saved(aw.load(text), tmp_path), mujoco.MjModel.from_xml_string(text)
    np.testing.assert_array_equal(*(after_a_second(model, TOWARDS_THE_FLOOR).qpos for model in models))


def test_servo_gains_are_those_that_mujoco_applies():
    model, drives = mujoco.MjModel.from_xml_string(ARM), aw.load(ARM).model.drives
    free = np.array([[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, -1]])
    for state, gains in ("qpos", drives.servo_kp), ("qvel", drives.servo_kd):
        data = mujoco.MjData(model)
        data.qpos = 0
        setattr(data, state, 1e-3 * free.sum(axis=0))
        mujoco.mj_forward(model, data)
        assert_close(gains, -1e3 * free @ data.qfrc_actuator)
    assert drives.servo_kp[2] == 0


def test_a_servo_survives_urdf_and_diff(tmp_path):
    robot = aw.load(ARM)
    aw.save(robot, tmp_path / "arm.urdf")
    model = saved(
        aw.load(tmp_path / "arm.urdf").with_gravity([0, 0, 0]).with_drives(parallel_stiffness=0), tmp_path
    )
    assert_close(after_a_second(model, [0.5, -0.2, 0, 0.03]).qpos[[0, 1, 3]], [0.5, -0.2, 0.03], 0.01)
    assert aw.diff(robot, tmp_path / "arm.urdf").same
    result = aw.diff(robot, ARM.replace('kv="1"', 'kv="2"'))
    assert (result.same, result.differences[0].message) == (False, "tilt: servo_kd 1 against 2")


EDITS = {
    "payload": lambda robot: robot.with_payload(2.0),
    "gain": lambda robot: robot.with_drives(["pan", "left"], servo_kp=50),
    "weaker": lambda robot: robot.with_limits(effort=1),
    "stronger": lambda robot: robot.with_limits(effort=99),
    "wider": lambda robot: robot.with_limits(["pan"], lower=-3),
    "rigid": lambda robot: robot.rigid(),
    "regeared": lambda robot: robot.with_gear_ratio(7),
    "locked": lambda robot: robot.with_locked({"left": 0.01, "pan": 0.4}),
    "mounted": lambda robot: robot.with_base([0, 0, 1]).with_tool([0, 0, 0.1], name="pen"),
    "twice": lambda robot: robot.with_attached(robot, prefix="b/").with_attached(robot, prefix="c/"),
    "carried": lambda robot: aw.load("ur5e").with_attached(robot, prefix="b/"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edits_are_in_the_file_itself(edit, tmp_path):
    """Not in the extension alone, which MuJoCo passes over."""
    robot = EDITS[edit](aw.load(ARM))
    model = saved(robot, tmp_path)
    assert model.nu == robot.dof
    copy = aw.load(tmp_path / "saved.xml")
    assert (aw.diff(copy, robot).same, aw.diff(copy, robot).differences) == (True, ())
    assert {*robot.description.excluded_pairs} <= {*copy.description.excluded_pairs}
    plain = aw.load((tmp_path / "saved.xml").read_text().replace('name="armwright"', 'name="other"'))
    plain = plain.with_joint_order(robot.joint_names)
    for key in "servo_kp", "servo_kd", "rotor_inertia":
        assert_close(getattr(plain.model.drives, key), getattr(robot.model.drives, key))
    for key in "effort", "lower", "upper":
        np.testing.assert_allclose(getattr(plain.limits, key), getattr(robot.limits, key), atol=1e-12)
    assert aw.diff(plain, robot).same


def test_an_edited_actuator_keeps_its_name_and_place(tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="'pan'.* new actuators, whose controls differ"):
        model = saved(EDITS["gain"](aw.load(ARM)), tmp_path)
    assert actuators(model) == ["gripper", "turn", "", ""]
    assert_close(after_a_second(model, [0.03, 0.5, 0, 0]).qpos[0], 0.5, 0.05)


def linkage(names, length, base):
    """A parallelogram on a turntable. Its rocker hangs from the table, or from a crank of its own."""
    crank, rod, rocker = names
    bar = '<geom type="capsule" fromto="0 0 0 {} 0 {}" size=".004" contype="0" conaffinity="0"/>'.format
    hinge = '<joint name="{}" axis="0 1 0" damping=".01" armature=".001" range="-50 50"/>'.format
    side = f'<body name="{rocker}" pos="{length} 0 0">{hinge(rocker)}{bar(0, length)}</body>'
    side = f'<body name="lever">{hinge("lever")}{bar(length, 0)}{side}</body>' if base else side
    return f"""<mujoco><worldbody><body name="table"><joint name="turn"/><geom size=".03"/>{side}
        <body name="{crank}">{hinge(crank)}{bar(0, length)}
        <body name="{rod}" pos="0 0 {length}">{hinge(rod)}{bar(length, 0)}</body></body></body></worldbody>
        <equality><connect body1="{rod}" body2="{rocker}" anchor="{length} 0 0"/></equality>
        <actuator><position joint="{crank}" kp="2"/>{'<position joint="lever" kp="2"/>' * base}</actuator>
        </mujoco>"""


@pytest.mark.parametrize(
    ("text", "dof"),
    [
        (linkage(["left_knuckle", "left_finger", "inner_knuckle"], 0.05, False), 1),
        (linkage(["crank", "rod", "rocker"], 0.4, False), 2),
        (linkage(["crank", "rod", "rocker"], 0.4, True), 3),
    ],
    ids=["gripper", "parallelogram", "five bars"],
)
def test_a_loop_is_closed_again(text, dof, tmp_path):
    robot, source = aw.load(text), mujoco.MjModel.from_xml_string(text)
    assert robot.dof == dof
    assert_close(*(after_a_second(model, 0.3).qpos for model in (saved(robot, tmp_path), source)))
    for edited in (
        robot.with_limits(velocity=2),
        robot.with_locked({robot.joint_names[-1]: 0.1}) if dof > 1 else robot.rigid(),
        aw.load("ur5e").with_attached(robot, prefix="b/"),
    ):
        saved(edited, tmp_path)
        result = aw.diff(edited, tmp_path / "saved.xml")
        assert (result.same, result.differences) == (True, ())


def one_joint(actuators, joint=""):
    body = f'<body><joint name="j" {joint}/><geom size=".1"/></body>'
    return f"<mujoco><worldbody>{body}</worldbody><actuator>{actuators}</actuator></mujoco>"


@pytest.mark.parametrize(
    ("actuators", "joint", "effort"),
    [
        ('<motor joint="j" gear="50" ctrlrange="0 1"/><motor joint="j" gear="-30" ctrlrange="0 1"/>', "", 30),
        ('<motor joint="j" ctrlrange="-1 5"/><motor joint="j" ctrlrange="-4 2"/>', "", 5),
        ('<motor joint="j" ctrlrange="0 4"/><motor joint="j" ctrlrange="0 2"/>', "", 6),
        ('<motor joint="j" gear="-2" ctrlrange="-1 5" forcerange="-9 2"/>', 'actuatorfrcrange="-1 9"', 1),
        ('<general joint="j" dyntype="integrator" gainprm="4" ctrlrange="-9 9" actrange="-2 2"/>', "", 8),
        ('<general joint="j" dyntype="filter" dynprm=".01" ctrlrange="-3 3" actrange="-2 5"/>', "", 2),
        ('<general joint="j" biastype="affine" biasprm="1" ctrlrange="-3 3"/>', "", 2),
        ('<motor joint="j" ctrlrange="-3 3"/><damper joint="j" kv="5" ctrlrange="0 1"/>', "", 3),
    ],
)
def test_efforts_add_up_by_direction(actuators, joint, effort):
    model, forces = mujoco.MjModel.from_xml_string(text := one_joint(actuators, joint)), []
    for corner in np.ndindex(*[2] * model.nu):
        data = mujoco.MjData(model)
        data.ctrl = 1e6 * (2 * np.array(corner) - 1)
        for _ in range(500):
            data.qvel = 0
            mujoco.mj_step(model, data)
        forces.append(data.qfrc_actuator[0])
    ways = [force for force in (max(forces), -min(forces)) if force > 0]
    assert_close([aw.load(text).limits.effort[0], min(ways)], [effort, effort])


def test_a_follower_with_no_actuator_adds_no_effort():
    text = ARM.replace('range="-.04 0"', 'range="-.04 0" actuatorfrcrange="-50 50"')
    assert aw.load(text.replace('tendon="grip"', 'joint="left"')).limits.effort[3] == 9


def urdf(base="", turret=""):
    inertial = (
        '<inertial><mass value="2"/><inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial>'
    )
    base, turret = (
        shape and f"<collision><geometry>{shape}</geometry></collision>" for shape in (base, turret)
    )
    return f"""<robot name="r"><link name="root"/><link name="base">{base}</link>
        <link name="hub">{inertial}</link><link name="turret">{turret}</link>
        <joint name="a" type="fixed"><parent link="root"/><child link="base"/></joint>
        <joint name="j" type="continuous"><parent link="root"/><child link="hub"/><axis xyz="0 0 1"/></joint>
        <joint name="b" type="fixed"><parent link="hub"/><child link="turret"/></joint></robot>"""


def test_the_base_never_rubs_on_the_first_link(tmp_path):
    box = '<box size=".1 .1 .1"/>'
    assert_close(after_a_second(saved(aw.load(urdf(box, box)), tmp_path), 1).qpos, [5], 0.01)
    rubbing = ARM.replace('<exclude body1="base" body2="upper"/>', "")
    assert after_a_second(saved(aw.load(rubbing), tmp_path), 0).ncon  # as in its source
    floating = aw.load(rubbing.replace('<body name="base">', '<body name="base"><freejoint/>'))
    assert saved(floating, tmp_path).nexclude == 1


def test_a_stale_exclusion_or_keyframe_refuses_nothing(tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="there is no 'gone'"):
        robot = aw.load(ARM.replace('body2="upper"', 'body2="gone"').replace('qpos=".3', 'qpos="1 2 .3'))
    assert (robot.description.excluded_pairs, saved(robot, tmp_path).nkey) == ((), 0)


def corners_in_mujoco(model):
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    (geom,) = np.flatnonzero(model.geom_dataid >= 0)
    return model.mesh_vert @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


def assert_same_hull(points, wanted, tolerance=1e-6):
    directions = np.random.default_rng(0).normal(size=(3, 50))
    assert_close((points @ directions).max(axis=0), (wanted @ directions).max(axis=0), tolerance)


WEDGE = trimesh.Trimesh(
    [[0, 0, 0], [0.3, 0, 0], [0, 0.2, 0], [0, 0, 0.1]], [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
)
MESHES = {
    "ascii.stl": (WEDGE, "stl_ascii"),
    "flat.stl": (trimesh.Trimesh(WEDGE.vertices[1:], [[0, 1, 2]]), "stl"),
    "huge.stl": (trimesh.Trimesh(WEDGE.vertices, np.tile(WEDGE.faces, (50_001, 1)), process=False), "stl"),
    "tiny.stl": (trimesh.Trimesh(WEDGE.vertices * 1e-4, WEDGE.faces), "stl"),
    "part.dae": (WEDGE, "dae"),
    "part.ply": (WEDGE, "ply"),
    "part.glb": (WEDGE, "glb"),
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes_that_mujoco_refuses_are_converted(name, tmp_path):
    mesh, kind = MESHES[name]
    mesh.export(tmp_path / name, file_type=kind)
    (tmp_path / "arm.urdf").write_text(urdf(turret=f'<mesh filename="{name}" scale="2 -1 1"/>'))
    x, y, z = mesh.vertices.T
    wanted = np.column_stack([x, -z, y] if kind == "glb" else [x, y, z]) * [2, -1, 1]
    model = saved(aw.load(tmp_path / "arm.urdf"), tmp_path)
    assert_same_hull(corners_in_mujoco(model), wanted, 1e-4 if name == "flat.stl" else 1e-6)
    assert (tmp_path / "saved_meshes").exists() == (name != "tiny.stl")


@pytest.mark.parametrize("density", [0, 1000])
@pytest.mark.parametrize("scale", ["2 2 2", "1 -1 1", "1 2 3"])
@pytest.mark.parametrize("refquat", ["1 0 0 0", "1 1 0 0", "1 .2 .3 .4"])
def test_refpos_and_refquat_place_a_mesh(refquat, scale, density, tmp_path):
    WEDGE.export(tmp_path / "wedge.stl")
    asset = f'<mesh name="m" file="wedge.stl" scale="{scale}" refpos=".1 .2 .3" refquat="{refquat}"/>'
    geom = f'<geom type="mesh" mesh="m" pos="0 .1 0" euler="10 20 30" density="{density}"/></body>'
    (tmp_path / "arm.xml").write_text(
        one_joint("").replace("</body>", geom).replace("<world", f"<asset>{asset}</asset><world")
    )
    robot = aw.load(tmp_path / "arm.xml")
    wanted = corners_in_mujoco(mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml")))
    assert_same_hull(corners_in_mujoco(saved(robot, tmp_path)), wanted)
    shape = robot.description.links[1].shapes[1]
    local = (wanted - shape.origin.translation) @ shape.origin.rotation
    if (scale, refquat) == ("1 2 3", "1 .2 .3 .4"):  # sheared, so a box holds it
        assert_close(np.abs(local).max(axis=0), shape.size / 2, 1e-6)
    else:
        assert_same_hull(shape_mesh(shape, str(tmp_path))[0], local)
