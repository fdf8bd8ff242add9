"""Benchmarks of `watch`. Each figure stands beside its baseline from the same run.

    python -m scripts.benchmarks.watch [NAME...]

`selection` needs nothing, and `journal` a clip. `shared-frame` starts real vLLM in Docker.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image

from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.monitor.messages import Tick
from jetson_kit.watch.settings import WatchSettings
from scripts.benchmarks import watch_selection
from scripts.benchmarks.watch_rigs import Command, LoopingCamera, TimedModel, textured
from tests.testbed import Dockerd, engines, images, models, wait_until
from tests.watch.helpers import RED, SlowModel, scene, write_clip
from tests.watch.servers import RtspCamera
from tests.watch.world import World, settings_for

QUESTIONS = [
    "Is there a person?",
    "Is a door open?",
    "Is anything on fire?",
    "Is a vehicle in the picture?",
]
# NVIDIA's times for Qwen3-VL-2B INT4 on an Orin Nano. The time with a cached picture is inferred.
NANO = {"prefill_s": 0.308, "cached_prefill_s": 0.072, "token_s": 0.028}


@contextmanager
def _vllm():
    with closing(Dockerd.shared().start().client()) as docker:
        image = images.build_vllm_image(docker)
    model = models.smolvlm_folder(), engines.SMOLVLM_FLAGS, engines.SMOLVLM_OVERLAYS
    with engines.real_vllm(image, *model) as vllm:
        yield vllm.url


def shared_frame(folder, options, rounds=5):
    """Every run has a picture of its own, so that none finds another's in the cache."""
    seconds = {1: [], 4: []}
    with nullcontext(options.url) if options.url else _vllm() as url:
        for run, count in enumerate([4, *[1, 4] * rounds]):
            Image.fromarray(textured(640, 480, time.time_ns())).save(folder / "frame.png")
            rules = [{"name": each, "alert": each, "threshold": 1} for each in QUESTIONS[:count]]
            tables = {"url": url, "camera": [{"source": "frame.png"}], "rule": rules}
            events = []
            RuleEngine(WatchSettings.model_validate(tables), events.append, folder=folder).run()
            checks = [each for each in events if isinstance(each, CheckResult)]
            assert [each.score is not None for each in checks] == [True] * count, checks
            print(f"Rules: {count}, {checks[-1].lag_s:.2f} s", file=sys.stderr)
            # The first run warms the engine up.
            seconds[count] += [checks[-1].lag_s] if run else []
    four, one = statistics.median(seconds[4]), statistics.median(seconds[1])
    yield "watch: four rules on a frame, real vLLM", "one rule", four, one, "s"


def nano(folder, options):
    clip = write_clip(folder / "a.mp4", [textured(640, 480, seed) for seed in range(20)], fps=1)
    rules = [flag for question in QUESTIONS for flag in ("--alert", question)]
    with TimedModel(**NANO) as model:
        with Command(folder, clip, *rules, "--every", "1", "--url", model.url) as run:
            run.process.wait()
        rate = len(run.lines) / (model.last_at - model.first_at)
    most = len(QUESTIONS) / (NANO["prefill_s"] + 3 * NANO["cached_prefill_s"] + 4 * NANO["token_s"])
    yield "watch: four rules on a simulated Orin Nano", "its model", rate, most, "checks a second"


def latency(folder, options):
    """One visitor on six real RTSP streams with two rules, timed from the staged picture."""
    camera, model = RtspCamera(folder).start(), SlowModel().start()
    flags = ("--alert", QUESTIONS[0], "--alert", QUESTIONS[1], "--url", model.url)
    with Command(folder, *[camera.url] * 6, *flags) as run:
        wait_until(lambda: sum("answer" in each for each in run.lines) >= 12, 300)
        time.sleep(2)
        arrived, camera.picture = time.time(), scene(RED)
        wait_until(lambda: sum("event" in each for each in run.lines) == 12, 400)
    camera.stop()
    model.stop()
    seconds = [each["seen_at"] - arrived for each in run.lines if "event" in each]
    yield "watch: the first alert of a visit", "one score", min(seconds), model.score_s, "s"
    yield "watch: the last of twelve", "twelve scores", max(seconds), 12 * model.score_s, "s"


def journal(folder, options):
    """Real footage as a live camera, and then its first frame for an hour, scaled to a day."""
    frames = recorded_frames(options.clip)
    first = next(recorded_frames(options.clip))[0]
    for name, shown in (("busy", frames), ("quiet", ((first, at) for at in range(3600)))):
        settings = settings_for(
            [], [{"name": "a", "detect_blindness": False}], journal={"keep": "7d"}
        )
        world = World(folder / name, settings)
        for frame, at in shown:
            if at >= world.now + 0.19:
                world.now = at
                world.feeds[1].push(frame, at, None)
                world.send(Tick())
                world.journal.write(world.present())
        world.stop()
        sizes = world.journal.written, sum(path.stat().st_size for path in world.files())
        daily = [size * 86400 / world.now / 2**20 for size in sizes]
        yield (
            f"journal: a {name} camera of {first.width}x{first.height}, written",
            "kept",
            *daily,
            "MiB a day",
        )


def freshness(folder, options, seconds=90):
    """Four cameras that never rest, two rules, and one second for each answer."""
    with LoopingCamera(folder, 320, 240, busy=True) as camera, TimedModel(1, 1, 0) as model:
        cameras = ", ".join(f'{{name = "{n}", source = "{camera.open_url}"}}' for n in "abcd")
        rules = '{name = "other", alert = "A?"}, {name = "urgent", alert = "B?", priority = "high"}'
        (folder / "w.toml").write_text(f"camera = [{cameras}]\nrule = [{rules}]")
        with Command(folder, "--config", "w.toml", "--url", model.url) as run:
            time.sleep(seconds)
    oldest, apart = [], []
    for rule in ("urgent", "other"):
        fresh = [
            each
            for each in run.lines
            if each["rule"] == rule and each.get("score") is not None and not each["late"]
        ]
        oldest.append(max(each["seen_at"] - _read_at(each) for each in fresh))
        times = [[each["seen_at"] for each in fresh if each["source"] == n] for n in "abcd"]
        apart.append(max(np.diff(each).max() for each in times))
    yield "watch: the urgent rule's oldest frame at its answer", "the other's", *oldest, "s"
    yield "watch: the urgent rule's longest wait between answers", "the other's", *apart, "s"


def _read_at(line):
    return datetime.fromisoformat(line["time"]).timestamp()


BENCHMARKS = {
    "selection": lambda folder, options: watch_selection.measure(),
    "shared-frame": shared_frame,
    "latency": latency,
    "journal": journal,
    "nano": nano,
    "freshness": freshness,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--url", help="a running server for shared-frame, such as a board's")
    parser.add_argument("--clip", type=Path, help="footage of a busy camera, for journal")
    arguments = parser.parse_args()
    names = arguments.names or ["selection"]
    if set(names) - set(BENCHMARKS):
        parser.error(f"choose from {', '.join(BENCHMARKS)}")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for row in BENCHMARKS[name](Path(scratch), arguments):
                what, against, ours, theirs, unit = row
                ratio = f"ratio {ours / theirs:.3f}"
                print(f"{what}: {ours:.3g} {unit}; {against}: {theirs:.3g}; {ratio}", flush=True)
