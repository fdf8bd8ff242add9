"""RTSP and RTMP cameras."""

import socket
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from jetson_kit.media.cameras import nvdec
from jetson_kit.media.cameras.base import SILENCE_S, Frames
from jetson_kit.media.cameras.ffmpeg import (
    QUICK_START,
    Connection,
    read_connection,
    software_frames,
)
from jetson_kit.media.cameras.network import NetworkCamera, untrusted, with_outcome

if TYPE_CHECKING:
    from av.container import InputContainer
    from PIL.Image import Image

_TLS_PORTS = {"rtsps": 322, "rtmps": 443}
# A key frame comes as a burst of packets, and what does not fit is lost.
_UDP_BUFFER_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True)
class StreamCamera(NetworkCamera):
    hardware_faults: list[str] = field(default_factory=list, compare=False, repr=False)
    """Why NVIDIA's decoder failed on this camera. From then on the CPU decodes it."""

    udp_addresses: set[str] = field(default_factory=set, compare=False, repr=False)
    """Those that gave pictures only over UDP."""

    known_options: ClassVar[dict[str, tuple[str, ...]]] = {
        "rtsp": ("udp", "software", "hardware"),
        "rtsps": ("insecure", "software", "hardware"),
        "rtmp": ("software", "hardware"),
        "rtmps": ("insecure", "software", "hardware"),
    }

    def frames(self) -> Frames:
        return self._frames(hardware="software" not in self.options and nvdec.is_installed())

    def grab(self) -> "Image":
        from jetson_kit.media.frames import still_of

        # One frame is not worth starting the hardware decoder for.
        with closing(self._frames(hardware=False)) as frames:
            return still_of(next(frames))

    def _frames(self, hardware: bool) -> Frames:
        if cause := self._certificate_fault():
            raise self.failure(cause)
        yield from self.read_any(partial(self._read, hardware=hardware))

    def _read(self, url: str, hardware: bool) -> Connection:
        udp = "udp" in self.options or url in self.udp_addresses
        has_worked, cause = yield from with_outcome(self._decode(url, hardware, udp), lambda: None)
        # Some cameras accept a request for TCP and then name UDP, which FFmpeg calls invalid.
        if has_worked or udp or self.parts.scheme != "rtsp" or "Invalid data" not in cause:
            return cause
        over_udp = self._decode(url, hardware, udp=True)
        has_worked, cause = yield from with_outcome(over_udp, lambda: self.udp_addresses.add(url))
        is_blocked = not has_worked and ("nothing came" in cause or "ended" in cause)
        return "it offers only UDP, and no packet of that arrives" if is_blocked else cause

    def _decode(self, url: str, hardware: bool, udp: bool) -> Connection:
        connect = partial(self._open, url, udp)
        if hardware and not self.hardware_faults:
            try:
                return (yield from read_connection(connect, self._by_best_decoder))
            except nvdec.DecoderError as error:
                self.hardware_faults.append(str(error))
        on_the_cpu = partial(software_frames, reception=self.reception)
        return (yield from read_connection(connect, on_the_cpu))

    def _by_best_decoder(self, container: "InputContainer") -> Frames:
        codec = container.streams.video[0].codec_context
        if "hardware" in self.options or nvdec.is_default(codec.width * codec.height):
            return nvdec.decoded_frames(container, self.reception)
        return software_frames(container, reception=self.reception)

    def _open(self, url: str, udp: bool) -> "InputContainer":
        from jetson_kit.media.video import open_input

        options, timeout = {**QUICK_START, **self._tls_options()}, str(int(SILENCE_S * 1e6))
        if url.startswith("rtmp"):
            # For RTMP, FFmpeg's `timeout` means to listen as a server.
            options |= {"rtmp_live": "live", "rw_timeout": timeout}
            return open_input(url, "flv", options, SILENCE_S)
        options |= {"allowed_media_types": "video", "timeout": timeout}
        if udp:
            options |= {"rtsp_transport": "udp", "buffer_size": str(_UDP_BUFFER_BYTES)}
        elif url.startswith("rtsps"):
            options |= {"rtsp_transport": "tcp"}
        else:
            options |= {"rtsp_transport": "tcp+udp", "rtsp_flags": "prefer_tcp"}
        return open_input(url, "rtsp", options, SILENCE_S)

    def _tls_options(self) -> dict[str, str]:
        """Only FFmpeg 9 verifies by default, and PyAV's build looks for Red Hat's CA file."""
        import ssl

        if self.parts.scheme not in _TLS_PORTS:
            return {}
        if "insecure" in self.options:
            return {"tls_verify": "0"}
        authorities = ssl.get_default_verify_paths().cafile
        return {"tls_verify": "1", **({"ca_file": authorities} if authorities else {})}

    def _certificate_fault(self) -> str:
        """FFmpeg calls a bad certificate "Input/output error", so it is checked here first."""
        import ssl

        parts = self.parts
        if parts.scheme in _TLS_PORTS and "insecure" not in self.options:
            host, port = parts.host.strip("[]"), parts.port or _TLS_PORTS[parts.scheme]
            with (
                suppress(OSError, UnicodeError),
                socket.create_connection((host, port), SILENCE_S) as plain,
            ):
                context = ssl.create_default_context()
                # Python 3.13 is stricter than FFmpeg about the form of a certificate.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                try:
                    context.wrap_socket(plain, server_hostname=host).close()
                except ssl.SSLCertVerificationError as error:
                    return untrusted(error.verify_message)
        return ""
