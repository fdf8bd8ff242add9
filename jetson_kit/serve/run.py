"""The `serve` process: its lock, its public port and its supervisor."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from jetson_kit.errors import BusyError, KitError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.gateway.resources import budget_for
from jetson_kit.gateway.server import Gateway, GatewaySettings
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.facts import read_memory
from jetson_kit.host.home import Home
from jetson_kit.host.learned import forget_learned, forget_workaround
from jetson_kit.host.network import local_url
from jetson_kit.host.server_record import ServerRecord
from jetson_kit.host.service_model import save_service_model, service_choices
from jetson_kit.host.signals import uninterrupted
from jetson_kit.host.systemd_notify import in_a_unit
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare import jobs
from jetson_kit.prepare.access import AskForKey
from jetson_kit.prepare.refusals import refuse_to_serve
from jetson_kit.serve.instance import remove_leftovers
from jetson_kit.serve.ladder import Consent
from jetson_kit.serve.launcher import Launcher
from jetson_kit.serve.reporting import ServerState
from jetson_kit.serve.supervisor import Supervisor
from jetson_kit.serve.task import Task
from jetson_kit.serve.watchdog import WatchdogConfig


@dataclass(frozen=True)
class ServeOptions:
    choices: Choices
    gateway: GatewaySettings
    watchdog: WatchdogConfig
    consent: Consent
    task_named: Callable[[str], Task]
    replan: bool = False
    ask_for_key: AskForKey | None = None


def serve(
    home: Home, options: ServeOptions, emit: Emit, on_ready: Callable[[ServerRecord], None]
) -> None:
    """Runs until it is interrupted. Only a first start that fails ends it."""
    for other in (Daemon(home, "tune"), Daemon(home, "batch")):
        if other.pid():
            raise BusyError(
                f"A {other.name} is using this machine.",
                next_step="wait until it has ended",
                alternatives=["jetson-cosmos stop"],
            )
    state = ServerState(home, local_url(options.gateway.host, options.gateway.port) + "/v1")
    with Daemon(home, "server").claim(state.answer):
        ending: KitError | None = None
        try:
            _supervise(home, options, state, emit, on_ready)
        except KitError as error:
            ending = error
            raise
        finally:
            with uninterrupted():
                state.gateway = None
                remove_leftovers(home)
                state.end(ending)


def _supervise(
    home: Home,
    options: ServeOptions,
    state: ServerState,
    emit: Emit,
    on_ready: Callable[[ServerRecord], None],
) -> None:
    def keep_for_the_next_boot(chosen: Choices) -> None:
        try:
            if in_a_unit():
                save_service_model(home, options.choices, chosen)
        except OSError as error:
            emit(WarningEvent(f"The next boot will have the old model: {error}"))

    state.report("checking the model and the engine")
    job = _usual_job(home, options, emit)
    task = options.task_named(job.task)
    budget = budget_for(read_memory().total, job.target.profile)
    with Gateway(replace(options.gateway, memory_budget=budget), task.routes(job)) as state.gateway:
        if remove_leftovers(home):
            emit(Note("Removed the engine that an earlier server left behind."))
        Supervisor(
            home,
            task,
            state.gateway,
            state,
            emit,
            Launcher(home, options.ask_for_key),
            config=options.watchdog,
            consent=options.consent,
            on_switched=keep_for_the_next_boot,
        ).run(job, on_ready)


def _usual_job(home: Home, options: ServeOptions, emit: Emit) -> Job:
    choices = service_choices(home, options.choices) if in_a_unit() else options.choices
    if choices != options.choices:
        emit(Note(f"jetson-cosmos switch has changed this service's model to {choices.model}."))
    job = jobs.make_job(home, choices, workaround=None)
    refuse_to_serve(job)
    if options.replan:
        forget_learned(home, jobs.make_job(home, choices))
        forget_learned(home, job)
        forget_workaround(home, job)
    return job
