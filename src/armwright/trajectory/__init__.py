"""Joint motions in time. Each planner is a module of its own, so that following a motion imports none."""

from armwright.trajectory.trajectory import Reference, Trajectory

__all__ = ["Reference", "Trajectory"]
