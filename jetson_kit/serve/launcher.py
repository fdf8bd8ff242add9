"""Fetching and starting engines on this machine. Tests hand in a launcher that needs no Docker."""

import secrets
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from jetson_kit.catalog.schema import Image
from jetson_kit.client.probe import Probe
from jetson_kit.engines.launch import Launch
from jetson_kit.engines.registry import engine_of
from jetson_kit.events import Emit, ignore
from jetson_kit.host import last_start
from jetson_kit.host.home import Home
from jetson_kit.host.network import free_port
from jetson_kit.host.running import EngineLog, Running
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.prepare.access import AskForKey
from jetson_kit.prepare.engine_secrets import secrets_for
from jetson_kit.prepare.launches import container_here, launch_of, write_files
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.secrets import flag_secrets
from jetson_kit.serve.instance import Instance
from jetson_kit.serve.task import Task


@dataclass
class Launcher:
    home: Home
    ask_for_key: AskForKey | None = None

    def prepare(self, job: Job, emit: Emit, *, offline: bool) -> Plan:
        """Download what the job lacks, and plan it."""
        return ensure_ready(self.home, job, emit, ask=self.ask_for_key, offline=offline)

    def has_image(self, image: Image) -> bool:
        from jetson_kit.host import docker
        from jetson_kit.prepare import images

        with closing(docker.connect()) as client:
            return images.is_here(client, image)

    def start(self, plan: Plan, task: Task, on_line: Callable[[str], None]) -> Instance:
        home, key = self.home, secrets.token_urlsafe(32)
        launch = launch_of(home, plan, free_port())
        variables = secrets_for(home, launch, key)
        last_start.clear_exit(home)
        hidden = [*variables.values(), *flag_secrets(launch.flags)]
        log = EngineLog(last_start.engine_log(home), hidden, on_line)
        running, probe = self.run(plan, launch, variables, log), self.probe(launch, key)
        return Instance(home, plan, task, launch, key, probe, log, running)

    def probe(self, launch: Launch, key: str) -> Probe:
        return Probe(launch, key)

    def run(self, plan: Plan, launch: Launch, variables: dict[str, str], log: EngineLog) -> Running:
        write_files(self.home, plan, launch)
        if container := container_here(self.home, plan, launch):
            from jetson_kit.host.engine_container import EngineContainer

            return EngineContainer(self.home, container, variables, log)
        from jetson_kit.host.engine_process import EngineProcess
        from jetson_kit.host.environments import ensure_environment

        extra = engine_of(plan.job).extra or ""
        python = ensure_environment(self.home, extra, ignore, offline=True)
        return EngineProcess(self.home, python, launch, variables, log)
