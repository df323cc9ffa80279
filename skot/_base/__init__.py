"""What estimators share, and the step from parameters to a space."""
