"""From parameters and rows to a geometry and a metric."""
