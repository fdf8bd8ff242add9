"""Cosmos Framework's batch command on a file of its own samples, in a container that ends."""

import json
import shutil
import tarfile
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from jetson_kit.engines import framework
from jetson_kit.errors import EngineError, UsageError
from jetson_kit.events import Caution, Emit, Note, Progress
from jetson_kit.export.container import Mount
from jetson_kit.flows import jobs
from jetson_kit.flows.ask.typed_files import parse_json, parse_yaml, read_text
from jetson_kit.flows.engine_secrets import secrets_for
from jetson_kit.flows.serve.stopping import machine_for_a_batch
from jetson_kit.flows.setup import provide
from jetson_kit.host import last_start
from jetson_kit.host.engine_container import EngineContainer
from jetson_kit.host.home import Home
from jetson_kit.host.running import EngineLog, Exit
from jetson_kit.host.signals import uninterrupted
from jetson_kit.media.inspection import failed_gates, inspect
from jetson_kit.planning.diagnose import diagnose
from jetson_kit.planning.plan import Choices
from jetson_kit.store.manifest import stays_inside
from jetson_kit.units import MIB

_BESIDE, _SAMPLES = "/samples", "samples.jsonl"
_RECORD = "sample_outputs.json"
_MEDIA = (".mp4", ".jpg", ".png")


@dataclass(frozen=True)
class SampleResult:
    name: str
    files: list[Path]
    error: str | None


def run_batch(
    home: Home, file: Path, choices: Choices, out: Path, emit: Emit
) -> list[SampleResult]:
    """Samples that `out` has whole are kept, so a rerun goes on where the last one ended."""
    samples = _read_samples(file)
    waiting = [sample for sample in samples if _result(out, sample["name"]).error]
    if len(waiting) < len(samples):
        emit(Note(f"{len(samples) - len(waiting)} of {len(samples)} samples are in {out} already."))
    if waiting:
        out.mkdir(parents=True, exist_ok=True)
        with machine_for_a_batch(home), tempfile.TemporaryDirectory() as scratch:
            listing = Path(scratch, _SAMPLES)
            listing.write_text("".join(json.dumps(sample) + "\n" for sample in waiting))
            mounts = (Mount(file.resolve().parent, _BESIDE), Mount(listing, f"/{_SAMPLES}"))
            _run(home, replace(choices, task="generate"), mounts, len(waiting), out, emit)
    return [_result(out, sample["name"]) for sample in samples]


def _run(
    home: Home, choices: Choices, mounts: tuple[Mount, ...], count: int, out: Path, emit: Emit
) -> None:
    plan = provide(home, choices, emit)
    for caution in jobs.cautions_of(plan):
        emit(Caution(caution))
    launch = framework.batch(plan, jobs.launch_of(home, plan).place, f"/{_SAMPLES}")
    jobs.write_files(home, plan, launch)
    container = jobs.container_here(home, plan, launch)
    assert container is not None
    secrets, saved = secrets_for(home, launch, ""), set()

    def count_saved(line: str) -> None:
        if _RECORD in line:
            saved.add(line.partition(framework.OUTPUTS)[2])
            emit(Progress("Samples", min(len(saved), count), count, in_bytes=False))

    log = EngineLog(last_start.engine_log(home), secrets.values(), count_saved)
    emit(Note(f"Running {count} samples on {plan.job.gpus} GPUs. Follow with jetson-cosmos logs."))
    running = EngineContainer(
        home, replace(container, mounts=container.mounts + mounts), secrets, log
    )
    try:
        while (ended := running.exit()) is None:
            log.ended.wait(1)
    finally:
        # Copied out, since what a container writes to a mount belongs to root.
        with uninterrupted(), tempfile.TemporaryFile(dir=out) as archive:
            try:
                if running.copy_out(framework.OUTPUTS, archive):
                    _unpack(archive, out)
            finally:
                running.remove()
    if ended != Exit(0):
        found = diagnose(log.lines(), exit_code=ended.code, oom_killed=ended.oom_killed)
        raise EngineError(
            f"The batch failed. {found.summary}",
            evidence=[*found.evidence, f"What it finished is in {out}, and a rerun does the rest."],
            next_step="jetson-cosmos logs",
        )


def _read_samples(file: Path) -> list[dict[str, Any]]:
    text, suffix = read_text(file, 16 * MIB), file.suffix.lower()
    if suffix == ".jsonl":
        lines = enumerate(text.split("\n"), 1)
        samples = [parse_json(line, f"{file}, line {n},") for n, line in lines if line.strip()]
    else:
        parts = [parse_json(text, str(file))] if suffix == ".json" else parse_yaml(text, str(file))
        samples = [each for part in parts for each in (part if isinstance(part, list) else [part])]
    if not samples or not all(isinstance(sample, dict) for sample in samples):
        raise UsageError(
            f"{file} is not a list of the framework's samples.",
            next_step='write one a line, as in {"name": "arm", "prompt": "A robot arm."}',
        )
    named = [{**s, "name": str(s.get("name") or f"sample_{n}")} for n, s in enumerate(samples)]
    names = [sample["name"] for sample in named]
    for name in names:
        if "/" in name or not stays_inside(name) or names.count(name) > 1:
            raise UsageError(
                f"{name!r} in {file} cannot be the name of a folder of its own.",
                next_step="give each sample a different, plain name",
            )
    return [_with_mounted_paths(sample, file.resolve().parent) for sample in named]


def _with_mounted_paths(sample: dict[str, Any], beside: Path) -> dict[str, Any]:
    def mounted(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _with_mounted_paths(value, beside)
        if not (key.endswith(("_path", "_file")) and isinstance(value, str)) or "://" in value:
            return value if isinstance(value, str | int | float | list | None) else str(value)
        path = (beside / value).resolve()
        if not (path.is_file() and path.is_relative_to(beside)):
            raise UsageError(
                f"{key} {value} is not a file in or below {beside}.",
                next_step="put it there, since the container sees no other folder",
            )
        return f"{_BESIDE}/{path.relative_to(beside)}"

    return {str(key): mounted(str(key), value) for key, value in sample.items()}


def _unpack(archive: IO[bytes], out: Path) -> None:
    archive.seek(0)
    with tarfile.open(fileobj=archive) as tar:
        # A sample's record goes last, so that it vouches for the files beside it.
        for member in sorted(tar, key=lambda member: member.name.endswith(_RECORD)):
            relative = member.name.partition("/")[2]
            if member.isfile() and stays_inside(relative) and (content := tar.extractfile(member)):
                (out / relative).parent.mkdir(parents=True, exist_ok=True)
                with (out / relative).open("wb") as file:
                    shutil.copyfileobj(content, file)


def _result(out: Path, name: str) -> SampleResult:
    try:
        record = json.loads((out / name / _RECORD).read_bytes())
        if record["status"] != "success":
            return SampleResult(name, [], str(record.get("message") or record["status"]))
        files = [out / name / Path(f).name for each in record["outputs"] for f in each["files"]]
    except (OSError, ValueError, LookupError, TypeError):
        return SampleResult(name, [], "it was not made")
    for file in files:
        failed = failed_gates(inspect(file), None, None, None) if file.suffix in _MEDIA else {}
        failed.pop("frozen", None)
        if failed:
            return SampleResult(name, files, "; ".join(failed.values()))
    return SampleResult(name, files, None)
