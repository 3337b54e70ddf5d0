"""Gazebo's SDF."""
