"""The fastest timing of a path, by reachability on a grid.

The path is q(s), and the unknowns are x = ṡ² at the grid's nodes. Between two nodes s̈ is constant, so x
is linear in s, and the timed path is again a polynomial.
"""
