"""Every check in turn. None needs a network, and one that fails does not hide the others."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from jetson_kit.doctor.engine import check_engine
from jetson_kit.doctor.model import check_checkpoint, check_keys
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import HostError, KitError, UnsupportedError, UsageError
from jetson_kit.events import Emit
from jetson_kit.host import board_state, checks, memory_users
from jetson_kit.host.clock import clock_doubt
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.facts import is_own_machine, read_facts, read_memory
from jetson_kit.host.findings import Finding, Status, from_error
from jetson_kit.host.home import Home
from jetson_kit.host.network import listen
from jetson_kit.planning.budget import over_by
from jetson_kit.planning.detect import detect
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare import board_checks as board
from jetson_kit.prepare.jobs import catalog_of, make_job
from jetson_kit.prepare.plans import plan_job
from jetson_kit.store import library
from jetson_kit.units import GIB, format_size

_LOW_DISK = 1 * GIB


@dataclass(frozen=True)
class Ports:
    host: str
    api: int
    webui: int


@dataclass
class Examination:
    findings: list[Finding] = field(default_factory=list)
    plan: Plan | None = None
    engine_flags: tuple[str, ...] = ()

    @property
    def problems(self) -> list[Finding]:
        return [each for each in self.findings if each.status == "problem"]

    @contextmanager
    def checking(self, check: str) -> Iterator[list[Finding]]:
        """Whatever goes wrong inside is that check's finding, unless the user mistyped."""
        try:
            yield self.findings
        except UsageError:
            raise
        except KitError as error:
            self.add_once(from_error(check, error))
        except OSError as error:
            summary = f"{error.strerror}: {error.filename}"
            advice = "correct its owner or its permissions"
            self.add_once(Finding(check, "problem", summary, advice=advice))

    def add_once(self, finding: Finding) -> None:
        if all(each.summary != finding.summary for each in self.findings):
            self.findings.append(finding)


def examine(home: Home, choices: Choices, ports: Ports, emit: Emit) -> Examination:
    result = Examination(engine_flags=choices.engine_flags)
    job: Job | None = None
    docker_disk = None
    with result.checking("board"):
        _check_board(result, home, choices)
    result.findings.append(_clock())
    with result.checking("checkpoint"):
        try:
            job = make_job(home, choices)
        except UnsupportedError as error:
            result.add_once(from_error("engine", error))
    with result.checking("docker") as findings:
        found, docker_disk = check_engine(home, job)
        findings += found
    with result.checking("disk") as findings:
        findings += _check_disks(home, job, docker_disk)
    with result.checking("memory") as findings:
        result.plan = plan_job(home, job, emit) if job else None
        findings.append(_memory(result.plan))
    with result.checking("port") as findings:
        findings.append(_port(Daemon(home, "server"), ports.host, ports.api, "problem"))
        findings.append(_port(Daemon(home, "webui"), "127.0.0.1", ports.webui, "warning"))
    with result.checking("keys") as findings:
        findings += check_keys(home, job)
    if job and not engine_of(job).fetches_model:
        with result.checking("checkpoint") as findings:
            findings.append(check_checkpoint(job.checkpoint, emit))
    return result


def _check_board(result: Examination, home: Home, choices: Choices) -> None:
    facts, catalog = read_facts(), catalog_of(home)
    device = detect(facts, catalog)
    with result.checking("board") as findings:
        target = choose_target(facts, catalog, choices.profile)
        status: Status = "problem" if target.assumed and not choices.image else "warning"
        advice = "leave out --profile" if choices.profile else None
        doubts = [Finding("board", status, each, advice=advice) for each in target.cautions]
        findings += doubts or [Finding("board", "ok", target.reason)]
    if device.is_jetson:
        result.findings += [
            *(board.judge_cuda(device) or board.judge_release(device)),
            *board.judge_gpu(),
            *board.judge_power(board_state.read_power(), device),
            board.judge_desktop(board_state.read_desktop(), facts.memory.total),
            *board.judge_swap(board_state.read_swap(), facts.memory.total),
            *board.judge_mig(device.soc_id == "tegra264" and board_state.mig_is_on()),
        ]


def _clock() -> Finding:
    if doubt := clock_doubt():
        effect = "Until it is set, rules ignore their hours, and downloads may fail."
        advice = (
            "connect the board to a time server, or run: sudo timedatectl set-ntp false && sudo "
            'timedatectl set-time "YYYY-MM-DD HH:MM" && sudo timedatectl set-ntp true'
        )
        return Finding("clock", "warning", doubt, (effect,), advice)
    return Finding("clock", "ok", f"The clock says {time.strftime('%Y-%m-%d %H:%M %Z')}.")


def _check_disks(home: Home, job: Job | None, docker_disk: checks.DiskNeed | None) -> list[Finding]:
    needs = [
        checks.model_need(home.models, _bytes_to_fetch(home, job)),
        *filter(None, [docker_disk]),
    ]
    problems = checks.disk_problems([need for need in needs if need.size])
    findings = [from_error("disk", problem) for problem in problems]
    for need in needs:
        if any(str(need.folder) in problem.message for problem in problems):
            continue
        free = shutil.disk_usage(checks.nearest_visible(need.folder)).free
        summary = f"{format_size(free)} is free for {need.what}, in {need.folder}."
        if free - need.size < _LOW_DISK:
            findings.append(Finding("disk", "warning", f"Only {summary}", advice=need.fix))
        else:
            findings.append(Finding("disk", "ok", summary))
    return findings


def _bytes_to_fetch(home: Home, job: Job | None) -> int:
    if job is None or job.checkpoint.present or engine_of(job).fetches_model:
        return 0
    begun = (each.size for each in library.stored(home) if each.source == job.checkpoint.source)
    return max(0, job.checkpoint.weights_bytes - max(begun, default=0))


def _memory(plan: Plan | None) -> Finding:
    memory = plan.memory if plan else read_memory()
    summary = f"{format_size(memory.available)} of {format_size(memory.total)} is available"
    users = memory_users.largest(memory_users.resident_by_program()) if is_own_machine() else []
    listed = ", ".join(f"{name} {format_size(size)}" for name, size in users)
    evidence = (f"Largest users: {listed}",) if users else ()
    if plan and plan.job.checkpoint.sized:
        name = plan.job.checkpoint.name
        if over := over_by(plan):
            summary += f", and the plan for {name} is {format_size(over)} over. serve will try it."
            advice = "close other programs, run without the desktop, or add swap"
            smaller = ("choose a model that fits: jetson-cosmos models",)
            return Finding("memory", "warning", summary, evidence, advice, alternatives=smaller)
        summary += f": enough for {name}"
        if plan.job.chats:
            summary += f" with a context length of {plan.sizes.max_model_len} tokens"
    return Finding("memory", "ok", f"{summary}.", evidence)


def _port(daemon: Daemon, host: str, port: int, if_taken: Status) -> Finding:
    if daemon.pid() is not None:
        return Finding("port", "ok", f"The {daemon.name} of jetson-cosmos is already running.")
    try:
        listen(host, port).close()
    except HostError as error:
        return from_error("port", error, status=if_taken)
    return Finding("port", "ok", f"Port {port} is free for the {daemon.name}.")
