"""From what a machine says about itself to the board that it is."""

import re
from dataclasses import dataclass

from jetson_kit.catalog.schema import Board, Catalog, Soc
from jetson_kit.units import GIB, format_size

Release = tuple[int, ...]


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


def release(text: str) -> Release:
    return tuple(int(part) for part in text.split("."))


def detect(facts: HostFacts, catalog: Catalog) -> Device:
    entries = [entry.partition(",")[2] for entry in facts.compatible]
    chips = [entry for entry in entries if re.fullmatch(r"tegra\d+", entry)]
    if not (chips or facts.has_release_file or "jetson" in facts.model.lower()):
        return _other_machine(facts)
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
        name = f"Jetson {soc.family} with {format_size(facts.memory.total)}"
        cautions.append(
            f"This module is not one that we list with {format_size(facts.memory.total)}. "
            f"By its chip and memory it is treated as a {board.name}."
        )
    refusal = _refusal(soc, board, facts.l4t, jetpack)
    if facts.l4t and not jetpack and not refusal:
        cautions.append(f"L4T {facts.l4t} is a release that we do not know.")
    profile = board.profile if board and not refusal else None
    return Device(
        True, name, board_id, soc_id, facts.l4t, jetpack, profile, refusal, tuple(cautions)
    )


def _other_machine(facts: HostFacts) -> Device:
    if not facts.gpus:
        return Device(False, profile="cpu")
    if facts.has_docker:
        return Device(False, profile="gpu")
    caution = f"{facts.gpus[0].name} is unused, because the gpu profile needs Docker."
    return Device(False, profile="cpu", cautions=(caution,))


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
