"""Paths round obstacles, each edge of which is proved free."""
