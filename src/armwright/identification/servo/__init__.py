"""Fitting position servos to a log of goals and positions, by simulation."""
