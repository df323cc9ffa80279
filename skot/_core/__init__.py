"""Arrays, packed rows, resources and compilation. Everything else builds on these."""
