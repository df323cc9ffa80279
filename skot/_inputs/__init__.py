"""Checks for parameters, and readers for data as users hold them."""
