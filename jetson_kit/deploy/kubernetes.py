"""A stack as a DaemonSet for one profile, with its ConfigMap and a Service."""

from pathlib import PurePosixPath
from typing import Any

from jetson_kit.deploy.probes import engine_probe, gateway_probe
from jetson_kit.deploy.stack import (
    CHANGES,
    KEY_VARIABLE,
    KIT_USER,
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
from jetson_kit.engines.secret_flags import mark_secrets, secrets_in
from jetson_kit.units import MIB

PROFILE_LABEL = f"{NAME}/profile"
POD_PORT = 8000
GATEWAY_METRICS_PORT, WATCH_METRICS_PORT = 9107, 9108
_APP = {"app.kubernetes.io/name": NAME}
_CHANGES = PurePosixPath(CHANGES)
_EVERY = {"periodSeconds": 10, "timeoutSeconds": 10}
_HISTORY_MOUNT = {"name": "history", "mountPath": WATCH_HOME}
_UNPRIVILEGED = {
    "runAsUser": KIT_USER,
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}
_WEIGHTS_MOUNT = {"name": "weights", "mountPath": WEIGHTS, "readOnly": True}


def kubernetes_text(stack: Stack, host_ip: str | None, node_variable: str | None = None) -> str:
    """With `host_ip`, each node also offers the gateway on that address of its own.

    The rules find the node's name in `node_variable`.
    """
    name, labels = f"{NAME}-{stack.profile_label}", {**_APP, PROFILE_LABEL: stack.profile_label}
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": labels},
        "data": {_CHANGES.name: stack.changes.text, **(stack.watch.files if stack.watch else {})},
    }
    daemon_set = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            # Two engines do not fit on one board.
            "updateStrategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
            },
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {
                        f"{NAME}/changes": stack.changes_digest,
                        "prometheus.io/scrape": "true",
                        "prometheus.io/port": str(
                            WATCH_METRICS_PORT if stack.watch else GATEWAY_METRICS_PORT
                        ),
                    },
                },
                "spec": _pod(stack, name, host_ip, node_variable),
            },
        },
    }
    # One for all profiles, so that a client finds its own node's gateway by one name.
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": NAME, "labels": _APP},
        "spec": {
            "selector": _APP,
            "internalTrafficPolicy": "Local",
            "ports": [{"name": "api", "port": stack.gateway.port, "targetPort": "api"}],
        },
    }
    keys = [each.key for each in secrets_in(stack.engine.launch.command)]
    keys += [each for each in stack.watch.variables if each != node_variable] if stack.watch else []
    more = "".join(f" --from-file={key}=FILE" for key in keys)
    # The device plugin's chart runs only on nodes with this label, and nothing sets it on a Jetson.
    gpu_label = " nvidia.com/gpu.present=true" if stack.on_jetson else ""
    usage = [
        f"kubectl create secret generic {NAME} --from-file=api-key=KEY_FILE{more}",
        f"kubectl label node NODE {PROFILE_LABEL}={stack.profile_label}{gpu_label}",
    ]
    return yaml_text([*stack.notes, *usage], config_map, daemon_set, service)


def _pod(
    stack: Stack, config_map: str, host_ip: str | None, node_variable: str | None
) -> dict[str, Any]:
    runtime = stack.engine.runtime
    caches = [
        {"name": name, "hostPath": {"path": f"/var/cache/{name}", "type": "DirectoryOrCreate"}}
        for name in stack.engine.launch.volumes
    ]
    watch = [_watch(stack, stack.watch, node_variable)] if stack.watch else []
    watch_volumes = [
        {"name": "history", "hostPath": {"path": WATCH_HOME, "type": "DirectoryOrCreate"}},
        {"name": "time-zone", "hostPath": {"path": "/etc/localtime"}},
    ]
    return {
        "nodeSelector": {
            **({"kubernetes.io/arch": "arm64"} if stack.on_jetson else {}),
            PROFILE_LABEL: stack.profile_label,
        },
        **({"runtimeClassName": runtime} if runtime else {}),
        # A Service's variables, such as VLLM_PORT or JETSON_COSMOS_PORT, would pass for settings.
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
        "initContainers": [_prepare(stack)],
        "containers": [_engine(stack), _gateway(stack, host_ip), *watch],
        "volumes": [
            {"name": "weights", "hostPath": {"path": str(stack.weights), "type": "Directory"}},
            {"name": "changes", "configMap": {"name": config_map}},
            {"name": "prepared", "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
            {"name": "tmp", "emptyDir": {}},
            *caches,
            *(watch_volumes if watch else []),
        ],
    }


def _prepare(stack: Stack) -> dict[str, Any]:
    return {
        "name": "prepare",
        **_kit_image(stack),
        "command": literal(stack.prepare_command()),
        # The checkpoint's owner differs from board to board.
        "securityContext": {"runAsUser": 0, "allowPrivilegeEscalation": False},
        "volumeMounts": [
            _WEIGHTS_MOUNT,
            {"name": "changes", "mountPath": str(_CHANGES.parent), "readOnly": True},
            {"name": "prepared", "mountPath": PREPARED},
            *([_HISTORY_MOUNT] if stack.watch else []),
        ],
    }


def _engine(stack: Stack) -> dict[str, Any]:
    launch = stack.engine.launch
    env = dict(stack.engine.env)
    # The device plugin says which GPU is ours. A Jetson has only one, and the plugin calls it
    # "tegra", which Container Toolkit 1.19 refuses. There our "all" replaces the plugin's value.
    if not stack.on_jetson:
        env.pop("NVIDIA_VISIBLE_DEVICES", None)
    started = engine_probe(stack.engine_health_url)
    alive = engine_probe(stack.engine_health_url, f"http://127.0.0.1:{POD_PORT}")
    return {
        "name": "engine",
        "image": stack.engine_image,
        "imagePullPolicy": "Never" if stack.offline else "IfNotPresent",
        "command": [
            literal(word) if isinstance(word, str) else f"{literal(word.prefix)}$({word.variable})"
            for word in mark_secrets(launch.command)
        ],
        "env": [
            *({"name": name, "value": literal(value)} for name, value in env.items()),
            *(_from_secret(each.variable, each.key) for each in secrets_in(launch.command)),
        ],
        "resources": {
            "requests": _memory(stack.engine_bytes),
            **({"limits": {"nvidia.com/gpu": stack.gpus}} if launch.gpu else {}),
        },
        "startupProbe": {
            "exec": {"command": started},
            **_EVERY,
            "failureThreshold": START_ALLOWANCE_S // _EVERY["periodSeconds"],
        },
        "livenessProbe": {"exec": {"command": alive}, **_EVERY, "failureThreshold": 6},
        "volumeMounts": [
            _WEIGHTS_MOUNT,
            {"name": "prepared", "mountPath": PREPARED, "readOnly": True},
            {"name": "shm", "mountPath": "/dev/shm"},
            *({"name": name, "mountPath": path} for name, path in launch.volumes.items()),
        ],
    }


def _gateway(stack: Stack, host_ip: str | None) -> dict[str, Any]:
    on_node = {"hostIP": host_ip, "hostPort": stack.gateway.port} if host_ip else {}
    alive = {"httpGet": {"path": "/health", "port": "api"}, **_EVERY}
    ready = gateway_probe("127.0.0.1", POD_PORT, f"os.environ[{KEY_VARIABLE!r}]")
    return {
        "name": "gateway",
        **_kit_image(stack),
        "command": literal(
            [*stack.gateway_command("0.0.0.0", POD_PORT), f"--metrics-port={GATEWAY_METRICS_PORT}"]
        ),
        "env": [_from_secret(KEY_VARIABLE, "api-key")],
        "ports": [
            {"name": "api", "containerPort": POD_PORT, **on_node},
            {"name": "gateway-metrics", "containerPort": GATEWAY_METRICS_PORT},
        ],
        "resources": {"requests": _memory(stack.gateway_bytes)},
        "startupProbe": {**alive, "failureThreshold": 30},
        "livenessProbe": {**alive, "failureThreshold": 6},
        "readinessProbe": {"exec": {"command": ready}, **_EVERY},
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def _watch(stack: Stack, watch: Watch, node_variable: str | None) -> dict[str, Any]:
    """Edited rules reach it through the ConfigMap, so they do not restart the engine."""
    alive = {"httpGet": {"path": "/metrics", "port": "watch-metrics"}, **_EVERY}
    node_name = {"name": node_variable, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    return {
        "name": "watch",
        **_kit_image(stack),
        "command": watch.command(f"http://127.0.0.1:{POD_PORT}"),
        "env": [
            {"name": "JETSON_COSMOS_HOME", "value": WATCH_HOME},
            _from_secret(KEY_VARIABLE, "api-key"),
            *(node_name if v == node_variable else _from_secret(v, v) for v in watch.variables),
        ],
        "ports": [{"name": "watch-metrics", "containerPort": WATCH_METRICS_PORT}],
        "resources": {"requests": _memory(watch.memory_bytes)},
        "livenessProbe": {**alive, "initialDelaySeconds": 60, "failureThreshold": 6},
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [
            {"name": "changes", "mountPath": RULES, "readOnly": True},
            _HISTORY_MOUNT,
            # A rule's hours are in the node's time.
            {"name": "time-zone", "mountPath": "/etc/localtime", "readOnly": True},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }


def _from_secret(variable: str, key: str) -> dict[str, Any]:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": NAME, "key": key}}}


def _kit_image(stack: Stack) -> dict[str, str]:
    policy = "IfNotPresent" if stack.pull_kit else "Never"
    return {"image": stack.kit_image, "imagePullPolicy": policy}


def _memory(size: int) -> dict[str, str]:
    return {"memory": f"{round(size / MIB)}Mi"}
