"""Selected frames on disk."""
