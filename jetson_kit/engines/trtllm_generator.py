"""TensorRT-LLM's VisualGen server in a container, on one GPU or on four."""

from dataclasses import replace

from jetson_kit.engines import flags, generating, trtllm
from jetson_kit.engines.launch import Engine, Launch, Place, program_of
from jetson_kit.planning.plan import Plan

_CONFIGS = "/app/tensorrt_llm/examples/visual_gen/configs"


def launch(plan: Plan, place: Place) -> Launch:
    job = plan.job
    guarded = not job.choices.no_guardrails
    config: str | None = f"{_CONFIGS}/cosmos3-nano-1gpu.yaml"
    program: tuple[str, ...] = ("trtllm-serve",)
    if job.gpus > 1:
        config = f"{_CONFIGS}/cosmos3-super-4gpu.yaml"
        program = (*generating.torchrun(job.gpus), "-m", "tensorrt_llm.commands.serve")
    elif job.checkpoint.shape.kind == "cosmos3-edge":
        config = None
    # With neither flag, a checkpoint that can also reason is served as a reasoner.
    planned = {"visual_gen_args": config, "enable_visual_gen": config is None}
    # NGC's entrypoint sets up the library paths.
    entrypoint = program_of(plan, "env")
    return Launch(
        program=(*entrypoint, *program, place.model_path),
        flags=flags.merged(planned, job.choices.engine_flags),
        place=place,
        model_name="",
        limits=replace(plan.limits, max_num_seqs=1),
        env={
            **generating.environment(job, online=guarded),
            **({} if guarded else {"TRTLLM_DISABLE_COSMOS3_GUARDRAILS": "1"}),
            "TRTLLM_NO_USAGE_STATS": "1",
            # It decodes a reference clip on the GPU.
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility,video",
        },
        files={},
        gpu=True,
        volumes=generating.CACHE_VOLUME,
        api="trtllm",
        guardrails=guarded,
    )


ENGINE = Engine(
    "trtllm",
    generating.estimate,
    launch,
    gpu_counts=(1, 4),
    start_limit_s=generating.START_LIMIT_S,
    gated_repository=generating.guardrail_repository,
    rules=trtllm.rules,
)
