"""Weighs what the log showed against how the engine ended."""

import signal
from collections.abc import Iterable
from dataclasses import replace

from jetson_kit.diagnose.diagnosis import Diagnosis, Figures, MemoryStep
from jetson_kit.diagnose.lines import as_evidence
from jetson_kit.diagnose.milestones import Stage
from jetson_kit.diagnose.rule import FailureRule, Weight
from jetson_kit.diagnose.rules import RULES, endings, llama_cpp, memory
from jetson_kit.diagnose.scan import Match, Quote, Start, last_start
from jetson_kit.diagnose.signs import Sign

_SIGNALLED = 128  # A shell and Docker add this to the number of the signal.
_KILLED = _SIGNALLED + signal.SIGKILL
_ASKED_TO_STOP = (_SIGNALLED + signal.SIGINT, _SIGNALLED + signal.SIGTERM)


def diagnose(
    lines: Iterable[str],
    *,
    exit_code: int | None = None,
    oom_killed: bool = False,
    was_ready: bool | None = None,
    extra_rules: Iterable[FailureRule] = (),
) -> Diagnosis:
    """Explain the log's last start. `extra_rules` are tried before the built-in ones."""
    start = last_start(lines, (*extra_rules, *RULES))
    if exit_code is not None and exit_code < 0:
        exit_code = _SIGNALLED - exit_code
    ready = start.stage is Stage.READY if was_ready is None else was_ready
    oom_killed = oom_killed or Sign.OOM_KILL in start.signs
    killed = exit_code == _KILLED or Sign.KILL in start.signs
    failure = start.failure

    if failure and failure.rule.step:
        return _found(start, failure, ready)
    # An engine that logged a fatal error, hung and was then killed did not die of memory.
    explained = failure is not None and failure.weight >= Weight.CAUSE
    if oom_killed or (killed and not ready and not explained):
        return _killed_for_memory(start, ready, oom_killed)
    if failure:
        return _found(start, failure, ready)
    if killed:
        return _report(endings.KILLED, start, _kill_quote(start, oom_killed=False))
    return _unexplained(start, exit_code, ready)


def read_figures(lines: Iterable[str]) -> Figures:
    return Figures(**last_start(lines, ()).figures)


def wrong_answer(asked: str, answered: str, lines: Iterable[str]) -> Diagnosis:
    """For a server that runs, and fails the self-test."""
    start = last_start(lines, ())
    fp8 = start.signs.get(Sign.FP8_KV)
    rule = endings.FP8_KV_GARBAGE if fp8 else endings.WRONG_ANSWER
    answer = answered[:2000] if answered.strip() else "(nothing)"
    return _report(rule, start, Quote(f"Asked: {asked[:2000]}"), Quote(f"Answered: {answer}"), fp8)


def _report(rule: FailureRule, start: Start, *quotes: Quote | None) -> Diagnosis:
    if Sign.LLAMA_CPP in start.signs:
        rule = llama_cpp.in_its_own_flags(rule)
    evidence = dict.fromkeys(as_evidence(*quote) for quote in quotes if quote)
    return rule.diagnosis(filter(None, evidence), Figures(**start.figures))


def _step_reached(start: Start, ready: bool) -> MemoryStep:
    if ready:
        return "runtime"
    stage = max(start.stage, start.frame or Stage.NOTHING)
    # Profiling warms the sampler too, so this decides only where nothing else does.
    if stage is Stage.NOTHING and Sign.WARM_UP in start.signs:
        return "kv_alloc"
    if stage is Stage.MEASURED and start.figures.get("kv_available", 1) <= 0:
        return "kv_sizing"
    if stage >= Stage.MEASURED:
        return "kv_alloc"
    return "profile" if stage is Stage.PROFILING else "load"


def _context(start: Start, step: MemoryStep | None) -> Quote | None:
    """The earlier line that explains a memory failure at this step."""
    if step == "kv_sizing":
        return start.figure_lines.get("kv_available")
    if step == "kv_alloc":
        return start.figure_lines.get("kv_available", start.progress)
    if step == "profile":
        return start.figure_lines.get("encoder_tokens", start.progress)
    return start.progress if step == "load" and start.stage >= Stage.LOADING else None


def _found(start: Start, match: Match, ready: bool) -> Diagnosis:
    rule = match.rule
    step = _step_reached(start, ready) if rule.step == "reached" else rule.step
    if step and rule.step == "reached" and (step != "load" or start.stage or start.frame):
        rule = memory.AT_STEP[step]
    unsure = start.exception if match.weight < Weight.CAUSE else None
    found = _report(rule, start, _context(start, step), *match.quotes, unsure)
    if step and any("NvMap" in line or "NVML_SUCCESS" in line for line, _ in match.quotes):
        return replace(found, remedy=f"{found.remedy} {memory.TEGRA_NOTE}")
    return found


def _kill_quote(start: Start, oom_killed: bool) -> Quote:
    if oom_killed:
        return start.signs.get(Sign.OOM_KILL, Quote("Docker reports OOMKilled."))
    return start.signs.get(Sign.KILL, Quote(f"The exit code was {_KILLED}, a kill."))


def _killed_for_memory(start: Start, ready: bool, oom_killed: bool) -> Diagnosis:
    step = _step_reached(start, ready)
    rule = memory.OOM_KILLED
    if ready or start.stage is not Stage.NOTHING:
        advice = memory.OOM_KILLED_SERVING if ready else memory.AT_STEP[step]
        summary = f"The engine was killed for lack of memory {memory.WHEN[step]}."
        rule = replace(advice, kind=rule.kind, summary=summary)
    return _report(rule, start, _context(start, step), _kill_quote(start, oom_killed))


def _unexplained(start: Start, exit_code: int | None, ready: bool) -> Diagnosis:
    death = start.signs.get(Sign.DEATH)
    failed = death is not None or exit_code not in (None, 0, *_ASKED_TO_STOP)
    ending = Quote(f"The exit code was {exit_code}.") if exit_code else None
    refusal = start.refusal
    if exit_code in endings.BY_EXIT_CODE and not start.exception:
        return _report(endings.BY_EXIT_CODE[exit_code], start, start.last_line, ending)
    # A refused request ends no server, but the log may be a client's.
    a_server_failed = failed and (death is not None or start.stage is not Stage.NOTHING)
    if refusal and not a_server_failed and not start.exception:
        return _found(start, refusal, ready)
    if start.exception:
        return _report(endings.UNKNOWN, start, start.exception, death)
    if start.outlived and failed and not ready and start.outlived.weight >= Weight.CAUSE:
        return _found(start, start.outlived, ready)
    if death:
        return _report(endings.ENGINE_DIED, start, start.progress, start.complaint, death)
    if exit_code in _ASKED_TO_STOP:
        return _report(endings.STOPPED, start, ending)
    if start.complaint or failed:
        return _report(endings.UNKNOWN, start, start.complaint or start.last_line, ending)
    if not ready:
        return _report(endings.NO_ERROR, start, start.last_line)
    if fallback := start.signs.get(Sign.CPU_FALLBACK):
        return _report(endings.READY_WITHOUT_GPU, start, fallback)
    fp8 = start.signs.get(Sign.FP8_KV)
    return _report(endings.READY_WITH_FP8 if fp8 else endings.READY, start, fp8)
