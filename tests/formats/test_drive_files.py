"""Drives are read from the tags that files use, and survive saving."""

import warnings
from dataclasses import astuple

import mujoco
import numpy as np
import pytest
from support import ROBOTS, URDF_PATHS, assert_close, load_quietly, needs_shared, random_urdf, run_json

import armwright as aw
from armwright.cli.main import main
from armwright.mechanics.dynamics import inverse_dynamics
from armwright.model import drive

TERMS = [term for term in drive.TERMS if term != "passive"]  # which is a flag, and excludes a servo
ARM = random_urdf(0, 4, chain=True, kinds=["revolute"])
MATRIX = np.array([[50, 0, 0, 0], [7, -80, 0, 0], [0, 0, 30, 45], [0, 0, 20, -31.0]])
STATE = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def plus(text, arm=ARM):
    return arm.replace("</robot>", f"{text}</robot>")


def ros1(kind):
    """Out of order, since roles count."""
    parts = [
        ("actuator", "m2", 2, -40),
        ("actuator", "m1", 1, 50),
        ("joint", "j3", 2, 3),
        ("joint", "j4", 1, 2),
    ]
    inner = "".join(
        f'<{tag} name="{name}"><role>{tag}{role}</role><mechanicalReduction>{n}</mechanicalReduction></{tag}>'
        for tag, name, role, n in parts
    )
    return f'<transmission name="t"><type>transmission_interface/{kind}</type>{inner}</transmission>'


def ros2(
    kind, parts=(("actuator", "m1", 50), ("actuator", "m2", -40), ("joint", "j4", 2), ("joint", "j3", 3))
):
    inner = "".join(
        f'<{tag} name="{name}" role="r"><mechanical_reduction>{n}</mechanical_reduction></{tag}>'
        for tag, name, n in parts
    )
    plugin = f"<plugin>transmission_interface/{kind}</plugin>"
    return f'<ros2_control name="c"><transmission name="t">{plugin}{inner}</transmission></ros2_control>'


def simple(inner, joint="j2"):
    return f'<transmission name="t"><joint name="{joint}"/>{inner}</transmission>'


def reduction(ratio):
    return f"<mechanicalReduction>{ratio}</mechanicalReduction>"


DRAKE = f'<actuator>{reduction(1)}<drake:gear_ratio value="-7"/><drake:rotor_inertia value="0.1"/></actuator>'


@pytest.mark.parametrize("spelling", [ros1, ros2])
@pytest.mark.parametrize(
    ("kind", "to_joints"),  # the map from actuators to joints in ros2_control's documentation
    [
        (
            "DifferentialTransmission",
            lambda a, b: ((a / 50 + b / -40) / (2 * 2), (a / 50 - b / -40) / (2 * 3)),
        ),
        ("FourBarLinkageTransmission", lambda a, b: (a / (2 * 50), (b / -40 - a / (2 * 50)) / 3)),
    ],
)
def test_paired_transmissions(spelling, kind, to_joints):
    j4, j3 = to_joints(0.7, -1.9)
    robot = aw.load(plus(spelling(kind)))
    assert_close(robot.transmission @ [0, 0, j3, j4], [0, 0, -1.9, 0.7])
    assert_close(inverse_dynamics(robot.model, *STATE), inverse_dynamics(aw.load(ARM).model, *STATE))


@pytest.mark.parametrize(
    "text",
    [
        simple(f"<type>transmission_interface/SimpleTransmission</type><actuator>{reduction(-7)}</actuator>"),
        simple(f"<actuator/>{reduction(' -7.0 ')}"),
        simple(DRAKE),
        ros2("SimpleTransmission", [("joint", "j2", -7)]),
    ],
)
def test_gear_ratios(text):
    assert aw.load(plus(text)).model.drives.gear_ratio.tolist() == [1, -7, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        *(simple(f"<actuator>{reduction(ratio)}</actuator>") for ratio in ("0", "TODO", "", "inf")),
        simple(reduction(5), joint="absent"),
        simple(reduction(5), joint="mount"),
        simple(f"<type>other/GripperTransmission</type>{reduction(5)}"),
        ros2("DifferentialTransmission", [("joint", "j2", 5)]),
        ros1("DifferentialTransmission").replace("j4", "j3"),
        "<transmission/>",
    ],
)
def test_a_transmission_that_cannot_be_read_is_noted(text):
    robot = aw.load(plus(text))
    assert_close(robot.transmission, np.eye(4))
    assert any("transmission is left out" in finding.message for finding in aw.check(robot).findings)


def test_friction_that_a_file_puts_at_the_joints_stays_there():
    arm = random_urdf(0, 4, chain=True, kinds=["revolute"], drives=True)
    with pytest.warns(aw.ArmwrightWarning, match="coupling is left out"):
        robot = aw.load(plus(ros1("DifferentialTransmission"), arm))
    assert_close(inverse_dynamics(robot.model, *STATE), inverse_dynamics(aw.load(arm).model, *STATE))


def test_a_mimic_that_only_ros2_control_states_is_told():
    text = '<ros2_control><joint name="j4"><param name="mimic">j3</param></joint></ros2_control>'
    with pytest.warns(aw.ArmwrightWarning, match="'j4'.*mimic is ignored"):
        aw.load(plus(text))


@needs_shared
def test_real_files():
    for path in URDF_PATHS["iiwa14"], *ROBOTS.glob("sdf_iiwa14/*.sdf"):
        assert sorted(load_quietly(path).model.drives.gear_ratio) == [100, *[160] * 6]
    assert set(aw.load(URDF_PATHS["xarm6"]).model.drives.gear_ratio) == {100}
    assert not aw.load(URDF_PATHS["panda"]).model.drives.has("stiffness", "spring_damping", "friction")


def mujoco_torque(model, state):
    """Without dry friction, which MuJoCo treats as a constraint."""
    data = mujoco.MjData(model)
    data.qpos, data.qvel, qdd = state
    mujoco.mj_forward(model, data)
    inertial = np.zeros(model.nv)
    mujoco.mj_mulM(model, data, inertial, qdd)
    return inertial + data.qfrc_bias - data.qfrc_passive


def test_mjcf_gears_and_fixed_tendons():
    body = '<body pos="0.2 0 0.1"><joint name="{}" axis="0 1 1" {}/><geom size="0.05" pos="0.1 0 0"/>'
    tendon = (
        '<fixed armature="0.3" damping="0.2"><joint joint="b" coef="2"/><joint joint="c" coef="{}"/></fixed>'
    )
    text = f"""<mujoco><worldbody>
        {body.format("a", 'damping="1"')}{body.format("b", "")}{body.format("c", "")}</body></body></body>
        </worldbody><tendon>{tendon.format(3)}{tendon.format(-3)}</tendon>
        <actuator><motor joint="a" gear="-50" armature="1e-4"/></actuator></mujoco>"""
    robot, state = aw.load(text), STATE[:, :3]
    assert robot.model.drives.gear_ratio[0] == -50
    expected = mujoco_torque(mujoco.MjModel.from_xml_string(text), state)
    assert_close(inverse_dynamics(robot.model, *state), expected)
    with pytest.warns(aw.ArmwrightWarning, match="tendon"):  # two drives along one coordinate
        aw.load(text.replace('coef="-3"', 'coef="3"'))


def test_mujoco_feels_coupled_drives(tmp_path):
    robot = (
        aw.load(ARM).with_drives(rotor_inertia=[1, 2, 3, 4], damping=[4, 3, 2, 1]).with_transmission(MATRIX)
    )
    aw.save(robot, tmp_path / "arm.xml")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml"))
    assert_close(mujoco_torque(model, STATE), inverse_dynamics(robot.model, *STATE))


def every_term(robot, coupled_too):
    rng = np.random.default_rng(1)
    joints = robot.joint_names if coupled_too else robot.joint_names[:1]
    terms = {term: rng.uniform(0.1, 0.9, len(joints)) for term in TERMS}
    terms["presliding"][::2] = terms["bristle_stiffness"][1::2] = 0
    plain = robot.with_drives(rotor_inertia=1 / 3, damping=0.1, friction=0.7, offset=-0.2)
    return plain.with_drives(joints, **terms).with_transmission(MATRIX)


EDITS = {
    "as read": lambda robot: robot,
    "every term": lambda robot: every_term(robot, True),
    "rigid": lambda robot: robot.rigid(),
    "uncoupled": lambda robot: robot.with_transmission(np.eye(4)),
    "regeared": lambda robot: robot.with_gear_ratio(3),
    "locked": lambda robot: every_term(robot, False).with_locked({"j3": 0.4}),
    "locked as read": lambda robot: robot.with_locked({"j2": 0.1, "j4": 0.4}),
    "reordered": lambda robot: every_term(robot, True).with_joint_order(["j4", "j1", "j3", "j2"]),
    "attached": lambda robot: robot.with_attached(every_term(robot, True), prefix="b/"),
    "attached rigid": lambda robot: robot.with_attached(robot.rigid(), prefix="b/"),
}


@pytest.mark.parametrize("suffixes", [("urdf", "urdf"), ("xml", "urdf"), ("urdf", "xml")], ids="-".join)
@pytest.mark.parametrize("edit", EDITS)
def test_drives_survive_saving_exactly(edit, suffixes, tmp_path):
    robot = copy = EDITS[edit](aw.load(plus(ros1("DifferentialTransmission") + simple(DRAKE))))
    for i, suffix in enumerate(suffixes):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "MuJoCo will not feel")
            aw.save(copy, tmp_path / f"{i}.{suffix}")
        copy = aw.load(tmp_path / f"{i}.{suffix}")
        assert copy.joint_names == robot.joint_names
        assert all(note.severity == "note" for note in copy.description.notes)
        np.testing.assert_equal(astuple(copy.model.drives), astuple(robot.model.drives))


def test_drake_sees_an_edited_rotor_and_ros_its_own_reduction(tmp_path):
    aw.save(aw.load(plus(simple(DRAKE))).with_drives("j2", rotor_inertia=49), tmp_path / "arm.urdf")
    text = (tmp_path / "arm.urdf").read_text()
    assert '<drake:rotor_inertia value="1"' in text
    assert reduction(1) in text


def test_what_mujoco_cannot_feel_is_told(tmp_path):
    robot = aw.load(ARM).with_drives("j2", rotor_inertia=1, backlash=0.1, stiction=1)
    with pytest.warns(aw.ArmwrightWarning, match="not feel the stiction of 'j2'; the backlash of 'j2'"):
        aw.save(robot, tmp_path / "arm.xml")
    forked = aw.load(ARM.replace('<parent link="l3"/>', '<parent link="l2"/>'))
    with pytest.warns(aw.ArmwrightWarning, match="rotor_inertia across branches of 'j3', 'j4'"):
        aw.save(forked.with_drives(rotor_inertia=1).with_transmission(MATRIX), tmp_path / "arm.xml")


def test_a_misspelt_element_of_the_extension_is_refused(tmp_path):
    aw.save(aw.load(ARM).with_transmission(MATRIX), tmp_path / "arm.urdf")
    with pytest.raises(aw.DescriptionError, match="Did you mean 'coupling'"):
        aw.load((tmp_path / "arm.urdf").read_text().replace("armwright:coupling", "armwright:couple"))


def test_dh_tables_state_every_term():
    terms = {term: 0.5 for term in TERMS if term not in ("presliding", "backlash")}
    terms["cylinder_base"] = 0.8
    rows = "\n".join(f"{term} = {value}" for term, value in terms.items())
    robot = aw.load(f"""
        version = 1
        convention = "standard"
        [[joint]]
        {rows}
        backlash = ".5 DEG"
        coupling = {{ joint2 = -0.25 }}
        [[joint]]
    """)
    first = next(joint for joint in robot.description.joints if joint.name == "joint1")
    assert first.drive == aw.Drive(**terms, backlash=np.radians(0.5), coupling=(("joint2", -0.25),))


@pytest.mark.parametrize("term", TERMS)
def test_diff_names_each_term(term):
    robot = every_term(aw.load(ARM), True)
    joint = 1 if term == "presliding" else 0
    changed = robot.with_drives(f"j{joint + 1}", **{term: getattr(robot.model.drives, term)[joint] * 1.01})
    result = aw.diff(robot, changed)
    (found,) = result.differences
    assert (found.subject, found.message.split()[1]) == (f"j{joint + 1}", term)
    assert result.same == (term == "gear_ratio")


@pytest.mark.parametrize("suffix", ["urdf", "xml"])
def test_a_passive_joint_is_saved_and_differs(tmp_path, suffix):
    robot = aw.load(ARM)
    aw.save(robot.with_drives(["j2"], passive=True), tmp_path / f"arm.{suffix}")
    saved = aw.load(tmp_path / f"arm.{suffix}")
    assert saved.model.drives.passive.tolist() == [0, 1, 0, 0] and not aw.diff(robot, saved).same


def test_the_models_servo_is_the_setups(tmp_path):
    aw.save(aw.two_link().with_drives(servo_kp=1e4, servo_kd=400), tmp_path / "arm.urdf")
    robot = aw.load(tmp_path / "arm.urdf")
    assert_close(robot.inverse_dynamics([0, 0], [1, 1], [0, 0]), np.array([3, 1]) * 9.81)
    study = aw.Scenario(robot=tmp_path / "arm.urdf", controllers=["servo"]).prepare()
    for servo in aw.Servo.of(robot), study.options["setup"].servo:
        assert_close([servo.kp, servo.kd], [[1e4, 1e4], [400, 400]])


def test_diff_and_check_show_a_coupling(capsys, tmp_path):
    plain = aw.load(ARM).with_drives(rotor_inertia=1, backlash=0.002)
    coupled = plain.with_transmission(np.eye(4) + np.diag([0, 0, -0.25], -1))
    result = aw.diff(plain, coupled)
    assert not result.same
    assert list(map(str, result.differences)) == ["note [gearing] j4: coupling to j3 0 against -0.25"]
    aw.save(coupled, tmp_path / "arm.urdf")
    last = run_json(capsys, "check", tmp_path / "arm.urdf")["joints"][-1]
    assert (last["coupling"], last["backlash"]) == ({"j3": -0.25}, 0.002)
    main(["check", str(tmp_path / "arm.urdf")])
    output = capsys.readouterr().out
    assert all(text in output for text in ("backlash", "-0.25 × j3"))
    assert "stiction" not in output


def test_drakes_tags_are_read_under_any_prefix():
    robot = aw.load("""<robot name="r" xmlns:ns0="http://drake.mit.edu"><link name="a"/><link name="b"/>
        <joint name="j" type="continuous"><parent link="a"/><child link="b"/>
        <limit effort="1" velocity="1" ns0:acceleration="7"/></joint>
        <transmission name="t"><joint name="j"/><actuator name="m">
        <ns0:gear_ratio value="100"/><ns0:rotor_inertia value="1e-5"/></actuator></transmission></robot>""")
    assert robot.mass_matrix([0.0])[0, 0] == pytest.approx(0.1)
    assert robot.limits.acceleration.tolist() == [7.0]
