"""The questions and the table of `tune --engines`."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from jetson_kit.bench.tune.candidates import Candidate, find_candidates
from jetson_kit.bench.tune.engines import EngineResult, compare, winner_of
from jetson_kit.bench.tune.keeping import save_choice
from jetson_kit.bench.tune.session import TuneOptions
from jetson_kit.cli.output import say, say_json, say_rows, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.prompts import confirm
from jetson_kit.errors import EngineError
from jetson_kit.host.home import Home
from jetson_kit.host.learned import save_learned
from jetson_kit.host.server_record import current_server
from jetson_kit.planning import tuning
from jetson_kit.planning.plan import Job
from jetson_kit.prepare.refusals import refuse_unless_it_reasons
from jetson_kit.units import MIB, format_size

_UNITS = {"text": "REQUEST", "image": "PICTURE", "video": "CLIP"}


def tune_engines(
    home: Home,
    job: Job,
    options: TuneOptions,
    more_models: Sequence[str],
    disk_bytes: int,
    *,
    agreed: bool,
    as_json: bool,
) -> None:
    refuse_unless_it_reasons(job, "tune --engines", "jetson-cosmos bench generate")
    candidates = find_candidates(home, job, more_models, disk_bytes)
    download = _state_budget(candidates, options)
    if download and not (agreed or confirm(f"Download about {format_size(download)}?")):
        tell("Nothing is downloaded, so only what is here is tried. --yes allows the downloads.")
        candidates = find_candidates(home, job, more_models, 0)
        download = 0
    with reporting() as emit:
        results = compare(home, candidates, options, emit)
    winner = winner_of(results)
    show = tell if as_json else say
    if not as_json:
        _show_table(results, options)
    saved = False
    if winner is results[0]:
        show("No other engine was clearly faster, so the current choice stays.")
    elif winner:
        show("\n".join(_case_for(winner, results[0])))
        saved = agreed or confirm(f"Make {winner.candidate.name} the default?")
        show(_keep(home, winner) if saved else f"Nothing was saved. To use it: {_command(winner)}")
    if as_json:
        say_json(
            {
                "goal": options.goal,
                "budget": {"minutes": options.minutes, "download_mib": download // MIB},
                "engines": [_document(result) for result in results],
                "winner": results.index(winner) if winner else None,
                "saved": saved,
            }
        )
    if winner is None:
        raise EngineError(
            f"{results[0].candidate.name} was not measured, and no other engine can replace it.",
            evidence=[results[0].verdict],
            next_step="correct that, then jetson-cosmos tune --engines",
        )


def _state_budget(candidates: Sequence[Candidate], options: TuneOptions) -> int:
    download = sum(each.download_bytes for each in candidates)
    disk = f"about {format_size(download)} of disk" if download else "no downloads"
    tell(f"Budget: at most {options.minutes:g} minutes, and {disk}.")
    for each in candidates:
        needs = f"downloads {format_size(each.download_bytes)}" if each.download_bytes else "ready"
        tell(f"  {each.name}: {f'skipped. {each.skipped}' if each.skipped else needs}")
    return download


def _show_table(results: Sequence[EngineResult], options: TuneOptions) -> None:
    rows = [("MODEL", "ENGINE", f"SECONDS A {_UNITS[options.workload]}", "MEMORY", "TOKENS IN")]
    for result in results:
        if figures := result.figures:
            job, memory = result.candidate.job, format_size(figures.memory_bytes)
            read = f"{figures.prompt_tokens:.0f}" if figures.prompt_tokens else "-"
            rows.append((job.checkpoint.name, job.engine, f"{figures.seconds:.2f}", memory, read))
    if len(rows) > 1:
        say_rows(rows)
    for result in results:
        if not result.figures:
            say(f"{result.candidate.name}: {result.verdict}")


def _case_for(winner: EngineResult, current: EngineResult) -> list[str]:
    """What the user gains, and what changes besides speed."""
    assert winner.figures
    checkpoint, name = winner.candidate.job.checkpoint, winner.candidate.name
    lines = [f"{name} is the fastest that passed the self-test."]
    if current.figures:
        gain = tuning.gain(current.figures.rounds_s, winner.figures.rounds_s)
        lines = [f"{name} takes {gain:.0%} less time than {current.candidate.name}."]
        was, now = current.figures.plan.sizes, winner.figures.plan.sizes
        if was.max_video_pixels and not now.max_video_pixels:
            lines.append("  It accepts no video, only pictures.")
        if now.max_model_len < was.max_model_len:
            lines.append(f"  Its context length is {now.max_model_len}, not {was.max_model_len}.")
        if now.max_image_pixels < was.max_image_pixels:
            lines.append(f"  It sees {now.max_image_pixels} pixels, not {was.max_image_pixels}.")
    if checkpoint.name != current.candidate.job.checkpoint.name:
        lines.append(f"  Clients that name the model must then ask for {checkpoint.name}.")
    return lines + ([f"  {checkpoint.caution}"] if checkpoint.caution else [])


def _keep(home: Home, winner: EngineResult) -> str:
    assert winner.figures
    job = winner.figures.plan.job
    save_learned(home, job, winner.figures.learned)
    lines = [f"Saved in {save_choice(home, job)}. serve uses it from its next start."]
    variables = (f"JETSON_COSMOS_{name}" for name in ("MODEL", "ENGINE", "IMAGE"))
    lines += [f"Unset {name}, which wins over that file." for name in variables if os.getenv(name)]
    if current_server(home).pid:
        lines.append("The running server comes back with its old model. To switch, restart it.")
    return "\n".join(lines)


def _command(result: EngineResult) -> str:
    choices = result.candidate.job.choices
    image = ["--image", choices.image] if choices.image else []
    flags = ["--model", str(choices.model), "--engine", str(choices.engine), *image]
    return shlex.join(["jetson-cosmos", "serve", *flags])


def _document(result: EngineResult) -> dict[str, Any]:
    job, figures = result.candidate.job, result.figures
    return {
        "model": job.checkpoint.name,
        "engine": job.engine,
        "verdict": result.verdict,
        "seconds": figures.seconds if figures else None,
        "rounds_s": figures.rounds_s if figures else (),
        "memory_mib": figures.memory_bytes // MIB if figures else None,
        "prompt_tokens": figures.prompt_tokens if figures else None,
        "limits": asdict(figures.plan.limits) if figures else None,
    }
