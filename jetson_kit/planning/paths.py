"""Which engine and image serve a checkpoint on a machine, or why none can."""

from collections.abc import Callable
from dataclasses import dataclass

from jetson_kit.catalog.schema import Catalog, Image, ServingPath
from jetson_kit.errors import UnsupportedError
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.detect import release
from jetson_kit.planning.target import Target
from jetson_kit.units import GIB, format_size

_FIRST_CUDA_13 = (38,)
_BESIDE_WEIGHTS = 3 * GIB
_USABLE_SHARE = 0.9
_SEE_MODELS = "jetson-cosmos models shows what can run here"


@dataclass(frozen=True)
class Traits:
    """What choosing needs to know of an engine."""

    is_process: bool
    splits: bool
    """Whether it can spread a model over several GPUs."""


@dataclass(frozen=True)
class Route:
    engine: str
    image: Image | None
    reason: str


def paths_for(catalog: Catalog, checkpoint: Checkpoint) -> list[ServingPath]:
    paths = catalog.paths.values()
    listed = _is_listed(catalog, checkpoint)
    named = [path for path in paths if listed and checkpoint.name in path.models]
    return named or [path for path in paths if checkpoint.shape.kind in path.kinds]


def choose_route(
    catalog: Catalog,
    target: Target,
    checkpoint: Checkpoint,
    engine: str | None,
    image: Image | None,
    traits_of: Callable[[str], Traits],
) -> Route:
    """`engine` and `image` are the user's."""
    paths = paths_for(catalog, checkpoint)
    usual = target.profile.engine
    if not engine and image and traits_of(usual).is_process:
        usual = "vllm"
    first = engine or usual
    candidates = [path for path in paths if path.engine == first]
    # The user's image holds one engine, so there is no falling back to another.
    if not engine and not (image and candidates):
        candidates += [path for path in paths if path.fallback and path.engine != first]
    passed_over: list[str] = []
    for path in candidates:
        traits = traits_of(path.engine)
        listed = [] if traits.is_process else images_for(target, checkpoint, path.engine)
        chosen = image or next(iter(listed), None)
        problem = (
            _out_of_reach(catalog, target, path.engine, image)
            or _too_small(catalog, target, checkpoint, path, traits)
            or _image_problem(catalog, target, checkpoint, path.engine, chosen, traits)
        )
        if problem is None:
            return Route(path.engine, chosen, _reason(path, engine, usual, passed_over))
        passed_over.append(problem)
    if not passed_over:
        others = " or ".join(path.engine for path in paths)
        raise UnsupportedError(
            f"{first} does not serve {checkpoint.name}.", next_step=f"pass --engine {others}"
        )
    problems = list(dict.fromkeys(passed_over))
    raise UnsupportedError(problems[0], evidence=problems[1:], next_step=_SEE_MODELS)


def images_for(target: Target, checkpoint: Checkpoint, engine: str) -> list[Image]:
    kind = checkpoint.shape.kind
    return [image for image in target.images if image.engine == engine and kind in image.kinds]


def gpus_for(target: Target, checkpoint: Checkpoint) -> int:
    """The fewest that hold the weights with room to work. Heads divide by powers of two."""
    gpus, usable = 1, _USABLE_SHARE * target.memory.total
    while checkpoint.weights_bytes / gpus + _BESIDE_WEIGHTS > usable and 2 * gpus <= target.gpus:
        gpus *= 2
    return gpus


def _is_listed(catalog: Catalog, checkpoint: Checkpoint) -> bool:
    model = catalog.models.get(checkpoint.name)
    return model is not None and model.published == checkpoint.source


def _reason(path: ServingPath, asked: str | None, usual: str, passed_over: list[str]) -> str:
    if asked:
        return f"The engine {asked} was asked for."
    if path.engine == usual:
        return f"The engine is {usual}, the first choice here for this model."
    return " ".join([*(passed_over or [f"{usual} cannot read it."]), f"So {path.engine} serves."])


def _machine(target: Target) -> str:
    device = target.device
    if not device.is_jetson or target.profile.hardware == "cpu":
        return f"the {target.profile_name} profile"
    return f"{device.name or 'this Jetson'} on L4T {device.l4t or '(no /etc/nv_tegra_release)'}"


def _out_of_reach(catalog: Catalog, target: Target, engine: str, own: Image | None) -> str | None:
    reach = catalog.engines.get(engine)
    if reach is None or (own and reach.own_image_helps):
        return None
    device, hardware = target.device, target.profile.hardware
    chip = device.soc_id if device.is_jetson and hardware != "cpu" else hardware
    least = reach.runs_on.get(chip or "")
    if least is not None and release(device.l4t or "0") >= release(least):
        return None
    way_out = " Name an image that has it with --image." if reach.own_image_helps else ""
    return f"{engine} cannot run on {_machine(target)}: {reach.why}.{way_out}"


def _too_small(
    catalog: Catalog, target: Target, checkpoint: Checkpoint, path: ServingPath, traits: Traits
) -> str | None:
    if not _is_listed(catalog, checkpoint):
        return None
    total = target.memory.total * (target.gpus if traits.splits else 1)
    floors = {
        checkpoint.name: catalog.models[checkpoint.name].min_memory_gib,
        f"{checkpoint.name} on {path.engine}": path.min_memory_gib,
    }
    for what, gib in floors.items():
        if total < gib * GIB:
            return f"{what} needs a machine with {gib:g} GiB, and this has {format_size(total)}."
    return None


def _image_problem(
    catalog: Catalog,
    target: Target,
    checkpoint: Checkpoint,
    engine: str,
    image: Image | None,
    traits: Traits,
) -> str | None:
    if image is None and traits.is_process:
        return None
    chip, l4t = target.device.soc_id, target.device.l4t
    kind = checkpoint.shape.kind
    known = (i for i in catalog.images.values() if i.engine == engine and kind in i.kinds)
    nearest = image or next((each for each in known if chip in each.runs_on), None)
    on_cuda_12 = target.soc and l4t and release(l4t) < _FIRST_CUDA_13
    if nearest and on_cuda_12 and release(nearest.min_l4t) >= _FIRST_CUDA_13:
        return f"{nearest.tag} needs CUDA 13, so JetPack 7, and this is a {_machine(target)}."
    if image is None:
        return f"We know no {engine} image for {_machine(target)}. Name one with --image."
    return None
