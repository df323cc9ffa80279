"""Transport with any convex regulariser."""
