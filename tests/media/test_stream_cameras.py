"""RTSP and RTMP cameras, against a real server."""

import base64
import hashlib
import json
import threading
from contextlib import closing, contextmanager, suppress
from itertools import count, islice, pairwise

import av
import pytest
import trustme

from jetson_kit.errors import InputError
from jetson_kit.media.cameras import find_camera, nvdec
from tests.media import samples
from tests.testbed import conda_program, free_port
from tests.testbed.support import program
from tests.watch.servers import Daemon

pytestmark = pytest.mark.stack

PASSWORD = "Zq9%12%40"


@contextmanager
def mediamtx(folder, transports):
    """It shows frame numbers at 10 a second. Gives the address for each scheme."""
    daemon, rtmp, rtsps, rtp = Daemon(folder), free_port(), free_port(), free_port() // 2 * 2
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "own.pem"
    )
    hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
    settings = dict.fromkeys(["hls", "webrtc", "srt", "api", "metrics"], False) | {
        "rtspAddress": f"127.0.0.1:{daemon.port}",
        "rtmpAddress": f"127.0.0.1:{rtmp}",
        "rtpAddress": f"127.0.0.1:{rtp}",
        "rtcpAddress": f"127.0.0.1:{rtp + 1}",
        "rtspTransports": transports,
        "readTimeout": "120s",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}, {"action": "read"}]}
            if "udp" in transports
            else {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
        ],
        "paths": {"yard": {}},
    }
    if "tcp" in transports:
        settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{rtsps}"}
        settings |= {"rtspServerKey": "own.pem", "rtspServerCert": "own.pem"}
    (folder / "settings.yml").write_text(json.dumps(settings))
    daemon.run(conda_program("mediamtx=1.17.1", "mediamtx"), "settings.yml")
    stop, live = threading.Event(), threading.Event()

    def publish():
        address, transport = (
            f"rtsp://127.0.0.1:{daemon.port}/yard",
            {"rtsp_transport": transports[0]},
        )
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", transport) as output:
            options = {"preset": "ultrafast", "tune": "zerolatency", "g": "3"}
            stream = output.add_stream("libx264", 10, options, width=160, height=96)
            for number in count():
                frame = av.VideoFrame.from_image(samples.numbered(number, (160, 96)))
                frame.pts = number
                output.mux(stream.encode(frame))
                live.set()
                if stop.wait(0.1):
                    return

    publisher = threading.Thread(target=publish, daemon=True)
    publisher.start()
    try:
        assert live.wait(60)
        ports = {"rtsp": daemon.port, "rtsps": rtsps, "rtmp": rtmp}
        login = "" if "udp" in transports else f"admin:{PASSWORD}@"
        yield {"ca": folder / "ca.pem"} | {
            s: f"{login}127.0.0.1:{p}/yard" for s, p in ports.items()
        }
    finally:
        stop.set()
        publisher.join(60)
        daemon.stop()


@pytest.fixture(scope="module")
def tcp(tmp_path_factory):
    with mediamtx(tmp_path_factory.mktemp("tcp"), ["tcp"]) as addresses:
        yield addresses


@pytest.fixture(scope="module")
def udp(tmp_path_factory):
    with mediamtx(tmp_path_factory.mktemp("udp"), ["udp"]) as addresses:
        yield addresses


def assert_it_counts(camera):
    with closing(camera.frames()) as frames:
        seen = [(samples.number_of(each.to_image()), each.time) for each in islice(frames, 1, 5)]
    for (number, time), (following, later) in pairwise(seen):
        assert following == number + 1 and later - time == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("start", "scheme"), [("rtsp+udp", "rtsp"), ("rtsp", "rtsp"), ("rtmp", "rtmp")]
)
def test_a_camera_without_rtsp_over_tcp_is_read(udp, start, scheme):
    assert_it_counts(find_camera(f"{start}://{udp[scheme]}"))


def test_udp_is_kept_to_when_it_is_asked_for(tcp):
    assert_it_counts(find_camera(f"rtsp://{tcp['rtsp']}"))
    with pytest.raises(InputError, match="UDP"):
        find_camera(f"rtsp+udp://{tcp['rtsp']}").grab()


def test_a_self_signed_camera_needs_the_option_or_its_certificate(tcp, monkeypatch):
    with pytest.raises(InputError, match=r"(?s)certificate is not trusted.*rtsps\+insecure://"):
        find_camera(f"rtsps://{tcp['rtsps']}").grab()
    assert_it_counts(find_camera(f"rtsps+insecure://{tcp['rtsps']}"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tcp["ca"]))
    assert find_camera(f"rtsps://{tcp['rtsps']}").grab().size == (160, 96)


def test_ffmpegs_own_connection_verifies_too(tcp, monkeypatch):
    camera = find_camera(f"rtsps://{tcp['rtsps']}")
    monkeypatch.setattr(type(camera), "_certificate_fault", lambda _: "")
    with pytest.raises(InputError):
        camera.grab()


def test_the_cpu_takes_over_from_a_hardware_decoder_that_fails(udp, monkeypatch):
    program("gst-launch-1.0")
    monkeypatch.setattr(nvdec, "is_installed", lambda: True)
    spared, camera = (
        find_camera(f"{s}://{udp['rtsp']}") for s in ("rtsp+software", "rtsp+hardware")
    )
    for each in (spared, camera, camera):
        assert_it_counts(each)
    assert not spared.hardware_faults and len(camera.hardware_faults) == 1
    assert "no element" in camera.hardware_faults[0]


def test_a_small_board_leaves_a_small_stream_to_the_cpu(udp, monkeypatch):
    monkeypatch.setattr(nvdec, "is_installed", lambda: True)
    monkeypatch.setattr(nvdec, "_SMALL_BOARD_BYTES", 2**50)
    assert_it_counts(camera := find_camera(f"rtsp://{udp['rtsp']}"))
    assert not camera.hardware_faults


@pytest.mark.peers
@pytest.mark.parametrize("scheme", ["rtsp", "rtmp"])
def test_frames_keep_their_times_through_a_gstreamer_decoder(udp, monkeypatch, scheme):
    monkeypatch.setattr(nvdec, "is_installed", lambda: True)
    monkeypatch.setattr(nvdec, "DECODER", "openh264dec ! videoconvert")
    camera = find_camera(f"{scheme}+hardware://{udp[scheme]}")
    assert_it_counts(camera)
    assert not camera.hardware_faults
