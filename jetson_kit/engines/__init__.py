"""From a plan to a launch, one module an engine."""
