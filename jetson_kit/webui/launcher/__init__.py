"""Starts the real live-vlm-webui package, with none of its files changed.

This folder runs as `python -m launcher` where jetson_kit is not installed, so it imports only
itself and what the WebUI brings. Its settings are the first line of standard input, and it ends
when that input does.
"""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent
