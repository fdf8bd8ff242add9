from contextlib import ExitStack

import pytest

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import ServerRecord, save_server
from jetson_kit.webui.page_scripts import MIRROR_VARIABLE
from tests.testbed import free_port
from tests.webui.model_server import ModelServer


@pytest.fixture
def kit(kit):
    kit.env[MIRROR_VARIABLE] = f"http://127.0.0.1:{free_port()}"
    for variable in ("SSH_CONNECTION", "SSH_TTY"):
        kit.env.pop(variable, None)
    return kit


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def own_server(kit, model):
    """A function that makes `model` look like the kit's own server, in some state."""
    home = Home.under(kit.home)
    server = Daemon(home, "server")
    with ExitStack() as stack:
        stack.enter_context(server.claim())
        yield lambda state, **plan: save_server(
            home,
            ServerRecord(state, model.url, "cosmos", server.pid(), PlanSummary.from_json(plan)),
        )
