"""The costs of one pair that has too many to visit often, or to hold."""
