import pytest

from tests.engines.parts import with_gpus
from tests.generate import parts


@pytest.fixture(scope="session")
def generators_image(docker_client):
    return parts.generators_image(docker_client)


@pytest.fixture
def node(kit):
    """A machine with eight H200s, a small checkpoint in `nano`, and files to start from."""
    parts.fake_generator(kit.folder / "nano")
    parts.write_inputs(kit.folder)
    return with_gpus(kit, 8, 143_771, "NVIDIA H200")
