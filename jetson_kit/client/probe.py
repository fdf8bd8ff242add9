"""Looking at an engine directly, on its private port."""

import httpx

from jetson_kit.client import self_test
from jetson_kit.engines.launch import Launch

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

    def check(self) -> self_test.Verdict:
        return self_test.at_start(self.chat(), self._launch.limits.vision)

    def chat(self) -> self_test.Chat:
        """Waits for as long as the engine takes; the caller decides when that is too long."""
        endless = httpx.Timeout(None, connect=_QUICK_S)
        return self_test.chat_over(self._http, self.model_name(), endless)

    def _get(self, path: str) -> httpx.Response | None:
        try:
            response = self._http.get(path)
        except httpx.HTTPError:
            return None
        return response if response.is_success else None
