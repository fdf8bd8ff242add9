"""`[journal] keep`: which answered frames stay, and for how long."""

from dataclasses import dataclass, field, replace
from datetime import timedelta

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.watch.journal.store import Statement, Store
from jetson_kit.watch.monitor.messages import Covered, Scene, Scored
from jetson_kit.watch.settings.journal import JournalSettings

_STEADY_EVERY_S = 10.0
_LASTS_S = 3.0
_COVERED_EVERY_S = 30.0
_PRUNE_EVERY_S = 60.0
_WARN_EVERY_S = 86400.0
_MOST_SCORES = 1000
_OLDEST = "SELECT id, bytes, time FROM frames WHERE expires IS NOT NULL"
_OTHER_KEEP = "SELECT 1 FROM frames WHERE abs(expires - until - ?) > 1 LIMIT 1"


@dataclass
class _Camera:
    """Times are POSIX times."""

    news: list[Scene | Covered] = field(default_factory=list)
    last: str | None = None
    """The frame last kept, unless the camera has had a break since."""
    last_time: float = 0.0
    until: float = 0.0
    saved_until: float = 0.0
    is_same: bool = True
    """Whether the camera still shows that frame's scene."""


class Keeper:
    def __init__(self, store: Store, emit: Emit) -> None:
        self.settings = JournalSettings()
        self._store, self._emit = store, emit
        self._cameras: dict[str, _Camera] = {}
        self._scores: list[Scored] = []
        self._bytes: int | None = None
        self._pruned_at = self._warned_at = float("-inf")

    def hear(self, news: Scene | Covered | Scored) -> None:
        if isinstance(news, Scored):
            self._scores = [*self._scores[-_MOST_SCORES:], news]
        else:
            self._cameras.setdefault(news.source, _Camera()).news.append(news)

    def rename(self, old: str, new: str) -> None:
        if camera := self._cameras.pop(old, None):
            self._cameras[new] = camera

    def shift_times(self, step_s: float) -> list[Statement]:
        step = timedelta(seconds=step_s)
        for camera in self._cameras.values():
            camera.last_time += step_s
            camera.until += step_s
            camera.saved_until += step_s
            camera.news = [_shifted(each, step) for each in camera.news]
        shift = "UPDATE frames SET time = time + ?1, until = until + ?1, expires = expires + ?1"
        return [(f"{shift} WHERE run = ?2", [step_s, self._store.run])]

    def plan(
        self, *, may_write: bool, thins: bool, ending: bool
    ) -> tuple[list[tuple[str, Scene]], list[Statement]]:
        """The scenes to write, and what then keeps them. `thins` passes over steady motion."""
        scenes: list[tuple[str, Scene]] = []
        statements: list[Statement] = []
        for source, camera in self._cameras.items():
            while camera.news:
                news = camera.news[0]
                if isinstance(news, Covered):
                    self._extend(camera, news.until.timestamp())
                    statements += self._close(camera) if news.ends else []
                elif not may_write:
                    statements += self._close(camera)
                elif (wanted := self._is_wanted(camera, news, thins and not ending)) is None:
                    news.frames.compress()
                    break
                else:
                    if news.unchanged_until:
                        self._extend(camera, news.unchanged_until.timestamp())
                    camera.is_same = False
                    if wanted:
                        scenes.append((source, news))
                        statements += self._keep(camera, news)
                camera.news.pop(0)
            if camera.until >= camera.saved_until + _COVERED_EVERY_S or ending:
                statements += self._save_until(camera)
        if scenes or statements:
            statements += self._take_scores()
        return scenes, statements

    def lose(self) -> None:
        """What was planned did not reach the disk."""
        for camera in self._cameras.values():
            camera.last = None

    def count(self, size: int) -> None:
        self._bytes = None if self._bytes is None else self._bytes + size

    def prune(self, utc: float, now: float, *, trusted: bool) -> None:
        """A run without `keep` only lets frames expire, so that a trial deletes nothing."""
        store, settings = self._store, self.settings
        is_over = bool(settings.keep) and (self._bytes or 0) > settings.max_size
        if not (is_over or now >= self._pruned_at + _PRUNE_EVERY_S):
            return
        self._pruned_at = now
        if settings.keep:
            kept_for = "UPDATE frames SET expires = until + ? WHERE expires IS NOT NULL"
            if self._bytes is None and store.rows(_OTHER_KEEP, settings.keep, now=now):
                store.commit([(kept_for, [settings.keep])], now)
        expired = store.rows(f"{_OLDEST} AND expires < ?", utc, now=now) if trusted else []
        self._let_go(expired, now)
        if not settings.keep:
            return
        if self._bytes is None:
            total = "SELECT total(bytes) FROM frames WHERE expires IS NOT NULL"
            self._bytes = int(next(iter(store.rows(total, now=now)), [0])[0])
        self._make_room(utc, now, trusted=trusted)

    def configure(self, settings: JournalSettings) -> None:
        if settings != self.settings:
            self.settings, self._bytes, self._pruned_at = settings, None, float("-inf")

    def _make_room(self, utc: float, now: float, *, trusted: bool) -> None:
        """Frames go in the order of their writing, since a wrong clock makes new ones look old."""
        store, settings = self._store, self.settings
        has_room = store.has_room()
        most = settings.max_size if has_room else min(settings.max_size, (self._bytes or 0) * 0.9)
        if (self._bytes or 0) <= most:
            return
        # A little more goes, so that this is not needed for each new frame.
        over, oldest_s = (self._bytes or 0) - 0.98 * most, utc
        while over > 0 and (rows := store.rows(f"{_OLDEST} ORDER BY rowid LIMIT 200", now=now)):
            going = []
            for row in rows:
                if over > 0:
                    going.append(row)
                    over, oldest_s = over - row[1], row[2]
            if not self._let_go(going, now):
                return
        if trusted and now >= self._warned_at + _WARN_EVERY_S:
            self._warned_at = now
            cause = "its max_size" if has_room else "the disk"
            self._emit(
                WarningEvent(
                    f"The journal holds {_span(utc - oldest_s)} and not {_span(settings.keep)}, "
                    f"because {cause} is too small for that.\n  Next: "
                    f"{'raise max_size under [journal]' if has_room else 'free some disk space'}"
                    ", or put steady motion under the camera's ignore"
                )
            )

    def _let_go(self, rows: list[tuple[str, int, float]], now: float) -> bool:
        statements = [("UPDATE frames SET expires = NULL WHERE id = ?", row[:1]) for row in rows]
        if done := self._store.commit(statements, now):
            self.count(-sum(size for _, size, _ in rows))
        return done

    def _is_wanted(self, camera: _Camera, scene: Scene, thins: bool) -> bool | None:
        """None until it is known whether the scene lasts."""
        time = scene.time.timestamp()
        if (
            not (thins and camera.last)
            or scene.is_arrival
            or time >= camera.last_time + _STEADY_EVERY_S
        ):
            return True
        for later in camera.news[1:]:
            if isinstance(later, Scene):
                return later.time.timestamp() >= time + _LASTS_S
            if later.ends or later.until.timestamp() >= time + _LASTS_S:
                return True
        return None

    def _keep(self, camera: _Camera, scene: Scene) -> list[Statement]:
        statements, time = self._save_until(camera), scene.time.timestamp()
        row = time + self.settings.keep, time, camera.last is not None, scene.frames.id
        statements.append(
            ("UPDATE frames SET expires = ?, until = ?, continues = ? WHERE id = ?", row)
        )
        camera.last, camera.is_same = scene.frames.id, True
        camera.last_time = camera.until = camera.saved_until = time
        return statements

    def _extend(self, camera: _Camera, until: float) -> None:
        if camera.is_same:
            camera.until = max(camera.until, until)

    def _close(self, camera: _Camera) -> list[Statement]:
        statements = self._save_until(camera)
        camera.last = None
        return statements

    def _save_until(self, camera: _Camera) -> list[Statement]:
        if camera.last is None or camera.until <= camera.saved_until:
            return []
        camera.saved_until = camera.until
        update = "UPDATE frames SET until = ?1, expires = expires + ?1 - until WHERE id = ?2"
        return [(update, [camera.until, camera.last])]

    def _take_scores(self) -> list[Statement]:
        """That of a scene which may yet be kept waits with it."""
        news = (each for camera in self._cameras.values() for each in camera.news)
        undecided = {each.frames.id for each in news if isinstance(each, Scene)}
        scores = [each for each in self._scores if each.frames_id not in undecided]
        self._scores = [each for each in self._scores if each.frames_id in undecided]
        insert = (
            "INSERT OR REPLACE INTO scores SELECT id, ?, ? FROM frames "
            "WHERE id = ? AND expires IS NOT NULL"
        )
        return [(insert, [each.rule, each.score, each.frames_id]) for each in scores]


def _shifted(news: Scene | Covered, step: timedelta) -> Scene | Covered:
    if isinstance(news, Covered):
        return replace(news, until=news.until + step)
    until = news.unchanged_until + step if news.unchanged_until else None
    return replace(news, time=news.time + step, unchanged_until=until)


def _span(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} seconds"
