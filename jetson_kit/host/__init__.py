"""This machine: board files, Docker, processes and stored state."""
