"""From frames and a rule to a score."""
