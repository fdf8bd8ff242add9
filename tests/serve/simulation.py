"""The real supervisor, with a launcher, a gateway and a clock that stand in. No test here waits."""

from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace

from jetson_kit.client import self_test
from jetson_kit.errors import DownloadError, ServerError
from jetson_kit.gateway.settings import Activity
from jetson_kit.host.home import Home
from jetson_kit.host.running import Exit
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import jobs
from jetson_kit.prepare.plans import plan_job
from jetson_kit.serve.clock import Clock
from jetson_kit.serve.ladder import Consent
from jetson_kit.serve.launcher import Launcher
from jetson_kit.serve.reporting import ServerState
from jetson_kit.serve.supervisor import Supervisor
from jetson_kit.serve.task import Task
from jetson_kit.serve.watchdog import WatchdogConfig
from tests.serve import circles

GARBAGE = "!!!! ombo ombo ###ing ombo !!!! ingle ombo"
LOADING = "INFO Starting to load model /models/m..."


@dataclass(frozen=True)
class Crash:
    """A start that prints this and exits."""

    log: str = LOADING
    code: int = 1
    oom_killed: bool = False


@dataclass(frozen=True)
class FailsOnScore:
    """A start that answers until it is asked for a score. Then it logs this, and fails that."""

    log: str
    dies: bool = True


class TimeIsUpError(BaseException):
    pass


class NeverRepliesError(Exception):
    pass


class FakeClock(Clock):
    def __init__(self):
        self.time, self.until, self.events = 0.0, 0.0, []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds
        while self.events and self.events[0][0] <= self.time:
            self.events.pop(0)[1]()
        if self.time > self.until:
            raise TimeIsUpError

    def wait(self, event, seconds):
        if not event.is_set():
            self.sleep(seconds)
        return event.is_set()

    def in_background(self, work):
        result = Future()
        try:
            result.set_result(work())
        except ServerError as error:
            result.set_exception(error)
        except NeverRepliesError:
            pass
        return result


class FakeEngine:
    """Both the running engine and its probe.

    `behaviour` is normal, garbage, scrambled, hang (with /health at 200), frozen, busy or
    never_ready.
    """

    image_id, url = None, "http://127.0.0.1:9"

    def __init__(self, plan, launch, log, clock, behaviour):
        self.plan, self.launch, self.log, self.clock = plan, launch, log, clock
        self.behaviour, self.started, self.removed = behaviour, clock.now(), False
        self.self_tests, self.ended = [], None
        if isinstance(behaviour, Crash):
            self.crash(behaviour)

    def crash(self, how):
        for line in how.log.splitlines():
            self.log.add(line.encode())
        self.ended = Exit(how.code, how.oom_killed)
        self.log.ended.set()

    def fail_score(self, how):
        if how.dies:
            self.crash(Crash(how.log))
        else:
            self.log.add(how.log.encode())
        raise ServerError("HTTP 500: Internal Server Error")

    def exit(self):
        return self.ended

    def cpu_seconds(self):
        return None

    def remove(self):
        self.removed = True

    def close(self):
        pass

    def is_healthy(self):
        return not self.ended and self.behaviour not in ("frozen", "never_ready")

    def max_model_len(self):
        return None

    def model_name(self):
        return "model"

    def work_done(self):
        return self.clock.now() if self.behaviour == "busy" else 0

    def check(self):
        return self_test.at_start(self.chat(), self.launch.limits.vision)

    def chat(self):
        def chat(body):
            self.self_tests.append(self.clock.now())
            if self.behaviour in ("hang", "frozen", "busy"):
                raise NeverRepliesError
            if body.get("logprobs") and isinstance(self.behaviour, FailsOnScore):
                self.fail_score(self.behaviour)
            if self.behaviour == "garbage":
                return {"message": {"content": GARBAGE}}
            return circles.answer(body, scramble=self.behaviour == "scrambled")

        return chat


class FakeLauncher(Launcher):
    def __init__(self, home, clock):
        super().__init__(home)
        self.clock, self.engines, self.downloads = clock, [], []
        self.script = []
        self.behaviour_of = lambda plan, launch: "normal"
        self.missing_images, self.broken_downloads = set(), set()

    def has_image(self, image):
        return image.tag not in self.missing_images

    def prepare(self, job, emit, *, offline):
        if job.image.tag in self.missing_images:
            if offline or job.image.tag in self.broken_downloads:
                raise DownloadError(f"Pulling {job.image.tag} failed.")
            self.missing_images.remove(job.image.tag)
            self.downloads.append(job.image.tag)
        return plan_job(self.home, job)

    def run(self, plan, launch, variables, log):
        assert all(engine.removed for engine in self.engines), "two engines at once"
        behaviour = self.script.pop(0) if self.script else self.behaviour_of(plan, launch)
        self.engines.append(FakeEngine(plan, launch, log, self.clock, behaviour))
        return self.engines[-1]

    def probe(self, launch, key):
        return self.engines[-1]


class FakeGateway:
    def __init__(self, clock):
        self.clock, self.upstream, self.restarts = clock, None, 0
        self.in_flight, self.last_progress, self.closed_at = 0, 0.0, []

    def open(self, upstream):
        self.upstream, self.last_progress, self.in_flight = upstream, self.clock.now(), 0

    def pause(self, state, detail):
        if self.upstream:
            self.closed_at.append(self.clock.now())
        self.upstream = None

    def count_restart(self):
        self.restarts += 1

    def activity(self):
        return Activity(self.in_flight, self.last_progress, None)

    def reply(self, text):
        if self.upstream:
            self.last_progress = self.clock.now()
            self.on_reply(text)


class Simulation:
    """One run of `serve`. Later runs of the same test share its home."""

    def __init__(self, choices=None, consent=None, **config):
        self.home, self.choices = Home.current(), choices or Choices()
        self.clock, self.events, self.switched = FakeClock(), [], []
        self.launcher, self.gateway = FakeLauncher(self.home, self.clock), FakeGateway(self.clock)
        self.engines = self.launcher.engines
        self.state = ServerState(self.home, "http://127.0.0.1:9/v1")
        self.state.gateway = self.gateway
        self.supervisor = Supervisor(
            self.home,
            Task(),
            self.gateway,
            self.state,
            self.events.append,
            self.launcher,
            self.clock,
            WatchdogConfig(**config),
            consent or Consent(),
            self.switched.append,
        )

    @property
    def record(self):
        return self.state.record

    @property
    def said(self):
        return "\n".join(event.text for event in self.events)

    def at(self, seconds, action):
        self.clock.events = sorted([*self.clock.events, (seconds, action)], key=lambda e: e[0])

    def turn(self, seconds, behaviour):
        """At that time, the engine that runs then crashes or changes its behaviour."""
        if isinstance(behaviour, Crash):
            self.at(seconds, lambda: self.engines[-1].crash(behaviour))
        else:
            self.at(seconds, lambda: setattr(self.engines[-1], "behaviour", behaviour))

    def switch(self, **changed):
        return self.state.answer({"switch": asdict(replace(self.choices, **changed))})["accepted"]

    def run(self, seconds=2):
        self.clock.until = seconds
        try:
            self.supervisor.run(
                jobs.make_job(self.home, self.choices, workaround=None), lambda record: None
            )
        except TimeIsUpError:
            return self
