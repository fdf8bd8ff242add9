"""The vLLM-Omni services of one cell, each on GPUs of its own."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from jetson_kit.bench.generation.suites import Topology
from jetson_kit.client.endpoint import Endpoint
from jetson_kit.client.probe import Probe
from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import EngineError
from jetson_kit.events import Emit, Note
from jetson_kit.host import last_start
from jetson_kit.host.engine_container import EngineContainer
from jetson_kit.host.home import Home
from jetson_kit.host.network import free_port
from jetson_kit.host.running import EngineLog
from jetson_kit.host.signals import uninterrupted
from jetson_kit.planning.plan import Plan
from jetson_kit.prepare.launches import container_here, launch_of

_GRACE_S = 120
_POLL_S = 0.2
_TELL_EVERY_S = 60


@contextmanager
def running(
    home: Home, plan: Plan, topology: Topology, env: dict[str, str], emit: Emit
) -> Iterator[list[Endpoint]]:
    """All are gone when the block ends, so that two cells never share the machine."""
    choices = replace(plan.job.choices, engine_flags=topology.flags)
    plan = replace(plan, job=replace(plan.job, choices=choices, gpus=topology.gpus_each))
    with ExitStack() as stack:
        endpoints = []
        for replica in range(topology.services):
            emit(Note(f"  starting service {replica + 1} of {topology.services}"))
            first = replica * topology.gpus_each
            gpus = ",".join(map(str, range(first, first + topology.gpus_each)))
            own = {**env, "CUDA_VISIBLE_DEVICES": gpus}
            endpoints.append(stack.enter_context(_service(home, plan, replica, own, emit)))
        yield endpoints


@contextmanager
def _service(
    home: Home, plan: Plan, replica: int, env: dict[str, str], emit: Emit
) -> Iterator[Endpoint]:
    launch, key = launch_of(home, plan, free_port()), secrets.token_urlsafe(32)
    launch = replace(launch, env={**launch.env, **env})
    container = container_here(home, plan, launch)
    assert container is not None and launch.key_variable is not None
    # `logs` shows the first service's.
    file = last_start.engine_log(home)
    file = file.with_stem(f"{file.stem}-{replica}") if replica else file
    log = EngineLog(file, [key], lambda line: None)
    service = EngineContainer(home, container, {launch.key_variable: key}, log, replica=replica)
    try:
        with closing(Probe(launch, key)) as probe:
            _wait_until_ready(service, probe, log, plan, emit)
        yield Endpoint(f"{probe.url}/v1", key)
        service.stop(_GRACE_S)
    finally:
        with uninterrupted():
            service.remove()


def _wait_until_ready(
    service: EngineContainer, probe: Probe, log: EngineLog, plan: Plan, emit: Emit
) -> None:
    engine, began, told = engine_of(plan.job), time.monotonic(), 0
    while not probe.is_healthy():
        waited_s = time.monotonic() - began
        if (ended := service.exit()) or waited_s > engine.start_limit_s:
            code, oom_killed = (ended.code, ended.oom_killed) if ended else (None, False)
            found = diagnose(
                log.lines(), exit_code=code, oom_killed=oom_killed, extra_rules=engine.rules()
            )
            raise EngineError(
                f"A service did not start. {found.summary}",
                evidence=[*found.evidence, f"Its log: {log.path}"],
                next_step=found.remedy,
            )
        if waited_s // _TELL_EVERY_S > told:
            told += 1
            emit(Note(f"  {told}:00 still starting"))
        time.sleep(_POLL_S)
