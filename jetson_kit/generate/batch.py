"""Cosmos Framework's batch command on a file of its own samples, in a container that ends."""

import tempfile
from dataclasses import replace
from pathlib import Path

from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.engines.container import Mount
from jetson_kit.engines.generators import framework
from jetson_kit.engines.generators.base import generator_of
from jetson_kit.errors import EngineError
from jetson_kit.events import Emit, Note, Progress, WarningEvent
from jetson_kit.generate import sample_folders
from jetson_kit.generate.sample_folders import SampleResult, result_of
from jetson_kit.generate.samples import read_samples
from jetson_kit.host import last_start
from jetson_kit.host.engine_container import EngineContainer
from jetson_kit.host.home import Home
from jetson_kit.host.running import EngineLog, Exit
from jetson_kit.host.signals import uninterrupted
from jetson_kit.planning.generators import refuse_lacking
from jetson_kit.planning.plan import Choices, Plan
from jetson_kit.prepare import jobs
from jetson_kit.prepare.engine_secrets import secrets_for
from jetson_kit.prepare.launches import container_here, launch_of, write_files
from jetson_kit.prepare.plans import warnings_of
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.serve.stopping import machine_for_a_batch

_LISTING = "/samples.jsonl"


def run_batch(
    home: Home, file: Path, choices: Choices, out: Path, emit: Emit, *, again: bool
) -> list[SampleResult]:
    """Samples that `out` has whole are kept, unless `again` is set."""
    samples, choices = read_samples(file), replace(choices, task="generate")
    job = jobs.make_job(home, choices)
    checkpoint = job.checkpoint
    model = checkpoint.name
    for sample in samples:
        refuse_lacking(generator_of(checkpoint), model, "framework", sample.needs)
    earlier = [] if again else [result_of(out, sample, model) for sample in samples]
    kept = {result.name: result for result in earlier if not result.error}
    waiting = [sample for sample in samples if sample.name not in kept]
    if kept:
        emit(Note(f"{len(kept)} of {len(samples)} samples are in {out} already."))
    if waiting:
        with machine_for_a_batch(home), tempfile.NamedTemporaryFile("w") as listing:
            plan = ensure_ready(home, job, emit)
            for sample in waiting:
                sample_folders.begin(out, sample, model)
                listing.write(sample.line)
            listing.flush()
            named = dict.fromkeys(mount for sample in waiting for mount in sample.mounts)
            _run(home, plan, (*named, Mount(Path(listing.name), _LISTING)), len(waiting), out, emit)
    return [kept.get(sample.name) or result_of(out, sample, model) for sample in samples]


def _run(
    home: Home, plan: Plan, mounts: tuple[Mount, ...], count: int, out: Path, emit: Emit
) -> None:
    for caution in warnings_of(plan):
        emit(WarningEvent(caution))
    launch = framework.ENGINE.batch(plan, launch_of(home, plan).place, _LISTING)
    write_files(home, plan, launch)
    container = container_here(home, plan, launch)
    assert container is not None
    container = replace(container, mounts=container.mounts + mounts)
    secrets, saved = secrets_for(home, launch, ""), set()

    def count_saved(line: str) -> None:
        if sample_folders.RECORD in line:
            saved.add(line.partition(f"{framework.OUTPUTS}/")[2].partition("/")[0])
            emit(Progress("Samples", min(len(saved), count), count, in_bytes=False))

    log = EngineLog(last_start.engine_log(home), secrets.values(), count_saved)
    emit(Note(f"Running {count} samples on {plan.job.gpus} GPUs. Follow with jetson-cosmos logs."))
    running = EngineContainer(home, container, secrets, log)
    try:
        while (ended := running.exit()) is None:
            log.ended.wait(1)
    finally:
        # Copied out, since what a container writes to a mount belongs to root.
        with uninterrupted():
            try:
                with tempfile.TemporaryFile(dir=out) as archive:
                    if running.copy_out(framework.OUTPUTS, archive):
                        sample_folders.unpack(archive, out)
            finally:
                running.remove()
    if ended != Exit(0):
        found = diagnose(log.lines(), exit_code=ended.code, oom_killed=ended.oom_killed)
        raise EngineError(
            f"The batch failed. {found.summary}",
            evidence=[*found.evidence, f"What it finished is in {out}, and a rerun keeps that."],
            next_step="jetson-cosmos logs",
        )
