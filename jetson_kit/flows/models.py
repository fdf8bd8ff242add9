"""`models`: what can be downloaded, and what has been."""

from typing import Any

from jetson_kit.errors import BusyError, UsageError
from jetson_kit.flows.checkpoints import published_as
from jetson_kit.flows.jobs import catalog_of
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import current_server
from jetson_kit.store import library


def list_models(home: Home) -> list[dict[str, Any]]:
    stored = {model.source: model for model in library.stored(home)}
    listed = catalog_of(home).models
    entries = [
        _entry(
            name, model.ref, model.summary, model.weights_bytes, stored.pop(model.published, None)
        )
        for name, model in listed.items()
    ]
    entries += [_entry(source.ref, source.ref, "", 0, model) for source, model in stored.items()]
    return entries


def remove_model(home: Home, typed: str) -> int:
    """Returns the bytes freed."""
    published = published_as(catalog_of(home), typed)
    if published is None:
        raise UsageError(
            f"{typed} is a folder of your own, which the kit never deletes.",
            next_step="jetson-cosmos models",
        )
    name, source, _ = published
    server = current_server(home)
    if server.pid and server.model == name:
        raise BusyError(f"{name} is being served.", next_step="jetson-cosmos stop")
    return library.remove(home, source)


def _entry(
    name: str, ref: str, summary: str, expected_bytes: int, stored: library.StoredModel | None
) -> dict[str, Any]:
    return {
        "name": name,
        "source": ref,
        "summary": summary,
        "state": "absent" if stored is None else "partial" if stored.partial else "downloaded",
        "size_bytes": stored.size if stored else expected_bytes,
        "folder": str(stored.folder) if stored else None,
    }
