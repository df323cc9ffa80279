"""The measure whose weighted transport cost from several others is least."""
