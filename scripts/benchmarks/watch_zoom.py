"""What `zoom` gains and costs, on a real model, with each place found from motion.

    python -m scripts.benchmarks.watch_zoom ROOM_CLIP DAY_FOLDER --url URL

ROOM_CLIP is people-detection.mp4 of Intel's sample videos, from which six real people are cut
out. DAY_FOLDER holds one day's pictures of an empty car park, such as PKLot's. Each person
appears in one of those, enlarged to 1080p. An interrupted run goes on where it stopped.
"""

import argparse
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from jetson_kit.client.api import Client
from jetson_kit.media.frames import frame_of, picture_of
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.checking.checks import judge, scored
from jetson_kit.watch.checking.views import with_close_ups
from jetson_kit.watch.events import AlertRaised
from jetson_kit.watch.replay import replay
from jetson_kit.watch.sampling.frames import Frame, Still
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.sources import WatchedSource

PEOPLE_AT_S = (8, 25, 62, 80, 100, 128)
STOPS_AT = ((1250, 620), (620, 760), (1050, 420), (1400, 760), (480, 480), (930, 330))
SIZE = 1920, 1080
START = datetime(2026, 1, 5, tzinfo=timezone.utc)
SOURCE = WatchedSource("yard", Path("yard"), CameraSettings(source="yard", heartbeat=86400))
RULES = [Rule(name=str(zoom), alert="Is there a person?", zoom=zoom) for zoom in (False, True)]


class Model:
    """A frame's header names its picture, under which its scores are saved."""

    def __init__(self, client, path):
        self.client, self.path, self.looks = client, path, {rule.name: 0 for rule in RULES}
        self.scores = json.loads(path.read_text()) if path.exists() else {}

    def answer(self, rule, view):
        def look(place):
            key = f"{self.client.model} {view.frame.header} {place}"
            if key not in self.scores:
                self.scores[key] = judge(self.client, rule, view.media(place)).score
                self.path.write_text(json.dumps(self.scores, indent=0))
            self.looks[rule.name] += 1
            return scored(self.scores[key], rule.threshold)

        return with_close_ups(rule, view.places, look)

    def alerts(self, frames):
        """Without zoom and with it."""
        events = replay(SOURCE, RULES, frames, self.answer)
        names = [each.check.rule.name for each in events if isinstance(each, AlertRaised)]
        return np.array([names.count(rule.name) for rule in RULES])


def people(clip):
    """Each is what differs from the empty room, less its shadow."""
    wanted, empty = list(PEOPLE_AT_S), None
    for frame, offset_s in recorded_frames(clip):
        if empty is None:
            empty = np.asarray(picture_of(frame), int)
        if wanted and offset_s >= wanted[0]:
            del wanted[0]
            picture = picture_of(frame)
            differs = np.abs(np.asarray(picture, int) - empty).max(axis=2) > 55
            mask = Image.fromarray(differs.astype(np.uint8) * 255)
            for step in (
                ImageFilter.MinFilter(5),
                ImageFilter.MaxFilter(13),
                ImageFilter.MinFilter(9),
            ):
                mask = mask.filter(step)
            picture.putalpha(mask)
            yield picture.crop(mask.getbbox())


def frame_at(picture, offset_s, name):
    return Frame(frame_of(picture), START + timedelta(seconds=offset_s), offset_s, name)


def visit(yard, person, height, stop, name):
    small = person.resize((round(person.width * height / person.height), height))
    yield frame_at(yard, 0, "empty")
    picture = yard.copy()
    picture.paste(small, (stop[0], stop[1] - height // 2), small)
    yield Still(frame_at(picture, 2, name), 2.4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("room", type=Path)
    parser.add_argument("day", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--heights", type=int, nargs="*", default=[30, 60, 120])
    parser.add_argument("--pictures", type=int, default=24, help="how many of the day to use")
    parser.add_argument("--scores", type=Path, default=Path("zoom-scores.json"))
    options = parser.parse_args()
    day, persons = sorted(options.day.glob("*.jpg")), list(people(options.room))
    yard = Image.open(day[len(day) // 2]).resize(SIZE, Image.Resampling.BICUBIC)
    with Client(options.url) as client:
        model = Model(client, options.scores)
        for height in options.heights:
            visits = (
                visit(yard, person, height, stop, f"person {number} of {height}")
                for number, (person, stop) in enumerate(zip(persons, STOPS_AT, strict=True))
            )
            whole, zoomed = sum(model.alerts(frames) > 0 for frames in visits)
            print(f"{height} pixels tall, of 6: {whole} caught; with zoom, {zoomed}", flush=True)
        if not options.pictures:
            return
        model, step = Model(client, options.scores), len(day) / options.pictures
        chosen = [day[int(number * step)] for number in range(options.pictures)]
        whole, zoomed = model.alerts(
            Still(frame_at(Image.open(path), 60 * number, path.name), 60 * number + 1)
            for number, path in enumerate(chosen)
        )
        print(f"False alerts in {len(chosen)} pictures of a day: {whole}; with zoom, {zoomed}")
        print("Pictures sent: {}; with zoom, {}".format(*model.looks.values()))


if __name__ == "__main__":
    main()
