"""Which generator a checkpoint is, and what it can make on an engine."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from jetson_kit.catalog.schema import Catalog, Generator, Kind, Mode
from jetson_kit.errors import UnsupportedError


def generator_name(catalog: Catalog, model: str, kind: Kind | None = None) -> str | None:
    """By the model's name. Where its files have told its kind, that has the last word."""
    able = {name: g for name, g in catalog.generators.items() if kind in (None, g.kind)}
    for name, generator in able.items():
        if any(fnmatchcase(model.lower(), pattern) for pattern in generator.names):
            return name
    return next(reversed(able), None) if kind else None


def generator_for(catalog: Catalog, model: str, kind: Kind | None = None) -> Generator | None:
    return catalog.generators.get(generator_name(catalog, model, kind) or "")


def modes_on(generator: Generator, engine: str) -> list[Mode]:
    return [mode for mode in generator.modes if mode not in generator.lacks.get(engine, ())]


def refuse_lacking(
    generator: Generator, model: str, engine: str | None, needed: Iterable[Mode]
) -> None:
    offered = modes_on(generator, engine) if engine else generator.modes
    for mode in needed:
        if mode not in offered:
            by_engine = mode in generator.modes
            raise UnsupportedError(
                f"{model}{f' on {engine}' if by_engine else ''} has no {mode}.",
                evidence=[f"It has {', '.join(offered)}."],
                next_step=f"choose another {'--engine' if by_engine else '--model'}",
            )
