"""Gromov-Wasserstein: the plan that best keeps the distances within two samples."""
