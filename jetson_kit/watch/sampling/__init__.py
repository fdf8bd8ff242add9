"""From a camera to selected frames."""
