"""Setting, regearing and coupling drives, against sums over the motors."""

import numpy as np
import pytest
from support import assert_close, random_urdf

import armwright as aw
from armwright.mechanics.dynamics import inverse_dynamics

ARM = random_urdf(0, 4, chain=True, kinds=["revolute"])
WITH_FOLLOWER = ARM.replace('<child link="l4"/>', '<child link="l4"/><mimic joint="j3" multiplier="-2"/>')
DIFFERENTIAL = np.array([[50, 0, 0, 0], [0, -80, 0, 0], [0, 0, 30, 45], [0, 0, 20, -30.0]])
STEADY = {"rotor_inertia": 0.3, "damping": 0.7, "friction": 1.1, "root_friction": 0.2, "offset": -0.1}
STATE = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def drive_torque(robot, state=STATE):
    return inverse_dynamics(robot.model, *state) - inverse_dynamics(robot.rigid().model, *state)


def steady(v, a):
    return 0.3 * a + 0.7 * v + np.sign(v) * (1.1 + 0.2 * np.sqrt(abs(v))) - 0.1


def with_drive(text, name, **terms):
    return aw.Robot(aw.load(text).description.with_drives({name: aw.Drive(**terms)}))


def test_terms_are_set_on_the_named_joints_and_the_rest_stay():
    robot = aw.load(ARM).with_drives(damping=np.array(2.0)).with_drives(["j4", "j2"], friction=[4, 2])
    drives = robot.with_drives("j1", damping=0).model.drives
    assert (drives.damping.tolist(), drives.friction.tolist()) == ([0, 2, 2, 2], [0, 2, 0, 4])


def test_regearing_keeps_the_motor():
    """A motor that takes f(w, w') behind a ratio n gives the joint n f(n v, n a)."""
    motor, (_, v, a) = aw.load(ARM).with_drives(**STEADY, stiction=0.4, stribeck_velocity=3), STATE
    n = np.array([2, 5, 10, 100.0])
    stribeck = 0.4 * np.sign(v) * np.exp(-((n * v / 3) ** 2))
    geared = motor.with_gear_ratio(7).with_gear_ratio(n)
    assert_close(drive_torque(geared), n * (steady(n * v, n * a) + stribeck))
    assert_close(geared.transmission, np.diag(n))


def test_coupled_drives_act_on_their_own_coordinates():
    robot, (_, v, a) = aw.load(ARM).with_drives(**STEADY).with_transmission(DIFFERENTIAL), STATE
    C = DIFFERENTIAL / np.diag(DIFFERENTIAL)[:, None]
    assert_close(robot.transmission, DIFFERENTIAL)
    assert_close(drive_torque(robot), C.T @ steady(C @ v, C @ a))
    order = [2, 0, 3, 1]
    shuffled = robot.with_joint_order(f"j{i + 1}" for i in order)
    assert_close(shuffled.transmission, DIFFERENTIAL[np.ix_(order, order)])


@pytest.mark.parametrize("locked", range(4))
def test_a_locked_joints_motor_still_turns_with_the_joints_it_is_coupled_to(locked):
    robot, state = aw.load(ARM).with_drives(**STEADY).with_transmission(DIFFERENTIAL), STATE.copy()
    state[:, locked] = 0.3, 0, 0
    assert_close(
        drive_torque(robot.with_locked({f"j{locked + 1}": 0.3}), np.delete(state, locked, 1)),
        np.delete(drive_torque(robot, state), locked),
    )


def test_a_motor_that_no_free_drive_can_stand_for_is_refused():
    matrix = np.eye(4)
    matrix[3, 1:3] = 0.1, 0.2
    robot = aw.load(ARM).with_drives(damping=1).with_transmission(matrix)
    with pytest.raises(aw.DescriptionError, match=r"'j4' is not free.*'j2', 'j3'.*damping"):
        robot.with_locked({"j4": 0})
    assert robot.with_drives("j4", damping=0).with_locked({"j4": 0}).dof == 3
    with pytest.raises(aw.DescriptionError, match="'j4' is not free"):
        with_drive(WITH_FOLLOWER, "j4", damping=1).with_transmission([[1, 0, 0], [0, 1, 0], [0, 1, 1]])


def test_a_followers_drive_is_felt_by_its_leader():
    _, v, a = STATE[:, 2]
    robot = with_drive(WITH_FOLLOWER, "j4", **STEADY)
    assert_close(drive_torque(robot, STATE[:, :3]), [0, 0, -2 * steady(-2 * v, -2 * a)])


@pytest.mark.parametrize(
    "terms",
    [
        {"stiction": 1},
        {"load_friction": 0.1},
        {"presliding": 1e-3},
        {"bristle_stiffness": 1e4},
        {"stiffness": 1e4},
        {"backlash": 1e-3},
        {"coupling": {"j1": 0.5}},
    ],
)
def test_terms_that_do_not_add_up_are_refused_on_a_follower(terms):
    with pytest.raises(aw.DescriptionError, match=f"'j4' is a mimic joint.*{next(iter(terms))}"):
        with_drive(WITH_FOLLOWER, "j4", rotor_inertia=1, friction=1, **terms)


@pytest.mark.parametrize(
    "coupling",
    [
        *("j1", 0.5, None, ["j1", 0.5], [("j1",)], [("j1", 1), ("j1", 2)], {1: 0.5}, np.ones(3)),
        *({"j1": "half"}, {"j1": np.nan}, {"j1": [1, 2]}, {"j2": 1}, {"j9": 1}, {"j4": 1}, {"mount": 1}),
    ],
    ids=str,
)
def test_a_malformed_coupling_is_refused(coupling):
    with pytest.raises(aw.DescriptionError, match=r"'j2'.*coupl"):
        with_drive(WITH_FOLLOWER, "j2", coupling=coupling)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda r: r.with_drives(frction=1), "Did you mean 'friction'"),
        (lambda r: r.with_drives(["mount"], friction=1), "Unknown free joint"),
        (lambda r: r.with_drives(friction=[1, 2]), "friction must be one value, or one for each of the 4"),
        (lambda r: r.with_drives(friction=-1), "negative friction"),
        (lambda r: r.with_drives(friction=np.nan), "finite"),
        (lambda r: r.with_drives(gear_ratio=0), "gear_ratio other than 0"),
        (lambda r: r.with_drives(stribeck_velocity=0), "stribeck_velocity above 0"),
        (lambda r: r.with_drives(load_friction=1), "gears lock"),
        (lambda r: r.with_drives(friction=1, presliding=1, bristle_stiffness=1), "give one"),
        (lambda r: r.with_drives(bristle_stiffness=1), "needs friction"),
        (lambda r: r.with_drives(bristle_damping=1), "needs bristle_stiffness"),
        (lambda r: r.with_drives(stiffness=1), "need a rotor_inertia"),
        (lambda r: r.with_drives(backlash=1), "need a rotor_inertia"),
        (lambda r: r.with_drives(spring_damping=1), "needs stiffness"),
        (lambda r: r.with_gear_ratio([1, 2, 0, 4]), "cannot be 0"),
        (lambda r: r.with_transmission(np.eye(3)), "4 × 4"),
        (lambda r: r.with_transmission(np.eye(4)[::-1]), "row 0 must be the motor of 'j1'"),
        (lambda r: r.with_transmission(np.ones((4, 4))), "turns no motor"),
    ],
)
def test_refusals(edit, cause):
    with pytest.raises(aw.InputError, match=cause):
        edit(aw.load(ARM))
