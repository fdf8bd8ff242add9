"""`find` on this watch's journal, as a job of the page."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jetson_kit.dashboard.jobs import Job, Jobs
from jetson_kit.dashboard.kept import file_name
from jetson_kit.dashboard.refusals import sentence
from jetson_kit.dashboard.rules_file import RulesFile
from jetson_kit.errors import InputError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.on_demand import server_url
from jetson_kit.watch.settings import Rule

if TYPE_CHECKING:
    from jetson_kit.find.results import FoundEvent, SearchProgress, SearchResult

MOST_SHOWN = 200
# The newest seconds are always still on their way into the journal.
_NOTICED_S = 10


class Searching:
    def __init__(
        self, home: Home, name: str, engine: RuleEngine, file: RulesFile, jobs: Jobs
    ) -> None:
        self._file = file
        self._home, self._name, self._engine, self._jobs = home, name, engine, jobs
        self._pictures: dict[str, tuple[Path, str]] = {}

    def start(self, rule: Rule, since: datetime, until: datetime, *, is_rule: bool) -> Job:
        """`is_rule` tells a rule that is being tried from a plain question."""
        if not self._engine.settings.journal.keep:
            raise UsageError("The journal is off.", next_step="turn it on under Rules")
        about = {
            "question": rule.question,
            "camera": rule.cameras[0] if rule.cameras and len(rule.cameras) == 1 else None,
            "since": since.timestamp(),
            "until": until.timestamp(),
            "is_rule": is_rule,
        }
        job = Job("search", about)
        self._jobs.start(job, lambda: self._search(job, rule, since, until))
        return job

    def last(self, job_id: str | None) -> dict[str, Any] | None:
        job = self._jobs.last("search")
        if job_id and not (job and job.id == job_id):
            raise InputError("A newer search, or a restart, has ended this one.")
        return job.document() if job else None

    def picture(self, picture_id: str) -> tuple[Path, str]:
        """With the name to save it under."""
        if picture_id not in self._pictures:
            raise InputError("That picture is of an earlier search.")
        return self._pictures[picture_id]

    def _search(self, job: Job, rule: Rule, since: datetime, until: datetime) -> None:
        from jetson_kit.find.search import search_journal

        self._pictures = {}
        found: dict[str, Any] = {
            "events": [],
            "count": 0,
            "near_misses": [],
            "unsearched": [],
            "unanswered": 0,
        }

        def on_event(event: "FoundEvent") -> None:
            nonlocal found
            new = [self._shown(job, event)] if len(found["events"]) < MOST_SHOWN else []
            events = sorted([*found["events"], *new], key=lambda each: each["began"])
            job.result = found = found | {"events": events, "count": found["count"] + 1}

        def on_progress(progress: "SearchProgress") -> None:
            share = progress.done_s / progress.total_s if progress.total_s else None
            text = f"Pictures checked: {progress.calls:,}"
            job.progress = {"text": text, "share": share, "left_s": progress.left_s}

        settings, cameras = self._engine.settings, self._file.view()[0].named_cameras()
        result = search_journal(
            self._home,
            self._name,
            rule,
            cameras,
            since=since,
            until=until,
            url=server_url(self._engine),
            model=settings.model,
            on_event=on_event,
            on_progress=on_progress,
            stop=job.stop,
        )
        misses = [self._shown(job, each) for each in result.misses if not result.events]
        unsearched, searched = _unsearched(result), {each.source for each in result.coverage}
        absent = [each.name for each in cameras if rule.covers(each) and each.name not in searched]
        if absent and not job.stop.is_set():
            seconds, why = (until - since).total_seconds(), "The journal has no picture from there."
            unsearched.append({"cameras": absent, "seconds": seconds, "why": why})
        job.result = found | {
            "near_misses": misses,
            "unsearched": unsearched,
            "unanswered": result.unanswered,
        }

    def _shown(self, job: Job, event: "FoundEvent") -> dict[str, Any]:
        assert event.began and event.ended
        picture_id = None
        if event.picture:
            picture_id = f"{job.id}-{len(self._pictures)}"
            self._pictures[picture_id] = event.picture, file_name(event.began, event.source)
        times = {"began": event.began.timestamp(), "ended": event.ended.timestamp()}
        return {"camera": event.source, "score": event.score, "picture": picture_id, **times}


def _unsearched(result: "SearchResult") -> list[dict[str, Any]]:
    """One entry for the cameras that lack about as much, for the same reasons."""
    alike: dict[tuple[int, str], dict[str, Any]] = {}
    for each in result.coverage:
        if (seconds := each.period_s - each.searched_s) >= _NOTICED_S:
            why = " ".join(dict.fromkeys(sentence(part.why) for part in each.unsearched))
            entry = {"cameras": [], "seconds": seconds, "why": why}
            alike.setdefault((round(seconds / 60), why), entry)["cameras"].append(each.source)
    return list(alike.values())
