"""Points along many directions, and their mass below thresholds. Nothing here solves transport."""
