"""The history, as the page's account of a period."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from jetson_kit.dashboard.kept import file_name
from jetson_kit.dashboard.labels import LabelledPicture, LabelStore, flat
from jetson_kit.errors import InputError
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import AlertRecord, HistoryFilter, Label, OutageRecord

PAGE_OF_ALERTS = 60
_MOST_OUTAGES = 100

FileKind = Literal["picture", "clip"]


class AlertBook:
    def __init__(self, history: History, labels: LabelStore) -> None:
        self._history, self._labels = history, labels

    def known(self) -> dict[str, Any]:
        names = self._history.names()
        return {"cameras": names.cameras, "rules": names.rules, "first": stamp(names.oldest)}

    def account(
        self, edges: Sequence[datetime], camera: str | None, rule: str | None, before: str | None
    ) -> dict[str, Any]:
        """The bars and the coverage are of the whole period, and the rest is one page of it."""
        history, among = self._history, HistoryFilter(edges[0], edges[-1], camera, rule)
        found = history.alerts(among, limit=PAGE_OF_ALERTS + 1, before=before)
        alerts, more = found[-PAGE_OF_ALERTS:], len(found) > PAGE_OF_ALERTS
        newer = history.alert(before) if before else None
        outages = [
            each
            for each in (*history.outages(among), *history.not_running(among))
            if not (more and each.began < alerts[0].time)
            and not (newer and each.began >= newer.time)
        ]
        outages.sort(key=lambda each: each.began)
        return {
            "bars": [
                {
                    "since": stamp(bar.began),
                    "until": stamp(bar.ended),
                    "alerts": bar.alerts,
                    "unwatched": min(1, bar.unwatched_s / (bar.ended - bar.began).total_seconds()),
                }
                for bar in history.buckets(among, edges)
            ],
            "coverage": [
                {"camera": each.source, "watched_s": each.watched_s, "period_s": each.period_s}
                for each in history.coverage(among)
            ],
            "alerts": [alert_document(each) for each in reversed(alerts)],
            "outages": [*map(_outage_document, outages[-_MOST_OUTAGES:])],
            "unlisted_outages": max(0, len(outages) - _MOST_OUTAGES),
            "more": more,
        }

    def file_of(self, alert_id: str, kind: FileKind) -> tuple[Path, str]:
        """With the name to save it under."""
        alert = self._alert(alert_id)
        if not (path := alert.clip if kind == "clip" else alert.picture or alert.evidence):
            raise InputError(f"That {kind} is no longer kept.")
        return path, file_name(alert.time, alert.source, alert.rule, suffix=path.suffix)

    def review(self, alert_id: str, label: Label | None) -> dict[str, Any]:
        alert = self._alert(alert_id)
        self._history.set_label(alert_id, label)
        if label is None:
            self._labels.remove(alert.rule, alert_id)
        elif alert.evidence or self._labels.path_of(alert_id).exists():
            about = alert.id, alert.rule, alert.source, alert.time, label == "right"
            picture = alert.evidence or self._labels.path_of(alert_id)
            meanings = ((alert.question, alert.when),)
            self._labels.add(
                LabelledPicture(*about, meanings, flat(alert.region)), picture.read_bytes
            )
        else:
            return {"note": "It is marked. It has no picture, so the rule cannot learn from it."}
        return {}

    def _alert(self, alert_id: str) -> AlertRecord:
        if (alert := self._history.alert(alert_id)) is None:
            raise InputError("That alert is not in the history.")
        return alert


def stamp(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def alert_document(alert: AlertRecord) -> dict[str, Any]:
    as_stored = ("id", "rule", "question", "when", "score", "threshold", "reason", "late", "open")
    return {key: getattr(alert, key) for key in (*as_stored, "label", "no_clip")} | {
        "camera": alert.source,
        "time": stamp(alert.time),
        "cleared": stamp(alert.cleared),
        "picture": bool(alert.picture or alert.evidence),
        "clip": bool(alert.clip),
    }


def _outage_document(outage: OutageRecord) -> dict[str, Any]:
    times = {"began": stamp(outage.began), "ended": stamp(outage.ended)}
    return {"camera": outage.source, "message": outage.message, **times}
