"""The flags that say what to run."""

from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from jetson_kit.errors import UsageError
from jetson_kit.units import parse_size

if TYPE_CHECKING:
    from jetson_kit.catalog.schema import Task
    from jetson_kit.planning.plan import Choices

NoGuardrailsFlag = Annotated[
    bool, typer.Option("--no-guardrails", help="Generate without NVIDIA's safety checks.")
]


def _choice(name: str, text: str, metavar: str, **limits: Any) -> Any:
    variable = f"JETSON_COSMOS_{name.upper()}"
    return typer.Option(help=text, metavar=metavar, envvar=variable, **limits)


def choice_flags(
    profile: Annotated[
        str | None,
        _choice("profile", "thor, agx-orin, orin-nx, super-nano, gpu or cpu.", "NAME"),
    ] = None,
    model: Annotated[
        str | None, _choice("model", "A name from `models`, a Hub id or a folder.", "MODEL")
    ] = None,
    engine: Annotated[str | None, _choice("engine", "What runs the model.", "NAME")] = None,
    image: Annotated[
        str | None, _choice("image", "Your own image of the engine.", "NAME:TAG")
    ] = None,
    max_model_len: Annotated[
        int | None, _choice("max_model_len", "The context. It is never changed.", "TOKENS", min=1)
    ] = None,
    max_image_pixels: Annotated[
        int | None,
        _choice("max_image_pixels", "The area that pictures are scaled to.", "PIXELS", min=65_536),
    ] = None,
    gpu_memory_utilization: Annotated[
        float | None,
        _choice("gpu_memory_utilization", "The engine's share of memory, at most.", "SHARE"),
    ] = None,
    reserve: Annotated[
        str | None, _choice("reserve", "Memory to keep free, such as 2G.", "SIZE")
    ] = None,
    task: Annotated[
        str | None, _choice("task", "reason, generate or policy, where that is open.", "NAME")
    ] = None,
    no_guardrails: NoGuardrailsFlag = False,
    deploy_config: Annotated[
        str | None, typer.Option(metavar="YAML", help="One of vLLM-Omni's, by name, or a file.")
    ] = None,
    engine_flags: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- ENGINE_FLAGS]", help="These win over the plan's flags."),
    ] = None,
) -> "Choices":
    from jetson_kit.planning.plan import Choices

    if gpu_memory_utilization is not None and not 0 < gpu_memory_utilization <= 1:
        raise UsageError(
            f"--gpu-memory-utilization {gpu_memory_utilization:g} is not a share of the memory.",
            next_step="give a number above 0 and at most 1, such as 0.55",
        )
    if task not in (None, "reason", "generate", "policy"):
        raise UsageError(
            f"There is no task called {task}.", next_step="pass --task reason, generate or policy"
        )
    return Choices(
        profile=profile,
        model=model,
        engine=engine,
        image=image,
        max_model_len=max_model_len,
        max_image_pixels=max_image_pixels,
        gpu_memory_utilization=gpu_memory_utilization,
        reserve=parse_size(reserve) if reserve else 0,
        engine_flags=tuple(engine_flags or ()),
        task=cast("Task | None", task),
        no_guardrails=no_guardrails,
        deploy_config=deploy_config,
    )
