"""Looking at an engine directly, on its private port."""

from typing import Any

import httpx

from jetson_kit.client import known_answer
from jetson_kit.engines.launch import Launch
from jetson_kit.errors import ServerError

_QUICK_S = 5


class Probe:
    def __init__(self, launch: Launch, key: str) -> None:
        self._launch = launch
        self.url = f"http://{launch.place.host}:{launch.place.port}"
        # Loopback needs neither the user's proxy nor the time to load certificates.
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"},
            trust_env=False,
            verify=False,
            timeout=_QUICK_S,
        )

    def close(self) -> None:
        self._http.close()

    def is_healthy(self) -> bool:
        return self._get(self._launch.health_path) is not None

    def max_model_len(self) -> int | None:
        listed = self._listed("max_model_len")
        return listed if isinstance(listed, int) else None

    def model_name(self) -> str:
        return self._launch.model_name or str(self._listed("id") or "")

    def _listed(self, key: str) -> object:
        response = self._get("/v1/models")
        try:
            return response.json()["data"][0][key] if response else None
        except (ValueError, LookupError, TypeError):
            return None

    def work_done(self) -> float | None:
        """A number that grows while the engine produces tokens, for anybody."""
        counters = self._launch.progress_metrics
        response = self._get("/metrics") if counters else None
        if response is None:
            return None
        samples = (line for line in response.text.splitlines() if line.startswith(counters))
        return sum(float(line.rpartition(" ")[2]) for line in samples)

    def check(self, colours: tuple[str, ...] = tuple(known_answer.COLOURS)) -> known_answer.Verdict:
        """Waits for as long as the engine takes; the caller decides when that is too long."""
        return known_answer.check(self._chat, colours)

    def _chat(self, body: dict[str, Any]) -> dict[str, Any]:
        try:
            response = self._http.post(
                "/v1/chat/completions",
                json={"model": self.model_name(), **body},
                timeout=httpx.Timeout(None, connect=_QUICK_S),
            )
            if response.is_error:
                raise ServerError(f"HTTP {response.status_code}: {response.text[:500]}")
            return dict(response.json()["choices"][0])
        except (httpx.HTTPError, RuntimeError, ValueError, LookupError, TypeError) as error:
            raise ServerError(f"No reply: {error}") from error

    def _get(self, path: str) -> httpx.Response | None:
        try:
            response = self._http.get(path)
        except httpx.HTTPError:
            return None
        return response if response.is_success else None
