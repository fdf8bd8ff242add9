"""Multipart replies that carry video in place of JPEG pictures."""

import re
from collections.abc import Iterable, Iterator

from jetson_kit.units import KIB, MIB

_HEADERS_END = re.compile(rb"\S\r?\n\r?\n")
_TYPE = re.compile(rb"content-type: *([\w/.+-]{1,40})", re.IGNORECASE)
_START_CODE = re.compile(rb"\0{2,3}\x01(.)(.)", re.DOTALL)
_LARGEST_PART = 32 * MIB


def has_first_part(head: bytes) -> bool:
    end = _HEADERS_END.search(head)
    return len(head) >= (end.end() + 8 if end else KIB)


def codec_in(head: bytes) -> str | None:
    """FFmpeg's name for H.264 and H.265, or another video's own type. None for pictures."""
    if not (end := _HEADERS_END.search(head, 0, KIB)) or head.startswith(b"\xff\xd8", end.end()):
        return None
    said = _TYPE.search(head, 0, end.end())
    kind = said[1].decode().lower() if said else ""
    if "264" in kind:
        return "h264"
    if "265" in kind or "hevc" in kind:
        return "hevc"
    if kind.startswith("video/") and "jp" not in kind:
        return kind
    if unit := _START_CODE.match(head, end.end()):
        # H.265's header has two bytes, and the second is 1.
        return "hevc" if unit[2] == b"\x01" and not unit[1][0] & 0x81 else "h264"
    return None


def video_in(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The parts without their headers. The first line is the boundary, whatever the reply says."""
    waiting, boundary = bytearray(), b""
    for chunk in chunks:
        searched = max(1, len(waiting) - len(boundary))
        waiting += chunk
        if not boundary:
            waiting = waiting.lstrip()
            boundary = bytes(waiting[: waiting.find(b"\n") + 1])
        while (following := waiting.find(boundary, searched)) > 0:
            part, searched = bytes(waiting[:following]), 1
            del waiting[:following]
            end = _HEADERS_END.search(part)
            if end and b"audio/" not in part[: end.end()].lower():
                yield re.sub(rb"\r?\n\Z", b"", part[end.end() :])
        if len(waiting) > _LARGEST_PART:
            return
