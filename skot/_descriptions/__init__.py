"""Images and series as points that describe their surroundings. They know no estimator."""
