"""Barycentres of samples, and rounds of clustering."""
