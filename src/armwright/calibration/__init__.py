"""Kinematic calibration: an arm's true geometry, from where an instrument saw it."""
