"""Records a release: python -m tests.released.record CHECKOUT

CHECKOUT holds the release, after scripts/bootstrap. The promises are
replaced by what it prints, and the files that it writes join those of earlier releases.
It needs root, for Docker.
"""

import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.generate.parts import generators_image
from tests.released import observe, user_files, watched_site
from tests.released.operating import operating
from tests.released.snapshot import PLACEHOLDER, STORED, copy, keep_only_documented, write_promises
from tests.testbed import Dockerd, Kit, StandIn, fake_checkpoint, free_port, wait_until
from tests.testbed.ngc import Ngc
from tests.testbed.standin import build_standin_image

KEPT = [
    *("home/config.toml", "home/profiles/*", "home/models/[!.]*/*", "home/state/plans/*"),
    *("home/state/watch/**/outbox/*/*.json", "watch.toml", "gate.mp4"),
    *("answers.jsonl", "benchmark/**/*.json*", "site.tar", "exports/*"),
    *watched_site.KEPT,
    "home/state/workarounds/*",
]


def kit_of(python, folder):
    kit = Kit(folder)
    kit.command[0] = python
    return kit


def record_promises(python, work):
    with kit_of(python, work / "alone") as kit:
        write_promises("interface", observe.interface(kit))
        write_promises("without-a-server", observe.without_a_server(kit))
    with (
        kit_of(python, work / "clients") as kit,
        StandIn() as standin,
        observe.standin_upstream(kit, standin) as upstream,
    ):
        write_promises("clients", observe.clients(kit, standin, upstream))


def record_operating(python, work):
    engine = Dockerd.shared().start()
    with (
        kit_of(python, work / "operating") as kit,
        StandIn() as standin,
        closing(engine.client()) as client,
    ):
        image = generators_image(client)
        write_promises("operating", operating(kit.use_docker(engine.host), standin, image))


def record_site(python, work):
    with kit_of(python, work / "site") as kit, StandIn() as standin:
        user_files.write_settings(kit)
        _serve(kit, work)
        with observe.standin_upstream(kit, standin) as upstream:
            _use(kit, standin, upstream.url)
        watched_site.record(kit)
        _export(kit)
        version = [python, "-c", "import jetson_kit; print(jetson_kit.__version__, end='')"]
        stored = STORED / subprocess.check_output(version, cwd=work, text=True)
        shutil.rmtree(stored, ignore_errors=True)
        for file in (file for pattern in KEPT for file in kit.folder.glob(pattern)):
            copy(file, stored / file.relative_to(kit.folder), bytes(kit.folder), PLACEHOLDER)


def _serve(kit, work):
    engine = Dockerd.shared().start()
    with closing(engine.client()) as client, Ngc(work) as ngc:
        client.images.get(build_standin_image(client)).tag(user_files.IMAGE)
        ngc.publish(user_files.MODEL_REF, fake_checkpoint(work / "published", weight_bytes=1000))
        kit.use_docker(engine.host).on_board("super-nano-r36")
        kit.env.update(ngc.env, NGC_API_KEY=ngc.key)
        kit.json("setup", "--no-webui")
        del kit.env["NGC_API_KEY"]
        write_promises("serving", observe.serving(kit))
        _work_around(kit, client)


def _work_around(kit, client):
    """The first start meets a GPU fault, and the next one serves with a workaround."""
    learned = set(kit.home.glob("state/plans/*"))
    with StandIn() as standin:
        standin.per_start = [{"log": user_files.KERNEL_FAULT}]
        client.images.get(standin.image).tag(user_files.IMAGE)
        kit.json("serve", "--detach", "--offline", "--port", free_port(), *user_files.OWN_FLAG)
        kit.json("stop")
    client.images.get(build_standin_image(client)).tag(user_files.IMAGE)
    for plan in set(kit.home.glob("state/plans/*")) - learned:
        plan.unlink()


def _use(kit, standin, url):
    with user_files.batch_of("red", "blue") as batch:
        kit.run(*batch, "--url", url).check_returncode()
    kit.json(*user_files.BENCHMARK, "--url", url)
    observe.write_clip(kit.folder / "gate.mp4")
    standin.answer = "Yes, somebody is there."
    kit.env.update(WEBHOOK_URL=user_files.DEAD_WEBHOOK, WEBHOOK_TOKEN="token")
    watch = kit.popen("watch", "--config", "watch.toml", "--url", url)
    wait_until(lambda: len([*kit.home.glob("state/**/outbox/*/*.json")]) == 2, 60, "two alerts")
    watch.send_signal(signal.SIGINT)
    watch.communicate()


def _export(kit):
    units = [
        "--user",
        "jetson",
        "--program",
        user_files.PROGRAM,
        "--webui",
        "--watch",
        "watch.toml",
    ]
    every_flag = ["--port", 8010, "--allow-host", "jetson.example", "--check-every", 30]
    every_flag += ["--allow-media-host", "127.0.0.1", "--allow-origin", "https://ui.example"]
    del kit.env["DOCKER_HOST"]
    (kit.folder / "exports").mkdir()
    for words in (["systemd", *units], ["compose"], ["kubernetes"]):
        for name, text in kit.json("export", *words, *every_flag)["files"].items():
            (kit.folder / "exports" / name).write_text(text)
    # A checkpoint that is not here gives rules in place of whole files.
    text = kit.json("export", "compose", "--model", "our-model")["files"]
    (kit.folder / "exports/compose-before-download.yaml").write_text(text["compose.yaml"])
    choices = ["--profile", "super-nano", "--l4t", "39.2", "--engine", "transformers"]
    kit.on_board(None).json("bundle", "create", "site.tar", "--no-packages", *choices)


if __name__ == "__main__":
    (checkout,) = sys.argv[1:]
    release = str(Path(checkout, ".venv/bin/python").absolute())
    with tempfile.TemporaryDirectory() as folder:
        record_promises(release, Path(folder))
        record_operating(release, Path(folder))
        record_site(release, Path(folder))
    keep_only_documented(checkout)
