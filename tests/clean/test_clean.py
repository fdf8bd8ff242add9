"""`clean` on a home that the release wrote, among files and images of the user's own."""

import io
import json
import os
import tarfile
from contextlib import closing

import pytest
from typer.testing import CliRunner

from jetson_kit.cli import clean as command
from jetson_kit.deploy import systemctl
from jetson_kit.deploy.clean import in_system
from jetson_kit.deploy.clean.in_docker import VOLUMES
from jetson_kit.errors import BusyError, UsageError
from jetson_kit.host import locks
from jetson_kit.host.caches import sudoers_rule
from jetson_kit.host.home import Home
from jetson_kit.host.pulled_images import pulled_images, record_pulled
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.launches import launch_of
from jetson_kit.prepare.plans import plan_job
from tests.released.snapshot import restore
from tests.testbed import Dockerd

MODEL = "nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8"
KITS_OWN = [
    *(
        "environments/webui.lock",
        "environments/webui/pyvenv.cfg",
        "models/bundled/site/config.json",
    ),
    *("bench/20260101/run.json", "state/server.log", "api_key"),
]
USERS_OWN = [
    *("notes.txt", "models/mine/config.json", "environments/dev/pyvenv.cfg", "bench/table.csv"),
    *("state/diary.txt", "../elsewhere/precious"),
]


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x" * 100)


def files_in(folder):
    return {os.path.relpath(path, folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(kit, monkeypatch):
    restore(kit.on_board("super-nano-r36"), "0.1.0", "home")
    write(kit.home, [*KITS_OWN, *USERS_OWN])
    (kit.home / "environments/webui/link").symlink_to(kit.folder / "elsewhere")
    for name in ("HOME", "JETSON_COSMOS_HOME", "JETSON_COSMOS_SYSROOT"):
        monkeypatch.setenv(name, kit.env[name])
    monkeypatch.delenv("SUDO_USER", raising=False)
    return kit.home


def invoke(*words, **options):
    return CliRunner().invoke(command.app, list(words), catch_exceptions=False, **options)


def clean(*words):
    return json.loads(invoke(*words, "--json").stdout)


def test_listing_removes_nothing(home):
    before, listed = files_in(home), clean()
    sizes = {(item["kind"], item["name"]): item["size_bytes"] for item in listed["items"]}
    kinds = ["models", "environments", "history", "benchmarks", "state", "keys"]
    assert list(dict.fromkeys(kind for kind, _ in sizes)) == kinds
    assert sizes["models", MODEL] > 1000 and sizes["benchmarks", str(home / "bench")] == 100
    assert (listed["removed"], files_in(home)) == ([], before)
    shown = invoke()
    assert MODEL in shown.stdout and "Images and volumes are not listed" in shown.stderr


def test_all_leaves_exactly_the_users_own_files(home):
    kept = clean("--all", "--yes")["kept"]
    assert files_in(home) == {*USERS_OWN[:-1], "config.toml", "profiles/site.toml"}
    assert (home / USERS_OWN[-1]).exists()
    assert {os.path.relpath(each["name"], home) for each in kept} == {
        *("notes.txt", "models/mine", "environments/dev", "bench/table.csv", "state/diary.txt"),
        *("config.toml", "profiles"),
    }
    assert clean()["items"] == []


def test_a_kind_or_a_name_takes_only_that(home):
    before = files_in(home)
    removed = clean("benchmarks", MODEL, "--yes")["removed"]
    assert [item["kind"] for item in removed] == ["models", "benchmarks"]
    assert all(name.startswith(("bench/2", "models/cosmos")) for name in before - files_in(home))
    with pytest.raises(UsageError, match="models"):
        clean("model", "--yes")


def test_nothing_goes_without_consent(home, monkeypatch):
    before = files_in(home)
    with pytest.raises(UsageError, match="--yes"):
        clean("--all")
    monkeypatch.setattr(command, "can_ask", lambda: True)
    monkeypatch.setattr(command, "confirm", lambda question: False)
    refused = invoke("history")
    assert "not been delivered" in refused.stderr and "Nothing was removed" in refused.stdout
    assert files_in(home) == before
    monkeypatch.setattr(command, "confirm", lambda question: True)
    assert "Removed 1 item" in invoke("history").stdout


@pytest.mark.parametrize(
    ("lock", "used"),
    [("state/server.lock", "models"), ("state/watch/gate/outbox/1/lock", "history")],
)
def test_what_is_in_use_stays(home, lock, used):
    with locks.hold(home / lock, BusyError("held")):
        with pytest.raises(BusyError, match=str(os.getpid())):
            clean(used, "--yes")
        assert clean("benchmarks", "--yes")["removed"]


@pytest.mark.parametrize(("more", "is_removed"), [("", True), ("ann ALL=(ALL) ALL\n", False)])
def test_the_sudo_rule_goes_unless_it_was_edited(home, monkeypatch, more, is_removed):
    rule = systemctl.system_file("/etc/sudoers.d/jetson-cosmos")
    rule.parent.mkdir()
    rule.write_text(sudoers_rule("jetson") + more)
    monkeypatch.setattr(in_system, "as_root", lambda cat, path: rule.read_text())
    monkeypatch.setattr(systemctl, "remove", os.unlink)
    done = invoke("sudo-rule", "keys", "--yes")
    assert (rule.exists(), done.exit_code) == ((False, 0) if is_removed else (True, 4))
    assert not (home / "api_key").exists()


def test_every_engines_volume_is_known(kit, home):
    kit.on_board("thor-r38")
    here = Home.current()
    for choices in (Choices(), Choices("thor", "cosmos3-edge", "nim")):
        (volume,) = launch_of(here, plan_job(here, make_job(here, choices))).volumes
        assert volume in VOLUMES


def add_image(client, tag):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(os.urandom(8).hex()))
    client.api.import_image_from_data(packed.getvalue(), *tag.split(":"))
    return client.images.get(tag)


@pytest.mark.stack
def test_only_the_kits_images_and_volumes_go(home, monkeypatch):
    with Dockerd() as engine, closing(engine.client()) as client:
        monkeypatch.setenv("DOCKER_HOST", engine.host)
        for tag in ("docker.io/library/pulled:1", "retagged:1", "busy:1"):
            record_pulled(Home.current(), add_image(client, tag).id, tag)
        record_pulled(Home.current(), "sha256:" + "0" * 64, "gone:1")
        client.images.get("retagged:1").tag("mine:1")
        client.containers.create("busy:1", "true")
        for tag in ("unrelated:1", "testbed/released:1"):
            add_image(client, tag)
        for name in ("jetson-cosmos-cache", "database"):
            client.volumes.create(name)

        done = invoke("images", "volumes", "--yes", "--json")
        document = json.loads(done.stdout)
        removed = [item["name"] for item in document["removed"]]
        assert removed == ["docker.io/library/pulled:1", "jetson-cosmos-cache"]
        assert done.exit_code == 4 and "removing busy:1" in done.stderr
        assert "docker image rm testbed/released:1" in str(document["kept"])
        assert "unrelated" not in done.stdout
        assert len(client.images.list()) == 4
        assert [volume.name for volume in client.volumes.list()] == ["database"]
        assert {each.name for each in pulled_images(Home.current())} == {"retagged:1", "busy:1"}


def test_the_journal_and_kept_answers_go_by_themselves(home):
    journal, rest = "state/watch/site/journal/frames", "state/watch/site/history.sqlite3"
    write(home, [journal, rest, "state/find/answers.sqlite3", "state/find/pictures/a.jpg"])
    sizes = {item["kind"]: item["size_bytes"] for item in clean()["items"]}
    assert (sizes["journal"], sizes["searches"]) == (100, 200)
    watching = locks.hold(home / "state/watch/site/running/a.lock", BusyError(""))
    with watching, pytest.raises(BusyError):
        clean("journal", "--yes")
    clean("history", "searches", "--yes")
    assert {each for each in files_in(home) if "watch/" in each or "find/" in each} == {journal}
    clean("journal", "--yes")
    assert not (home / "state/watch").exists()
