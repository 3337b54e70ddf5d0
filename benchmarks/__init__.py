"""Armwright beside its peers. Run `python -m benchmarks [NAME ...]`."""
