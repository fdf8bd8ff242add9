"""The list of commands. Only the one that was asked for is imported."""

from importlib import import_module
from typing import Any

import typer

# Each name is a module beside this one, with a `typer.Typer` called `app`.
SECTIONS = {
    "Get started": {
        "up": "Set up, start the server and open a live page, in one go.",
        "setup": "Check this machine, and download the model and its image.",
        "serve": "Run the model behind an OpenAI-compatible API.",
        "webui": "Caption a webcam in the browser.",
        "ask": "Ask a question about pictures or a video.",
    },
    "Cameras and alerts": {
        "watch": "Watch cameras, and print captions or raise alerts.",
        "dashboard": "Watch cameras, edit rules and review alerts in the browser.",
        "ros": "Run the rules as a ROS 2 node.",
        "alerts": "Show past alerts and outages.",
        "find": "Find when something happened, in recordings or the journal.",
        "eval": "Test alert rules on your own labelled pictures and clips.",
        "cameras": "List this machine's USB and CSI cameras.",
    },
    "Manage the server": {
        "status": "Show the state of the server.",
        "logs": "Show the engine's log.",
        "stop": "Stop the server, the dashboard and the WebUI.",
        "switch": "Change the model, and bring the old one back if the new one fails.",
        "service": "Start the server at every boot.",
        "models": "List the models that run here, or remove one.",
        "clean": "Show what the kit keeps on disk, and remove it.",
    },
    "Find a problem": {
        "doctor": "Check this machine, and offer to fix what is wrong.",
        "diagnose": "Explain a failure from its log.",
        "detect": "Identify this board.",
        "plan": "Show whether a model fits, and how serve would run it.",
    },
    "Measure": {
        "bench": "Measure a server's speed.",
        "tune": "Find faster settings for this board.",
    },
    "Deploy": {
        "export": "Print files for Docker Compose, systemd or Kubernetes.",
        "bundle": "Pack everything for a site with no network.",
        "gateway": "Run only the gateway, in front of an engine of your own.",
    },
    "Experimental": {
        "generate": "Make a clip, a picture or robot actions with Cosmos 3.",
    },
}
COMMANDS = {name: text for section in SECTIONS.values() for name, text in section.items()}


def load_command(name: str) -> Any:
    app: typer.Typer = import_module(f"jetson_kit.cli.{name}").app
    command = typer.main.get_command(app)
    command.name = name
    return command
