"""Checkpoints: downloading, verifying and keeping them."""
