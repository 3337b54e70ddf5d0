"""Rotations, rigid transforms and inertias, on floats and traced scalars alike."""

from armwright.spatial.inertia import Inertia
from armwright.spatial.rotations import Transform, cross, rotation_rpy, rotation_z, rotation_z_to, skew, snap

__all__ = ["Inertia", "Transform", "cross", "rotation_rpy", "rotation_z", "rotation_z_to", "skew", "snap"]
