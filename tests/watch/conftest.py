import pytest

from tests.watch.helpers import Hook, Model
from tests.watch.servers import Broker, RtspCamera


@pytest.fixture
def model():
    server = Model().start()
    yield server
    server.free.set()
    server.stop()


@pytest.fixture
def hook():
    server = Hook().start()
    yield server
    server.stop()


@pytest.fixture
def camera(tmp_path_factory):
    server = RtspCamera(tmp_path_factory.mktemp("rtsp")).start()
    yield server
    server.stop()


@pytest.fixture
def broker(tmp_path_factory):
    server = Broker(tmp_path_factory.mktemp("broker"))
    yield server
    server.close()
