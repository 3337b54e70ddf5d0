"""Optimal control: one traced solver, for `OptimalControl` and for `MPC`."""
