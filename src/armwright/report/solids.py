"""Triangle meshes: of files, boxes, cylinders, capsules and spheres."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.formats.assets import read_meshes
from armwright.spatial import Transform, rotation_z_to
from armwright.values import Array

Colour = tuple[float, ...]  # red, green and blue, from 0 to 1

STEPS = 2**16 - 1  # across a solid, in a page
_AROUND = 24  # facets round an axis
_CREASE = 0.65  # the cosine of the least bend that shows as an edge
_BOX_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


@dataclass(frozen=True, eq=False)
class Solid:
    vertices: Array  # (n, 3), m
    faces: Array  # (m, 3) indices, anticlockwise from outside
    smooth: bool = True  # shading is blended across shared vertices
    colour: Colour | None = None
    glass: bool = False  # it is seen through

    def placed(self, T_new_old: Transform) -> Solid:
        return replace(self, vertices=self.vertices @ T_new_old.rotation.T + T_new_old.translation)

    def scaled(self, scale: ArrayLike) -> Solid:
        mirrored = np.prod(np.broadcast_to(np.asarray(scale), 3)) < 0
        return replace(self, vertices=self.vertices * scale, faces=self.faces[:, :: -1 if mirrored else 1])

    def painted(self, colour: Colour) -> Solid:
        return replace(self, colour=colour)

    def welded(self) -> Solid:
        """With no vertex repeated, as an STL file does for each triangle, to within 16 bits."""
        return self.coarsened((np.ptp(self.vertices, axis=0).max() or 1.0) / STEPS)

    def creases(self) -> Array:
        """The edges, as pairs of vertices, at which a welded solid ends or bends sharply."""
        corners = self.vertices[self.faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals = np.repeat(normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300), 3, axis=0)
        edges = np.sort(self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        _, first, which, counts = np.unique(edges @ [len(self.vertices), 1], True, True, True)
        bends = np.abs(np.einsum("ij,ij->i", normals, normals[first[which]])) < _CREASE
        return edges[first[(np.bincount(which, bends) > 0) | (counts == 1)]]

    def coarsened(self, cell: float) -> Solid:
        """The vertices in each cube of that size become one, and triangles with no area left are dropped."""
        cubes = np.floor((self.vertices - self.vertices.min(axis=0)) / cell).astype(np.int64)
        keys = np.ravel_multi_index(tuple(cubes.T), cubes.max(axis=0) + 1)
        _, merged, counts = np.unique(keys, return_inverse=True, return_counts=True)
        vertices = np.column_stack([np.bincount(merged, x) / counts for x in self.vertices.T])
        faces = merged[self.faces]
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
        distinct = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1]
        return replace(self, vertices=vertices, faces=faces[distinct], smooth=False)


def of_file(path: str) -> list[Solid]:
    """One a material. There are none if the file cannot be read."""

    def colour(visual: Any) -> Colour | None:
        return tuple(getattr(visual, "material", visual).main_color[:3] / 255) if visual.defined else None

    return [
        Solid(np.array(x.vertices), np.array(x.faces), False, colour(x.visual)) for x in read_meshes(path)
    ]


def joined(parts: Sequence[Solid]) -> Solid:
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [part.faces + first for part, first in zip(parts, firsts, strict=False)]
    return Solid(np.vstack([part.vertices for part in parts]), np.vstack(faces), smooth=False)


def primitive(kind: str, size: Array, around: int = _AROUND) -> Solid:
    radius, height = size[0] / 2, size[2]
    if kind == "box":
        return box(size)
    if kind == "cylinder":
        return cylinder(radius, height, around)
    return capsule(radius, max(height - 2 * radius, 0.0), around)  # a sphere's length is 0


def box(size: ArrayLike) -> Solid:
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
    return Solid(corners * size, _triangles(_BOX_SIDES), smooth=False)


def cylinder(radius: float, height: float, around: int = _AROUND) -> Solid:
    """About z. Each rim is there twice, which keeps it sharp."""
    return _revolved(radius * np.array([0, 1, 1, 1, 1, 0]), height / 2 * np.repeat([-1, 1], 3), around)


def capsule(radius: float, length: float = 0.0, around: int = _AROUND) -> Solid:
    """About z, with `length` between the centres of its ends."""
    angles = np.linspace(0.0, np.pi / 2, around // 4 + 1)
    r, z = radius * np.cos(angles), radius * np.sin(angles) + length / 2
    return _revolved(np.r_[r[::-1], r], np.r_[-z[::-1], z], around)


def rod(ends: Array, radius: float, *, rounded: bool) -> Solid:
    length = float(np.linalg.norm(span := ends[1] - ends[0]))
    upright = (capsule if rounded else cylinder)(radius, length)
    return upright.placed(Transform(rotation_z_to(span / length), ends.mean(axis=0)))


def _revolved(r: Array, z: Array, around: int) -> Solid:
    angles = np.linspace(0.0, 2 * np.pi, around, endpoint=False)
    rings = [np.outer(r, np.cos(angles)), np.outer(r, np.sin(angles)), np.outer(z, np.ones(around))]
    here = np.arange(len(r) * around).reshape(-1, around)
    beside = np.roll(here, -1, axis=1)
    quads = np.stack([here[:-1], beside[:-1], beside[1:], here[1:]], axis=-1).reshape(-1, 4)
    return Solid(np.stack(rings, axis=-1).reshape(-1, 3), _triangles(quads))


def _triangles(quads: Array) -> Array:
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
