"""A Docker engine that can publish ports, in a network namespace with no way out."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from tests.testbed.dockerd import Dockerd
from tests.testbed.support import program, require, run_checked

CLONE_NEWNET = 0x40000000


class BridgedDockerd(Dockerd):
    def _argv(self):
        return [word for word in super()._argv() if word != "--bridge=none"]


@contextmanager
def bridged_docker():
    """Gives a function that runs `work(docker_host, client)` inside the namespace."""

    def enter():
        # It holds for this thread and the processes that it starts.
        require(ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "needs a network namespace")
        run_checked(program("ip"), "link", "set", "lo", "up")
        engine = stack.enter_context(BridgedDockerd())
        return engine.host, stack.enter_context(closing(engine.client()))

    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        host, client = thread.submit(enter).result()
        yield lambda work: thread.submit(work, host, client).result()
