"""Asking about many items, one at a time. A bad item fails alone."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jetson_kit.ask.query import Query, answer_fields, run_query
from jetson_kit.ask.results import FORMAT_VERSION, open_results
from jetson_kit.ask.samples import BatchItem
from jetson_kit.client.api import Client
from jetson_kit.client.errors import BrokenReplyError, ServerUnavailableError
from jetson_kit.errors import InputError, KitError, ServerError, UsageError
from jetson_kit.events import Emit, Note, Progress, WarningEvent
from jetson_kit.media.kinds import kind_of
from jetson_kit.units import KIB

Line = dict[str, Any]

_SAMPLED_BYTES = 64 * KIB


@dataclass
class BatchCounts:
    answered: int = 0
    skipped: int = 0
    failed: int = 0
    by_server: bool = False
    """Whether any failure was the server's, rather than an input's."""

    def raise_if_failed(self) -> None:
        if self.failed:
            total = self.answered + self.skipped + self.failed
            raise (ServerError if self.by_server else InputError)(
                f"{self.failed} of {total} items failed.",
                next_step="correct them and run the same command; with --output, answers are kept",
            )


def run_batch(
    client: Client,
    items: Sequence[BatchItem],
    output: Path | None,
    write: Callable[[Line], None],
    emit: Emit,
) -> BatchCounts:
    """Lines go to `output`, whose finished items are skipped, or else to `write`."""
    counts, finished = BatchCounts(), Counter[str]()
    with ExitStack() as stack:
        if output:
            results = stack.enter_context(open_results(output, {item.name for item in items}))
            write, finished = results.add, results.finished
        waiting = []
        for item in items:
            item_id = _identify(item)
            finished[item_id] -= 1
            if finished[item_id] < 0:
                waiting.append((item_id, item))
        counts.skipped = len(items) - len(waiting)
        if counts.skipped:
            emit(Note(f"{output} already answers {counts.skipped} of {len(items)} items."))
        if waiting:
            # A wrong URL or key then fails once, and not for every item.
            emit(Note(f"Asking {client.model} about {len(waiting)} of {len(items)} items."))
        for done, (item_id, item) in enumerate(waiting):
            emit(Progress("Asked", done, len(waiting), in_bytes=False))
            fields = _ask(client, item, item_id, counts, emit)
            write({"version": FORMAT_VERSION, "id": item_id, "name": item.name, **fields})
        if waiting:
            emit(Progress("Asked", len(waiting), len(waiting), in_bytes=False))
    return counts


def _ask(client: Client, item: BatchItem, item_id: str, counts: BatchCounts, emit: Emit) -> Line:
    query, about = item.query, dict[str, Any]()
    try:
        if isinstance(query, KitError):
            raise query
        about = {"prompt": query.prompt, "files": [str(each) for each in query.media]}
        if (query.start_s, query.end_s) != (None, None) and not _has_clip(query):
            query = replace(query, start_s=None, end_s=None)
        if query.drawing:
            stem = re.sub(r"[^\w.-]+", "_", Path(item.name).stem, flags=re.ASCII)[:100]
            query = replace(query, drawing=query.drawing / f"{stem}-{item_id[:8]}.png")
            about["drawn"] = str(query.drawing)
        answer = run_query(client, query)
    except (InputError, ServerError, UsageError) as error:
        if isinstance(error, ServerUnavailableError) and not isinstance(error, BrokenReplyError):
            raise
        counts.failed += 1
        counts.by_server |= isinstance(error, ServerError)
        problem = " ".join([error.message, *error.evidence])
        emit(WarningEvent(problem if item.name in problem else f"{item.name}: {problem}"))
        about.pop("drawn", None)
        return {**about, "error": problem}
    counts.answered += 1
    if answer.cut_off:
        emit(WarningEvent(f"{item.name}: the reply was cut off."))
    return {**about, **answer_fields(answer, query)}


def _has_clip(query: Query) -> bool:
    return any(isinstance(each, Path) and kind_of(each) == "clip" for each in query.media)


def _identify(item: BatchItem) -> str:
    """The same question about the same files has the same id, from any working folder."""
    query = item.query
    facts = _facts(query) if isinstance(query, Query) else []
    if isinstance(query, KitError) or not query.media or item.name != str(query.media[0]):
        facts.append(item.name)
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _facts(query: Query) -> list[Any]:
    files = [_fingerprint(Path(str(each))) for each in query.media]
    drawing = os.path.realpath(query.drawing) if query.drawing else None
    settings = [query.think, query.schema, query.max_tokens, query.temperature, query.fps]
    # A default adds nothing, so that stored results keep their ids when an option is added.
    shape = [] if query.shape == "boxes" else [query.shape]
    options = {name: getattr(query, name) for name in ("system", "start_s", "end_s", "per_window")}
    given = [[name, value] for name, value in options.items() if value not in (None, False)]
    return [query.prompt, settings, drawing, files, *shape, *given]


def _fingerprint(path: Path) -> list[Any]:
    """Enough of a file to notice that it was replaced, without reading gigabytes of video."""
    with suppress(OSError):
        if path.is_file():
            size = path.stat().st_size
            with path.open("rb") as file:
                digest = hashlib.sha256(file.read(_SAMPLED_BYTES))
                file.seek(max(0, size - _SAMPLED_BYTES))
                digest.update(file.read(_SAMPLED_BYTES))
            return [os.path.realpath(path), size, digest.hexdigest()]
    return [os.path.abspath(path)]
