"""A suite from its checks to its summary, resumed where it was left."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from jetson_kit.bench.generation import attempts, services
from jetson_kit.bench.generation.records import Json, SuiteFolder, derived
from jetson_kit.bench.generation.suites import SEEDS, SUITES, TOPOLOGIES, Suite, hardware_for
from jetson_kit.bench.generation.summary import summary_of
from jetson_kit.bench.machine import power_mode
from jetson_kit.bench.records import FORMAT_VERSION, digest
from jetson_kit.bench.storage import dated_folder
from jetson_kit.engines.generators.base import LONGEST_REQUEST_S
from jetson_kit.engines.generators.request import GenerationRequest
from jetson_kit.errors import InputError
from jetson_kit.events import Emit, Note
from jetson_kit.host import docker
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.telemetry import Telemetry
from jetson_kit.planning.detect import detect
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare import jobs
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.serve.stopping import machine_for_a_batch
from jetson_kit.store.manifest import read_manifest
from jetson_kit.text import read_text
from jetson_kit.units import MIB

_PROMPTS = ("assets/example_t2v_prompt.json", "assets/negative_prompt.json")


@dataclass(frozen=True)
class SuiteOptions:
    suite: Suite
    model: str | None = None
    image: str | None = None
    out: Path | None = None


def run_suite(
    home: Home, options: SuiteOptions, accept_licence: Callable[[], None], emit: Emit
) -> tuple[Path, Json]:
    """`accept_licence` raises unless the user agrees, and comes before any download."""
    suite, facts = options.suite, read_facts()
    board = detect(facts, jobs.catalog_of(home))
    names = [board.name or "an unknown board"] if board.is_jetson else [g.name for g in facts.gpus]
    hardware = hardware_for(suite, names)
    if options.out:
        SuiteFolder(options.out).refuse_if_foreign()
    accept_licence()
    choices = Choices(
        model=options.model or suite.model,
        engine="vllm-omni",
        image=options.image or suite.image,
        # The cell with the fewest GPUs a service is the one that must fit.
        engine_flags=min(
            (TOPOLOGIES[c.topology] for c in suite.cells), key=lambda t: t.gpus_each
        ).flags,
        task="generate",
        no_guardrails=True,
    )
    with machine_for_a_batch(home):
        plan = ensure_ready(home, make_job(home, choices), emit)
        request = _suite_request(suite, plan.job)
        contract = _contract(options, plan.job, hardware, request)
        folder = SuiteFolder(options.out or _own_folder(home, contract))
        _refuse_another_contract(folder, contract)
        emit(Note(f"Recording in {folder.path}. The suite runs without guardrails."))
        done = {c: record for c in suite.cells if (record := folder.completed(c, contract))}
        folder.write_summary(summary_of(suite, contract, done))
        env = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"} if "H200" in hardware else {}
        for cell in suite.cells:
            emit(Note(f"{cell.name}: {'already complete' if cell in done else cell.topology}"))
            if cell in done:
                continue
            folder.begin(cell.name)
            folder.clips(cell).mkdir()
            with services.running(home, plan, TOPOLOGIES[cell.topology], env, emit) as endpoints:
                runner = attempts.CellRunner(cell, request, endpoints, folder.clips(cell))
                warmups = runner.warm_up(emit)
                measured, window = runner.measure(emit)
                figures = derived(suite, cell, measured, window["seconds"])
                parts = {"warmups": warmups, "attempts": measured, "window": window}
                folder.complete(cell, contract, parts | {"derived": figures})
            done[cell] = folder.completed(cell, contract) or {}
            folder.write_summary(summary_of(suite, contract, done))
    return folder.path, summary_of(suite, contract, done)


def _suite_request(suite: Suite, job: Job) -> GenerationRequest:
    prompt, negative = suite.prompt, None
    if prompt is None:
        prompt, negative = (read_text(job.checkpoint.folder / n, MIB).strip() for n in _PROMPTS)
    return GenerationRequest(
        prompt, negative_prompt=negative, skip_guardrails=True, **asdict(suite.clip)
    )


def _contract(options: SuiteOptions, job: Job, hardware: str, request: GenerationRequest) -> Json:
    suite, checkpoint = options.suite, job.checkpoint
    assert job.image is not None
    manifest = read_manifest(checkpoint.folder) if checkpoint.source else None
    with closing(docker.connect()) as client, Telemetry() as telemetry:
        image = docker.name_to_run(client, job.image.tag, job.image.digest)
        image_id, mode = docker.image_id(client, image), power_mode(telemetry)
    departures = {
        "model": options.model,
        "image": options.image,
        "cells": suite.cells != SUITES[suite.name].cells,
    }
    return {
        "schema_version": FORMAT_VERSION,
        "suite": suite.name,
        "departures": [name for name, differs in departures.items() if differs],
        "model": checkpoint.source.ref if checkpoint.source else checkpoint.name,
        "revision": manifest.revision if manifest else None,
        "weights_bytes": checkpoint.weights_bytes,
        "image": job.image.tag,
        "image_id": image_id,
        "gpu": hardware,
        "gpus": suite.gpus,
        "power_mode": mode,
        "workload": {
            **asdict(suite.clip),
            "size": request.size_text,
            "max_sequence_length": attempts.MAX_SEQUENCE_LENGTH,
            "extra_params": {**attempts.EXTRA_PARAMS, "guardrails": False},
        },
        "seeds": list(SEEDS),
        "timeout_seconds": LONGEST_REQUEST_S,
        "cells": [{**asdict(c), "flags": list(TOPOLOGIES[c.topology].flags)} for c in suite.cells],
        **attempts.prompt_hashes(request),
    }


def _own_folder(home: Home, contract: Json) -> Path:
    """This contract's unfinished run, or else a new folder."""
    root = home.data / "generation-bench"
    for file in sorted(root.glob("*/benchmark.json"), reverse=True):
        with suppress(InputError):
            summary = SuiteFolder(file.parent).summary() or {}
            if summary["contract"] == contract and summary["status"] == "unfinished":
                return file.parent
    return dated_folder(root, f"-{contract['suite']}")


def _refuse_another_contract(folder: SuiteFolder, contract: Json) -> None:
    summary = folder.summary()
    if summary and digest(was := summary["contract"]) != digest(contract):
        was = was if isinstance(was, dict) else {}
        changed = [name for name in contract if was.get(name) != contract[name]]
        raise folder.cannot_resume([f"Changed: {', '.join(changed)}"])
