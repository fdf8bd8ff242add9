"""The page's changes to the running watch: each is saved, applied, and can be undone."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import islice
from typing import Any

from jetson_kit.dashboard import edits
from jetson_kit.dashboard.asking import data_url
from jetson_kit.dashboard.labels import LabelStore
from jetson_kit.dashboard.refusals import FieldError, in_words
from jetson_kit.dashboard.rules_file import Contents, Edit, Kind, RulesFile, changed_meanwhile
from jetson_kit.dashboard.teaching import Offer
from jetson_kit.dashboard.toml_tables import Changes
from jetson_kit.errors import UsageError
from jetson_kit.media.cameras import find_camera
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.sources import BROWSER

Change = dict[str, Any]


@dataclass(frozen=True)
class Editing:
    engine: RuleEngine
    file: RulesFile
    labels: LabelStore

    def save_rule(self, revision: str | None, changes: Changes, keep_labels: bool) -> Change:
        def make(now: Contents) -> Edit:
            edit = edits.save_rule(now, revision, changes)
            if revision and keep_labels:
                old = now.settings.rule[now.index_of("rule", revision)]
                new = edits.drafted_rule(now, revision, changes)[0]
                # Under the old name, since the labels follow a rename when the engine reports it.
                same = new.model_copy(update={"name": old.name})
                self.labels.adopt(self.labels.of_rule(old), same)
            return edit

        return self._save(make)

    def accept(self, offer: Offer) -> Change:
        def make(now: Contents) -> Edit:
            if offer.rule not in now.settings.rule:
                raise changed_meanwhile()
            revision = now.shown["rule"][now.settings.rule.index(offer.rule)]["revision"]
            # A learned rule keeps whatever the offer does not name.
            kept = offer.rule.model_dump(
                mode="json", include={"clues", "fitted"}, exclude_none=True
            )
            changes = {key: value for key, value in kept.items() if value} | offer.changes
            learned = edits.drafted_rule(now, revision, changes)[0]
            self.labels.adopt(self.labels.of_rule(offer.rule), learned)
            summary = f"The rule {learned.name} uses what it learned."
            return replace(edits.save_rule(now, revision, changes), summary=summary)

        return self._save(make)

    def save_camera(self, revision: str | None, changes: Changes) -> Change:
        return self._save(lambda now: edits.save_camera(now, revision, changes))

    def save_journal(self, changes: Changes) -> Change:
        return self._save(lambda now: edits.save_journal(now, changes))

    def remove(self, kind: Kind, revision: str) -> Change:
        return self._save(lambda now: edits.remove(now, kind, revision))

    def undo(self, change_id: str) -> None:
        self.file.undo(change_id, self.engine.apply)

    def drafted_rule(self, revision: str | None, changes: Changes) -> Rule:
        return edits.drafted_rule(self.file.contents(), revision, changes)[0]

    def try_camera(self, revision: str | None, typed: str) -> dict[str, Any]:
        """One picture from an address that is not saved yet."""
        source = edits.drafted_source(self.file.contents(), revision, typed)
        if source.startswith(BROWSER):
            raise FieldError(source="For a browser's camera, press Use this device's camera.")
        try:
            camera = find_camera(source)
        except UsageError as error:
            raise FieldError(source=in_words(error)) from None
        # Not `grab`, which converts the whole frame, however large.
        with closing(camera.frames()) as frames:
            video = next(islice(frames, camera.warm_up_frames, None))
            jpeg = Frame(video, datetime.now(timezone.utc), 0).jpeg(960, 80)
        return {"picture": data_url(jpeg), "size": [video.width, video.height]}

    def _save(self, make: Callable[[Contents], Edit]) -> Change:
        return self.file.save(make, self.engine.apply)
