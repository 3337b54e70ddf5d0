"""From descriptions to models."""

import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import URDF_PATHS, Reference, assert_close, load_quietly, needs_shared, random_urdf

import armwright as aw


def pendulum(**joint):
    links = [aw.Link("base"), aw.Link.with_mass("rod", 2, com=[0.5, 0, 0], inertia=[0.01, 0.1, 0.1])]
    return aw.Description("pendulum", links, [aw.Joint("pivot", "revolute", "base", "rod", **joint)])


def test_a_robot_built_in_python():
    robot = aw.Robot(pendulum(origin=[0, 0, 1], axis=[0, -3, 0], drive=aw.Drive(rotor_inertia=1)))
    assert_close(robot.gravity_torque([0]), [2 * 9.81 * 0.5])
    assert_close(robot.mass_matrix([0]), [[0.1 + 2 * 0.5**2 + 1]])
    assert_close(robot.pose([0])[:3, 3], [0, 0, 1])


@pytest.mark.parametrize(
    ("joint", "cause"),
    [
        ({"origin": np.diag([1, 1, -1, 1])}, "reflection"),
        ({"origin": np.diag([2, 1, 1, 1])}, "from orthonormal"),
        ({"origin": aw.Transform(np.full((3, 3), np.nan))}, "the rotation must be finite"),
        ({"origin": Rotation.identity()}, "rotation alone"),
        ({"drive": aw.Drive(damping="2")}, "damping must hold real numbers"),
        ({"origin": np.ones((4, 4))}, "last row"),
        ({"origin": [0, 0, np.nan]}, "finite"),
        ({"origin": [0, 0]}, "4 × 4"),
        ({"axis": "z"}, "real numbers"),
        ({"axis": [0, 1]}, "3 numbers"),
        ({"limits": aw.JointLimits(lower=np.nan)}, "'lower'"),
        ({"limits": (-1, 1)}, "JointLimits"),
        ({"mimic": "other"}, "Mimic"),
    ],
)
def test_bad_values_are_refused_by_name(joint, cause):
    with pytest.raises(aw.DescriptionError, match=f"'pivot'.*{cause}"):
        pendulum(**joint)


def test_a_rotation_rounded_to_float32_is_made_rigid():
    pose = aw.load(random_urdf(0)).pose(np.ones(aw.load(random_urdf(0)).dof), "tip").astype(np.float32)
    rotation = pendulum(origin=pose).joints[0].origin.rotation
    assert_close(rotation.T @ rotation, np.eye(3), 1e-14)
    assert_close(rotation, pose[:3, :3], 1e-6)


def test_a_rotation_printed_with_five_decimals_is_taken():
    pose = np.eye(4)
    pose[:2, :2] = [[0.70711, -0.70711], [0.70711, 0.70711]]
    assert_close(pendulum(origin=pose).joints[0].origin.rotation, aw.spatial.rotation_z(np.pi / 4), 1e-15)


@pytest.mark.parametrize("mass", ["2", True, np.nan, None])
def test_a_bad_mass_is_the_callers_error_or_the_descriptions(mass):
    with pytest.raises(aw.InputError, match="The payload: the mass") as error:
        aw.two_link().with_payload(mass)
    assert type(error.value) is aw.InputError
    with pytest.raises(aw.DescriptionError, match="'rod': the mass"):
        aw.Link.with_mass("rod", mass)
    with pytest.raises(aw.DescriptionError, match="'rod': the inertia: the mass"):
        aw.Link("rod", aw.Inertia(mass))


def test_a_robot_keeps_read_only_copies_even_after_pickling():
    axis = np.array([0.0, 1.0, 0.0])
    robot = aw.Robot(pendulum(axis=axis)).with_payload(1)
    axis[:] = 7
    for copy in robot, pickle.loads(pickle.dumps(robot, protocol=4)):
        (joint,), link = copy.description.joints, copy.description.links[1]
        assert joint.axis.tolist() == [0, 1, 0]
        for array in joint.axis, joint.origin.rotation, link.inertia.tensor, copy.gravity, copy.limits.lower:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
        with pytest.raises(TypeError):
            copy.description.locked["pivot"] = 0


def test_rounding_dust_is_cleared_and_tiny_inertias_are_kept():
    quarter = aw.Transform(aw.spatial.rotation_rpy(np.pi / 2, 0, np.pi))
    tiny = aw.Link.with_mass("rod", 1e-9, com=[1e-6, 0, 0], inertia=[1e-20, 2e-20, 2e-20]).inertia
    links = [aw.Link("base"), aw.Link("rod", tiny.transformed(quarter))]
    (body,) = aw.Robot(
        aw.Description("r", links, [aw.Joint("j", "revolute", "base", "rod", quarter)])
    ).model.bodies
    assert set(np.abs(body.placement.rotation).flat) == {0, 1}
    assert np.count_nonzero(body.inertia.parameters) == 5
    assert body.inertia.tensor[0, 0] == pytest.approx(1e-20, rel=1e-12, abs=0)


@pytest.mark.parametrize("seed", range(4))
def test_followers_add_their_drives_to_their_leader(seed):
    text = random_urdf(seed, 8, mimic=True, drives=True, kinds=["revolute", "prismatic"])
    robot = aw.load(text)
    qd = np.random.default_rng(seed).normal(size=robot.dof)
    drives = robot.model.drives
    assert_close(
        drives.damping * qd + drives.friction * np.sign(qd), Reference(text, robot.joint_names).friction(qd)
    )


@needs_shared
def test_a_loaded_robot_pickles_with_what_saving_needs(tmp_path):
    robot = load_quietly(URDF_PATHS["iiwa14"])
    for name, copy in ("a.urdf", robot), ("b.urdf", pickle.loads(pickle.dumps(robot))):
        aw.save(copy, tmp_path / name)
    assert (tmp_path / "a.urdf").read_text() == (tmp_path / "b.urdf").read_text()
