"""Whatever form an argument takes, the result is right or the error says why."""

import inspect
import pickle
from fractions import Fraction

import numpy as np
import pytest
from support import Reference, assert_close, random_urdf

import armwright as aw

TEXT = random_urdf(7, 5, chain=True, kinds=["revolute"])
STATES = np.random.default_rng(0).integers(-3, 4, (3, 20, 5)).astype(float)


@pytest.fixture(scope="module")
def robot():
    robot = aw.load(TEXT)
    robot.inverse_dynamics(*STATES), robot.inverse_dynamics(*STATES[:, 0])  # so the native entry is in play
    return robot


@pytest.fixture(scope="module")
def torques(robot):
    reference = Reference(TEXT, robot.joint_names)
    return np.array([reference.inverse_dynamics(*state) for state in STATES.swapaxes(0, 1)])


class Subclass(np.ndarray):
    pass


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(float).reshape(x.shape)
    copy[...] = x
    return copy


FORMS = {
    "list": np.ndarray.tolist,
    "integers": lambda x: x.astype(np.int64),
    "small integers": lambda x: x.astype(np.int8),
    "float32": lambda x: x.astype(np.float32),
    "long double": lambda x: x.astype(np.longdouble),
    "big-endian": lambda x: x.astype(">f8"),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "spaced rows": lambda x: np.tile(x, 2)[..., :5],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": unaligned,
    "subclass": lambda x: x.view(Subclass),
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "fractions": np.frompyfunc(Fraction, 1, 1),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("rows", [np.s_[0], np.s_[:], np.s_[:1], np.arange(20).reshape(4, 5)], ids=str)
def test_any_form_of_array(robot, torques, form, rows):
    result = robot.inverse_dynamics(*(form(x[rows]) for x in STATES))
    assert (type(result), result.dtype, result.flags.writeable) == (np.ndarray, np.float64, True)
    assert_close(result, torques[rows])


@pytest.mark.parametrize(
    "shapes", [[(4, 1), (5,), ()], [(), (), (20,)], [(1,), (20,), (1,)], [(2, 1, 2), (3, 1), (2,)]]
)
def test_batch_axes_broadcast(robot, shapes):
    arrays = [x[: int(np.prod(shape))].reshape(*shape, 5) for x, shape in zip(STATES, shapes, strict=True)]
    full = np.broadcast_arrays(*arrays)
    one_by_one = [
        robot.inverse_dynamics(*state) for state in zip(*(x.reshape(-1, 5) for x in full), strict=True)
    ]
    assert_close(robot.inverse_dynamics(*arrays), np.reshape(one_by_one, full[0].shape), 1e-13)


@pytest.mark.parametrize("shape", [(0,), (3, 0)])
def test_empty_batches(robot, shape):
    for _ in range(2):
        assert robot.mass_matrix(np.zeros((*shape, 5))).shape == (*shape, 5, 5)


def test_keywords_and_options_reach_the_right_kernel(robot):
    q, reference = STATES[0, 0], Reference(TEXT, robot.joint_names)
    for _ in range(3):  # the first round teaches the native entry
        assert_close(robot.jacobian(q), reference.jacobian(q, "tip"))
        assert_close(robot.jacobian(q, None), reference.jacobian(q, "tip"))
        assert_close(robot.jacobian(q, "l3"), reference.jacobian(q, "l3"))
        assert_close(robot.jacobian(q, frame="l2"), reference.jacobian(q, "l2"))
        assert_close(robot.jacobian(q, axes="local"), reference.jacobian(q, "tip", "local"))
        assert_close(robot.jacobian(axes="local", frame="l3", q=q), reference.jacobian(q, "l3", "local"))
        with pytest.raises(aw.InputError, match="Unknown frame 'local'"):
            robot.jacobian(q, "local")
        with pytest.raises(TypeError):
            robot.jacobian()


def test_methods_keep_their_help(robot):
    assert list(inspect.signature(robot.pose).parameters)[:2] == ["q", "frame"]
    assert robot.pose.__doc__ == inspect.getdoc(aw.Robot.pose)


def test_a_subclass_can_override_a_method(robot):
    class Doubled(aw.Robot):
        def gravity_torque(self, q):
            return 2 * super().gravity_torque(q)

    doubled, q = Doubled(robot.description), STATES[0, 0]
    for _ in range(3):
        assert_close(doubled.gravity_torque(q), 2 * robot.gravity_torque(q))


@pytest.mark.parametrize(
    ("qd", "message"),
    [
        (np.zeros(4), r"qd must have 5 values.*\(4,\)"),
        (np.zeros((5, 1)), r"qd must have 5 values.*\(5, 1\)"),
        (0.0, "qd must have 5 values"),
        (np.zeros((3, 5)), r"do not broadcast: q has \(20,\), qd has \(3,\)"),
        (np.zeros(5, complex), "qd must hold real numbers"),
        (None, "qd must hold real numbers"),
        ("12345", "qd must hold real numbers"),
        ([[1, 2], [3]], "qd must be a rectangular array"),
        (np.ma.masked_equal(np.arange(5.0), 2), "qd has masked values"),
        (np.array([0, 0, np.inf, 0, 0]), r"qd\[2\] is inf\."),
        (np.full(5, 1e200), r"qd holds 1e\+200"),
    ],
)
def test_bad_arguments_are_named(robot, qd, message):
    with pytest.raises(aw.InputError, match=message):
        robot.inverse_dynamics(STATES[0], qd, STATES[2, 0])


@pytest.mark.parametrize(("count", "row"), [(20, 0), (20, 19), (300_000, 212_345)])
def test_the_first_row_with_a_nan_is_named(robot, count, row):
    q = np.zeros((count, 5))
    q[row, 3] = q[-1, 4] = np.nan
    with pytest.raises(ValueError, match=rf"q\[{row}, 3\] is nan \(row {row} of the batch\)"):
        robot.gravity_torque(q)


def test_a_nan_is_refused_even_where_the_result_does_not_depend_on_it(robot):
    with pytest.raises(aw.InputError, match=r"q\[4\] is nan"):
        robot.pose(np.array([0, 0, 0, 0, np.nan]), "l1")


def test_an_unknown_frame_comes_with_near_matches(robot):
    with pytest.raises(aw.InputError, match=r"Unknown frame 'TIP'\. Did you mean 'tip'\?.*l0, l1"):
        robot.pose(STATES[0, 0], "TIP")
    with pytest.raises(aw.InputError, match="single name"):
        robot.pose(STATES[0, 0], ["tip"])


def test_a_massless_link_is_named():
    with pytest.raises(aw.SingularError, match=r"joint 'joint2'.*no mass: link2\."):
        aw.two_link(m2=0).forward_dynamics([0, 1], [0, 0], [1, 1])


def test_a_pose_with_a_singular_mass_matrix_is_named():
    straight_in_row_2 = [[0, 1], [0, 2], [0, np.pi], [0, 1]]  # with m1 = 0, det M = (m2 l1 l2 sin q2)²
    with pytest.raises(aw.SingularError, match="row 2 of the batch"):
        aw.two_link(m1=0).forward_dynamics(straight_in_row_2, [0, 0], [1, 1])
