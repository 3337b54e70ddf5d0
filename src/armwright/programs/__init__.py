"""Programs: a whole cycle of moves, lines, grasps and waits, planned as one motion."""
