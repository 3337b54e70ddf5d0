import numpy as np
import pytest
import trimesh
from scipy.optimize import nnls

from armwright.collision import hulls


@pytest.mark.parametrize("scale", [[1, 1, 1], [1, 0.2, 0.01], [1e-3, 1e-3, 2e-3]], ids=str)
def test_each_row_says_how_far_the_hull_stands_out_of_the_corners_so_far(scale):
    rows = hulls.hull_of(trimesh.creation.icosphere(2).triangles * scale).rows
    corners = rows[:, :-1].reshape(-1, 3) / max(scale)
    for i in range(4):
        inner = np.vstack([corners[: hulls.PER_ROW * (i + 1)].T, np.full(hulls.PER_ROW * (i + 1), 1e4)])
        furthest = max(nnls(inner, np.append(corner, 1e4))[1] for corner in corners)
        assert rows[i, -1] == pytest.approx(furthest * max(scale), rel=1e-5)
    assert rows[-1, -1] == 0


def test_a_dense_mesh_has_a_solid_core_inside_it(monkeypatch):
    ball = trimesh.creation.icosphere(4)
    assert hulls.hull_of(ball.triangles).solid == 1
    monkeypatch.setattr(hulls, "_MOST_HEIGHTS", 0)
    ball.vertices[77] *= 0.97  # a dent
    assert 0.9 < hulls.hull_of(ball.triangles).solid <= 0.97


def test_distinct_points_are_numpys():
    points = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 1e-18, 1.0], (500, 3))
    distinct, inverse = hulls.distinct_points(points)
    assert np.array_equal(distinct, np.unique(points, axis=0)) and np.array_equal(distinct[inverse], points)


@pytest.mark.parametrize("thickness", [0.0, 1e-14, 1e-13, 1e-12, 1e-11, 1e-5])
def test_a_sheet_has_no_hull_or_one_that_holds_its_whole_rim(thickness):
    sheet = trimesh.creation.cone(1.0, 1.0, sections=400).triangles * [1, 1, thickness]
    hull, rim = hulls.hull_of(sheet), np.unique(sheet[..., :2].reshape(-1, 2), axis=0)
    assert (hull is None) == (thickness < 1e-5)
    if hull:
        reach = (rim @ hulls.corners_of(hull.rows, 0)[:, :2].T).max(axis=1)
        np.testing.assert_allclose(reach, np.vecdot(rim, rim), atol=1e-12)
