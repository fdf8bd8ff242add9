"""Making the winner of `tune --engines` the default, in the user's `config.toml`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomlkit

from jetson_kit.errors import KitError
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Job
from jetson_kit.prepare.jobs import make_job
from jetson_kit.text import read_text
from jetson_kit.tomlfile import parse_toml


def save_choice(home: Home, job: Job) -> Path:
    """Every other setting, and the user's comments, stay as they are."""
    path = home.config / "config.toml"
    text = read_text(path) if path.exists() else ""
    parse_toml(text, path)
    document = tomlkit.parse(text)
    for key, value in _settings(home, job).items():
        spellings = {key, key.replace("_", "-")}
        for name in spellings:
            # A value under [serve] would win over the one at the top.
            document.get("serve", {}).pop(name, None)
            if value is None or name != key:
                document.pop(name, None)
        if value is not None:
            document[key] = value
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
    write_atomically(path.resolve(), tomlkit.dumps(document), mode=mode)
    return path


def _settings(home: Home, job: Job) -> dict[str, str | float | None]:
    choices, engine = job.choices, job.choices.engine
    # An engine in the file would also apply to a later --model that it cannot serve.
    with suppress(KitError):
        if make_job(home, replace(choices, engine=None)).engine == job.engine:
            engine = None
    return {
        "model": choices.model,
        "engine": engine,
        "image": choices.image,
        "gpu_memory_utilization": choices.gpu_memory_utilization,
    }
