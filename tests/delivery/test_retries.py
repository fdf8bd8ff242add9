"""Days of a receiver's faults through the real worker and outbox, on a clock of the test's own."""

import hashlib
import random
import tracemalloc
from collections import Counter

import pytest

from jetson_kit.events import ignore
from jetson_kit.host.files import write_record
from jetson_kit.watch.settings.outputs import ReceiverSettings
from jetson_kit.watch.sinks.base import QueuedEvent, Sink
from jetson_kit.watch.sinks.delivery import DeliveryWorker
from jetson_kit.watch.sinks.failures import Failure, Undelivered, http_failure
from jetson_kit.watch.sinks.outbox import Outbox
from jetson_kit.watch.sinks.retries import MOST_COPIES
from tests.delivery.site import check_of, running


def alert(number, picture=None):
    return QueuedEvent({"source": "a", "rule": "b", "event": "raised", "id": number}, "", picture)


class Receiver(Sink):
    name, events, settings = "it", ("raised",), ReceiverSettings()

    def __init__(self, folder):
        self.now, self.fault, self.faults = 0.0, None, {}
        self.tries, self.accepted, self.uploads = [], [], 0
        self.outbox = Outbox(folder, ignore)
        self.worker = DeliveryWorker(self, self.outbox, "site", ignore, lambda: self.now)

    def send_event(self, event):
        number = event.alert["id"]
        fault = self.fault or self.faults.get(number)
        self.tries.append((number, fault))
        self.uploads += bool(event.picture)
        if fault:
            raise Undelivered("no", fault)
        self.accepted.append(number)

    def run(self, seconds, step=1):
        for _ in range(seconds // step):
            self.worker.send_due()
            self.now += step


@pytest.mark.parametrize("fault", Failure)
def test_an_outage_of_any_kind_loses_nothing_and_keeps_the_order(tmp_path, fault):
    (picture := tmp_path / "picture").write_bytes(b"jpeg")
    receiver = Receiver(tmp_path)
    receiver.fault = fault
    for number in range(3):
        receiver.worker.post_event(alert(number, str(picture)))
        receiver.run(60)
    assert receiver.worker.failure
    assert receiver.uploads <= 2 or fault is Failure.UNREACHABLE
    receiver.fault = None
    receiver.run(1000)
    assert (receiver.accepted, receiver.worker.failure) == ([0, 1, 2], None)


@pytest.mark.parametrize("status", [502, 522, 530])
def test_an_alert_arrives_after_hours_of_a_proxy_without_its_server(tmp_path, status):
    receiver = Receiver(tmp_path)
    receiver.fault = http_failure(status, {}).kind
    receiver.worker.post_event(alert(0))
    receiver.run(6 * 3600, step=60)
    receiver.fault = None
    receiver.run(300, step=60)
    assert receiver.accepted == [0]


def test_a_receiver_that_never_confirms_gets_no_endless_copies(tmp_path):
    receiver = Receiver(tmp_path)
    receiver.fault = Failure.UNCONFIRMED
    for number in range(3):
        receiver.worker.post_event(alert(number))
    receiver.run(3 * 86_400, step=60)
    assert Counter(n for n, _ in receiver.tries) == dict.fromkeys(range(3), MOST_COPIES)
    assert receiver.worker.failure and len(receiver.outbox) == 3


@pytest.mark.parametrize("fault", [Failure.REJECTED, Failure.UNCONFIRMED, Failure.BUSY])
def test_an_event_that_always_fails_holds_the_next_for_seconds(tmp_path, fault):
    receiver = Receiver(tmp_path)
    receiver.faults[0] = fault
    receiver.worker.post_event(alert(0))
    receiver.run(600)
    receiver.worker.post_event(alert(1))
    receiver.run(11)
    assert receiver.accepted == [1]


@pytest.mark.parametrize("seed", range(12))
def test_each_event_arrives_once_unless_it_is_itself_refused(tmp_path, seed):
    draw, receiver = random.Random(seed), Receiver(tmp_path)
    own_faults = [Failure.REJECTED, Failure.UNCONFIRMED, Failure.BUSY, Failure.REFUSED]
    for number in range(40):
        if draw.random() < 0.15:
            receiver.faults[number] = draw.choice(own_faults)
        if draw.random() < 0.2:
            receiver.fault = draw.choice([None, None, *Failure])
        receiver.worker.post_event(alert(number))
        receiver.run(draw.choice([0, 5, 60, 900]), step=5)
    receiver.fault = None
    receiver.worker.post_event(alert(40))
    receiver.run(86_400, step=60)
    assert sorted(receiver.accepted) == [n for n in range(41) if n not in receiver.faults]
    assert (receiver.outbox.dropped, len(receiver.outbox)) == (len(receiver.faults), 0)
    copies = Counter(n for n, fault in receiver.tries if fault is Failure.UNCONFIRMED)
    assert max(copies.values(), default=0) <= MOST_COPIES + 5
    assert receiver.worker.failure is None


def test_the_outbox_keeps_the_newest_alerts_and_survives_a_damaged_file(tmp_path):
    said = []
    outbox = Outbox(tmp_path, said.append, most=3)
    for number in range(6):
        outbox.add(alert(number))
    assert (len(list(tmp_path.iterdir())), len(said), outbox.dropped) == (3, 1, 3)
    min(tmp_path.iterdir()).write_text("{")
    again = Outbox(tmp_path, said.append, most=3)
    assert [again.read(number) for number in again.numbers()] == [None, alert(4), alert(5)]


def test_a_full_queue_stays_on_disk(tmp_path):
    write_record(tmp_path / "first", QueuedEvent(check_of(reason="x" * 1000).document()))
    for number in range(1, 10_001):
        (tmp_path / f"{number:012}.json").hardlink_to(tmp_path / "first")
    tracemalloc.start()
    outbox = Outbox(tmp_path, ignore)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(outbox) == 10_000 and held < 1_000_000


def test_alerts_go_out_when_the_state_folder_cannot_be_written(home, web):
    home.state.mkdir(parents=True)
    (home.state / "watch").touch()
    with running(webhook={"url": web.url}) as site:
        site.raise_alert()
    assert len(web.accepted) == 1 and "in memory only" in site.text


def test_alerts_stored_for_a_whole_url_reach_each_of_its_recipients(home, web):
    url = f"ntfy://{web.address}/one/two?mode=private"
    folder = home.state / "watch/site/outbox" / hashlib.sha256(url.encode()).hexdigest()[:16]
    write_record(folder / "000000000007.json", QueuedEvent(check_of(event="raised").document()))
    for _ in range(2):
        with running(notify={"urls": url}):
            pass
    assert sorted(each["topic"] for each in web.documents) == ["one", "two"]
