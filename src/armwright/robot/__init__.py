"""`Robot`, which compiles the mechanics on demand, and the functions that make one."""
