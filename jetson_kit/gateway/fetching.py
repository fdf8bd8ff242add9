"""The bytes behind a media URL. The engine is never given a URL to fetch."""

import asyncio
import binascii
import re
from collections.abc import Callable, Sequence

import httpx

from jetson_kit.gateway.guard import is_listed
from jetson_kit.gateway.refusals import RefusalError, invalid
from jetson_kit.host.network import is_loopback

_DATA_URL = re.compile(r"data:([\w.+/-]{0,80})(?:;[\w.=+ -]{1,80}){0,4};base64,", re.I | re.A)
_FETCH_TIMEOUT_S = 30
_MAX_REDIRECTS = 3


class Fetcher:
    """Serves one request. `hold` is told of each piece that is fetched, and may refuse it."""

    def __init__(self, hosts: Sequence[str], hold: Callable[[int], None]) -> None:
        self._hosts, self._hold = hosts, hold

    async def read(self, url: str) -> tuple[bytes, str]:
        """The bytes, and the media type that they claim."""
        if found := _DATA_URL.match(url):
            return _decoded(url[found.end() :]), found[1].lower()
        if not url[:8].lower().startswith(("http://", "https://")):
            raise RefusalError(
                400,
                "media_url_not_allowed",
                "Send media as data:TYPE;base64,DATA. File URLs and paths are never opened.",
                "messages",
            )
        try:
            return await asyncio.wait_for(self._fetch(httpx.URL(url)), _FETCH_TIMEOUT_S)
        except asyncio.TimeoutError:
            raise invalid(f"A media URL took over {_FETCH_TIMEOUT_S} s to fetch.") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise invalid(f"A media URL cannot be fetched: {error or 'no answer'}.") from None

    async def _fetch(self, url: httpx.URL) -> tuple[bytes, str]:
        for _ in range(_MAX_REDIRECTS + 1):
            self._check(url)
            async with (
                httpx.AsyncClient(trust_env=not is_loopback(url.host), timeout=None) as client,
                client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
            ):
                if response.next_request:
                    url = response.next_request.url
                    continue
                if not response.is_success:
                    raise invalid(f"{url.host} answered {response.status_code} for a media URL.")
                pieces = []
                async for piece in response.aiter_raw():
                    self._hold(len(piece))
                    pieces.append(piece)
                claimed = response.headers.get("content-type", "")
                return b"".join(pieces), claimed.partition(";")[0].strip().lower()
        raise invalid(f"A media URL redirects more than {_MAX_REDIRECTS} times.")

    def _check(self, url: httpx.URL) -> None:
        port = url.port or (443 if url.scheme == "https" else 80)
        if url.scheme not in ("http", "https") or not is_listed(url.host, port, self._hosts):
            raise RefusalError(
                400,
                "media_url_not_allowed",
                f"This server may not fetch media from {url.host[:100]!r}, port {port}. "
                "Send a data URL, or start it with --allow-media-host HOST.",
                "messages",
            )


def _decoded(text: str) -> bytes:
    if "-" in text or "_" in text:
        text = text.replace("-", "+").replace("_", "/")
    try:
        return binascii.a2b_base64(text if text.endswith("==") else text + "==")
    except ValueError:
        raise RefusalError(
            400, "invalid_media", "A data URL is damaged: it is not valid base64.", "messages"
        ) from None
