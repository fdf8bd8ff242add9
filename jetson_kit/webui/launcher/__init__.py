"""Starts the real live-vlm-webui package, with none of its files changed.

It runs where the kit's libraries are not installed, so it imports only itself, the pages' access
rules and what the WebUI brings. Its settings are the first line of standard input, and it ends
when that input does.
"""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent
KIT_FOLDER = FOLDER.parents[1]
