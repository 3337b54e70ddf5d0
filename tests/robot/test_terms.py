"""The physics that ties the terms together, on trees with mimic joints, drives and a payload."""

import dataclasses
import pickle
import sys

import numpy as np
import pytest
import support
from scipy.spatial.transform import Rotation
from support import assert_close

import armwright as aw
from armwright.backends import Compiled
from armwright.mechanics.dynamics import passive_torque
from armwright.spatial import Transform
from armwright.trace import Argument
from armwright.trace.lanes import with_spare_lanes


def with_rotors(robot):
    joints = [
        dataclasses.replace(j, drive=dataclasses.replace(j.drive, rotor_inertia=0.01 * i))
        for i, j in enumerate(robot.description.joints)
    ]
    return aw.Robot(dataclasses.replace(robot.description, joints=joints))


def random_robot(seed, joints=6, **options):
    return with_rotors(aw.load(support.random_urdf(seed, joints, drives=True, **options), tip="tip"))


# A large robot's matrices are made in a loop over their rows, and a small one's are unrolled.
both_sizes = pytest.mark.parametrize("robot", [(3, 6), (5, 14)], ids=["small", "large"], indirect=True)


@pytest.fixture(scope="module")
def robot(request):
    robot = random_robot(*getattr(request, "param", (3, 6)), mimic=True).with_payload(
        mass=1.5, com=[0.1, 0, 0.05]
    )
    assert len(robot.moving_joint_names) > robot.dof
    return robot


@pytest.fixture(scope="module")
def arm():
    return random_robot(1, 7, chain=True, kinds=["revolute"])


def states(robot, count=3):
    """Nine states of each kind: more than fill the lanes once."""
    return np.random.default_rng(2).uniform(-1, 1, (count, 9, robot.dof))


def times(matrices, vectors):
    return np.einsum("...ij,...j->...i", matrices, vectors)


def differences(function, x, step=1e-6):
    """By the last axis of x, on a new last axis."""
    return np.stack(
        [(function(x + e) - function(x - e)) / (2 * step) for e in step * np.eye(x.shape[-1])], -1
    )


def test_the_terms_add_up_to_the_equation_of_motion(robot):
    q, qd, qdd = states(robot)
    wrenches = {"tip": np.arange(6.0), "l2": np.linspace(-1, 1, 54).reshape(9, 6), "l0": np.ones(6)}
    outside = sum(times(robot.jacobian(q, name).mT, wrench) for name, wrench in wrenches.items())
    tau = times(robot.mass_matrix(q), qdd) + times(robot.coriolis_matrix(q, qd), qd)
    tau += robot.gravity_torque(q) + robot.friction_torque(qd) - outside
    assert_close(robot.inverse_dynamics(q, qd, qdd, wrenches=wrenches), tau)
    assert_close(robot.forward_dynamics(q, qd, tau, wrenches=wrenches), qdd)


@both_sizes
def test_the_mass_matrix_is_the_links_kinetic_energy(robot):
    q, qd = states(robot, 2)[:, 0]
    expected = np.diag(robot.model.drives.rotor_inertia)
    parts = [(link.name, link.inertia) for link in robot.description.links]
    for name, inertia in [*parts, *robot.description.payloads.items()]:
        R, (Jv, Jw) = robot.pose(q, name)[:3, :3], np.split(robot.jacobian(q, name), 2)
        Jv = Jv + np.cross(Jw.T, R @ inertia.com).T
        expected = expected + inertia.mass * Jv.T @ Jv + Jw.T @ R @ inertia.central_tensor @ R.T @ Jw
    M = robot.mass_matrix(q)
    assert_close(M, expected)
    assert (M == M.T).all() and np.linalg.eigvalsh(M)[0] > 0
    assert_close(robot.kinetic_energy(q, qd), 0.5 * qd @ expected @ qd)
    assert_close(robot.inverse_mass_matrix(q), np.linalg.inv(expected))


@both_sizes
def test_the_coriolis_matrix_is_christoffels_and_conserves_energy(robot):
    q, qd = states(robot, 2)
    slopes, C = differences(robot.mass_matrix, q), robot.coriolis_matrix(q, qd)
    symbols = 0.5 * (slopes + slopes.swapaxes(2, 3) - slopes.swapaxes(1, 3))
    assert_close(C, np.einsum("nijk,nk->nij", symbols, qd), 1e-7)
    rate = np.einsum("nijk,nk->nij", slopes, qd)
    assert_close(robot.mass_matrix_derivative(q, qd), rate, 1e-7)
    assert_close(rate - 2 * C, -(rate - 2 * C).mT, 1e-7)


def test_gravity_torque_is_the_slope_of_potential_energy(robot):
    (q,) = states(robot, 1)
    assert_close(robot.gravity_torque(q), differences(robot.potential_energy, q), 1e-7)


def test_the_centre_of_mass_can_count_the_base():
    links = [
        dataclasses.replace(x, inertia=aw.Inertia(2.0)) if x.name == "base" else x
        for x in aw.two_link().description.links
    ]
    robot = aw.Robot(dataclasses.replace(aw.two_link().description, links=links))
    assert_close(robot.center_of_mass([0, 0]), [1.5, 0, 0])
    first, second = (body.link for body in robot.model.bodies)
    assert_close(robot.center_of_mass([0, np.pi / 2], link=first), [1, 0, 0])
    assert_close(robot.center_of_mass([0, np.pi / 2], link=second), [1, 1, 0])
    assert_close(robot.center_of_mass_jacobian([0, np.pi / 2], link=second), [[-1, -1], [1, 0], [0, 0]])
    with pytest.raises(aw.InputError, match="fixed to the world"):
        robot.center_of_mass([0, 0], link="base")
    with pytest.raises(aw.InputError, match="has no mass"):
        aw.two_link(0, 1).center_of_mass_jacobian([0, 0], link=first)
    assert_close(robot.center_of_mass([0, 0], with_base=True), [0.75, 0, 0])
    assert_close(robot.center_of_mass_jacobian([0, 0], with_base=True)[1], [0.75, 0.25])
    with pytest.raises(aw.InputError, match="no mass"):
        aw.two_link(0, 0).center_of_mass([0, 0])


@both_sizes
def test_the_regressors_times_the_parameters(robot):
    q, qd, qd_r, qdd = states(robot, 4)
    assert_close(robot.regressor(q, qd, qdd) @ robot.parameters, robot.inverse_dynamics(q, qd, qdd))
    expected = robot.inverse_dynamics(q, qd, qdd) + times(robot.coriolis_matrix(q, qd), qd_r - qd)
    assert_close(robot.slotine_li_regressor(q, qd, qd_r, qdd) @ robot.parameters, expected)


def test_derivatives_with_drives_and_wrenches_match_differences(robot):
    q, qd, u = states(robot)
    options = {"wrenches": {"tip": np.arange(6.0)}}
    for method, derivatives in [
        (robot.inverse_dynamics, robot.inverse_dynamics_derivatives),
        (robot.forward_dynamics, robot.forward_dynamics_derivatives),
    ]:
        expected = differences(
            lambda x, f=method: f(*np.split(x, 3, axis=-1), **options), np.hstack([q, qd, u])
        )
        assert_close(
            np.concatenate(dataclasses.astuple(derivatives(q, qd, u, **options)), -1), expected, 1e-7
        )
        single = derivatives(q[4], qd[4], u[4], **options)
        assert_close(np.concatenate(dataclasses.astuple(single), -1), expected[4], 1e-7)
    assert_close(
        robot.pose_derivatives(q, "tip", "l2"), differences(lambda q: robot.pose(q, "tip", "l2"), q), 1e-7
    )


def test_further_friction_terms_and_coupled_drives_are_in_every_term():
    robot = aw.two_link().with_transmission([[1, 0], [0.5, 1]])
    robot = robot.with_drives(rotor_inertia=[0.1, 0.2], damping=0.2, friction=[0.3, 0.1], offset=-0.4)
    robot = robot.with_drives(stiction=0.3, stribeck_velocity=0.5, root_friction=0.2, load_friction=0.1)
    q, qd, u = states(robot)
    tau, base = robot.inverse_dynamics(q, qd, u), aw.base_parameters(robot)
    assert_close(robot.regressor(q, qd, u) @ robot.parameters, tau)
    assert_close(base.regressor(q, qd, u) @ base.values, tau)
    assert_close(robot.slotine_li_regressor(q, qd, qd, u) @ robot.parameters, tau)
    load = times(robot.mass_matrix(q), u) + times(robot.coriolis_matrix(q, qd), qd) + robot.gravity_torque(q)
    assert_close(load + robot.friction_torque(qd, tau=tau), tau)
    expected = differences(lambda p: robot.inverse_dynamics(q, qd, u, parameters=p), robot.parameters)
    assert_close(robot.inverse_dynamics_parameter_derivatives(q, qd, u), expected, 1e-6)
    assert_close(robot.with_parameters(1.5 * robot.parameters).parameters, 1.5 * robot.parameters)

    expected = differences(lambda x: robot.forward_dynamics(*np.split(x, 3, axis=-1)), np.hstack([q, qd, u]))
    assert_close(
        np.concatenate(dataclasses.astuple(robot.forward_dynamics_derivatives(q, qd, u)), -1), expected, 1e-6
    )
    expected = differences(lambda p: robot.forward_dynamics(q, qd, u, parameters=p), robot.parameters)
    assert_close(robot.forward_dynamics_parameter_derivatives(q, qd, u), expected, 1e-6)


def test_dry_friction_adds_nothing_to_a_derivative_at_rest():
    robot, rest = aw.two_link().with_parameters({"joint1.friction": 2, "joint1.damping": 0.5}), np.zeros(2)
    assert_close(robot.inverse_dynamics_derivatives([0, 1], rest, rest).dqd, [[0.5, 0], [0, 0]])


def test_parameters_as_a_batched_input():
    robot = random_robot(3, mimic=True)
    q, qd, tau = states(robot)[:, 0]
    batch = robot.parameters * np.random.default_rng(0).uniform(0.99, 1.01, (5, len(robot.parameters)))
    assert_close(robot.inverse_dynamics(q, qd, tau, parameters=batch), batch @ robot.regressor(q, qd, tau).T)
    other = robot.with_parameters(batch[3])
    assert_close(robot.forward_dynamics(q, qd, tau, parameters=batch)[3], other.forward_dynamics(q, qd, tau))
    assert_close(robot.coriolis_matrix(q, qd, parameters=batch)[3], other.coriolis_matrix(q, qd))
    expected = differences(lambda p: robot.forward_dynamics(q, qd, tau, parameters=p), robot.parameters)
    assert_close(robot.forward_dynamics_parameter_derivatives(q, qd, tau), expected, 1e-6)
    with pytest.raises(aw.SingularError, match=r"with these parameters \(row 2"):
        robot.forward_dynamics(q, qd, tau, parameters=batch * [[1], [1], [0], [1], [1]])


def test_optional_arrays_are_read_afresh_in_every_call():
    robot, rng = aw.two_link(), np.random.default_rng(0)
    for batch in (), (), (4,), (4,), ():  # a first call goes through Python, and later ones need not
        q, qd, qdd = rng.normal(size=(3, *batch, 2))
        (a, b), p, damping = rng.normal(size=(2, 6)), rng.normal(size=26), rng.uniform(0.1, 1)
        plain, scaled = robot.inverse_dynamics(q, qd, qdd), robot.regressor(q, qd, qdd) @ p
        for axes in "world", "local":
            for wrenches in {}, {"tip": a}, {"tip": a, "link2": b}, {"link2": a, "tip": b}:
                outside = sum(robot.wrench_torque(q, w, name, axes) for name, w in wrenches.items())
                held = sys.getrefcount(a)
                for options, expected in [
                    ({"wrenches": wrenches, "axes": axes}, plain),
                    ({"wrenches": wrenches, "axes": axes, "parameters": p}, scaled),
                    ({"parameters": p, "axes": axes, "wrenches": wrenches}, scaled),
                ]:
                    assert_close(robot.inverse_dynamics(q, qd, qdd, **options), expected - outside)
                assert sys.getrefcount(a) <= held
        J = robot.jacobian(q)
        damped = times(np.linalg.solve(J.mT @ J + damping**2 * np.eye(2), J.mT), a)
        assert_close(robot.resolved_rate(q, a, damping=damping), damped)
    with pytest.raises(aw.InputError, match="must have 6 values"):
        robot.inverse_dynamics(q, qd, qdd, wrenches={"tip": a[:3]}, axes="world")


def test_the_pose_by_its_geometry():
    robot = random_robot(3, mimic=True)
    q, direction = (
        states(robot)[0, 0],
        np.random.default_rng(0).normal(size=(len(robot.moving_joint_names), 6)),
    )

    def pose(step):
        shifts = dict(zip(robot.moving_joint_names, step * direction, strict=True))
        joints = [
            dataclasses.replace(
                j, origin=j.origin @ Transform(Rotation.from_rotvec(x[3:]).as_matrix(), x[:3])
            )
            for j in robot.description.joints
            for x in [shifts.get(j.name, np.zeros(6))]
        ]
        return aw.Robot(dataclasses.replace(robot.description, joints=joints)).pose(q)

    assert_close(
        robot.pose_geometry_derivatives(q) @ direction.ravel(), (pose(1e-6) - pose(-1e-6)) / 2e-6, 1e-7
    )


def test_joint_wrenches_hold_up_the_two_link_arm():
    found = aw.two_link(2, 3).joint_wrenches(
        [0, np.pi / 2], [0, 0], [0, 0], wrenches={"tip": [4, 0, 0, 0, 0, 0]}
    )
    assert_close(found, [[-4, 5 * 9.81, 0, 0, 0, 5 * 9.81 + 4], [-4, 3 * 9.81, 0, 0, 0, 4]])


@pytest.mark.parametrize(("task", "rows"), [("pose", slice(6)), ("rz, x", [5, 0])])
def test_task_space(arm, task, rows):
    q, tau = states(arm, 2)
    J, inverse = arm.jacobian(q, axes="local")[:, rows], np.linalg.inv(arm.mass_matrix(q))
    options = {"axes": "local", "task": task}
    assert_close(arm.task_inertia(q, **options), np.linalg.inv(J @ inverse @ J.mT), 1e-8)
    N = arm.nullspace_projector(q, **options)
    assert_close(N @ N, N, 1e-8)
    assert_close(J @ inverse @ N + 1, np.ones_like(J), 1e-8)
    assert_close(np.trace(N, axis1=1, axis2=2), np.full(9, 7 - J.shape[1]), 1e-8)
    twist = tau[:, : J.shape[1]]
    assert_close(arm.resolved_rate(q, twist, damping=0, **options), times(np.linalg.pinv(J), twist), 1e-8)
    damped = times(np.linalg.solve(J.mT @ J + 0.09 * np.eye(7), J.mT), twist)
    assert_close(arm.resolved_rate(q, twist, damping=0.3, **options), damped)
    assert_close(arm.singularity_distance(q, **options), np.linalg.svd(J, compute_uv=False)[:, -1], 1e-12)


def test_the_two_link_arm_at_and_near_its_singularity():
    robot = aw.two_link(l1=0.5, l2=0.4)
    for angle in 1.0, 1e-9, 0.0:
        assert robot.manipulability([0.3, angle], task="position") == pytest.approx(
            0.2 * np.sin(angle), abs=1e-15
        )
    assert robot.singularity_distance([0.3, 1e-9], task="x y") == pytest.approx(
        2e-10 / np.hypot(0.9, 0.4), rel=1e-5
    )
    assert robot.manipulability([0, 1], "base") == robot.singularity_distance([0, 1], "base") == 0
    assert_close(robot.resolved_rate([0, 1], np.ones(6), "base"), [0, 0])
    twist = robot.velocity([0.3, 1], [1, 2])
    assert_close(robot.resolved_rate([0.3, 1], twist, damping=0), [1, 2])
    assert np.linalg.norm(robot.resolved_rate([0.3, 0.02], [1, 0], task="x y")) <= 1 / (2 * 0.01)

    straight = [[0.3, 1.0], [0.3, 0.0]]
    for call in robot.task_inertia, robot.nullspace_projector:
        with pytest.raises(aw.SingularError, match=r"Jacobian is singular \(row 1"):
            call(straight, task="x y")
    with pytest.raises(aw.SingularError, match="Jacobian is singular"):
        robot.resolved_rate(straight[1], [1, 0], task="x y", damping=0)
    with pytest.raises(aw.SingularError, match="Jacobian is singular"):
        robot.task_inertia(straight[1], task="x", axes="local")
    assert np.linalg.eigvalsh(robot.task_inertia(straight[1], task="x y", damping=0.1))[-1] == pytest.approx(
        100
    )


@pytest.mark.parametrize(
    "method",
    [
        "inverse_mass_matrix",
        "task_inertia",
        "forward_dynamics_derivatives",
        "forward_dynamics_parameter_derivatives",
    ],
)
def test_a_singular_mass_matrix_is_named(method):
    with pytest.raises(aw.SingularError, match="mass matrix is singular"):
        getattr(aw.two_link(1, 0), method)(*np.ones((3 if "forward" in method else 1, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrenches": np.ones(6)}, "must map frame names"),
        ({"wrenches": {"tpi": np.ones(6)}}, "Did you mean 'tip'"),
        ({"wrenches": {"tip": np.ones(3)}}, r"wrenches\['tip'\] must have 6 values"),
        ({"wrenches": {"tip": np.full(6, np.nan)}}, "must be finite"),
        ({"axes": "body"}, "Unknown axes"),
        ({"parameters": np.ones(20)}, "parameters must have 26 values"),
    ],
)
def test_bad_options_are_named(options, message):
    robot, zero = aw.two_link(), np.zeros(2)
    robot.inverse_dynamics(zero, zero, zero)
    with pytest.raises(aw.InputError, match=message):
        robot.inverse_dynamics(zero, zero, zero, **options)


@pytest.mark.parametrize("task", ["", "xy", "x x", [0, 1]])
def test_bad_tasks_are_named(task):
    with pytest.raises(aw.InputError, match="task"):
        aw.two_link().manipulability([0, 1], task=task)


def inside_a_controller(robot, q, qd):
    return robot.slotine_li_regressor(q, qd, qd, q) @ robot.parameters + robot.coriolis_matrix(q, qd) @ q


def test_methods_can_be_traced_into_other_code(robot):
    q, qd = states(robot, 2)[:, 0]
    found = Compiled(inside_a_controller, robot, [Argument(name, (robot.dof,)) for name in ("q", "qd")])(
        q, qd
    )
    assert_close(found, robot.inverse_dynamics(q, qd, q) + robot.coriolis_matrix(q, qd) @ q)


@support.needs_shared
def test_derivatives_can_be_traced_beside_twin_limbs_in_lanes():
    robot = support.load_quietly(support.URDF_PATHS["baxter"]).rigid()
    q, qd = states(robot, 2)[:, 0]

    def both(robot, q, qd):
        return passive_torque(robot.model, q, qd, qd, q) + robot.inverse_dynamics(q, qd, q)

    arguments = [Argument(name, (robot.dof,)) for name in ("q", "qd")]
    found = Compiled(both, robot, arguments, single=with_spare_lanes(both))(q, qd)
    assert_close(found, 2 * robot.inverse_dynamics(q, qd, q))


def test_a_robot_with_no_free_joints():
    robot, none = aw.two_link().description, np.zeros(0)
    robot = aw.Robot(dataclasses.replace(robot, locked={"joint1": 0, "joint2": 0}))
    assert robot.regressor(none, none, none).shape == robot.coriolis_matrix(none, none).shape == (0, 0)
    assert robot.kinetic_energy(none, none) == 0


@both_sizes
def test_a_robot_from_parameters_keeps_them_when_saved(robot, tmp_path):
    names, rng = robot.parameter_names, np.random.default_rng(0)
    assert len(set(names)) == len(robot.parameter_units) == len(robot.parameters)
    for scale in 1.2, 0.05:  # the second leaves less than the welded links, payload and mimic joints hold
        parameters = (
            robot.parameters * scale * np.where([n.endswith(".m") for n in names], rng.uniform(1, 1.1), 1)
        )
        changed = robot.with_parameters(parameters)
        assert bool(changed.description.payloads) == (scale > 1)
        aw.save(changed, tmp_path / "changed.urdf")
        for copy in changed, aw.load(tmp_path / "changed.urdf"), pickle.loads(pickle.dumps(changed)):
            assert_close(copy.parameters, parameters, 1e-12)
    assert robot.with_parameters(robot.parameters).model == robot.model


def test_parameters_by_name_and_their_physical_consistency():
    robot = aw.two_link(m2=2, l2=0.5)
    named = dict(
        zip(robot.parameter_names, zip(robot.parameters, robot.parameter_units, strict=True), strict=True)
    )
    assert (named["link2.mx"], named["link2.Izz"]) == ((1, "kg m"), (0.5, "kg m^2"))
    assert_close(robot.pseudo_inertia("link2"), 2 * np.outer([0.5, 0, 0, 1], [0.5, 0, 0, 1]))
    assert robot.is_physical()
    assert not robot.is_physical("link2", {"link2.Izz": 0.501})
    assert robot.is_physical("link1", {"link2.Izz": 0.501})
    with pytest.warns(aw.ArmwrightWarning, match="link 'link2' has principal moments"):
        assert not robot.with_parameters({"link2.Izz": 2}).is_physical()
    for wrong, message in [
        ({"link2.mass": 1}, "Unknown parameter"),
        ({"joint1.damping": -1}, "negative damping"),
        (np.ones(5), "must be 26 values"),
        (robot.parameters * np.nan, "finite"),
    ]:
        with pytest.raises(aw.InputError, match=message):
            robot.with_parameters(wrong)
    with pytest.raises(aw.InputError, match="Unknown moving link"):
        robot.pseudo_inertia("tip")
