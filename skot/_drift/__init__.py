"""A permutation test for two samples, from transport along single columns."""
