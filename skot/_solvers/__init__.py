"""Solvers: arrays in, results out. They do not know where a cost came from."""
