"""Run NVIDIA's Cosmos vision models on a Jetson."""

__version__ = "0.1.0"
