"""An external engine, which somebody else runs: learn what it serves, and when it is up."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from jetson_kit.client.health import HealthChecker
from jetson_kit.client.self_test import chat_over
from jetson_kit.errors import AccessError, ServerError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.gateway.refusals import Json
from jetson_kit.gateway.server import Gateway, Upstream
from jetson_kit.planning.limits import Limits, Vision

UPSTREAM_KEY_VARIABLE = "JETSON_COSMOS_UPSTREAM_KEY"
_POLL_S = 1
_TIMEOUT_S = 10
_SELF_TEST_TIMEOUT = httpx.Timeout(10 * 60, connect=10)
_SERVER_ERRORS = 3
_MOST_PIXELS = 1024 * 1024
_MOST_VIDEO_TOKENS = 4096
_PICTURES = 8
_SEQUENCES = 8


@dataclass(frozen=True)
class UpstreamConfig:
    """What the user said about the engine. The rest is learnt from it."""

    url: str
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    names: tuple[str, ...] = ()
    limits: Limits | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Limits`."""
    thinks: bool = False
    check_every_s: float | None = None


def track_engine(
    gateway: Gateway, config: UpstreamConfig, emit: Emit, stop: threading.Event
) -> None:
    current: Upstream | None = None
    has_opened, went_away, told = False, False, ""
    for found in _poll(gateway, config, stop):
        if isinstance(found, Upstream):
            # An engine that only failed a self-test, or changed its list, has not restarted.
            if has_opened and went_away:
                gateway.count_restart()
            went_away = False
            if found != current:
                gateway.open(found)
                emit(Note(_summary(found, gateway)))
                current, has_opened, told = found, True, ""
        # A busy engine may be slow to list its models. That must not end its requests.
        elif not (current and isinstance(found.__cause__, httpx.ReadTimeout)):
            went_away |= isinstance(found.__cause__, httpx.ConnectError)
            gateway.pause("recovering" if has_opened else "starting", found.message)
            if found.message != told:
                emit(WarningEvent(f"Waiting for the engine at {config.url}: {found.message}."))
            current, told = None, found.message


def _poll(
    gateway: Gateway, config: UpstreamConfig, stop: threading.Event
) -> Iterator[Upstream | ServerError]:
    """What the engine serves, or why it is of no use, once a second."""
    headers = {"Authorization": f"Bearer {config.api_key}"} if config.api_key else {}
    self_tests = _SelfTests(gateway, config.check_every_s)
    with httpx.Client(
        base_url=config.url, headers=headers, timeout=_TIMEOUT_S, trust_env=False
    ) as client:
        while True:
            try:
                found = choose_upstream(_listed_models(client, config), config)
            except ServerError as error:
                if not isinstance(error.__cause__, httpx.ReadTimeout):
                    self_tests.start_over()
                yield error
            else:
                fault = self_tests.fault_of(client, found)
                yield ServerError(fault) if fault else found
            if stop.wait(_POLL_S):
                return


class _SelfTests:
    """Runs the self-test when it is due, and shows a failure at `/health`."""

    def __init__(self, gateway: Gateway, every_s: float | None) -> None:
        self._gateway, self._every_s = gateway, every_s
        self.start_over()

    def start_over(self) -> None:
        self._checker: HealthChecker | None = None
        self._server_errors = 0
        self._gateway.report_self_test(failed=False)

    def fault_of(self, client: httpx.Client, upstream: Upstream) -> str | None:
        if self._every_s is None:
            return None
        if self._checker is None:
            limits = upstream.limits
            self._checker = HealthChecker(
                self._every_s, sparing=limits.max_num_seqs == 1, vision=limits.vision
            )
            self._gateway.on_reply = self._checker.observe
        if self._checker.is_due():
            verdict = self._checker.run(chat_over(client, upstream.model, _SELF_TEST_TIMEOUT))
            cause = verdict.error and verdict.error.__cause__
            # A request that the engine refuses would be refused after a restart too.
            crashed = isinstance(cause, httpx.HTTPStatusError) and cause.response.is_server_error
            self._server_errors = self._server_errors + 1 if crashed else 0
            wrong = verdict.outcome == "wrong" and not verdict.error
            self._gateway.report_self_test(failed=wrong or self._server_errors >= _SERVER_ERRORS)
        return self._checker.fault


def choose_upstream(listed: list[Json], config: UpstreamConfig) -> Upstream:
    entries = {str(entry["id"]): entry for entry in listed}
    model = config.model or next(
        (name for name in (*config.names, *entries) if name in entries), ""
    )
    if not model:
        raise ServerError("it lists no model, so name one with --upstream-model")
    entry = entries.get(model, {})
    reported = entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
    told = config.overrides.get("max_model_len") or (config.limits and config.limits.max_model_len)
    contexts = [each for each in (reported, told) if isinstance(each, int) and each > 0]
    if not contexts:
        raise UsageError(
            f"The engine does not report the context length of {model}.",
            next_step="give it with --max-model-len",
        )
    limits = replace(config.limits or _default_limits(min(contexts)), **config.overrides)
    # vLLM lists each name of a model with the same root.
    root = entry.get("root")
    aliases = [name for name, each in entries.items() if root and each.get("root") == root]
    names = tuple(dict.fromkeys([*config.names, model, *aliases]))
    limits = replace(limits, max_model_len=min(contexts))
    return Upstream(config.url, config.api_key, model, names, limits, config.thinks)


def _default_limits(context: int) -> Limits:
    """A picture or a clip may take about half of the context."""
    vision = Vision()
    square = vision.token_edge**2
    image = min(_MOST_PIXELS, max(vision.min_image_pixels, context // 2 * square))
    video = min(_MOST_VIDEO_TOKENS, context // 2) * square * vision.temporal_patch
    return Limits(context, image, _PICTURES, video, _SEQUENCES, vision)


def _listed_models(client: httpx.Client, config: UpstreamConfig) -> list[Json]:
    try:
        response = client.get("/v1/models")
    except httpx.HTTPError as error:
        raise ServerError("it does not answer") from error
    if response.status_code in (401, 403):
        raise AccessError(
            f"The engine at {config.url} wants {'another' if config.api_key else 'a'} key.",
            next_step=f"set {UPSTREAM_KEY_VARIABLE}",
        )
    if response.status_code == 404 and config.model:
        return []
    try:
        return [{**entry, "id": entry["id"]} for entry in response.json()["data"]]
    except (ValueError, LookupError, TypeError):
        hint = ", so check --upstream, or give --upstream-model" * (response.status_code == 404)
        raise ServerError(f"/v1/models gave {response.status_code} and no list{hint}") from None


def _summary(upstream: Upstream, gateway: Gateway) -> str:
    limits = upstream.limits
    return (
        f"Ready at {gateway.url}/v1: {upstream.names[0]}, a context of {limits.max_model_len:,} "
        f"tokens, pictures of up to {limits.max_image_pixels:,} pixels."
    )
