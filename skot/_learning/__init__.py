"""The metric learner's loop, the embedding's reference, and the loss's gradients."""
