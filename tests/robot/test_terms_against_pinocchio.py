"""Every kinematic and dynamic term, and its derivatives, on real files and random trees."""

import numpy as np
import pytest
import support
from support import assert_close, pin

import armwright as aw

TREES = [
    pytest.param(support.random_urdf(seed, joints, mimic=seed % 2), id=f"tree{seed}")
    for seed, joints in enumerate([1, 5, 7, 13])
]
# Pinocchio's tensor is in the order xx, xy, yy, xz, yz, zz.
PINOCCHIO_ORDER = [0, 1, 2, 3, 4, 5, 7, 6, 8, 9]
WORLD = pin.LOCAL_WORLD_ALIGNED


class Case:
    """A rigid robot and a random state, as we and Pinocchio each hold them."""

    def __init__(self, source):
        self.robot = support.load_quietly(source).rigid()
        self.reference = support.Reference(source, self.robot.joint_names)
        rng = np.random.default_rng(0)
        self.state = rng.uniform(-1, 1, (3, self.robot.dof))
        self.frame, self.wrench = self.robot.model.bodies[-1].link, rng.normal(size=6)
        self.frame = self.robot.tip or self.frame
        self.G, self.model = self.reference.coupling, self.reference.model
        q, qd, qdd = self.state
        self.theirs = self.reference.configuration(q), self.G @ qd, self.G @ qdd
        self.has_inertias = (
            getattr(source, "parent", None) is None or source.parent.name not in support.WITHOUT_INERTIAS
        )

    def run(self, algorithm, arguments, *more):
        """An algorithm's result and data, given the first `arguments` of q, v and a."""
        self.data = self.model.createData()  # kept, as results are views of it
        return algorithm(self.model, self.data, *self.theirs[:arguments], *more), self.data

    def reduced(self, matrix):
        return self.G.T @ np.reshape(matrix, (self.model.nv, -1)) @ self.G

    def outside_forces(self):
        """The wrench, in the frame's own axes, as Pinocchio takes it."""
        frame = self.model.frames[self.reference.frame_id(self.frame)]
        forces = [pin.Force.Zero() for _ in self.model.joints]
        forces[frame.parentJoint] = frame.placement.act(pin.Force(self.wrench))
        return forces


@pytest.fixture(scope="module", params=[*support.URDFS, *TREES])
def case(request):
    return Case(request.param)


def assert_refused(case):
    with pytest.raises(aw.SingularError, match="no mass"):
        case.robot.inverse_dynamics(*case.state)


def test_frames(case):
    robot, reference, (q, qd, qdd), frame = case.robot, case.reference, case.state, case.frame
    assert_close(robot.poses(q), [reference.pose(q, name) for name in robot.frame_names])
    other = robot.frame_names[len(robot.frame_names) // 2]
    assert_close(
        robot.pose(q, frame, other), np.linalg.solve(reference.pose(q, other), reference.pose(q, frame))
    )

    index = reference.frame_id(frame)
    axes, convention = ("local", pin.LOCAL) if robot.dof % 2 else ("world", WORLD)
    _, data = case.run(pin.forwardKinematics, 3)
    assert_close(
        robot.velocity(q, qd, frame, axes), pin.getFrameVelocity(case.model, data, index, convention).vector
    )
    expected = pin.getFrameClassicalAcceleration(case.model, data, index, convention).vector
    assert_close(robot.acceleration(q, qd, qdd, frame, axes), expected)
    _, data = case.run(pin.computeJointJacobiansTimeVariation, 2)
    expected = pin.getFrameJacobianTimeVariation(case.model, data, index, convention).reshape(6, -1)
    assert_close(robot.jacobian_derivative(q, qd, frame, axes), expected @ case.G)

    J = reference.jacobian(q, frame, axes)
    assert_close(robot.wrench_torque(q, case.wrench, frame, axes), J.T @ case.wrench)
    values = np.linalg.svd(J[:, np.abs(J).any(axis=0)], compute_uv=False)
    assert_close(robot.manipulability(q, frame), values.prod())
    assert_close(robot.singularity_distance(q, frame), values.min())


def test_mass_and_energy(case):
    if not case.has_inertias:
        return assert_refused(case)
    robot, (q, qd, _) = case.robot, case.state
    assert_close(robot.kinetic_energy(q, qd), case.run(pin.computeKineticEnergy, 2)[0])
    assert_close(robot.potential_energy(q), case.run(pin.computePotentialEnergy, 1)[0])
    if np.abs(case.G).any(axis=1).all():  # Pinocchio counts links on locked joints
        assert_close(robot.center_of_mass(q), case.run(pin.centerOfMass, 1)[0])
        expected = case.run(pin.jacobianCenterOfMass, 1)[0].reshape(3, -1) @ case.G
        assert_close(robot.center_of_mass_jacobian(q), expected)


def test_coriolis_matrix_and_regressor(case):
    if not case.has_inertias:
        return assert_refused(case)
    robot, (q, qd, qdd) = case.robot, case.state
    assert_close(robot.coriolis_matrix(q, qd), case.reduced(case.run(pin.computeCoriolisMatrix, 2)[0]))
    theirs = case.G.T @ case.run(pin.computeJointTorqueRegressor, 3)[0].reshape(case.model.nv, -1)
    picks = [
        10 * (case.model.getJointId(name) - 1) + k
        for name in robot.moving_joint_names
        for k in PINOCCHIO_ORDER
    ]
    assert_close(robot.regressor(q, qd, qdd)[:, : len(picks)], theirs[:, picks])
    if len(picks) == theirs.shape[1]:
        parameters = np.concatenate([inertia.toDynamicParameters() for inertia in case.model.inertias[1:]])
        assert_close(robot.parameters[: len(picks)], parameters[picks])


def test_wrenches(case):
    if not case.has_inertias:
        return assert_refused(case)
    robot, options = case.robot, {"wrenches": {case.frame: case.wrench}, "axes": "local"}
    tau, data = case.run(pin.rnea, 3, case.outside_forces())
    assert_close(robot.inverse_dynamics(*case.state, **options), case.G.T @ np.atleast_1d(tau))
    expected = [data.f[case.model.getJointId(name)].vector for name in robot.moving_joint_names]
    assert_close(robot.joint_wrenches(*case.state, **options), expected)


def test_derivatives(case):
    if not case.has_inertias:
        return assert_refused(case)
    robot, (q, qd, qdd) = case.robot, case.state
    dq, dqd, M = case.run(pin.computeRNEADerivatives, 3)[0]
    dq, dqd, M = case.reduced(dq), case.reduced(dqd), case.reference.mass_matrix(q)
    found = robot.inverse_dynamics_derivatives(q, qd, qdd)
    assert_close([found.dq, found.dqd, found.dqdd], [dq, dqd, M])
    tau = case.reference.inverse_dynamics(q, qd, qdd)
    if len(case.G) == robot.dof:
        data = case.model.createData()
        expected = map(
            case.reduced, pin.computeABADerivatives(case.model, data, *case.theirs[:2], case.G @ tau)
        )
    else:
        expected = -np.linalg.solve(M, dq), -np.linalg.solve(M, dqd), np.linalg.inv(M)
    found = robot.forward_dynamics_derivatives(q, qd, tau)
    for ours, theirs in zip((found.dq, found.dqd, found.dtau), expected, strict=True):
        assert_close(ours, theirs)
    assert_close(robot.inverse_mass_matrix(q), np.linalg.inv(M))
