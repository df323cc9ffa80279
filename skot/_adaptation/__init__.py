"""Maps that move one domain's rows onto another's. They know nothing of estimators."""
