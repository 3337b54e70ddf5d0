"""Logs, fits and the design of experiments."""
