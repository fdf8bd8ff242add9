"""How right rules are on real footage, and how many calls `watch` makes on it.

    python -m scripts.benchmarks.footage FOLDER --url URL          # accuracy, on a running server
    python -m scripts.benchmarks.footage FOLDER --model-dir DIR    # on the test bed's vLLM
    python -m scripts.benchmarks.footage FOLDER --calls            # against a stand-in

FOLDER holds `labels.json` in `eval`'s format. It may also hold `photos.json`, a list of
{"photo": PATH, "person": true or false}. An interrupted run goes on where it stopped.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from jetson_kit.cli.progress import reporting
from jetson_kit.evaluation import wording
from jetson_kit.evaluation.labels import Label, questions_in
from jetson_kit.evaluation.labels.files import read_labels
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.report import html_report
from jetson_kit.evaluation.run import cases_for, evaluate
from jetson_kit.host.home import Home
from jetson_kit.media.clips import probe_clip
from jetson_kit.watch.settings import Rule
from tests.client.scripted import Scripted, first_token
from tests.testbed import engines, images
from tests.testbed.support import answers, wait_until

PERSON = "Is there a person?"
ONE_TILE = {"preprocessor_config.json": {"size": {"longest_edge": 512}}}
# With Transformers 5, vLLM 0.19 crashes on a SmolVLM picture of one tile.
VLLM = "0.14.0"
# Saved answers belong to one address.
PORT = 18740
OFFLINE = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "OMP_WAIT_POLICY": "PASSIVE",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--url")
    what.add_argument("--model-dir", type=Path, help="a SmolVLM, given one tile a picture")
    what.add_argument("--calls", action="store_true")
    parser.add_argument("--every", type=float, default=1, help="seconds between a clip's frames")
    parser.add_argument("--most-frames", type=int, help="check longer clips less often")
    parser.add_argument("--photos", type=int, help="use only this many of each answer")
    parser.add_argument("--answers", type=Path, default=Path(tempfile.gettempdir(), "footage"))
    parser.add_argument("--html", type=Path)
    options = parser.parse_args()
    labels = read_labels(options.folder / "labels.json")
    if options.calls:
        count_calls(sorted({label.path for label in labels}))
    else:
        measure_accuracy(labels, options)


def measure_accuracy(labels, options):
    rules = [Rule(name=question, alert=question) for question in questions_in(labels)]
    cases = cases_for(labels, rules)
    if (photos := options.folder / "photos.json").exists():
        listed = json.loads(photos.read_text())
        photo_labels = [
            Label(options.folder / each["photo"], answer)
            for answer, person in (("yes", True), ("no", False))
            for each in [each for each in listed if each["person"] == person][: options.photos]
        ]
        cases += cases_for(photo_labels, [Rule(name="photos", alert=PERSON)])
    with (
        server(options) as url,
        ModelUnderTest(Home.under(options.answers), url) as model,
        reporting() as emit,
    ):
        result = evaluate(
            cases, model, every_s=options.every, most_frames=options.most_frames, emit=emit
        )
    print(f"{result.model}, a frame every {options.every:g} s, at most {options.most_frames}\n")
    print("| Question | Checks (yes) | AUC | Right at 0.5 | Threshold | Right, held out ", end="")
    print("| Events caught | False alerts | Result |\n" + "|---" * 9 + "|")
    for each in result.rules:
        print("|", " | ".join(row(each.result)), "|")
    if options.html:
        options.html.write_text(html_report(result))


def row(result):
    held_out, replay, delays = (
        result.held_out,
        result.replay,
        result.replay and result.replay.delays_s,
    )
    events = f"{len(delays)} of {len(replay.events)}" if replay and replay.events else ""
    return [
        result.rule.question + (" (photos)" if result.rule.name == "photos" else ""),
        f"{result.samples} ({result.positives})",
        "" if result.auc is None else f"{result.auc:.2f}",
        str(round(result.current.accuracy * result.samples)),
        "" if result.auc is None else f"{result.threshold:g}",
        f"{round(held_out.accuracy * result.samples)} (by {result.held_out_by})"
        if held_out
        else "",
        events + (f", within {max(delays):.1f} s" if delays else ""),
        str(replay.false_alerts) if replay else "",
        wording.outcome(result),
    ]


@contextmanager
def server(options):
    if options.url:
        yield options.url
        return
    folder, port = options.model_dir.resolve(), PORT
    url, prefix = f"http://127.0.0.1:{port}", images.vllm_release_prefix(VLLM)
    with scratch_folder(options.answers.resolve() / "served") as model:
        for file in folder.glob("[!.]*"):
            if file.name in ONE_TILE:
                Path(model, file.name).write_text(engines.overlaid(file, ONE_TILE[file.name]))
            else:
                Path(model, file.name).symlink_to(file)
        command = [prefix / "bin/python", "-m", "vllm.entrypoints.openai.api_server"]
        command += ["--model", model, "--served-model-name", folder.name, "--dtype", "float32"]
        command += ["--host", "127.0.0.1", "--port", str(port), *engines.SMOLVLM_FLAGS]
        log_path = options.answers.with_suffix(".log")
        with log_path.open("w") as log:
            engine = subprocess.Popen(command, env=os.environ | OFFLINE, stdout=log, stderr=log)
        try:
            wait_until(lambda: engine.poll() is not None or answers(f"{url}/health"), 1800, "vLLM")
            if engine.poll() is not None:
                sys.exit(f"vLLM ended. See {log_path}.")
            yield url
        finally:
            engine.terminate()
            engine.wait()


@contextmanager
def scratch_folder(path):
    """At the same path each time, since the server names it as its model."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path)


def count_calls(clips):
    """One rule with `watch`'s defaults. The stand-in always says no, so no reason is asked."""
    print("| Clip | Seconds | Calls | Calls a second |\n|---|---|---|---|")
    total_s = 0
    with Scripted() as model, tempfile.TemporaryDirectory() as home:
        model.default = lambda _: first_token({"No": 0.9, "Yes": 0.1})
        threading.Thread(target=model.serve_forever, daemon=True).start()
        for clip in clips:
            before, seconds = len(model.requests), probe_clip(clip).duration_s
            command = ["-m", "jetson_kit", "watch", clip, "--alert", PERSON, "--url", model.url]
            subprocess.run(
                [sys.executable, *command],
                env={"JETSON_COSMOS_HOME": home},
                capture_output=True,
                check=True,
            )
            calls, total_s = len(model.requests) - before, total_s + seconds
            print(f"| {clip.stem} | {seconds:.0f} | {calls} | {calls / seconds:.2f} |")
        calls = len(model.requests)
        print(f"| All | {total_s:.0f} | {calls} | {calls / total_s:.2f} |")
        model.shutdown()


if __name__ == "__main__":
    main()
