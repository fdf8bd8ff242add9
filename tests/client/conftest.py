import pytest

from jetson_kit import Client
from tests.client.scripted import server

__all__ = ["client", "events", "server"]


@pytest.fixture
def events():
    return []


@pytest.fixture
def client(server, events):
    with Client(server.url, emit=events.append) as client:
        yield client
