"""Scripts that run in an engine's own environment, so they import nothing of the kit."""
