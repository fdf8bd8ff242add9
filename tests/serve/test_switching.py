import pytest

from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import ServerRecord
from jetson_kit.planning.plan import Choices
from jetson_kit.serve.switching import _changes_engine


@pytest.mark.parametrize(
    ("model", "changes"), [("cosmos-reason2-2b-gguf", True), ("cosmos-reason2-2b-w4a16", False)]
)
def test_an_image_and_flags_stay_only_with_their_engine(board, model, changes):
    served = Choices(image="my/vllm:1", engine_flags=("--enforce-eager",))
    server = ServerRecord(plan=PlanSummary(engine="vllm"))
    assert _changes_engine(Home.current(), served, Choices(model=model), server) == changes
