"""The engine: tiles of work over joblib, and neighbour search. It knows no metric."""
