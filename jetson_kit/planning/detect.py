"""From what a machine says about itself to the board that it is."""

import re
from dataclasses import dataclass, replace

from jetson_kit.catalog.schema import Board, Catalog, Image, Soc
from jetson_kit.units import GIB, format_size

Release = tuple[int, ...]

DECODER_PLUGIN = "usr/lib/aarch64-linux-gnu/gstreamer-1.0/libgstnvvideo4linux2.so"
"""Where a Jetson has GStreamer's element for its video decoder."""


@dataclass(frozen=True)
class Memory:
    """The pool that the engine draws from, in bytes."""

    total: int
    available: int
    shared: bool = True
    """Whether the system and the engine's processes live in it too, as on a Jetson."""


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: Memory | None
    """None where the GPU shares the system's memory."""


@dataclass(frozen=True)
class HostFacts:
    memory: Memory
    model: str = ""
    compatible: tuple[str, ...] = ()
    l4t: str | None = None
    has_release_file: bool = False
    gpus: tuple[Gpu, ...] = ()
    has_docker: bool = False
    kernel: str = ""


@dataclass(frozen=True)
class Device:
    is_jetson: bool
    name: str | None = None
    board_id: str | None = None
    soc_id: str | None = None
    l4t: str | None = None
    jetpack: str | None = None
    profile: str | None = None
    """None where the machine does not settle it."""
    refusal: str | None = None
    cautions: tuple[str, ...] = ()
    likely_l4t: str | None = None
    """A guess where `l4t` is unknown. It suggests an image, and never selects one."""


def release(text: str) -> Release:
    return tuple(int(part) for part in text.split("."))


def detect(facts: HostFacts, catalog: Catalog) -> Device:
    entries = [entry.partition(",")[2] for entry in facts.compatible]
    chips = [entry for entry in entries if re.fullmatch(r"tegra\d+", entry)]
    if not (chips or facts.has_release_file or "jetson" in facts.model.lower()):
        return _other_machine(facts, catalog)
    modules = set(re.findall(r"p\d{4}-\d{4}", " ".join(entries)))
    listed = {key: board for key, board in catalog.boards.items() if modules & set(board.modules)}
    known_chips = [chip for chip in chips if chip in catalog.socs]
    soc_id = next(iter([*known_chips, *(board.soc for board in listed.values())]), None)
    jetpack = _jetpack(facts.l4t, catalog)
    if soc_id is None:
        unknown = f"its chip, {chips[0]}, is unknown" if chips else "its device tree names no chip"
        caution = f"This is a Jetson, but {unknown}."
        return Device(
            True, facts.model or None, None, None, facts.l4t, jetpack, cautions=(caution,)
        )
    soc = catalog.socs[soc_id]
    board_id = _board_by_memory(catalog, soc_id, listed, facts.memory.total)
    board = catalog.boards[board_id] if board_id else None
    name = board.name if board else facts.model or f"Jetson {soc.family}"
    cautions = []
    if board and board_id not in listed:
        memory = format_size(facts.memory.total)
        name = f"Jetson {soc.family} with {memory}" if board.modules else board.name
        cautions.append(
            f"This module's id is not listed with {memory} of memory. "
            f"By its chip and memory, it is treated as a {board.name}."
        )
    refusal = _refusal(soc, board, facts.l4t, jetpack)
    if facts.l4t and not jetpack and not refusal:
        cautions.append(f"L4T {facts.l4t} is not a release that jetson-cosmos knows.")
    profile = board.profile if board and not refusal else None
    device = Device(True, name, board_id, soc_id, facts.l4t, jetpack, profile, refusal)
    if not facts.l4t and not refusal:
        kernel = ".".join(facts.kernel.split(".")[:2])
        device = replace(device, likely_l4t=soc.kernels.get(kernel, soc.min_l4t))
        cautions.append(_release_unknown(device, catalog))
    return replace(device, cautions=tuple(cautions))


def suits(image: Image, soc_id: str | None, l4t: str | None) -> bool:
    if l4t is None or soc_id not in image.runs_on:
        return False
    return release(image.min_l4t) <= release(l4t) < release(image.below_l4t)


def suggested_image(
    device: Device, catalog: Catalog, engine: str = "vllm", kind: str = "standard"
) -> Image | None:
    """For a board with no release file: the image for the release that it probably runs."""
    able = (
        each for each in catalog.images.values() if each.engine == engine and kind in each.kinds
    )
    return next((each for each in able if suits(each, device.soc_id, device.likely_l4t)), None)


def board_with_gpu(facts: HostFacts, catalog: Catalog) -> Board | None:
    """A listed machine that is no Jetson."""
    names = {gpu.name for gpu in facts.gpus}
    return next((board for board in catalog.boards.values() if board.gpu in names), None)


def _release_unknown(device: Device, catalog: Catalog) -> str:
    caution = "The L4T release is unknown, because /etc/nv_tegra_release is missing or unreadable."
    if image := suggested_image(device, catalog):
        caution += f" If this board runs L4T {device.likely_l4t}, pass --image {image.tag}"
    return caution


def _other_machine(facts: HostFacts, catalog: Catalog) -> Device:
    if not facts.gpus:
        return Device(False, profile="cpu")
    board = board_with_gpu(facts, catalog)
    name = board.name if board else None
    if facts.has_docker:
        return Device(False, name, profile=board.profile if board else "gpu")
    caution = f"The GPU ({facts.gpus[0].name}) is not used, because Docker is not installed."
    return Device(False, name, profile="cpu", cautions=(caution,))


def _board_by_memory(
    catalog: Catalog, soc_id: str, listed: dict[str, Board], total: int
) -> str | None:
    """Memory decides, since a developer kit can emulate a smaller module. The id breaks ties."""
    for key, board in [*listed.items(), *catalog.boards.items()]:
        least, below = board.memory_gib
        if board.soc == soc_id and least <= total / GIB < below:
            return key
    return None


def _refusal(soc: Soc, board: Board | None, l4t: str | None, jetpack: str | None) -> str | None:
    if reason := soc.refusal or (board.refusal if board else None):
        return reason
    if l4t and release(l4t) < release(soc.min_l4t):
        return (
            f"it runs L4T {l4t} (JetPack {jetpack or 'unknown'}), and the {soc.family} images "
            f"need L4T {soc.min_l4t} or later, so it must be flashed with a newer JetPack"
        )
    return None


def _jetpack(l4t: str | None, catalog: Catalog) -> str | None:
    parts = (l4t or "").split(".")
    prefixes = (".".join(parts[:length]) for length in (3, 2, 1))
    return next((catalog.jetpack[each] for each in prefixes if each in catalog.jetpack), None)
