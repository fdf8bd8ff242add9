from tests.history.conftest import home
from tests.watch.conftest import camera, model

__all__ = ["camera", "home", "model"]
