"""Bundles without an image, which need no Docker."""

import hashlib
import io
import json
import os
import resource
import tarfile
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pytest

from jetson_kit.bundle import create, defaults, destination, install
from jetson_kit.bundle.contents import BundledImage, BundledModel, BundleTarget, Contents
from jetson_kit.bundle.create import create_bundle
from jetson_kit.bundle.install import install_bundle
from jetson_kit.errors import (
    HostError,
    InputError,
    KitError,
    NotEnoughMemoryError,
    UnsupportedError,
    UsageError,
)
from jetson_kit.events import Progress, ignore
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare.jobs import catalog_of, make_job
from jetson_kit.tomlfile import read_toml
from tests.testbed import fake_checkpoint, write_board


@pytest.fixture
def trip(tmp_path, monkeypatch):
    """A PC that makes a bundle for a Nano, and the Nano."""
    pc, board = Home.under(tmp_path / "pc"), Home.under(tmp_path / "board")
    model, file = fake_checkpoint(tmp_path / "mine", weight_bytes=100_000), tmp_path / "site.tar"
    choices = Choices("super-nano", str(model), "transformers", max_model_len=1024)
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(tmp_path / "root"))

    def create(emit=ignore, l4t="39.2", watch=None, **changed):
        write_board(tmp_path / "root")
        create_bundle(
            pc, file, replace(choices, **changed), l4t, emit, with_packages=False, watch=watch
        )

    def install(emit=ignore, on="super-nano-r36", l4t="39.2.1"):
        write_board(tmp_path / "root", on, l4t=on and l4t)
        install_bundle(board, file, emit)

    def installed():
        files = (p for p in board.data.rglob("*") if p.is_file() and p.suffix != ".lock")
        return {path: path.read_bytes() for path in files}

    return SimpleNamespace(
        create=create, install=install, installed=installed, file=file, model=model, board=board
    )


def repack(file, change):
    """Write the bundle again with valid checksums, after `change(index, members)`."""
    with tarfile.open(file) as tar:
        (_, index), _, *members = [(each, tar.extractfile(each).read()) for each in tar]
    index = json.loads(index)
    change(index, members)
    raw = json.dumps(index).encode()
    heads = {"bundle.json": raw, "bundle.sha256": hashlib.sha256(raw).hexdigest().encode()}
    with tarfile.open(file, "w") as tar:
        for header, data in [*((tarfile.TarInfo(n), d) for n, d in heads.items()), *members]:
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))


def adding(path, kind=tarfile.REGTYPE):
    def change(index, members):
        header = tarfile.TarInfo(path)
        header.type, header.linkname = kind, "../../elsewhere"
        index["members"].append({"path": path, "size": 0, "sha256": hashlib.sha256().hexdigest()})
        members.append((header, b""))

    return change


def interrupt(event):
    if isinstance(event, Progress) and event.done:
        raise KeyboardInterrupt


def test_a_folder_and_its_choices_arrive_in_bounded_memory_and_without_hidden_files(trip):
    fake_checkpoint(trip.model, weight_bytes=48_000_000)
    (trip.model / ".env").write_text("KEY=secret")
    trip.create()
    tracemalloc.start()
    trip.file.unlink()
    trip.create()
    trip.install()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000_000
    settings = read_toml(trip.board.config / "config.toml")
    del settings["version"]
    job = make_job(trip.board, Choices(**settings))
    assert (job.checkpoint.name, job.engine, settings["max_model_len"]) == (
        "mine",
        "transformers",
        1024,
    )
    assert set(os.listdir(job.checkpoint.folder)) == set(os.listdir(trip.model)) - {".env"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (adding("model/../../../outside"), "not a path inside"),
        (adding("model/config.json/x"), "not a path inside"),
        (adding("model/link", tarfile.SYMTYPE), "is a link"),
        (adding("model/link", tarfile.LNKTYPE), "is a link"),
        (adding("api_key"), "does not belong"),
        (lambda index, _: index["contents"]["model"].update(name="../x"), "not allowed"),
        (lambda index, _: index["members"][-1].update(sha256="0" * 64), "checksum"),
        (lambda index, _: index.update(version=3), "newer"),
        (lambda _, members: members.pop(), "cut off"),
    ],
)
def test_a_bad_bundle_replaces_nothing(trip, change, said):
    trip.create()
    trip.install()
    before = trip.installed()
    repack(trip.file, change)
    with pytest.raises(KitError, match=said):
        trip.install()
    assert trip.installed() == before


def test_a_cut_or_a_changed_byte_is_refused_wherever_it_is(trip):
    trip.create()
    whole = trip.file.read_bytes()
    spots = [0, 300, 700, whole.index(b"1024"), len(whole) // 2]
    cut = [whole[:spot] for spot in spots]
    for damaged in [*cut, *(whole[:spot] + b"9" + whole[spot + 1 :] for spot in spots)]:
        trip.file.write_bytes(damaged)
        with pytest.raises(InputError):
            trip.install()
    assert trip.installed() == {}


@pytest.mark.parametrize("here", [{"on": "thor-r38"}, {"on": None}, {"l4t": "36.5.0"}])
def test_another_board_or_release_is_refused(trip, here):
    trip.create()
    with pytest.raises(UnsupportedError, match=r"for super-nano on L4T 39\.2"):
        trip.install(**here)


@pytest.mark.parametrize("wrong", [{"l4t": None}, {"l4t": "6.2"}, {"profile": None}])
def test_a_pc_must_name_the_board_and_its_l4t(trip, wrong):
    with pytest.raises(UsageError):
        trip.create(**wrong)


def test_ctrl_c_leaves_no_half_of_either(trip):
    with pytest.raises(KeyboardInterrupt):
        trip.create(interrupt)
    assert list(trip.file.parent.glob("*site.tar*")) == []
    trip.create()
    with pytest.raises(KeyboardInterrupt):
        trip.install(interrupt)
    assert trip.installed() == {}


def test_a_key_in_the_folder_is_refused(trip, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "a-token-of-my-own")
    (trip.model / "fetch.sh").write_text("login a-token-of-my-own")
    with pytest.raises(InputError, match=r"fetch\.sh holds a key"):
        trip.create()


def test_too_little_disk_is_told_before_the_long_step(trip, monkeypatch):
    trip.create()
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(HostError, match="Not enough disk"):
        trip.install(interrupt)
    trip.file.unlink()
    with pytest.raises(HostError, match="the bundle needs"):
        trip.create(interrupt)


def test_fat32_is_named_beforehand_or_when_a_write_hits_its_limit(trip, monkeypatch):
    monkeypatch.setattr(destination, "file_system", lambda _: "vfat")
    assert "FAT32" in str(destination.space_problems(trip.file, 5 * 2**30, [])[0])
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        with pytest.raises(HostError, match="FAT32"):
            trip.create()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(trip.file.parent.glob("*site.tar*")) == []


def test_the_users_other_settings_stay(tmp_path):
    home = Home.under(tmp_path)
    own = '\ufeffmodel = "old"\r\nreserve = "1G"\r\n[serve]\r\nimage = "x:1"\r\nport = 8010\r\n'
    defaults.settings_file(home).write_text(own)
    (tmp_path / "work").mkdir()
    for chosen in ({"model": "a", "max_model_len": 9}, {"model": 'b"', "image": None}):
        defaults.save_settings(home, defaults.draft_settings(home, chosen, tmp_path / "work"))
    merged = read_toml(defaults.settings_file(home))
    assert merged == {"model": 'b"', "reserve": "1G", "serve": {"port": 8010}}
    assert '# Before a bundle: model = "old"' in defaults.settings_file(home).read_text()


def test_a_pcs_memory_is_not_guessed(trip):
    trip.create(profile="cpu", l4t=None, reserve=100 * 2**30)
    trip.file.unlink()
    with pytest.raises(NotEnoughMemoryError):
        trip.create(reserve=100 * 2**30)


def test_a_download_that_proves_to_need_another_engine_is_not_bundled(trip, monkeypatch):
    job_for, engines = create.job_for, ["transformers", "vllm"]

    def learning(site, home, catalog, choices):
        return job_for(site, home, catalog, replace(choices, engine=engines.pop(0)))

    monkeypatch.setattr(create, "job_for", learning)
    with pytest.raises(InputError, match="another engine or image"):
        trip.create()
    assert not trip.file.exists()


def test_a_models_usual_image_is_not_forced_on_other_models(trip, tmp_path):
    write_board(tmp_path / "root", "thor-r38")
    job = make_job(trip.board, Choices(model="cosmos3-edge"))
    model = BundledModel(job.checkpoint.name, job.checkpoint.source)
    image = BundledImage(job.image.tag, "sha256:0", 1, "38", "39", named=False)
    contents = Contents(
        "0", BundleTarget("thor", "38.4", "aarch64", "3.12"), "vllm", model, image, (), {}
    )
    settings = install._settings(trip.board, contents, read_facts(), catalog_of(trip.board))
    assert settings == {"profile": None, "model": "cosmos3-edge", "engine": None, "image": None}


def test_the_steps_for_another_python_name_the_bundle_where_it_is(trip):
    def with_packages(index, _):
        index["contents"].update(extras=["edge-llm"])
        index["contents"]["site"].update(python="3.0")

    trip.create()
    repack(trip.file, with_packages)
    with pytest.raises(UnsupportedError) as refusal:
        trip.install()
    assert f"tar -xf {trip.file} " in str(refusal.value)


def test_rules_travel_without_their_secrets_and_the_sites_own_are_kept(trip, tmp_path):
    rules, installed = tmp_path / "site.toml", trip.board.config / "watch.toml"
    rules.write_text(
        'name = "${SITE}"  # hunter2\n'
        'camera = [{name = "gate", source = "rtsp://admin:hunter2@192.0.2.1/live"}]\n'
        'rule = [{name = "car", alert = "Is there a car?"}]\n'
    )
    trip.create(watch=rules)
    assert b"hunter2" not in trip.file.read_bytes()
    installed.parent.mkdir(parents=True)
    installed.write_text("# edited at the site")
    trip.install()
    trip.install()
    tables = read_toml(installed)
    assert (tables["name"], tables["camera"][0]["source"]) == ("${SITE}", "${CAMERA_1_SOURCE}")
    (kept,) = installed.parent.glob("watch.toml.*")
    assert kept.read_text() == "# edited at the site"
