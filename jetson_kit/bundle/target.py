"""The machine that a bundle is made for, and whether this one is of that kind."""

import platform
import re

from jetson_kit.bundle.contents import BundleTarget, Contents
from jetson_kit.bundle.wheels import Platform
from jetson_kit.catalog.load import lookup
from jetson_kit.catalog.schema import Catalog
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import UnsupportedError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.detect import Device, HostFacts, Memory, release
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.planning.target import Target, choose_target
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.refusals import refuse_unless_it_reasons
from jetson_kit.units import MIB

_RELEASE = re.compile(r"[rR]?(\d{1,3}(?:\.\d{1,3}){0,2})", re.ASCII)
_FIND_OUT = "to see it, run jetson-cosmos detect or cat /etc/nv_tegra_release on the board"
# JetPack 6 is Ubuntu 22.04. JetPack 7, from L4T 38 on, is Ubuntu 24.04.
_JETPACK_7 = (38,)


def own_python() -> str:
    return ".".join(platform.python_version_tuple()[:2])


def name_target(
    catalog: Catalog, here: Device, profile: str | None, typed_l4t: str | None
) -> BundleTarget:
    name = profile or (here.profile if here.is_jetson else None)
    if name is None:
        raise UsageError(
            "Name the board that the bundle is for.",
            next_step="pass --profile and --l4t, as in --profile super-nano --l4t 36.5",
        )
    chosen = lookup(catalog.profiles, name, "profile")
    if chosen.hardware != "jetson":
        if typed_l4t:
            raise UsageError(f"The {name} profile has no L4T.", next_step="leave out --l4t")
        return BundleTarget(name, None, platform.machine(), own_python())
    l4t = typed_l4t or (here.l4t if here.profile == name else None)
    if l4t is None:
        raise UsageError(
            "Name the board's L4T (Jetson Linux) release.", next_step=f"pass --l4t; {_FIND_OUT}"
        )
    typed = _RELEASE.fullmatch(l4t.strip())
    board = catalog.boards.get(chosen.typical_board or "")
    least = catalog.socs[board.soc].min_l4t if board else "0"
    if not typed or release(typed[1]) < release(least):
        raise UsageError(
            f"{l4t} is not an L4T release for {name}, which needs {least} or later.",
            evidence=["JetPack 6 is L4T 36, and JetPack 7 is L4T 38 or 39."],
            next_step=f"correct --l4t; {_FIND_OUT}",
        )
    return BundleTarget(
        name, typed[1], "aarch64", "3.12" if release(typed[1]) >= _JETPACK_7 else "3.10"
    )


def platform_of(target: BundleTarget) -> Platform:
    newer = target.l4t is not None and release(target.l4t) >= _JETPACK_7
    return Platform(target.machine, target.python, 39 if newer else 35)


def job_for(target: BundleTarget, home: Home, catalog: Catalog, choices: Choices) -> Job:
    """The job on a typical, idle machine of that kind, whatever this one is."""
    job = make_job(
        home, choices, catalog=catalog, target=_typical(target, catalog), workaround=None
    )
    refuse_unless_it_reasons(job, "A bundle", "jetson-cosmos setup, at a site with a network")
    if engine_of(job).fetches_model:
        raise UnsupportedError(
            f"{job.engine} downloads its own weights, so a bundle cannot carry them.",
            next_step="choose another --engine",
        )
    return job


def _typical(target: BundleTarget, catalog: Catalog) -> Target:
    profile = catalog.profiles[target.profile].model_copy(update={"typical_l4t": target.l4t})
    idle = Memory(profile.typical_total_mib * MIB, profile.typical_available_mib * MIB)
    only_it = catalog.model_copy(update={"profiles": {target.profile: profile}})
    return choose_target(HostFacts(idle), only_it, target.profile)


def refuse_another_machine(contents: Contents, here: Device) -> None:
    target, image = contents.site, contents.image
    if target.l4t is None:
        fits = target.machine == platform.machine() and not (here.is_jetson and image)
    else:
        ours = release(here.l4t or "0")
        in_range = not image or release(image.min_l4t) <= ours < release(image.below_l4t)
        fits = here.profile == target.profile and ours[0] == release(target.l4t)[0] and in_range
    if fits:
        return
    this = f"a {here.name} on L4T {here.l4t}" if here.is_jetson else f"a {platform.machine()} PC"
    flags = f"--profile {here.profile} --l4t {here.l4t}"
    raise UnsupportedError(
        f"This bundle is for {target}, and this is {this}.",
        next_step=f"make one with: jetson-cosmos bundle create FILE {flags}"
        if here.is_jetson and here.profile
        else "install it on the machine that it was made for",
    )
