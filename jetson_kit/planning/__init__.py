"""Pure decisions: detect, budget, diagnose, recover."""
