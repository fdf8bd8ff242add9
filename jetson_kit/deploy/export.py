"""`export compose` and `export kubernetes`."""

import ipaddress
import re
from dataclasses import dataclass, replace
from pathlib import Path

from jetson_kit import __version__
from jetson_kit.deploy.changes import changes_of
from jetson_kit.deploy.compose import compose_text
from jetson_kit.deploy.kubernetes import WATCH_METRICS_PORT, kubernetes_text
from jetson_kit.deploy.stack import NAME, GatewayOptions, Stack, Watch, engine_port
from jetson_kit.deploy.watch_rules import PortableRules, portable_rules
from jetson_kit.engines.secret_flags import secrets_in
from jetson_kit.errors import UnsupportedError, UsageError
from jetson_kit.events import Emit
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_learned
from jetson_kit.host.network import is_loopback
from jetson_kit.media.addresses import VARIABLE
from jetson_kit.planning.budget import GATEWAY_BYTES
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.remember import starting_plan
from jetson_kit.prepare import jobs, plans
from jetson_kit.prepare.image_choice import check_image_name
from jetson_kit.prepare.launches import container_of, launch_of
from jetson_kit.prepare.plan_document import itemised
from jetson_kit.prepare.plans import memory_now, plan_job
from jetson_kit.prepare.refusals import refuse_unless_it_reasons
from jetson_kit.store.library import check_folder
from jetson_kit.units import MIB, format_size
from jetson_kit.watch.reservation import with_cameras

KIT_IMAGE = f"{NAME}:{__version__}"
_FIRST_USER_PORT = 1024
_USB_CAMERA = re.compile(r"/dev/(video\d+|v4l/[^:]+)")
# From docs.k3s.io/reference/resource-profiling.
_K3S_AGENT_BYTES = 275 * MIB


@dataclass(frozen=True)
class Export:
    files: dict[str, str]
    """The text of each file, by name."""
    plan: Plan
    warnings: list[str]


@dataclass(frozen=True)
class FleetOptions:
    choices: Choices
    gateway: GatewayOptions
    offline: bool = False
    kit_image: str | None = None
    model_dir: Path | None = None
    watch: Path | None = None


def plan_to_export(home: Home, job: Job, emit: Emit) -> Plan:
    """The plan that worked, whatever holds this machine's memory now: often an earlier export."""
    learned = load_learned(home, job, emit)
    if learned is None:
        return plan_job(home, job, emit)
    return starting_plan(job, replace(memory_now(job), available=learned.available), learned)


def warnings_of(plan: Plan) -> list[str]:
    unproven = (
        "This memory plan is an estimate: it has not served on this machine. "
        "To export a tested plan, run jetson-cosmos serve once on such a board, and export there."
    )
    return [*([] if plan.proven else [unproven]), *plans.warnings_of(plan)]


def compose(home: Home, options: FleetOptions, emit: Emit) -> Export:
    if options.gateway.port < _FIRST_USER_PORT:
        raise UsageError(
            f"The gateway does not run as root, so it cannot take port {options.gateway.port}.",
            next_step=f"give --port {_FIRST_USER_PORT} or above",
        )
    rules = _rules(options.watch, takes_usb=True) if options.watch else None
    stack, plan, warnings = _stack(home, options, rules, emit)
    if variables := [each.variable for each in secrets_in(stack.engine.launch.command)]:
        warnings.append(f"Secrets are not exported. Set {', '.join(variables)} for docker compose.")
    if not stack.engine.launch.key_variable:
        warnings.append(
            f"{plan.job.engine} has no key of its own, so the board's own programs can reach it "
            f"on port {stack.engine.launch.place.port} without the gateway."
        )
    return Export({"compose.yaml": compose_text(stack)}, plan, warnings)


def kubernetes(home: Home, options: FleetOptions, emit: Emit) -> Export:
    host = options.gateway.host
    try:
        host_ip = None if is_loopback(host) else str(ipaddress.ip_address(host))
    except ValueError:
        raise UsageError(
            f"Kubernetes takes only an IP address for --host, not {host!r}.",
            next_step="give --host 0.0.0.0",
            alternatives=["leave out --host, to serve only the cluster's own pods"],
        ) from None
    rules = _rules(options.watch, takes_usb=False) if options.watch else None
    node_variable = _for_every_node(rules) if rules else None
    stack, plan, warnings = _stack(home, options, rules, emit)
    if rules and not node_variable:
        warnings.append(
            f"Every node would report as {rules.tables['name']}. To name each watch after its "
            'node, leave out name, or write name = "${SITE}".'
        )
    if keys := [each.key for each in secrets_in(stack.engine.launch.command)]:
        warnings.append(f"Secrets are not exported. Add {', '.join(keys)} to the Secret {NAME}.")
    spare = plan.memory.available - stack.engine_bytes - stack.gateway_bytes
    spare -= itemised(plan)["system"] + (stack.watch.memory_bytes if stack.watch else 0)
    if plan.memory.shared and spare < _K3S_AGENT_BYTES:
        warnings.append(
            f"This pod leaves {format_size(max(spare, 0))} of memory free, and a k3s agent takes "
            "about 275 MiB. Unless this plan served while the agent ran, export again with "
            "--reserve 300M. An 8 GB board then needs a smaller model. "
            "Run the k3s server on another machine."
        )
    return Export({f"{NAME}.yaml": kubernetes_text(stack, host_ip, node_variable)}, plan, warnings)


def _rules(file: Path, *, takes_usb: bool) -> PortableRules:
    rules = portable_rules(file)
    for number, source in rules.local_cameras.items():
        if not (takes_usb and _USB_CAMERA.fullmatch(source)):
            raise UnsupportedError(
                f"Camera {number} of {file} cannot be read in this export's container, which takes "
                f"network cameras{' and USB cameras' if takes_usb else ''}.",
                next_step=f"jetson-cosmos export systemd --watch {file}",
            )
    # The rules ask the exported gateway, and their files lie on the volume.
    for key in ("url", "model"):
        rules.tables.pop(key, None)
    rules.tables.get("evidence", {}).pop("folder", None)
    return rules


def _for_every_node(rules: PortableRules) -> str | None:
    """Gives the variable that takes the node's name: the last in the watch's name."""
    rules.tables["metrics"] = {"port": WATCH_METRICS_PORT, "host": "0.0.0.0"}
    variables: list[str] = VARIABLE.findall(rules.tables.setdefault("name", "${NODE_NAME}"))
    return variables[-1] if variables else None


def _stack(
    home: Home, options: FleetOptions, rules: PortableRules | None, emit: Emit
) -> tuple[Stack, Plan, list[str]]:
    job, watch = jobs.make_job(home, options.choices), None
    if rules:
        job = with_cameras(job, "watch", rules.settings)
        size = job.target.reservation.size if job.target.reservation else 0
        watch = Watch(rules.files, rules.variables, list(rules.local_cameras.values()), size)
    _check_exportable(job, options)
    plan = plan_to_export(home, job, emit)
    launch = launch_of(home, plan, engine_port(options.gateway.port))
    container = container_of(home, plan, launch)
    assert container is not None
    checkpoint, target = job.checkpoint, job.target
    budget = itemised(plan)["engine"] if plan.memory.shared else 0
    origin = "has served" if plan.proven else "is an estimate, and has not served"
    stack = Stack(
        engine=replace(container, mounts=()),
        gateway=options.gateway,
        profile=target.profile_name,
        on_jetson=target.device.is_jetson,
        model=checkpoint.name,
        gpus=job.gpus,
        weights=options.model_dir or checkpoint.folder,
        changes=changes_of(plan, launch),
        kit_image=options.kit_image or KIT_IMAGE,
        pull_kit=bool(options.kit_image) and not options.offline,
        offline=options.offline,
        engine_bytes=budget + job.estimate(plan.sizes).processes,
        gateway_bytes=GATEWAY_BYTES,
        notes=(
            f"{NAME} {__version__}: {checkpoint.name} on {target.profile_name}.",
            f"This plan {origin}.",
        ),
        watch=watch,
    )
    warnings = [*warnings_of(plan), *(rules.warnings if rules else [])]
    if job.image and job.image.floating and not (job.image.digest or options.offline):
        warnings.append(
            f"The tag {job.image.tag} changes over time, so boards may pull different images. "
            "Export after jetson-cosmos setup on one of them, which records a digest."
        )
    if not options.model_dir and (target.assumed or not checkpoint.present):
        warnings.append(
            f"Each board needs the checkpoint in {stack.weights}. --model-dir names another folder."
        )
    return stack, plan, warnings


def _check_exportable(job: Job, options: FleetOptions) -> None:
    checkpoint = job.checkpoint
    refuse_unless_it_reasons(job, "This export", "jetson-cosmos export systemd")
    if job.image is None:
        on_a_pc = job.target.profile.hardware == "cpu"
        other = "name a board with --profile super-nano" if on_a_pc else "choose another --engine"
        raise UnsupportedError(
            f"The {job.engine} engine is a local process, so it has no container to export.",
            next_step="jetson-cosmos export systemd",
            alternatives=[other],
        )
    if not checkpoint.sized:
        raise UsageError(
            f"{checkpoint.identity} is not downloaded, so its sizes are unknown.",
            next_step="jetson-cosmos setup, with the same --model",
            alternatives=["give --model the folder of a copy that you have"],
        )
    if options.kit_image:
        check_image_name(options.kit_image)
    if options.model_dir is None:
        if checkpoint.present:
            check_folder(checkpoint.folder, mounted=True)
    elif not options.model_dir.is_absolute() or ".." in options.model_dir.parts:
        raise UsageError(
            f"--model-dir {options.model_dir} is not an absolute path.",
            next_step="write it from /, as in --model-dir /srv/models/cosmos",
        )
