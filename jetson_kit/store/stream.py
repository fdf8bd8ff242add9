"""One HTTP request for the rest of a file.

A thread reads it, so that hashing overlaps the network and a stalled socket never delays a stop.
It uses requests, as ngcsdk does, so that both see the same proxies and certificates.
"""

import queue
import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import requests
import urllib3

from jetson_kit.store import failures
from jetson_kit.store.child import certificate_bundle
from jetson_kit.store.listing import Listing
from jetson_kit.store.manifest import FileEntry
from jetson_kit.units import KIB, MIB

_SILENCE_S = 30.0
_POLL_S = 0.1
_CHUNKS_AHEAD = 8
_READ_BYTES = 64 * KIB
_BATCH_BYTES = MIB


def stream(
    listing: Listing, file: FileEntry, offset: int, cancel: threading.Event
) -> Generator[bytes, None, None]:
    """The file's bytes from `offset` on. It may end early, as connections do."""
    arrived: queue.Queue[bytes | Exception | None] = queue.Queue(_CHUNKS_AHEAD)
    abandoned = threading.Event()

    def hand_over(item: bytes | Exception | None) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                arrived.put(item, timeout=_POLL_S)
                return True
        return False

    def read() -> None:
        try:
            with closing(_request(listing, file, offset)) as chunks:
                if all(map(hand_over, chunks)):
                    hand_over(None)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            hand_over(failures.connection_failure(listing.service, repr(error)))
        except Exception as error:
            hand_over(error)

    threading.Thread(target=read, name="download", daemon=True).start()
    try:
        while not cancel.is_set():
            try:
                item = arrived.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            if item:
                yield item
        raise failures.DownloadCancelledError
    finally:
        abandoned.set()


def _request(listing: Listing, file: FileEntry, offset: int) -> Generator[bytes, None, None]:
    # As `auth`, this keeps ~/.netrc out, and requests drops it on a redirect to another host.
    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if listing.token:
            request.headers["Authorization"] = f"Bearer {listing.token}"
        return request

    headers = {"Accept-Encoding": "identity", "User-Agent": "jetson-cosmos"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(
        listing.urls[file.path],
        headers=headers,
        auth=sign,
        stream=True,
        timeout=_SILENCE_S,
        verify=certificate_bundle() or True,
    ) as response:
        # A server that ignores Range sends again what we have.
        known = offset - _first_byte(response, listing.service, file, offset)
        for chunk in _body(response):
            yield chunk[known:] if known else chunk
            known = max(0, known - len(chunk))


def _first_byte(response: requests.Response, service: str, file: FileEntry, offset: int) -> int:
    status, headers = response.status_code, response.headers
    if status >= 500 or status in (408, 429):
        raise failures.outage(service, status)
    if status in (400, 401, 403, 404, 410):
        raise failures.LinkRefusedError(status)
    if status == 206:
        span = re.fullmatch(rf"bytes (\d+)-\d+/({file.size}|\*)", headers.get("Content-Range", ""))
        if span and int(span[1]) <= offset:
            return int(span[1])
    if status == 200:
        is_packed = headers.get("Content-Encoding", "identity") != "identity"
        if is_packed or headers.get("Content-Length") in (None, str(file.size)):
            return 0
    raise failures.unexpected(service, f"HTTP {status} did not bring {file.path} as it was listed.")


def _body(response: requests.Response) -> Iterator[bytes]:
    """The body in batches. A plain read would lose what it holds when the connection breaks."""
    pieces: list[bytes] = []
    size, due = 0, 0.0
    try:
        while piece := response.raw.read1(_READ_BYTES, decode_content=True):
            pieces.append(piece)
            size += len(piece)
            if size >= _BATCH_BYTES or time.monotonic() > due:
                yield b"".join(pieces)
                pieces, size, due = [], 0, time.monotonic() + _POLL_S
    except (OSError, urllib3.exceptions.HTTPError):
        yield b"".join(pieces)
        raise
    yield b"".join(pieces)
