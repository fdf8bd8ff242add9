import pytest

from tests.released.snapshot import RELEASES
from tests.released.user_files import IMAGE
from tests.testbed.support import locked


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def released_image(docker_client, standin_image):
    """The stand-in vLLM, under the name that the stored profile and learned plan know."""
    # Test processes share one Docker engine, and so this name.
    with locked("released-image"):
        docker_client.images.get(standin_image).tag(IMAGE)
        yield
