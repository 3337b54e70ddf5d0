"""Where the instrument and markers are if the file's geometry is right. It needs no guess."""

import numpy as np

from armwright.calibration.kinematics import skews
from armwright.calibration.measurements import Measurements
from armwright.calibration.problem import Frames
from armwright.calibration.terms import LEVER, ErrorModel
from armwright.spatial import Transform
from armwright.values import Array

_MOST_ROWS, _STARTS, _STEPS = 150, 24, 25
_RIDGE = 1e-7  # a marker stays at the frame's origin, along any direction that the poses leave open


def first_frames(arm: ErrorModel, data: Measurements) -> tuple[Frames, float]:
    """Also the median misfit, in m. A second pass leaves out the rows that are far off in the first."""
    if len(data) > _MOST_ROWS:  # enough rows for each marker, however seldom it is seen
        shuffled = np.random.default_rng(0).permutation(len(data))
        data = data[np.unique(np.concatenate([shuffled[x[shuffled]][:_MOST_ROWS] for x in data.seen.T]))]
    nominal, kept = arm.at(data.q), np.ones(len(data), bool)
    for _ in range(2):
        if data.distances is None:
            frames, misfit = _from_points(nominal.position, nominal.rotation, data, kept, arm.chain.size)
        else:
            frames, misfit = _from_distances(nominal.position, nominal.rotation, data.distances, kept)
        usual = float(np.nanmedian(misfit))
        kept = ~(misfit > 5 * usual + 1e-9)
        if kept.all() or not data.seen[kept].any(axis=0).all():
            break
    return frames, usual


def _nearest_rotations(matrices: Array) -> Array:
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def _from_points(p: Array, A: Array, data: Measurements, kept: Array, size: float) -> tuple[Frames, Array]:
    """R y + t - A marker = p, and Aᵀ R Y = R_frame_marker, are linear in R, the instrument's rotation.

    With the rest eliminated the cost is |G [vec R; 1]|², which is minimised over rotations from many starts.
    """
    y = np.zeros((len(p), 1, 3)) if data.points is None else data.points
    count, markers = y.shape[:2]
    centre = np.nanmean(y, axis=(0, 1))
    known = np.einsum("ij,nmk->nmijk", np.eye(3), y - centre).reshape(count, markers, 3, 9)
    known = np.concatenate([known, np.broadcast_to(-p[:, None, :, None], (count, markers, 3, 1))], axis=-1)
    free = -np.einsum("mk,nij->nmikj", np.eye(markers), A).reshape(count, markers, 3, -1)
    free = np.concatenate([free, np.broadcast_to(np.eye(3), (count, markers, 3, 3))], axis=-1)
    seen = kept[:, None] & ~np.isnan(y).any(axis=-1)
    K, F = known[seen].reshape(-1, 10), free[seen].reshape(-1, free.shape[-1])
    ridge = np.diag([_RIDGE * count] * (3 * markers) + [0.0] * 3)
    eliminated = -np.linalg.solve(F.T @ F + ridge, F.T @ K)
    G = K + F @ eliminated
    if data.rotations is not None:
        turned = np.einsum("nji,nkl->niljk", A, data.rotations).reshape(count, 9, 9)
        usable = turned[kept & ~np.isnan(turned).any(axis=(1, 2))]
        scatter = LEVER * size * (usable - usable.mean(axis=0)).reshape(-1, 9)
        G = np.vstack([G, np.pad(scatter, ((0, 0), (0, 1)))])

    R = np.eye(3) if data.touches else _best_rotation(np.linalg.qr(G).R)
    entries = np.append(R, 1.0)
    rest = eliminated @ entries
    misfit = np.fmax.reduce(np.linalg.norm(known @ entries + free @ rest, axis=-1), axis=1)
    frames = Frames(Transform(R, rest[-3:] - R @ centre), rest[:-3].reshape(-1, 3), is_spot=data.touches)
    if data.rotations is not None:
        own = _nearest_rotations((usable @ R.ravel()).sum(axis=0).reshape(3, 3))
        frames = frames._replace(rotation=own)
        turns = np.linalg.norm(turned @ R.ravel() - own.ravel(), axis=1) / np.sqrt(2)
        misfit = np.fmax(misfit, LEVER * size * turns)
    return frames, misfit


def _best_rotation(G: Array) -> Array:
    """Gauss-Newton, with Cayley's R ← (1 - [w/2])⁻¹ (1 + [w/2]) R."""
    R = _nearest_rotations(np.random.default_rng(0).normal(size=(_STARTS, 3, 3)))
    damping = (1e-9 * np.sum(G[:, :9] ** 2) + 1e-30) * np.eye(3)
    for _ in range(_STEPS):
        residuals = R.reshape(-1, 9) @ G[:, :9].T + G[:, 9]
        Jt = (skews(np.eye(3)) @ R[:, None]).reshape(-1, 3, 9) @ G[:, :9].T
        w = -np.linalg.solve(Jt @ Jt.swapaxes(1, 2) + damping, Jt @ residuals[..., None])[..., 0]
        half = skews(w / 2)
        R = np.linalg.solve(np.eye(3) - half, R + half @ R)
        if np.median(np.abs(w)) < 1e-6:
            break
    return R[np.linalg.norm(R.reshape(-1, 9) @ G[:, :9].T + G[:, 9], axis=1).argmin()]


def _from_distances(p: Array, A: Array, distances: Array, kept: Array) -> tuple[Frames, Array]:
    """Each anchor on its own; they then share the median of their markers."""
    found, misfit = [], np.full(distances.shape, np.nan)
    for i, column in enumerate(distances.T):
        rows = kept & ~np.isnan(column)
        found.append(_one_anchor(p[rows], A[rows], column[rows]))
        misfit[:, i] = np.abs(_cable(found[-1][None], p, A, column)[0][0])
    markers, anchors = np.split(np.array(found), [3], axis=1)
    frames = Frames(Transform(), np.median(markers, axis=0)[None], anchors=anchors)
    return frames, np.fmax.reduce(misfit, axis=1)


def _cable(x: Array, p: Array, A: Array, measured: Array) -> tuple[Array, Array]:
    """For each row of x, which is a marker, an anchor and a zero: the residuals, and their derivatives."""
    cables = p + (A @ x[:, :3].T).transpose(2, 0, 1) - x[:, None, 3:6]
    lengths = np.linalg.norm(cables, axis=-1, keepdims=True) + 1e-12
    along = cables / lengths
    by_marker = (along.swapaxes(0, 1) @ A).swapaxes(0, 1)
    return measured - lengths[..., 0] - x[:, 6:], np.concatenate([by_marker, -along, lengths**0], axis=-1)


def _one_anchor(p: Array, A: Array, measured: Array) -> Array:
    """Levenberg-Marquardt, from anchors all round the poses."""
    x, spread = np.zeros((_STARTS, 7)), np.linalg.norm(p.std(axis=0))
    around = np.random.default_rng(0).normal(size=(_STARTS, 3))
    reach = np.resize([max(np.median(measured), spread), 2 * spread], _STARTS)
    x[:, 3:6] = p.mean(axis=0) + around * (reach / np.linalg.norm(around, axis=1))[:, None]
    x[:, 6] = _cable(x, p, A, measured)[0].mean(axis=1)
    ridge, damping = _RIDGE * len(p) * np.array([1.0, 1, 1, 0, 0, 0, 1]), np.full(_STARTS, 1e-2 * len(p))
    residuals, J = _cable(x, p, A, measured)
    cost = np.sum(residuals**2, axis=1) + x**2 @ ridge
    for _ in range(2 * _STEPS):
        normal = J.swapaxes(1, 2) @ J + np.eye(7) * (ridge + damping[:, None])[:, None]
        pull = J.swapaxes(1, 2) @ residuals[..., None] - (ridge * x)[..., None]
        tried = x + np.linalg.solve(normal, pull)[..., 0]
        new_residuals, new_J = _cable(tried, p, A, measured)
        new_cost = np.sum(new_residuals**2, axis=1) + tried**2 @ ridge
        better = new_cost < cost
        for old, new in (x, tried), (residuals, new_residuals), (J, new_J), (cost, new_cost):
            old[better] = new[better]
        damping = np.maximum(damping * np.where(better, 0.25, 4.0), 1e-9)
    return x[cost.argmin()]
