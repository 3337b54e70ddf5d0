import numpy as np
import pytest
from support import assert_close

import armwright as aw

ARM = aw.two_link()


def read(tmp_path, text, robot=ARM, **options):
    (path := tmp_path / "poses.csv").write_text(text)
    return aw.read_measurements(path, robot, **options)


def test_markers_units_gaps_and_directions(tmp_path):
    data = read(
        tmp_path,
        "q1 [deg];q2;x1 [mm];y1;z1;x2;y2;z2;dir1;dir2\n90;0,5;100;2;3;;;;1;-1\n0;1;0;0;0;4;5;6;-1;0\n",
    )
    assert_close(data.q, [[np.pi / 2, 0.5], [0, 1]])
    np.testing.assert_allclose(data.points, [[[0.1, 2, 3], [np.nan] * 3], [[0, 0, 0], [4, 5, 6]]])
    assert data.direction.tolist() == [[1, -1], [-1, 0]] and data.kind == "points"


def test_a_cameras_views_are_inverted(tmp_path):
    data = read(tmp_path, "q1,q2,x,y,z,roll,pitch,yaw [deg]\n0,0,1,0,0,0,0,90\n0,1,,,,,,\n", camera=True)
    assert_close(data.points[0], [[0, 1, 0]])
    assert_close(data[:1].rotations[0], [[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    assert data.seen.tolist() == [[True, True], [False, False]]


def test_distances_and_directions_from_the_order(tmp_path):
    data = read(tmp_path, "q1,q2,length [mm]\n0,0,500\n1,0,600\n1,-1,700\n", in_order=True)
    assert_close(data.distances, [[0.5], [0.6], [0.7]])
    assert data.direction.tolist() == [[0, 0], [1, 0], [1, -1]]


def test_joints_that_do_not_move_the_markers_may_be_absent(tmp_path):
    robot = ARM.with_tip(ARM.model.bodies[0].link)
    assert read(tmp_path, "q1,x,y,z\n0.5,1,2,3\n", robot).q.tolist() == [[0.5, 0.0]]


def test_spare_columns_are_named(tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="'rx' are not used"):
        read(tmp_path, "time,q1,q2,x,y,z,rx\n0,0,0,1,2,3,4\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("q1,q2\n0,0\n", "touches=True"),
        ("q1,q2,x,y\n0,0,1,1\n", "no column for 'z'"),
        ("q1,q2,x,z,y\n0,0,1,,1\n0,1,1,,1\n", "'z'.* is empty"),
        ("q1,q2,x,y,z\n0,0,1,1,1\n0,,1,1,1\n", "line 3"),
        ("q1,q2,x,y,z\n0,0,1,1,1\n0,0,1,far,1\n", "line 3.*'far'"),
        ("q1,q2,x,y,z,qx,qy,qz,qw\n0,0,1,1,1,1,1,1,1\n", "length 1"),
    ],
)
def test_bad_tables(tmp_path, text, cause):
    with pytest.raises(aw.InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "one of"),
        ({"points": np.zeros((3, 3))}, r"shape \(2, 1, 3\)"),
        ({"points": np.zeros((2, 3)), "rotations": np.ones((2, 3, 3))}, "not a rigid"),
        ({"distances": [1.0, np.inf]}, "infinite"),
        ({"points": np.zeros((2, 3)), "camera": True}, "whole pose"),
    ],
)
def test_bad_arrays(given, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.Measurements(np.zeros((2, 2)), **given)
