"""Fixtures and helpers that all tests share. docs/testing.md shows their use."""

from tests.testbed.boards import BOARDS, write_board
from tests.testbed.checkpoint import fake_checkpoint
from tests.testbed.cli import Kit
from tests.testbed.dockerd import Dockerd
from tests.testbed.engines import Engine, real_vllm
from tests.testbed.programs import conda_program, python_of
from tests.testbed.standin import StandIn
from tests.testbed.support import CACHE, REPO, cached, free_port, require, wait_until

__all__ = [
    "BOARDS",
    "CACHE",
    "REPO",
    "Dockerd",
    "Engine",
    "Kit",
    "StandIn",
    "cached",
    "conda_program",
    "fake_checkpoint",
    "free_port",
    "python_of",
    "real_vllm",
    "require",
    "wait_until",
    "write_board",
]
