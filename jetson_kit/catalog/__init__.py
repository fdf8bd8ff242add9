"""The validated contents of `profiles/`."""
