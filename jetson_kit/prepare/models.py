"""`models`: what can be downloaded, what has been, and what can run here."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from jetson_kit.catalog.schema import Catalog
from jetson_kit.errors import BusyError, KitError, UsageError
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.budget import first_plan, over_by
from jetson_kit.planning.compatibility import paths_for
from jetson_kit.planning.detect import HostFacts
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare.checkpoints import listed_checkpoint, published_as, sources_of
from jetson_kit.prepare.jobs import catalog_of, make_job
from jetson_kit.prepare.plan_document import mib_over
from jetson_kit.prepare.plans import memory_for_a_start
from jetson_kit.prepare.reservations import target_here
from jetson_kit.store import library


def list_models(home: Home, configured: Choices) -> list[dict[str, Any]]:
    stored = {model.source: model for model in library.stored(home)}
    catalog, default = catalog_of(home), None
    with suppress(KitError):
        default = configured.model or target_here(catalog, configured.profile).profile.model
    entries = [
        _entry(
            name, model.ref, model.summary, model.weights_bytes, stored.pop(model.published, None)
        )
        for name, model in catalog.models.items()
    ]
    for source, model in stored.items():
        name = f"{source.ref}@{source.revision}" if source.revision else source.ref
        entries.append(_entry(name, source.ref, "", 0, model))
    return [{**entry, "default": entry["name"] == default} for entry in entries]


def list_paths(home: Home, configured: Choices) -> list[dict[str, Any]]:
    """Each listed model on each of its engines, judged as `plan` would judge it."""
    catalog, facts = catalog_of(home), read_facts()
    entries, usual = [], Choices(profile=configured.profile, reserve=configured.reserve)
    for name in catalog.models:
        default = None
        with suppress(KitError):
            target = target_here(catalog, usual.profile, facts)
            job = make_job(
                home, replace(usual, model=name), catalog=catalog, target=target, workaround=None
            )
            default = job.engine, job.task
        for path in paths_for(catalog, listed_checkpoint(home, name, catalog.models[name])):
            choices = replace(usual, model=name, engine=path.engine, task=path.task)
            why_not, over_mib = _judged(home, catalog, facts, choices)
            entries.append(
                {
                    "model": name,
                    "task": path.task,
                    "engine": path.engine,
                    "runs": why_not is None,
                    "why_not": why_not,
                    "over_mib": over_mib,
                    "default": (path.engine, path.task) == default,
                    "level": path.level,
                    "evidence": path.evidence,
                }
            )
    return entries


def best_path(paths: list[dict[str, Any]], model: str) -> dict[str, Any] | None:
    """The one that `--model` alone takes, or else the first, which says why there is none."""
    own = [path for path in paths if path["model"] == model]
    taken = (path for path in own if path["default"])
    return next(taken, next((path for path in own if not path["runs"]), None))


def _judged(
    home: Home, catalog: Catalog, facts: HostFacts, choices: Choices
) -> tuple[str | None, int | None]:
    """Why it is refused, or by how many MiB its plan is over."""
    try:
        target = target_here(catalog, choices.profile, facts)
        memory = memory_for_a_start(home, target, target.memory)
        plan = first_plan(
            make_job(home, choices, catalog=catalog, target=target, workaround=None), memory
        )
    except KitError as error:
        return error.message, None
    return None, mib_over(over_by(plan))


def remove_model(home: Home, typed: str) -> int:
    """Returns the bytes freed."""
    published = published_as(catalog_of(home), typed)
    if published is None:
        raise UsageError(
            f"{typed} is a folder of your own, and jetson-cosmos deletes only what it downloaded.",
            next_step="jetson-cosmos models --all",
        )
    name, source, model = published
    server = current_server(home)
    if server.pid and server.model == name:
        raise BusyError(f"{name} is being served.", next_step="jetson-cosmos stop")
    return sum(library.remove(home, each) for each in sources_of(source, model))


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
