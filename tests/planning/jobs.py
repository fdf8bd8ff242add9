"""Jobs for the pure planner, made without touching a machine."""

from pathlib import Path

from jetson_kit.catalog.load import load_catalog
from jetson_kit.engines.vllm import ENGINE
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.detect import HostFacts, Memory
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare.reservations import reserving
from tests.testbed.boards import BOARDS

CATALOG = load_catalog()
NANO = "super-nano-r36"
SUPPORTED = [name for name in BOARDS if "xavier" not in name]


def facts_of(board, **changes):
    fields = BOARDS[board] | changes
    return HostFacts(
        Memory(fields["total_kib"] * 1024, fields["available_kib"] * 1024),
        fields["model"],
        tuple(fields["compatible"]),
        fields["l4t"],
        has_release_file=fields["l4t"] is not None,
    )


def job_on(board, model="cosmos-reason2-2b", **choices):
    target = reserving(choose_target(facts_of(board), CATALOG, None), None)
    listed = CATALOG.models[model]
    checkpoint = Checkpoint(model, listed.shape, listed.weights_bytes, Path("/models", model))
    image = target.images[0]
    chosen = Choices(**choices)
    return Job(chosen, target, checkpoint, "vllm", image, ENGINE.estimator(chosen, target), True)
