"""Which labels belong to a rule, and which pictures are offered for sorting."""

import json
from collections import Counter
from datetime import datetime, timedelta, timezone

from PIL import Image

from jetson_kit.dashboard.candidates import GRID, MOST_ALIKE, Candidate, choose, look_of
from jetson_kit.dashboard.labels import LabelledPicture, LabelStore, meaning_of
from jetson_kit.events import ignore
from jetson_kit.watch.settings import Rule
from tests.watch.helpers import RED, scene

NOON = datetime(2026, 5, 4, 12, tzinfo=timezone.utc)
PERSON = Rule(name="person", alert="Is there a person?")


def labelled(folder):
    store = LabelStore(folder, [PERSON], ignore)
    store.add(LabelledPicture("a", "person", "gate", NOON, True, (meaning_of(PERSON),)), bytes)
    return store


def test_labels_follow_a_rename_and_wait_for_a_yes_after_a_new_meaning(tmp_path):
    store = labelled(tmp_path)
    store.rename({"person": "visitor"}, {"gate": "front"})
    visitor = PERSON.model_copy(update={"name": "visitor"})
    assert [each.camera for each in store.of_rule(visitor)] == ["front"]

    for change in ({"alert": "Is there a dog?"}, {"when": "no"}, {"name": "guest"}):
        other = visitor.model_copy(update=change)
        assert store.of_rule(other) == [] and len(store.earlier(other, [other])) == 1
    assert store.earlier(PERSON, [PERSON, visitor]) == []

    reworded = visitor.model_copy(update={"alert": "Is anyone there?"})
    store.adopt(store.earlier(reworded, [reworded]), reworded)
    reopened = LabelStore(tmp_path, [reworded], ignore)
    assert len(reopened.of_rule(reworded)) == len(reopened.of_rule(visitor)) == 1


def test_labels_of_version_1_keep_the_meaning_that_their_rule_had_then(tmp_path):
    old = {"id": "a", "rule": "person", "camera": "gate", "time": str(NOON), "should_alert": True}
    (tmp_path / "labels.json").write_text(json.dumps({"version": 1, "pictures": [old]}))
    LabelStore(tmp_path, [PERSON], ignore).rename({}, {})
    dog = PERSON.model_copy(update={"alert": "Is there a dog?"})
    store = LabelStore(tmp_path, [dog], ignore)
    assert (len(store.of_rule(PERSON)), len(store.of_rule(dog))) == (1, 0)


def test_a_picture_goes_only_when_no_rule_has_it(tmp_path):
    store = labelled(tmp_path)
    store.add(LabelledPicture("a", "van", "gate", NOON, False), bytes)
    for rule, is_kept in (("person", True), ("van", False)):
        store.remove(rule, "a")
        store.tidy()
        assert store.path_of("a").exists() == is_kept


def test_the_grid_has_every_kind_and_never_many_of_one_scene():
    # A thousand of the empty yard, the most doubtful among them, and 60 visitors in 12 places.
    places = [None] * 1000 + [20 * (number % 12) for number in range(60)]
    scores = [0.5] * 100 + [0.001] * 900 + [0.99] * 20 + [0.1] * 20 + [0.45] * 20
    pool = [
        Candidate(str(number), "gate", NOON + timedelta(minutes=number), score)
        for number, score in enumerate(scores)
    ]

    def look(each):
        left = places[int(each.id)]
        return look_of(Image.fromarray(scene(None if left is None else RED, left or 0)))

    chosen = choose(PERSON, pool, [], look)
    assert len(chosen) == len({each.id for each, _ in chosen}) == GRID
    assert {why for _, why in chosen} == {"Doubtful", "Alerted", "Near miss", "For variety"}
    assert all(each.score == 0.1 for each, why in chosen if why == "Near miss")
    scenes = Counter(places[int(each.id)] for each, _ in chosen)
    assert len(scenes) >= 10 and max(scenes.values()) <= MOST_ALIKE

    later = choose(PERSON, pool[MOST_ALIKE:], pool[:MOST_ALIKE], look)
    assert None not in {places[int(each.id)] for each, _ in later}
