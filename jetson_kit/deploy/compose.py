"""A stack as a compose file."""

import shlex
from collections.abc import Sequence
from itertools import islice
from typing import Any

from jetson_kit.deploy.probes import engine_probe, gateway_probe
from jetson_kit.deploy.stack import (
    CHANGES,
    KEY_VARIABLE,
    NAME,
    PREPARED,
    RULES,
    START_ALLOWANCE_S,
    WATCH_HOME,
    WEIGHTS,
    Stack,
    Watch,
)
from jetson_kit.deploy.yaml_text import literal, yaml_text
from jetson_kit.engines.container import LOG_OPTIONS, flag_groups
from jetson_kit.engines.secret_flags import SecretWord, mark_secrets, secrets_in

_KEY_FILE = "/run/secrets/api_key"
_ENGINE_KEY_FILE = f"{PREPARED}/.engine-key"
_PID_FILE = "/tmp/jetson-cosmos-engine.pid"
_UPSTREAM_KEY_VARIABLE = "JETSON_COSMOS_UPSTREAM_KEY"
_HISTORY = f"history:{WATCH_HOME}"
_VIDEO_GROUP = "44"
_NO_NEW_PRIVILEGES = ["no-new-privileges:true"]


def compose_text(stack: Stack) -> str:
    secrets = {"api_key": KEY_VARIABLE}
    secrets |= {each.key: each.variable for each in secrets_in(stack.engine.launch.command)}
    services = {"prepare": _prepare(stack), "engine": _engine(stack), "gateway": _gateway(stack)}
    configs = {"changes": stack.changes.text}
    volumes = ["prepared", *stack.engine.launch.volumes]
    if watch := stack.watch:
        services["watch"] = _watch(stack, watch)
        secrets |= {f"watch_{variable}": variable for variable in watch.variables}
        configs |= watch.files
        volumes.append("history")
    document = {
        "name": NAME,
        "services": services,
        "configs": {name: {"content": text} for name, text in configs.items()},
        "secrets": {key: {"environment": variable} for key, variable in secrets.items()},
        "volumes": {name: {} for name in volumes},
    }
    usage = f"Set {' and '.join(secrets.values())}, then: docker compose up --detach --wait"
    return yaml_text([*stack.notes, usage], literal(document))


def _prepare(stack: Stack) -> dict[str, Any]:
    return {
        **_kit_image(stack),
        "entrypoint": [*stack.prepare_command(), "--key-file", _ENGINE_KEY_FILE],
        # The checkpoint's owner differs from board to board.
        "user": "0:0",
        "network_mode": "none",
        "security_opt": _NO_NEW_PRIVILEGES,
        "configs": [{"source": "changes", "target": CHANGES}],
        "volumes": [_weights(stack), f"prepared:{PREPARED}", *([_HISTORY] if stack.watch else [])],
        "labels": _labels(stack),
    }


def _engine(stack: Stack) -> dict[str, Any]:
    container, launch = stack.engine, stack.engine.launch
    # Every process of the board shares its loopback, so the engine has a key of its own.
    files = {launch.key_variable: _ENGINE_KEY_FILE} if launch.key_variable else {}
    secrets = secrets_in(launch.command)
    files |= {each.variable: f"/run/secrets/{each.key}" for each in secrets}
    command, secret_flags = _split_off_secrets(launch.command)
    # Docker restarts a container that has ended, and never one that is only unhealthy.
    end_engine = f'kill -KILL "$(cat {_PID_FILE})"'
    return {
        "image": stack.engine_image,
        "pull_policy": "never" if stack.offline else "missing",
        **({"runtime": container.runtime} if container.runtime else {}),
        # Otherwise the engine would be process 1, which ignores a kill from inside its container.
        "init": True,
        "entrypoint": _with_keys(files, [f"echo $$ >{_PID_FILE}"], secret_flags),
        "command": command,
        "environment": dict(container.env),
        **({"secrets": [each.key for each in secrets]} if secrets else {}),
        "ipc": "host",
        "volumes": [
            _weights(stack),
            f"prepared:{PREPARED}:ro",
            *(f"{name}:{path}" for name, path in launch.volumes.items()),
        ],
        "labels": _labels(stack),
        **_long_running(engine_probe(stack.engine_health_url, _gateway_url(stack), end_engine)),
    }


def _split_off_secrets(command: list[str]) -> tuple[list[str], list[str]]:
    """The plain words, and the flags with a secret, as shell code that reads their variables."""
    plain: list[str] = []
    code: list[str] = []
    marked = iter(mark_secrets(command))
    for group in flag_groups(command):
        words = list(islice(marked, len(group)))
        if words == group:
            plain += group
        else:
            code += [_shell_word(word) for word in words]
    return plain, code


def _shell_word(word: str | SecretWord) -> str:
    if isinstance(word, str):
        return shlex.quote(word)
    return f'{shlex.quote(word.prefix) if word.prefix else ""}"${word.variable}"'


def _reachable_host(stack: Stack) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(stack.gateway.host, stack.gateway.host)


def _gateway_url(stack: Stack) -> str:
    host = _reachable_host(stack)
    return f"http://{f'[{host}]' if ':' in host else host}:{stack.gateway.port}"


def _gateway(stack: Stack) -> dict[str, Any]:
    host, port = stack.gateway.host, stack.gateway.port
    return {
        **_kit_image(stack),
        "entrypoint": _with_keys(
            {KEY_VARIABLE: _KEY_FILE, _UPSTREAM_KEY_VARIABLE: _ENGINE_KEY_FILE}
        ),
        "command": stack.gateway_command(host, port),
        "cap_drop": ["ALL"],
        "security_opt": _NO_NEW_PRIVILEGES,
        "secrets": ["api_key"],
        "volumes": [f"prepared:{PREPARED}:ro"],
        **_long_running(gateway_probe(_reachable_host(stack), port, f"open({_KEY_FILE!r}).read()")),
    }


def _watch(stack: Stack, watch: Watch) -> dict[str, Any]:
    """It does not wait for the model: what the cameras show meanwhile is checked afterwards."""
    files = {variable: f"/run/secrets/watch_{variable}" for variable in watch.variables}
    return {
        **_kit_image(stack),
        "init": True,
        "entrypoint": _with_keys({KEY_VARIABLE: _KEY_FILE, **files}),
        "command": watch.command(_gateway_url(stack)),
        "environment": {"JETSON_COSMOS_HOME": WATCH_HOME},
        "cap_drop": ["ALL"],
        "security_opt": _NO_NEW_PRIVILEGES,
        "secrets": ["api_key", *(f"watch_{variable}" for variable in watch.variables)],
        "configs": [{"source": name, "target": f"{RULES}/{name}"} for name in watch.files],
        # A rule's hours are in the board's time.
        "volumes": [_HISTORY, _read_only("/etc/localtime", "/etc/localtime")],
        **({"devices": watch.devices, "group_add": [_VIDEO_GROUP]} if watch.devices else {}),
        "labels": {f"{NAME}.rules": watch.digest},
        **_long_running(),
    }


def _long_running(probe: Sequence[str] = ()) -> dict[str, Any]:
    healthcheck = {
        "test": ["CMD", *probe],
        "interval": "10s",
        "timeout": "10s",
        "retries": 6,
        "start_period": f"{START_ALLOWANCE_S}s",
    }
    return {
        # JetPack 6's kernel cannot publish ports under Docker 28.
        "network_mode": "host",
        "depends_on": {"prepare": {"condition": "service_completed_successfully"}},
        "restart": "unless-stopped",
        **({"healthcheck": healthcheck} if probe else {}),
        "logging": {"driver": "json-file", "options": LOG_OPTIONS},
    }


def _with_keys(
    files: dict[str, str], first: Sequence[str] = (), last_words: Sequence[str] = ()
) -> list[str]:
    """Runs the command with variables read from files, which `docker inspect` does not show."""
    steps = [
        f'{name}=$(cat {path}); : "${{{name}:?is empty}}"; export {name}'
        for name, path in files.items()
    ]
    return [
        "/bin/sh",
        "-ec",
        "; ".join([*first, *steps, " ".join(['exec "$@"', *last_words])]),
        "sh",
    ]


def _kit_image(stack: Stack) -> dict[str, str]:
    return {"image": stack.kit_image, "pull_policy": "missing" if stack.pull_kit else "never"}


def _weights(stack: Stack) -> dict[str, Any]:
    return _read_only(str(stack.weights), WEIGHTS)


def _read_only(source: str, target: str) -> dict[str, Any]:
    return {
        "type": "bind",
        "source": source,
        "target": target,
        "read_only": True,
        "bind": {"create_host_path": False},
    }


def _labels(stack: Stack) -> dict[str, str]:
    return {f"{NAME}.changes": stack.changes_digest}
