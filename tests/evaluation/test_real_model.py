"""A real model's bad rule becomes a good one, which `watch` then runs."""

import json

import pytest
from PIL import Image, ImageDraw

from tests.serve.server import Server
from tests.testbed.support import CACHE, locked

pytestmark = pytest.mark.stack

# A small model does not hear the "not".
BAD = ("--alert", "Is the shape not red?")


def draw(path, colour, number):
    picture, left = Image.new("RGB", (256, 256), "white"), 10 + 10 * number
    shape = ImageDraw.Draw(picture).ellipse if number % 2 else ImageDraw.Draw(picture).rectangle
    shape((left, 50, left + 150, 200), fill=colour)
    picture.save(path)


def test_a_bad_rule_becomes_a_good_one_and_noise_is_refused(kit, smolvlm_dir):
    # The embedded engine gives this model one tile a picture, and the test bed's vLLM several.
    (kept := CACHE / "embedded-home/environments").mkdir(parents=True, exist_ok=True)
    kit.on_board(None).home.mkdir(exist_ok=True)
    (kit.home / "environments").symlink_to(kept)
    with locked("embedded"):
        Server(kit, "--model", smolvlm_dir).start("--no-verify", timeout=850)
    labels, noise = "file,label\n", "file,label\n"
    for number in range(8):
        for colour, answer in (("blue", "yes"), ("red", "no")):
            draw(kit.folder / f"{colour}{number}.png", colour, number)
            labels += f"{colour}{number}.png,{answer}\n"
            is_yes = number in (0, 3, 5, 6)
            noise += f"{colour}{number}.png,{'yes' if is_yes else 'no'}\n"

    def improve(rows):
        (kit.folder / "labels.csv").write_text(rows)
        words = "labels.csv", *BAD, "--improve", "--try", "Is the shape red?", "--json"
        done = kit.run("eval", *words, timeout=850)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["rules"][0]

    rule = improve(labels)
    assert rule["held_out"]["accuracy"] <= 0.65 and rule["toml"] is None
    assert rule["improved"]["held_out"]["accuracy"] == 1
    assert 'fitted.engine = "transformers"' in rule["improved"]["toml"]
    assert improve(noise)["improved"] is None

    cameras = ""
    for colour in ("blue", "red"):
        draw(kit.folder / f"new-{colour}.png", colour, 8)
        cameras += f'\n[[camera]]\nname = "{colour}"\nsource = "new-{colour}.png"'
    (kit.folder / "watch.toml").write_text(rule["improved"]["toml"] + cameras)
    done = kit.run("watch", "--config", "watch.toml", "--json", timeout=850)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    alerts = {each["source"]: each["alert"] for each in lines if "alert" in each}
    assert alerts == {"blue": "yes", "red": "no"} and "fitted" not in done.stderr
