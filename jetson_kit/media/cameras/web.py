"""HTTP cameras. The reply says which kind it is: MJPEG, a snapshot, or a stream such as FLV."""

import os
import re
import string
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote, unquote

from jetson_kit.errors import InputError
from jetson_kit.media.aspect import flagged_aspect
from jetson_kit.media.cameras import multipart
from jetson_kit.media.cameras.base import SILENCE_S, Frames, Reception
from jetson_kit.media.cameras.ffmpeg import (
    QUICK_START,
    Connection,
    read_connection,
    software_frames,
)
from jetson_kit.media.cameras.network import NetworkCamera, untrusted
from jetson_kit.units import MIB

if TYPE_CHECKING:
    import httpx

SNAPSHOT_EVERY_S = 1.0

# Frames that come sooner are not decoded, so no delay builds up.
_MJPEG_EVERY_S = 0.09
_MAX_PICTURE_BYTES = 32 * MIB
_SNAPSHOT_PIXELS = 3840 * 2160
_STREAM_FORMATS = "flv,live_flv,mpegts,matroska,mov,h264,hevc"
_HEAD_BYTES = 16
# Reolink says so with status 200.
_REFUSAL = re.compile(rb"login failed|please login|password wrong|invalid user", re.IGNORECASE)
_JPEG_START, _JPEG_END, _JPEG_SCAN = b"\xff\xd8\xff", b"\xff\xd9", 0xDA


class WebCamera(NetworkCamera):
    known_options: ClassVar[dict[str, tuple[str, ...]]] = {"http": (), "https": ("insecure",)}

    def frames(self) -> Frames:
        return self.read_any(self._connection)

    def _connection(self, url: str) -> Connection:
        import ssl

        import httpx

        parts = self.parts
        login = url.partition("://")[2].partition("@")[0] if parts.login else None
        rest = url.removeprefix(parts.origin.replace("://", f"://{login}@" if login else "://"))
        address = parts.origin + rest.replace("#", "%23")

        def send_as_typed(request: httpx.Request) -> None:
            """httpx would escape signs that a password holds. A redirect has its own target."""
            request.extensions = {k: v for k, v in request.extensions.items() if k != "target"}
            if request.url == httpx.URL(address):
                target = quote(os.fsencode(rest), safe=string.punctuation)
                request.extensions["target"] = f"/{target.removeprefix('/')}".encode()

        try:
            # A camera is on the local network, so no proxy applies.
            with httpx.Client(
                verify=False if "insecure" in self.options else ssl.create_default_context(),
                trust_env=False,
                timeout=SILENCE_S,
                follow_redirects=True,
                headers={"Cache-Control": "no-cache"},
                # Digest signs the target as httpx writes it.
                event_hooks={"request": [] if login else [send_as_typed]},
            ) as web:
                return (yield from _poll(web, address, login, self.reception))
        except httpx.TimeoutException:
            return f"nothing came for {SILENCE_S:.0f} s"
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return _cause(error)


def _cause(error: BaseException) -> str:
    """Without the error's own text, which may hold the address."""
    import ssl

    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLCertVerificationError):
            return untrusted(inner.verify_message)
        if isinstance(inner, OSError) and inner.strerror:
            return inner.strerror
        inner = inner.__cause__ or inner.__context__
    return f"the connection broke ({type(error).__name__})"


def _poll(web: "httpx.Client", url: str, login: str | None, reception: Reception) -> Connection:
    import httpx

    from jetson_kit.media.frames import frame_of
    from jetson_kit.media.pictures import open_picture

    while True:
        asked_at = time.monotonic()
        with web.stream("GET", url) as reply:
            if reply.status_code == 401 and login and web.auth is None:
                # Basic shows the password to the network, so Digest comes first.
                digest = "digest" in reply.headers.get("WWW-Authenticate", "").lower()
                user, _, password = map(unquote, login.partition(":"))
                web.auth = (httpx.DigestAuth if digest else httpx.BasicAuth)(user, password)
                continue
            if not reply.is_success:
                status = reply.status_code
                return f"it answered {status} {httpx.codes.get_reason_phrase(status)}"
            kind = reply.headers.get("Content-Type", "").lower()
            is_multipart = kind.startswith("multipart/")
            body = _Body(reply.iter_bytes(), multipart.has_first_part if is_multipart else None)
            if kind.startswith("multipart/") and (codec := multipart.codec_in(body.head)):
                return (yield from _multipart_video(body, codec, reception))
            if kind.startswith("multipart/") or "jpeg" in kind.partition("video/")[2]:
                return (yield from _mjpeg(body))
            if not (kind.startswith("image/") or body.head.startswith((_JPEG_START, b"\x89PNG"))):
                return (
                    yield from _stream(body, kind, "Content-Length" in reply.headers, reception)
                )
            data = bytearray()
            for chunk in body:
                data += chunk
                if len(data) > _MAX_PICTURE_BYTES or time.monotonic() > asked_at + 3 * SILENCE_S:
                    return "its picture is over 32 MiB, or does not end"
        try:
            picture = open_picture(bytes(data), _SNAPSHOT_PIXELS)
        except InputError as error:
            return error.message.replace("The picture", "its picture").rstrip(".")
        yield frame_of(picture.image, picture.changes)
        time.sleep(max(0, asked_at + SNAPSHOT_EVERY_S - time.monotonic()))


def _multipart_video(body: "_Body", codec: str, reception: Reception) -> Connection:
    if codec not in ("h264", "hevc"):
        return f"its stream holds {codec}; set it to MJPEG or H.264, or use its RTSP address"
    return (yield from _demuxed(_Body(multipart.video_in(body)), codec, reception))


def _stream(body: "_Body", kind: str, has_length: bool, reception: Reception) -> Connection:
    if body.head.startswith(b"#EXTM3U"):
        return "it gives an HLS playlist, which is not read; use the camera's RTSP address"
    if "html" in kind or "json" in kind or body.head.lstrip().startswith((b"<", b"{", b"[")):
        if _REFUSAL.search(body.head):
            return "it refuses the login"
        return "it gives a web page or a message, not a picture or a stream"
    if has_length and body.head[4:8] == b"ftyp":
        return "it gives a video file, not a live stream; download it, and give its path"
    return (yield from _demuxed(body, None, reception))


def _demuxed(body: "_Body", form: str | None, reception: Reception) -> Connection:
    from jetson_kit.media.video import MAX_FRAME_PIXELS, open_input

    options = {
        **QUICK_START,
        "format_whitelist": _STREAM_FORMATS,
        "protocol_whitelist": "none",
        "max_pixels": str(MAX_FRAME_PIXELS),
    }
    cause = yield from read_connection(
        lambda: open_input(body, form, options), partial(software_frames, reception=reception)
    )
    if body.error:
        raise body.error
    return cause


def _mjpeg(body: "_Body") -> Connection:
    import av

    from jetson_kit.media.frames import squared
    from jetson_kit.media.video import MAX_FRAME_PIXELS

    decoder: Any = av.CodecContext.create("mjpeg", "r")
    decoder.options, decoder.thread_count = {"max_pixels": str(MAX_FRAME_PIXELS)}, 1
    waiting, shown_at = bytearray(), time.monotonic() - _MJPEG_EVERY_S
    for chunk in body:
        waiting += chunk
        jpegs = list(iter(lambda: take_jpeg(waiting), None))  # noqa: B023
        if jpegs and time.monotonic() >= shown_at + _MJPEG_EVERY_S:
            try:
                frames = decoder.decode(av.Packet(jpegs[-1]))
            except av.error.FFmpegError:
                frames = []
            for frame in frames:
                frame.pts = None
                yield squared(frame, flagged_aspect(decoder.sample_aspect_ratio))
                shown_at = time.monotonic()
        if len(waiting) > _MAX_PICTURE_BYTES or time.monotonic() > shown_at + 3 * SILENCE_S:
            return "its stream holds no JPEG pictures"
    return "the stream ended"


def take_jpeg(waiting: bytearray) -> bytes | None:
    """Cut the first whole JPEG out. Cameras get boundaries and lengths wrong: neither is read."""
    start = waiting.find(_JPEG_START)
    del waiting[: start if start >= 0 else -2]
    at = 2
    # Step over the headers, which may hold a thumbnail with an end mark of its own.
    while start >= 0 and at + 4 <= len(waiting) and waiting[at] == 0xFF:
        if waiting[at + 1] == _JPEG_SCAN:
            break
        at += 1 if waiting[at + 1] == 0xFF else 2 + int.from_bytes(waiting[at + 2 : at + 4], "big")
    if start < 0 or (end := waiting.find(_JPEG_END, at)) < 0:
        return None
    jpeg = bytes(waiting[: end + 2])
    del waiting[: end + 2]
    return jpeg


class _Body:
    """A reply's bytes, as chunks or as a file for FFmpeg."""

    def __init__(
        self, chunks: Iterator[bytes], is_enough: Callable[[bytes], bool] | None = None
    ) -> None:
        self.head = b""
        is_enough = is_enough or (lambda head: len(head) >= _HEAD_BYTES)
        while not is_enough(self.head) and (chunk := next(chunks, None)) is not None:
            self.head += chunk
        self.error: Exception | None = None
        self._chunks, self._rest = chain([self.head], chunks), b""

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def read(self, size: int) -> bytes:
        try:
            self._rest = self._rest or next(filter(None, self._chunks), b"")
        except Exception as error:
            # It cannot pass through FFmpeg.
            self.error = error
        part, self._rest = self._rest[:size], self._rest[size:]
        return part
