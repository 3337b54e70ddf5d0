"""Cuts a link's mesh into a few nearly convex pieces, whose hulls fit it far better than its own does.

The cuts are exact: together the pieces are the same surface. Where they go only decides the speed.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from armwright.collision.hulls import distinct_points
from armwright.values import Array

_MOST_PIECES = 8
_SHALLOW = 0.004  # m; a hollow that is no deeper is left
_LEAST_GAIN = 0.02  # of a hull's volume, that a cut must take away
_WORTH_IT = 0.15  # the same, for all the cuts together
_MOST_SAMPLED = 400  # triangles, by which cuts are judged
_SMALLEST = 0.08  # m, of a mesh that is worth cutting


class _Hollow(NamedTuple):
    """The point of a piece's surface that lies deepest inside its hull."""

    depth: float
    point: Array
    volume: float  # the hull's
    sample: Array  # of the triangles


def shells(vertices: Array, faces: Array) -> list[Array]:
    """The closed surfaces that a mesh is made of, as CAD writes its bodies; or else the whole, as one."""
    from scipy.sparse import coo_array, csgraph

    triangles, merged = vertices[faces], distinct_points(vertices)[1][faces]
    edges = coo_array(
        (np.ones(faces.size), (merged.ravel(), np.roll(merged, 1, axis=1).ravel())), (len(vertices),) * 2
    )
    labels = csgraph.connected_components(edges, directed=False)[1][merged[:, 0]]
    if (edges - edges.T).count_nonzero() or len(found := np.unique(labels)) > _MOST_PIECES:
        return [triangles]
    return [triangles[labels == label] for label in found]


def convex_pieces(triangles: Array) -> list[Array]:
    """Each is corners of the shape (n, 3, 3), as `triangles` is. Cuts are across the frame's axes."""
    if np.ptp(triangles, axis=(0, 1)).max() < _SMALLEST:
        return [triangles]
    whole = _hollow(triangles)
    waiting, done = [(triangles, whole)], list[tuple[Array, _Hollow]]()
    while waiting and len(waiting) + len(done) < _MOST_PIECES:
        waiting.sort(key=lambda item: item[1].depth)
        piece, hollow = waiting.pop()
        if hollow.depth > _SHALLOW and (cut := _best_cut(hollow)):
            waiting += [(half, _hollow(half)) for half in _halves(piece, *cut) if len(half)]
        else:
            done.append((piece, hollow))
    pieces, hollows = zip(*done, *waiting, strict=True)
    return list(pieces) if sum(x.volume for x in hollows) < (1 - _WORTH_IT) * whole.volume else [triangles]


def _hollow(triangles: Array) -> _Hollow:
    from scipy.spatial import ConvexHull, QhullError

    sample = triangles
    if len(triangles) > _MOST_SAMPLED:  # the largest, and a spread of all
        sides = np.ptp(triangles, axis=1).sum(axis=1)
        largest = np.argpartition(-sides, _MOST_SAMPLED // 2)[: _MOST_SAMPLED // 2]
        sample = np.concatenate([triangles[largest], triangles[:: 2 * len(triangles) // _MOST_SAMPLED]])
    points = np.concatenate([sample.mean(axis=1), sample[:, 0]])
    try:
        hull = ConvexHull(distinct_points(sample.reshape(-1, 3))[0])
    except QhullError:
        return _Hollow(0.0, points[0], 0.0, sample)
    depths = -(points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    return _Hollow(depths.max(), points[depths.argmax()], hull.volume, sample)


def _best_cut(hollow: _Hollow) -> tuple[int, float] | None:
    """Its axis and its place: through the hollow or the middle, whichever leaves the smallest hulls."""
    from scipy.spatial import ConvexHull, QhullError

    points, volumes = hollow.sample.reshape(-1, 3), {}
    starts, ends = points, np.roll(hollow.sample, 1, axis=1).reshape(-1, 3)
    middle, corners = 0.5 * (points.min(axis=0) + points.max(axis=0)), distinct_points(points)[0]
    for axis, place in [
        *enumerate(hollow.point + 1.234e-6),
        (longest := int(np.ptp(points, axis=0).argmax()), middle[longest]),
    ]:
        a, b = starts[:, axis] - place, ends[:, axis] - place
        crossing = (a < 0) & (b > 0)
        rim = (
            starts[crossing]
            + (ends - starts)[crossing] * (a / np.where(crossing, a - b, 1.0))[crossing, None]
        )
        with contextlib.suppress(QhullError, ValueError):  # a side is flat, or empty
            sides = (np.vstack([corners[sign * (corners[:, axis] - place) > 0], rim]) for sign in (-1, 1))
            volumes[axis, place] = sum(ConvexHull(side).volume for side in sides)
    best = min(volumes, key=volumes.__getitem__, default=None)
    return best if best and volumes[best] < (1 - _LEAST_GAIN) * hollow.volume else None


def _halves(triangles: Array, axis: int, place: float) -> list[Array]:
    """A triangle that the plane crosses becomes one on the side of its lone corner, and two on the other."""
    above = triangles[:, :, axis] > place
    count = above.sum(axis=1)
    crossed = count % 3 > 0
    lone_above = count[crossed] == 1
    order = ((above[crossed] == lone_above[:, None]).argmax(axis=1)[:, None] + np.arange(3)) % 3
    a, b, c = np.take_along_axis(triangles[crossed], order[:, :, None], axis=1).swapaxes(0, 1)
    ab, ac = (a + (x - a) * ((place - a[:, axis]) / (x - a)[:, axis])[:, None] for x in (b, c))
    tip, rest = np.stack([a, ab, ac], axis=1), [np.stack(x, axis=1) for x in ((ab, b, c), (ab, c, ac))]
    return [
        np.concatenate(
            [triangles[count == 3 * side], tip[lone_above == side], *(x[lone_above != side] for x in rest)]
        )
        for side in (False, True)
    ]
