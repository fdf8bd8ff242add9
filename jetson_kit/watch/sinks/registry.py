"""The sinks that the settings ask for. Each library is imported only if it is used."""

from collections.abc import Iterator
from pathlib import Path

from jetson_kit.events import Emit
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.sinks.base import Sink
from jetson_kit.watch.sinks.discovery import Controls


def sinks_for(
    settings: WatchSettings, name: str, folder: Path, controls: Controls, emit: Emit
) -> list[Sink]:
    """Wrong settings raise here. Nothing is connected yet."""
    # The same address may have been given twice.
    distinct: dict[str, Sink] = {}
    for sink in _all(settings, name, folder, controls, emit):
        distinct.setdefault(sink.destination.address, sink)
    return list(distinct.values())


def _all(
    settings: WatchSettings, name: str, folder: Path, controls: Controls, emit: Emit
) -> Iterator[Sink]:
    if settings.mqtt:
        from jetson_kit.watch.sinks.mqtt import Mqtt

        yield Mqtt(settings.mqtt, name, folder, controls, emit)
    if settings.webhook:
        from jetson_kit.watch.sinks.webhook import Webhook

        yield Webhook(settings.webhook)
    if settings.notify:
        from jetson_kit.watch.sinks.notify import notifiers

        yield from notifiers(settings.notify, name, emit)
