"""`bundle install`: verify and stage everything, then put it in place in one short step."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from docker import DockerClient
from pydantic import TypeAdapter, ValidationError

from jetson_kit import __version__
from jetson_kit.bundle import defaults, image_transfer
from jetson_kit.bundle.archive import Archive, open_archive
from jetson_kit.bundle.contents import (
    IMAGE,
    KIT,
    MODEL,
    RULES,
    SCRIPTS,
    WHEELS,
    Contents,
    first_steps,
)
from jetson_kit.bundle.target import own_python, refuse_another_machine
from jetson_kit.bundle.workspace import workspace
from jetson_kit.catalog.schema import Catalog
from jetson_kit.deploy.watch_rules import CA_FILE, RULES_FILE
from jetson_kit.errors import KitError, UnsupportedError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host import checks, docker
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.digests import digest_file
from jetson_kit.host.environments import ensure_environment, find_environment
from jetson_kit.host.facts import read_facts
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.host.pulled_images import record_pulled
from jetson_kit.host.signals import uninterrupted
from jetson_kit.planning.detect import HostFacts, detect
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare.checkpoints import published_as
from jetson_kit.prepare.jobs import catalog_of
from jetson_kit.store import layout, library
from jetson_kit.store.manifest import FileEntry, Manifest, write_manifest
from jetson_kit.store.meter import Meter
from jetson_kit.webui.page_scripts import scripts_folder

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_RELEASE = re.compile(r"\d+(\.\d+)*", re.ASCII)
_LIMITS = {"max_model_len", "max_image_pixels", "gpu_memory_utilization", "reserve"}
_INSTALLED_PER_WHEEL_BYTE = 4


def install_bundle(home: Home, path: Path, emit: Emit) -> Contents:
    facts, catalog = read_facts(), catalog_of(home)
    with open_archive(path) as archive, ExitStack() as stack:
        contents = _contents_of(archive)
        refuse_another_machine(contents, detect(facts, catalog))
        extras = [extra for extra in contents.extras if not find_environment(home, extra)]
        _check_this_kit(contents, path, bool(extras), emit)
        work = stack.enter_context(workspace(home))
        client = stack.enter_context(closing(docker.connect())) if contents.image else None
        image = contents.image
        image_id = docker.image_id(client, image.id) if client and image else None
        is_new_image = not image_id
        checks.raise_all(_space_problems(home, archive, contents, None if image_id else client))
        settings = defaults.draft_settings(home, _settings(home, contents, facts, catalog), work)

        _verify_and_stage(archive, work, emit)
        library.check_folder(work / MODEL)
        with ExitStack() as undo:
            for extra in extras:
                undo.callback(shutil.rmtree, home.environments / extra, ignore_errors=True)
                ensure_environment(home, extra, emit, wheels=work / WHEELS)
            if client and not image_id:
                image_id = image_transfer.load(client, _image_chunks(archive, emit))
                undo.callback(image_transfer.remove_if_unnamed, client, image_id)
            if contents.model.source:
                stack.enter_context(layout.lock(home, contents.model.source))
            with uninterrupted():
                if client and image and image_id:
                    image_transfer.tag(client, image_id, image.tag)
                    if is_new_image:
                        record_pulled(home, image_id, image.tag)
                    # A floating tag's record would keep the board on its earlier image.
                    digest_file(home, image.tag).unlink(missing_ok=True)
                _publish_model(home, archive, contents, work)
                for script in (work / SCRIPTS).glob("*.js"):
                    write_atomically(scripts_folder(home) / script.name, script.read_bytes())
                defaults.save_settings(home, settings)
                for file in (work / RULES).glob("*"):
                    defaults.replace_keeping(home.config / file.name, file.read_bytes(), emit)
                undo.pop_all()
    emit(Note(f"Its model and settings are now the defaults, in {defaults.settings_file(home)}."))
    if Daemon(home, "server").pid():
        emit(WarningEvent("The running server still uses the old model and image. Restart it."))
    return contents


def _contents_of(archive: Archive) -> Contents:
    try:
        contents = TypeAdapter(Contents).validate_python(archive.contents)
    except ValidationError:
        raise archive.damaged("Its description is malformed.") from None
    image = contents.image
    releases = [contents.site.l4t or "0", *((image.min_l4t, image.below_l4t) if image else ())]
    # These become the names of folders and settings.
    names = [contents.model.name, *contents.extras, *(contents.rule_variables or ())]
    if not (
        all(map(_NAME.fullmatch, names))
        and all(map(_RELEASE.fullmatch, releases))
        and contents.limits.keys() <= _LIMITS
    ):
        raise archive.damaged("Its description has a name that is not allowed.")
    paths = {member.path for member in archive.members}
    single = {IMAGE, RULES + RULES_FILE, RULES + CA_FILE}
    if strays := sorted(p for p in paths - single if not p.startswith((KIT, SCRIPTS, MODEL))):
        raise archive.damaged(f"{strays[0]!r} does not belong in a bundle.")
    if bool(image) != (IMAGE in paths):
        raise archive.damaged("Its description and its image disagree.")
    return contents


def _check_this_kit(contents: Contents, path: Path, installs_wheels: bool, emit: Emit) -> None:
    if installs_wheels and contents.site.python != own_python():
        raise UnsupportedError(
            f"The bundle's packages are for Python {contents.site.python}, and this kit runs on "
            f"{own_python()}.",
            next_step=f"use the kit inside it: {first_steps(path)}",
        )
    if contents.extras and contents.kit != __version__:
        emit(
            WarningEvent(
                f"The bundle holds jetson-cosmos {contents.kit}, and this is {__version__}. "
                f"To install that version too: {first_steps(path)}"
            )
        )


def _space_problems(
    home: Home, archive: Archive, contents: Contents, loader: DockerClient | None
) -> list[KitError]:
    def size_of(prefix: str) -> int:
        return sum(member.size for member in archive.members if member.path.startswith(prefix))

    staged = size_of(MODEL) + size_of(KIT) * (1 + _INSTALLED_PER_WHEEL_BYTE)
    needs = [checks.model_need(home.models, staged)]
    if loader and contents.image:
        with docker.docker_errors("describing itself"):
            # Docker copies the file to its own disk before it unpacks it.
            needs.append(checks.image_need(loader.info(), size_of(IMAGE) + contents.image.size))
    return checks.disk_problems(needs)


def _verify_and_stage(archive: Archive, work: Path, emit: Emit) -> None:
    meter = Meter("Verifying the bundle", sum(member.size for member in archive.members), emit)
    done = 0
    for member in archive.members:
        is_kept = member.path != IMAGE
        target = work / member.path if is_kept else Path(os.devnull)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            for chunk in archive.read(member):
                done += file.write(chunk)
                meter.show(done)
            if is_kept:
                file.flush()
                os.fsync(file.fileno())
    meter.finish()


def _image_chunks(archive: Archive, emit: Emit) -> Iterator[bytes]:
    member = next(member for member in archive.members if member.path == IMAGE)
    meter, done = Meter("Loading the image", member.size, emit), 0
    for chunk in archive.read(member):
        yield chunk
        done += len(chunk)
        meter.show(done)
    meter.finish()
    emit(Note("Docker is unpacking the image, which can take minutes."))


def _model_folder(home: Home, contents: Contents) -> Path:
    model = contents.model
    if model.source:
        return layout.folder_for(home, model.source)
    return home.models / "bundled" / model.name


def _publish_model(home: Home, archive: Archive, contents: Contents, work: Path) -> None:
    staged, folder, model = work / MODEL, _model_folder(home, contents), contents.model
    if model.source:
        files = tuple(
            FileEntry(member.path.removeprefix(MODEL), member.size, member.sha256)
            for member in archive.members
            if member.path.startswith(MODEL)
        )
        write_manifest(staged, Manifest(model.source, model.revision, files))
    # Whatever the umask, a container's user must be able to read it.
    for path in (staged, *staged.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        folder.rename(work / "replaced")
    staged.rename(folder)


def _settings(
    home: Home, contents: Contents, facts: HostFacts, catalog: Catalog
) -> defaults.Settings:
    """Only what this machine would not choose by itself."""
    profile, image = contents.site.profile, contents.image
    target = choose_target(facts, catalog, profile)
    listed = catalog.models.get(contents.model.name) if contents.model.source else None
    able = (each for each in target.images if not listed or listed.shape.kind in each.kinds)
    usual = next((each.tag for each in able if each.engine == contents.engine), None)
    tag = image.tag if image and (image.named or image.tag != usual) else None
    model = _model_setting(home, contents, catalog)
    return {
        "profile": profile if profile != target.device.profile else None,
        "model": model if model != target.profile.model else None,
        "engine": contents.engine if tag or contents.engine != target.profile.engine else None,
        "image": tag,
        **contents.limits,
    }


def _model_setting(home: Home, contents: Contents, catalog: Catalog) -> str:
    model = contents.model
    for typed in (model.name, model.source.ref) if model.source else ():
        with suppress(KitError):
            if (found := published_as(catalog, typed)) and found[1] == model.source:
                return typed
    return str(_model_folder(home, contents))
