"""Transport with the entropy as its regulariser."""
