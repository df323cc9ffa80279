"""Exact transport between many bins: a simplex on few arcs, from coarse to fine."""
