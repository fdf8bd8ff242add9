"""The shared fixtures. Each builds what it needs on first use, or skips with a reason."""

from contextlib import closing

import pytest

from tests.testbed import engines, images, models
from tests.testbed.checkpoint import fake_checkpoint
from tests.testbed.cli import Kit
from tests.testbed.dockerd import Dockerd
from tests.testbed.registry import running_registry
from tests.testbed.standin import StandIn, build_standin_image


@pytest.fixture
def kit(tmp_path_factory):
    with Kit(tmp_path_factory.mktemp("kit")) as kit:
        yield kit


@pytest.fixture(scope="session")
def docker_host():
    """DOCKER_HOST of the engine that all test processes share. It is left running for them."""
    return Dockerd.shared().start().host


@pytest.fixture(scope="session")
def docker_client(docker_host):
    with closing(Dockerd.shared().client()) as client:
        yield client


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The address, "127.0.0.1:PORT", of an empty image registry."""
    with running_registry(tmp_path_factory.mktemp("registry")) as address:
        yield address


@pytest.fixture(scope="session")
def smolvlm_dir():
    return models.smolvlm_folder()


@pytest.fixture(scope="session")
def tiny_qwen_dir():
    return models.tiny_qwen_folder()


@pytest.fixture(scope="session")
def vllm_image(docker_client):
    return images.build_vllm_image(docker_client)


@pytest.fixture(scope="session")
def vllm_image_tf4(docker_client):
    return images.build_vllm_image_tf4(docker_client)


@pytest.fixture(scope="session")
def smolvlm_engine(vllm_image, smolvlm_dir):
    with engines.real_vllm(
        vllm_image, smolvlm_dir, engines.SMOLVLM_FLAGS, engines.SMOLVLM_OVERLAYS, "smolvlm-256m"
    ) as engine:
        yield engine


@pytest.fixture(scope="session")
def tiny_qwen_engine(vllm_image_tf4, tiny_qwen_dir):
    with engines.real_vllm(
        vllm_image_tf4, tiny_qwen_dir, engines.NANO_FLAGS, engines.NANO_OVERLAYS, "tiny-qwen"
    ) as engine:
        yield engine


@pytest.fixture(scope="session")
def standin_image(docker_client):
    return build_standin_image(docker_client)


@pytest.fixture
def standin():
    with StandIn() as control:
        yield control


@pytest.fixture
def standin_image_with(standin):
    return standin.image_with


@pytest.fixture
def standin_engine(standin, tmp_path_factory):
    folder = fake_checkpoint(tmp_path_factory.mktemp("checkpoint"))
    for name, changes in engines.NANO_OVERLAYS.items():
        (folder / name).write_text(engines.overlaid(folder / name, changes))
    with standin.engine(folder) as engine:
        yield engine
