"""A robot's equations in SymPy."""
