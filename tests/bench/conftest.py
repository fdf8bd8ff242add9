import pytest

from tests.bench.scripted import ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted
