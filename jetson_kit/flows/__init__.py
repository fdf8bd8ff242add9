"""Jobs that put steps in order and report them as events."""
