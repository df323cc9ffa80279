"""The metric learner's loop, and the embedding's reference."""
