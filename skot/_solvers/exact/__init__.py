"""Transport without a regulariser."""
