"""The rule engine: the monitor on its thread, with the cameras, workers and journal around it.

Every command with rules runs this one. It decides nothing: it carries messages to the monitor,
and the monitor's effects to those who carry them out.
"""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent, ignore
from jetson_kit.host.clock import clock_is_trusted
from jetson_kit.host.home import Home
from jetson_kit.media.addresses import expand
from jetson_kit.watch.clock import Now, present, uptime
from jetson_kit.watch.events import (
    AlertRaised,
    ClockStepped,
    FrameListener,
    Listener,
    OpenAlert,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.history.claims import has_company
from jetson_kit.watch.history.folders import journal_folder, watcher_folder
from jetson_kit.watch.journal.thread import JournalThread
from jetson_kit.watch.journal.writer import Journal
from jetson_kit.watch.monitor.messages import (
    Command,
    Edit,
    Effect,
    FeedOrder,
    GiveUp,
    JournalOrder,
    Message,
    Pause,
    Release,
    Restore,
    Stop,
    Switch,
    SwitchedOff,
    Tick,
    WorkerOrder,
)
from jetson_kit.watch.monitor.monitor import Monitor
from jetson_kit.watch.sampling.feeds import Feed, ReadOn
from jetson_kit.watch.sampling.frames import Frame, LazyPixels, Pixels
from jetson_kit.watch.sampling.sampler import STALE_S, Watch
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.sources import find_sources, without_browsers
from jetson_kit.watch.state import WatchSnapshot
from jetson_kit.watch.switches import Switches
from jetson_kit.watch.threads import start_thread, told_of_deaths
from jetson_kit.watch.workers import Server, Workers

_TICK_S = 0.25
_ASK_THE_CLOCK_EVERY_S = 5.0
_SAVE_S = 10.0


@dataclass(frozen=True)
class _Request:
    command: Command
    done: "Future[None]"


class RuleEngine:
    """`run` blocks. Every other method may be called from any thread, but not from `post`.

    `post` gets each event, and must not block. `show` gets frames for clips, on their camera's
    thread. Relative paths start from `folder`. A camera whose source starts with one of `pushed`,
    such as "browser://", is not opened: its frames come through `push`.
    """

    def __init__(
        self,
        settings: WatchSettings,
        post: Listener = lambda event: None,
        *,
        name: str = "watch",
        emit: Emit = ignore,
        show: FrameListener = lambda source, frame: None,
        open_alerts: Callable[[], Sequence[OpenAlert]] = tuple,
        folder: Path = Path(),
        pushed: tuple[str, ...] = (),
        unattended: bool = False,
    ) -> None:
        home, self.name = Home.current(), name
        self._post, self._emit, self._show, self._open_alerts = post, emit, show, open_alerts
        self._folder, self._pushed, self._unattended = folder, pushed, unattended
        self._inbox: queue.SimpleQueue[Message | _Request | Exception] = queue.SimpleQueue()
        self._trusted = clock_is_trusted()
        self._monitor = Monitor(self._now(), unattended=unattended)
        self._journal = Journal(journal_folder(home, name), emit)
        self._disk = JournalThread(self._journal, self._inbox.put, self._now)
        self._switches = Switches(watcher_folder(home, name) / "switches.json", emit)
        self._workers = Workers(_server(settings), self._inbox.put)
        self._unsaid: queue.SimpleQueue[Note | WarningEvent | None] = queue.SimpleQueue()
        self._feeds: dict[int, Feed] = {}
        self._threads: list[threading.Thread] = []
        self._early: list[Effect] = []
        """What the monitor has asked for before `run`."""
        self._changing_hands, self._editing = threading.Lock(), threading.Lock()
        self._running = self._stopped = False
        self.apply(settings)
        self._restore_switches()
        told_of_deaths.add(self._inbox)

    def apply(self, settings: WatchSettings) -> None:
        """Change cameras and rules while it runs. After a `KitError`, nothing has changed."""
        cameras = without_browsers(settings.camera, self._emit, self._pushed)
        sources = find_sources(cameras, self._folder, self._pushed, self._emit)
        server = _server(settings)
        with self._editing:
            if server.address != self._workers.server.address:
                self._workers.server = server
            self._ask(Edit(settings, sources))
            self.settings = settings

    def switch_rule(self, rule: str, on: bool) -> None:
        """On all its cameras, and past a restart."""
        if rule not in {each.name for each in self.settings.rule}:
            raise UsageError(f"No rule is named {rule}.")
        self._ask(Switch({rule: on}))

    def pause(self, paused: bool = True) -> None:
        """No new frame is checked, and every answer is unknown."""
        self._ask(Pause(paused))

    def run(self, *, until_files_end: bool = True, release_s: float = 0.7) -> None:
        """Until `stop`, or until every source is a file that has ended.

        Cameras then get `release_s` to close.
        """
        failures: list[Exception] = []
        saying = start_thread(self._say_each, "messages")
        # Not on this thread, where Ctrl-C would strike between a decision and its effects.
        ended = threading.Event()
        start_thread(partial(self._serve, until_files_end, release_s, failures, ended), "monitor")
        try:
            ended.wait()
        finally:
            self.stop()
            ended.wait()
            self._unsaid.put(None)
            saying.join(None if self._monitor.files_have_ended else release_s)
        if failures:
            raise failures[0]
        if until_files_end and self._monitor.files_have_ended:
            self._conclude()

    def stop(self) -> None:
        """`run` returns within a second or two, whatever the server and the cameras are doing."""
        self._stopped = True
        self._inbox.put(Tick())

    def stored(self, event: WatchEvent) -> None:
        """Tell it of each event that has been stored, so that the journal can forget its frame."""
        if isinstance(event, AlertRaised):
            self._disk.release(event.check.id)

    def push(
        self,
        camera: str,
        pixels: Pixels | LazyPixels,
        *,
        stamp_s: float | None = None,
        header: object = None,
    ) -> None:
        """Give a camera its next frame. `stamp_s` is on its own clock.

        A function in place of the pixels is called only for the frames that are needed.
        """
        feed = self._feed(camera)
        is_known = any(each.name == camera for each in self._snapshot[1].cameras)
        if (feed and feed.source.origin) or not (feed or is_known):
            raise InputError(f"No camera named {camera} takes pushed frames.")
        if feed and self._running:
            feed.push(pixels, stamp_s, header)

    def newest_frame(self, camera: str) -> Frame | None:
        """Nothing is converted or encoded until somebody asks. Its age is in the snapshot."""
        feed = self._feed(camera)
        return feed.newest_frame() if feed else None

    def snapshot(self) -> WatchSnapshot:
        """When a paused process wakes, another thread may ask before the monitor has run."""
        taken_at, snapshot = self._snapshot
        if self._running and (age_s := uptime() - taken_at) > STALE_S:
            return snapshot.in_doubt(f"The watch has stood still for {age_s:.0f} s.")
        return snapshot

    def _now(self) -> Now:
        return present(trusted=self._trusted)

    def _feed(self, camera: str) -> Feed | None:
        return next((f for f in list(self._feeds.values()) if f.source.name == camera), None)

    def _ask(self, command: Command) -> None:
        """It has taken effect when this returns."""
        request = _Request(command, Future())
        with self._changing_hands:
            if not self._running:
                self._early += self._monitor.handle(command, self._now())
                self._publish()
                return
            self._inbox.put(request)
        request.done.result()

    def _restore_switches(self) -> None:
        """A trial on a file must not be silenced by a switch of the same name."""
        if self._unattended or not all(each.is_file for each in self.snapshot().cameras):
            off = self._switches.load([rule.name for rule in self.settings.rule])
            self._ask(Switch(dict.fromkeys(sorted(off), False)))

    def _serve(
        self,
        until_files_end: bool,
        release_s: float,
        failures: list[Exception],
        ended: threading.Event,
    ) -> None:
        for step in (
            self._start,
            partial(self._loop, until_files_end),
            partial(self._shut_down, release_s),
        ):
            try:
                step()
            except Exception as error:
                failures.append(error)
                self._stopped = True
        ended.set()

    def _start(self) -> None:
        live = [each.name for each in self.snapshot().cameras if not each.is_file]
        # The other rules of a camera may be those of another watch, which is still at work on them.
        is_shared = has_company(Home.current(), self.name)
        rules = {rule.name for rule in self.settings.rule} if is_shared else None
        left = Restore(self._open_alerts(), self._journal.left_behind(live, self._now(), rules))
        self._disk.start()
        self._threads.append(start_thread(self._follow_the_clock, "clock"))
        with self._changing_hands:
            self._running = True
        early, self._early = self._early, []
        self._carry_out([*early, *self._monitor.handle(left, self._now())])

    def _loop(self, until_files_end: bool) -> None:
        tick_at = time.monotonic()
        while not self._stopped and not (until_files_end and self._monitor.files_have_ended):
            wait_s = tick_at - time.monotonic()
            # Frames that have arrived go first, or their camera would look silent.
            if wait_s <= 0 and (self._inbox.empty() or wait_s < -_TICK_S):
                tick_at = time.monotonic() + _TICK_S
                for feed in self._feeds.values():
                    feed.flush_if_silent()
                self._take(Tick())
            else:
                with suppress(queue.Empty):
                    self._take(self._inbox.get(timeout=max(wait_s, 0)))

    def _take(self, message: Message | _Request | Exception) -> None:
        if isinstance(message, Exception):
            raise message
        if isinstance(message, _Request):
            try:
                self._take(message.command)
            finally:
                message.done.set_result(None)
            return
        effects = self._monitor.handle(message, self._now())
        if isinstance(message, Command) or any(not isinstance(e, ReadOn) for e in effects):
            self._publish()
        self._carry_out(effects)

    def _publish(self) -> None:
        self._snapshot = uptime(), self._monitor.snapshot()

    def _carry_out(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, WorkerOrder):
                self._workers.obey(effect)
            elif isinstance(effect, FeedOrder):
                self._order(effect)
            elif isinstance(effect, Release):
                if feed := self._feeds.pop(effect.camera, None):
                    feed.stop()
            elif isinstance(effect, JournalOrder):
                self._disk.put(effect)
            elif isinstance(effect, SwitchedOff):
                self._disk.put(partial(self._switches.save, effect.rules))
            elif isinstance(effect, Note | WarningEvent):
                self._unsaid.put(effect)
            elif isinstance(effect, GiveUp):
                self._inbox.put(effect.error)
            else:
                self._tell(effect)

    def _order(self, order: FeedOrder) -> None:
        if feed := self._feeds.get(order.camera):
            feed.obey(order)
        elif isinstance(order, Watch):
            feed = self._feeds[order.camera] = Feed(order, self._inbox.put, self._show)
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            self._threads.append(start_thread(feed.run, "camera"))

    def _tell(self, event: WatchEvent) -> None:
        if isinstance(event, RulesApplied | ClockStepped):
            self._disk.put(event)
        elif isinstance(event, AlertRaised) and not event.check.is_file:
            self._disk.hold_for(event.check.id)
        self._post(event)

    def _say_each(self) -> None:
        """A terminal that is stopped must not stop the checks."""
        while message := self._unsaid.get():
            self._emit(message)

    def _follow_the_clock(self) -> None:
        """Reading a hardware clock can block."""
        asked_at = time.monotonic()
        while not self._stopped:
            time.sleep(_TICK_S)
            if time.monotonic() >= asked_at + _ASK_THE_CLOCK_EVERY_S:
                self._trusted, asked_at = clock_is_trusted(), time.monotonic()

    def _shut_down(self, release_s: float) -> None:
        told_of_deaths.discard(self._inbox)
        self._stopped, deadline = True, time.monotonic() + release_s
        for feed in self._feeds.values():
            feed.stop()
            feed.flush()
        try:
            with self._changing_hands:
                self._running = False
                self._take_the_last()
        finally:
            self._workers.close()
            self._disk.close(_SAVE_S)
            for thread in (each for each in self._threads if each.name == "camera"):
                thread.join(max(0, deadline - time.monotonic()))

    def _take_the_last(self) -> None:
        """Frames and answers that have arrived still count, but nothing new is started."""
        effects: list[Effect] = []
        for _ in range(self._inbox.qsize()):
            if isinstance(message := self._inbox.get(), _Request):
                message.done.set_result(None)
                message = message.command
            if not isinstance(message, Exception):
                effects += self._monitor.handle(message, self._now())
        effects += self._monitor.handle(Stop(), self._now())
        self._publish()
        self._carry_out(
            [e for e in effects if not isinstance(e, WorkerOrder | FeedOrder | Release)]
        )

    def _conclude(self) -> None:
        answered, given_up = self._monitor.counts
        if given_up:
            self._emit(WarningEvent(f"{given_up} of {given_up + answered} checks had no answer."))
        if damaged := self._monitor.damage:
            first, *others = damaged
            evidence = [error.message for error in others]
            raise InputError(first.message, evidence=evidence, next_step=first.next_step)


def _server(settings: WatchSettings) -> Server:
    return Server(settings.url and expand(settings.url), settings.model)
