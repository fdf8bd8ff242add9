"""A plan as `plan --json` and `status --json` give it."""

from dataclasses import replace
from typing import Literal

from jetson_kit.engines.container import docker_run
from jetson_kit.engines.launch import Launch
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import Ceiling, Fit, MemoryRows, PlanSummary, WebuiFit
from jetson_kit.planning import budget
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.generators import modes_on
from jetson_kit.planning.plan import Plan
from jetson_kit.prepare.launches import container_here, launch_of
from jetson_kit.prepare.plans import warnings_of
from jetson_kit.prepare.reservations import camera_bytes, webui_bytes
from jetson_kit.secrets import redact, redact_flags
from jetson_kit.units import MIB

Program = Literal["webui", "dashboard", "ros"]


def plan_document(home: Home, plan: Plan) -> PlanSummary:
    job, target = plan.job, plan.job.target
    launch = without_secrets(launch_of(home, plan))
    container, generator = container_here(home, plan, launch), job.checkpoint.generator
    limits = None if generator else launch.limits
    return PlanSummary(
        profile=target.profile_name,
        board=target.device.name,
        model=job.checkpoint.name,
        engine=job.engine,
        task=job.task,
        image=job.image.tag if job.image else None,
        image_digest=job.image.digest if job.image else None,
        command=launch.command,
        flags=list(launch.flags),
        env=dict(container.env if container else launch.env),
        docker_run=[word for group in docker_run(container) for word in group]
        if container
        else None,
        changed_files=sorted(launch.files),
        max_model_len=limits.max_model_len if limits else None,
        gpu_memory_utilization=plan.utilization,
        gpus=job.gpus,
        max_image_pixels=limits.max_image_pixels if limits else None,
        max_images=limits.max_images if limits else None,
        max_video_pixels=limits.max_video_pixels if limits else None,
        max_num_seqs=limits.max_num_seqs if limits else None,
        memory=MemoryRows(
            **{f"{name}_mib": round(size / MIB) for name, size in itemised(plan).items()}
        ),
        planned_mib=round((plan.memory.available - budget.spare(plan)) / MIB),
        fits=not budget.over_by(plan),
        over_mib=mib_over(budget.over_by(plan)),
        proven=plan.proven,
        reasons=reasons(plan),
        warnings=warnings_of(plan),
        webui=WebuiFit(
            fits=webui_fits(plan),
            over_mib=mib_over(over_with(plan, "webui")),
            max_tokens=target.profile.webui_max_tokens,
            frame_interval=target.profile.webui_frame_interval,
            image=target.soc.webui_image if target.soc else None,
        ),
        dashboard=_fit(over_with(plan, "dashboard")),
        ros=_fit(over_with(plan, "ros")),
        ceiling=Ceiling(
            target.board.bandwidth_gb_s if target.board and launch.gpu else None,
            _bytes_per_token(job.checkpoint),
        ),
        guardrails=launch.guardrails,
        modes=list(modes_on(generator, job.engine)) if generator and job.task == "generate" else [],
    )


def _fit(over: int) -> Fit:
    return Fit(not over, mib_over(over))


def without_secrets(launch: Launch) -> Launch:
    """A launch to show, never to run. Only the user's flags can hold a secret."""
    return replace(launch, flags=tuple(map(redact, redact_flags(launch.flags))))


def mib_over(size: int) -> int:
    """A plan that is over never shows 0."""
    return max(1, round(size / MIB)) if size else 0


def itemised(plan: Plan) -> dict[str, int]:
    """The first four add up to `engine`."""
    job, reservation = plan.job, plan.job.target.reservation
    estimate, engine = job.estimate(plan.sizes), budget.taken(plan)
    before_kv = max(0, estimate.before_kv + plan.correction.extra_bytes)
    if not job.chats:
        # The margin, which a reasoner fills with KV cache.
        before_kv = engine
    # The engine's own figures may show that it takes less than even its weights' files.
    weights = min(estimate.weights, before_kv)
    vision = min(estimate.vision, before_kv - weights)
    shared, watch = plan.memory.shared, 0
    if shared and reservation and reservation.name == "watch":
        watch = reservation.size
    # The dashboard would take over the cameras of a watch.
    dashboard = camera_bytes("dashboard") + (watch and watch - camera_bytes("watch"))
    if reservation and reservation.name == "dashboard":
        dashboard = reservation.size
    has_pages = shared and job.chats
    return {
        "weights": weights,
        "runtime": before_kv - weights - vision,
        "vision": vision,
        "kv_cache": max(0, engine - before_kv),
        "engine": engine,
        "processes": estimate.processes if shared else 0,
        "gateway": budget.GATEWAY_BYTES if shared else 0,
        "webui": webui_bytes(plan.sizes.max_image_pixels) if has_pages else 0,
        "watch": watch,
        "dashboard": dashboard if has_pages else 0,
        "ros": camera_bytes("ros") if has_pages else 0,
        "system": job.target.profile.system_reserve_mib * MIB,
        "reserve": job.choices.reserve,
        "available": plan.memory.available,
        "total": plan.memory.total,
    }


def over_with(plan: Plan, program: Program) -> int:
    """By how much the plan is over with that program beside the server, or 0."""
    size = itemised(plan)[program]
    if program == "dashboard":
        # It takes the place of the plan's own reservation.
        size -= budget.reserved_bytes(plan.job, plan.memory)
    if program == "ros":
        # A robot's own launch file starts the node, so --reserve may be meant for it.
        size -= plan.job.choices.reserve
    return budget.over_with(plan, size)


def webui_fits(plan: Plan) -> bool:
    return not over_with(plan, "webui")


def reasons(plan: Plan) -> list[str]:
    job, device = plan.job, plan.job.target.device
    said = [job.target.reason, job.engine_reason]
    if job.gpus > 1:
        said.append(f"The model is split over {job.gpus} GPUs.")
    if job.image and not job.choices.image:
        follows = f"the board and L4T {device.l4t}" if device.l4t else "the profile"
        said.append(f"The image is chosen for {follows}.")
        said += [job.image.source] if job.image.source else []
    if job.image and job.image.floating:
        kept = "is" if job.image.digest else "will be"
        said.append(
            f"The image's tag moves to newer builds, so it {kept} pinned at its first pull."
        )
    if plan.proven:
        said.append("This plan has worked on this machine before.")
    elif job.chats:
        said.append("The limits are the largest that the profile and the memory allow.")
    return said


def _bytes_per_token(checkpoint: Checkpoint) -> int:
    """Decoding reads every weight but the vision tower and an input embedding of its own."""
    shape = checkpoint.shape
    embedding = 0 if shape.tied_embeddings else shape.vocabulary * shape.hidden_size
    return max(1, checkpoint.weights_bytes - 2 * (shape.vision_parameters + embedding))
