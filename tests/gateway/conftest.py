import pytest

from tests.gateway.support import ScriptedEngine, gateway_before


@pytest.fixture
def engine():
    with ScriptedEngine() as engine:
        yield engine


@pytest.fixture
def client(engine):
    with gateway_before(engine.url) as client:
        yield client
