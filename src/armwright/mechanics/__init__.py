"""Kinematics and dynamics of one state, as plain functions of a model. They run on floats or traced."""
