"""Cameras that bend the rules, as public reports describe them, and pasted addresses."""

import io
import re
import socket
import socketserver
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from fractions import Fraction
from itertools import count, islice
from urllib.parse import parse_qs

import av
import pytest

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.cameras import csi, devices, find_camera, is_camera, nvdec
from jetson_kit.media.frames import picture_of, stamp_of
from jetson_kit.units import GIB
from tests.media import samples
from tests.media.test_cameras import plug_in
from tests.media.test_web_cameras import jpeg, server
from tests.testbed import wait_until

__all__ = ["server"]


def coded_frames(frames=60, gop=10, codec="h264", **options):
    """Each frame's bytes, with start codes."""
    encoder = {"h264": "libx264", "hevc": "libx265"}[codec]
    options["x264"] = {"bf": "0"} if codec == "h264" else None
    data = samples.clip(frames, (160, 96), kind=codec, codec=encoder, gop=gop, **options)
    with av.open(io.BytesIO(data), format=codec) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


class Rtsp(socketserver.StreamRequestHandler):
    """It answers every SETUP with 200 and a UDP transport, unless `takes_tcp`."""

    def handle(self):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as self.udp:
            self.port = None
            while request := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")):
                self.answer(request.decode())

    def answer(self, request):
        method, headers, body = request.split()[0], "Session: 1\r\n", ""
        if method == "DESCRIBE":
            body = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
        elif method == "SETUP" and self.server.takes_tcp:
            headers += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        elif method == "SETUP":
            found = re.search(r"client_port=(\d+)", request)
            self.port = int(found[1]) if found else 0
            self.server.setups.append("udp" if found else "tcp")
            headers += f"Transport: RTP/AVP;unicast;client_port={self.port}-{self.port + 1}\r\n"
        number = re.search(r"CSeq: (\d+)", request)[1]
        headers += f"CSeq: {number}\r\nContent-Length: {len(body)}\r\n"
        self.wfile.write(f"RTSP/1.0 200 OK\r\n{headers}\r\n{body}".encode())
        if method == "PLAY":
            threading.Thread(target=self.play, daemon=True).start()

    def play(self):
        sequence = count()
        with suppress(OSError, ValueError):
            for number, frame in enumerate(self.server.frames()):
                units = [unit for unit in re.split(b"\0{2,3}\1", frame) if unit]
                for unit in units:
                    kind = 96 | (unit is units[-1]) << 7
                    packet = (
                        struct.pack(">BBHII", 128, kind, next(sequence), 9000 * number, 1) + unit
                    )
                    if self.port:
                        self.udp.sendto(packet, ("127.0.0.1", self.port))
                    else:
                        self.wfile.write(b"$\0" + struct.pack(">H", len(packet)) + packet)
                time.sleep(0.002)


@pytest.fixture
def rtsp():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Rtsp) as camera:
        camera.daemon_threads, camera.takes_tcp, camera.setups = True, True, []
        camera.url = f"rtsp://127.0.0.1:{camera.server_address[1]}/live"
        threading.Thread(target=camera.serve_forever, args=[0.01], daemon=True).start()
        yield camera
        camera.shutdown()


def endless(frames):
    while True:
        yield from frames


def test_a_camera_that_answers_tcp_with_udp_is_read_over_udp(rtsp):
    rtsp.takes_tcp, rtsp.frames = False, lambda: endless(coded_frames())
    camera = find_camera(rtsp.url)
    assert camera.grab().size == camera.grab().size == (160, 96)
    assert rtsp.setups == ["tcp", "udp", "udp"]


def test_a_key_frame_that_is_far_off_is_named_and_awaited(rtsp):
    (key, *others), is_due = coded_frames(gop=60), threading.Event()

    def frames():
        for number, frame in enumerate(endless(others)):
            # 40 s at 25 frames a second.
            if is_due.is_set() and number > 1000:
                break
            yield frame
        yield from endless([key, *others])

    rtsp.frames, camera = frames, find_camera(rtsp.url)
    with ThreadPoolExecutor() as pool:
        grabbed = pool.submit(camera.grab)
        try:
            assert "key frame" in wait_until(lambda: camera.hold_up, 60, "the cause")
        finally:
            is_due.set()
        assert samples.number_of(grabbed.result(60)) == 0
    assert camera.hold_up is None


def test_a_live_cameras_flagged_pixels_are_square(rtsp):
    rtsp.frames = lambda: endless(coded_frames(sar=Fraction(2)))
    camera = find_camera(rtsp.url)
    assert camera.grab().size == (320, 96)
    with closing(camera.frames()) as frames:
        first, second = islice(frames, 2, 4)
    assert picture_of(first).size == (320, 96)
    assert stamp_of(second) - stamp_of(first) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("codec", "kind"), [("h264", "video/h264"), ("h264", "image/jpeg"), ("hevc", "text/plain")]
)
def test_video_in_a_multipart_reply_is_read(server, codec, kind):
    parts = [
        f"--x\r\nContent-Type: {kind}\r\nContent-Length: {len(each)}\r\n\r\n".encode()
        + each
        + b"\r\n"
        for each in coded_frames(40, codec=codec)
    ]
    stream = b"--x\r\nContent-Type: audio/basic\r\n\r\n\0\0\1\x65noise\r\n".join(parts)
    chunks = [stream[at : at + 301] for at in range(0, len(stream), 301)]
    server.reply = lambda: ("multipart/x-mixed-replace; boundary=x", chunks)
    with closing(find_camera(f"http://{server.address}").frames()) as frames:
        seen = [
            (samples.number_of(picture_of(each)), stamp_of(each)) for each in islice(frames, 12)
        ]
    assert seen == [(number, None) for number in range(12)]


def test_other_video_in_a_multipart_reply_is_named(server):
    part = b"--x\r\nContent-Type: video/mpeg4\r\n\r\n" + bytes(100)
    server.reply = lambda: ("multipart/x-mixed-replace; boundary=x", [part])
    with pytest.raises(InputError, match="holds video/mpeg4"):
        find_camera(f"http://{server.address}").grab()


@pytest.mark.parametrize("decodes", [False, True])
@pytest.mark.parametrize("password", ["Zq9@!$*", "Zq9^|{<", "Zq9+%41", "Zq9#/?"])
def test_a_password_in_a_query_arrives_as_the_camera_wants_it(
    server, monkeypatch, password, decodes
):
    def reply():
        query = server.paths[-1].partition("?")[2]
        given = parse_qs(query)["password"][0] if decodes else query.partition("password=")[2]
        if given == password:
            return "image/jpeg", [jpeg(7)]
        return "text/html", [b'[{"cmd": "Snap", "code": 1, "error": {"detail": "login failed"}}]']

    server.reply, address = reply, f"http://{server.address}?user=admin&password="
    monkeypatch.setenv("SECRET", password)
    for typed in ["${SECRET}"] if decodes else ["${SECRET}", password]:
        camera = find_camera(address + typed)
        assert samples.number_of(camera.grab()) == 7 and "Zq9" not in repr(camera)
        asked = len(server.paths)
        camera.grab()
        assert len(server.paths) == asked + 1
    monkeypatch.setenv("SECRET", "wrong!")
    with pytest.raises(InputError, match="user name and password"):
        find_camera(address + "${SECRET}").grab()


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("rtspx://192.0.2.1:7441/Zq9", ["rtsps+insecure://"]),
        ("ffmpeg:rtsp://a:Zq9@cam/live#video=copy", ["prefix ffmpeg:", "#video="]),
        ("ffmpeg:yard#audio=opus", ["rtsp://HOST:8554/NAME"]),
        ("rtsp://a:{FRIGATE_RTSP_PASSWORD}@cam/Zq9", ["${FRIGATE_RTSP_PASSWORD}"]),
        ("rtsp://a:Zq9@cam/live#backchannel=0", ["#backchannel="]),
        ("- path: rtsp://a:Zq9@cam/live", ["YAML"]),
        ("tapo://Zq9@cam", ["tapo:", "rtsp://HOST:8554/NAME"]),
    ],
)
def test_what_is_pasted_from_frigate_or_go2rtc_gets_its_translation(typed, advice):
    assert is_camera(typed)
    with pytest.raises(UsageError) as refusal:
        find_camera(typed)
    said = str(refusal.value)
    assert all(each in said for each in advice) and "Zq9" not in said
    assert ("8554" in said) == ("8554" in advice[-1])


def test_an_8_gb_board_decodes_up_to_1080p_on_the_cpu():
    assert not nvdec.is_default(1920 * 1080, int(7.4 * GIB))
    assert nvdec.is_default(2560 * 1440, int(7.4 * GIB)) and nvdec.is_default(640 * 360, 15 * GIB)


def test_a_csi_camera_that_gives_nothing_gets_its_own_cause(monkeypatch, tmp_path):
    def nothing(*_):
        yield from ()
        return "No cameras available"

    def advice(source):
        with pytest.raises(InputError) as refusal:
            find_camera(source).grab()
        return refusal.value.next_step

    monkeypatch.setattr(csi, "pipeline_frames", nothing)
    monkeypatch.setattr(csi, "local_cameras", lambda: devices.local_cameras(tmp_path))
    assert "jetson-io.py" in advice("csi://0")
    plug_in(tmp_path, 0, "vi-output, imx219 9-0010", "tegra-capture-vi")
    assert advice("csi://1").startswith("write csi://0")
    monkeypatch.setattr(csi, "lacks_groups", lambda: True)
    assert "video,render" in advice("csi://0")
