"""Everything that the page can see and do, apart from HTTP."""

from pathlib import Path

from jetson_kit.dashboard.alerts import AlertBook
from jetson_kit.dashboard.board import ServerMonitor
from jetson_kit.dashboard.editing import Editing
from jetson_kit.dashboard.jobs import Jobs
from jetson_kit.dashboard.kept import KeptPictures
from jetson_kit.dashboard.labels import LabelStore
from jetson_kit.dashboard.live import LiveState
from jetson_kit.dashboard.pictures import LivePictures
from jetson_kit.dashboard.rules_file import RulesFile
from jetson_kit.dashboard.scores import ScoreLog
from jetson_kit.dashboard.searching import Searching
from jetson_kit.dashboard.teaching import Teaching
from jetson_kit.dashboard.uploads import Uploads
from jetson_kit.host.home import Home
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.journal.reader import JournalReader
from jetson_kit.watch.run import watcher_name


class Dashboard:
    def __init__(
        self,
        home: Home,
        engine: RuleEngine,
        file: RulesFile,
        labels: LabelStore,
        scores: ScoreLog,
        uploads: Path,
        *,
        has_password: bool,
    ) -> None:
        name = watcher_name(engine.settings)
        history, journal = History(home, name), JournalReader(home, name)
        self.engine, self.scores, self.jobs = engine, scores, Jobs()
        self.pictures, self.uploads = LivePictures(engine), Uploads(uploads)
        self.kept = KeptPictures(history, journal, labels)
        self.alerts = AlertBook(history, labels)
        self.editing = Editing(engine, file, labels)
        self.searching = Searching(home, name, engine, file, self.jobs)
        self.teaching = Teaching(home, engine, file, history, journal, labels, self.kept, self.jobs)
        server = ServerMonitor(home)
        self.live = LiveState(
            home, name, has_password, engine, file, history, labels, self.pictures, server
        )
