"""Small dense solvers, in traced code. They know no robotics."""
