"""The machine that a plan is for: its profile, its memory and the images that suit it."""

from dataclasses import dataclass, replace

from jetson_kit.catalog.load import lookup
from jetson_kit.catalog.schema import Board, Catalog, Image, Profile, Soc
from jetson_kit.errors import UnsupportedError
from jetson_kit.planning.detect import Device, HostFacts, Memory, board_with_gpu, detect, suits
from jetson_kit.units import MIB

_GPUS_OF_A_NODE = 8


@dataclass(frozen=True)
class Reservation:
    """A program that will run beside the server, and so has a row in the plan."""

    name: str
    size: int
    resident: int = 0
    """What it holds already, which the system no longer counts as available."""


@dataclass(frozen=True)
class Target:
    device: Device
    profile_name: str
    profile: Profile
    memory: Memory
    board: Board | None
    soc: Soc | None
    images: tuple[Image, ...]
    """Those that can run here, best first, for every engine."""
    assumed: bool
    """True when this machine is not of the profile's kind, so a typical one stands in."""
    reason: str
    cautions: tuple[str, ...]
    gpus: int = 1
    """How many of them there are; `memory` is that of one."""
    reservation: Reservation | None = None
    spare_wanted: int = 0
    """Room for a program that the user may start. A plan gives up speed for it, and no more."""


def refuse_unsupported(device: Device) -> None:
    if device.refusal:
        raise UnsupportedError(
            f"{device.name} is not supported: {device.refusal}.",
            next_step="use an Orin with 8 GB or more on JetPack 6 or 7, or a Thor",
            alternatives=["try a small demo model on the CPU: jetson-cosmos up --profile cpu"],
        )
    if device.profile is None:
        raise UnsupportedError(
            "The board cannot be identified.",
            evidence=device.cautions,
            next_step="name its profile with --profile, and its image with --image",
            alternatives=["add the board to a profile file; docs/profiles.md shows how"],
        )


def choose_target(facts: HostFacts, catalog: Catalog, wanted: str | None) -> Target:
    device = detect(facts, catalog)
    if wanted is None:
        refuse_unsupported(device)
    elif wanted not in catalog.profiles and wanted.lower() in catalog.profiles:
        wanted = wanted.lower()
    name = wanted or device.profile or ""
    profile = lookup(catalog.profiles, name, "profile")
    if device.refusal and profile.hardware != "cpu":
        refuse_unsupported(device)
    reason = _reason(device, facts, name, wanted)
    cautions = list(device.cautions)
    if device.is_jetson and device.profile not in (None, name):
        cautions.append(
            f"--profile {name} is for {profile.summary}, but this is a {device.name}, whose "
            f"profile is {device.profile}. The image and the memory are the real board's."
        )
    memory = pool_of(facts, profile)
    on_jetson = device.is_jetson and profile.hardware != "cpu"
    assumed = not device.is_jetson and (
        profile.hardware == "jetson" or (profile.hardware == "gpu" and not facts.gpus)
    )
    if assumed:
        device, memory = _typical(profile, catalog)
        machine = f"{device.name} on L4T {device.l4t}" if device.name else "24 GB GPU"
        cautions = [f"This machine does not match {name}, so the plan is for an idle {machine}."]
    elif on_jetson and device.soc_id is None:
        device = replace(device, soc_id=_typical(profile, catalog)[0].soc_id)
    return Target(
        device=device,
        profile_name=name,
        profile=profile,
        memory=memory,
        board=catalog.boards.get(device.board_id or "") or board_with_gpu(facts, catalog),
        soc=catalog.socs.get(device.soc_id or "") if profile.hardware != "cpu" else None,
        images=tuple(each for each in catalog.images.values() if _suits(each, device, profile)),
        assumed=assumed,
        reason=reason,
        cautions=tuple(cautions),
        gpus=_gpu_count(facts, assumed) if profile.hardware == "gpu" else 1,
    )


def pool_of(facts: HostFacts, profile: Profile, gpus: int = 1) -> Memory:
    """Of several GPUs, the fullest sets the limit."""
    used = facts.gpus[:gpus] if profile.hardware == "gpu" else ()
    pools = [gpu.memory for gpu in used if gpu.memory]
    return min(pools, key=lambda pool: pool.available, default=facts.memory)


def _gpu_count(facts: HostFacts, assumed: bool) -> int:
    return _GPUS_OF_A_NODE if assumed else max(1, len(facts.gpus))


def _reason(device: Device, facts: HostFacts, name: str, wanted: str | None) -> str:
    if wanted:
        return f"You chose the profile {name}."
    if device.is_jetson or (device.name and name != "cpu"):
        return f"This is a {device.name}, so the profile is {name}."
    if name == "gpu":
        return f"This machine has {facts.gpus[0].name} and Docker, so the profile is gpu."
    return "This machine is not a Jetson and has no NVIDIA GPU with Docker, so the profile is cpu."


def _typical(profile: Profile, catalog: Catalog) -> tuple[Device, Memory]:
    is_jetson = profile.hardware == "jetson"
    memory = Memory(profile.typical_total_mib * MIB, profile.typical_available_mib * MIB, is_jetson)
    board = catalog.boards.get(profile.typical_board or "")
    if board is None:
        return Device(is_jetson), memory
    return Device(True, board.name, profile.typical_board, board.soc, profile.typical_l4t), memory


def _suits(image: Image, device: Device, profile: Profile) -> bool:
    if profile.hardware == "cpu" or not device.is_jetson:
        return profile.hardware in image.runs_on
    return suits(image, device.soc_id, device.l4t)
