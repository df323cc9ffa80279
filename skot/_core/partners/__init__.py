"""How the bins of a large pair find their best partners."""
