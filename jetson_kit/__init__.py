"""Run NVIDIA's Cosmos vision models on a Jetson.

The names in `__all__` are the public Python API. Each loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jetson_kit.client.answers import Answer, Box, Piece, Point, Score, Usage, Window
    from jetson_kit.client.api import Client, Conversation, PreparedMedia
    from jetson_kit.client.errors import InvalidAnswerError, ServerUnavailableError
    from jetson_kit.errors import AccessError, InputError, KitError, ServerError, UsageError

__version__ = "0.3.0"

__all__ = [
    "AccessError",
    "Answer",
    "Box",
    "Client",
    "Conversation",
    "InputError",
    "InvalidAnswerError",
    "KitError",
    "Piece",
    "Point",
    "PreparedMedia",
    "Score",
    "ServerError",
    "ServerUnavailableError",
    "Usage",
    "UsageError",
    "Window",
]

_MODULES = ("errors", "client.answers", "client.errors", "client.api")

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
