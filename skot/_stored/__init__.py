"""All that skot writes for a later release to read, and every migration."""
