"""One module a command: a docstring for its help, `configure(parser)` and `run(args) -> int`."""
