"""What needs no ROS: the pixels of a message, the parameters, and the package."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jetson_kit import __version__
from jetson_kit.errors import InputError
from jetson_kit.media.cameras.ros_topic import frame_in
from jetson_kit.media.frames import picture_of
from tests.media import samples
from tests.testbed import REPO

# Two pixels of each. YUV is limited-range BT.601.
RED = {
    "rgb8": [255, 0, 0] * 2,
    "bgr8": [0, 0, 255] * 2,
    "bgra8": [0, 0, 255, 255] * 2,
    "yuv422": [90, 81, 240, 81],
    "yuv422_yuy2": [81, 90, 81, 240],
}


def pixels_of(encoding, rows, width, padding, big=False):
    data = b"".join(bytes(row) + b"\xaa" * padding for row in rows)
    size = {"width": width, "height": len(rows), "step": len(data) // len(rows)}
    message = SimpleNamespace(encoding=encoding, data=data, is_bigendian=big, **size)
    return np.asarray(picture_of(frame_in(message, "/image")), int)


@given(st.sampled_from(list(RED)), st.integers(4, 40), st.integers(0, 7))
def test_colours_survive_any_padding(encoding, pairs, padding):
    pixels = pixels_of(encoding, [RED[encoding] * pairs] * 6, 2 * pairs, padding)
    assert pixels.shape == (6, 2 * pairs, 3) and abs(pixels - (255, 0, 0)).max() < 6


@pytest.mark.parametrize(
    ("encoding", "number", "dark", "bright"),
    [
        ("mono8", "u1", 0, 255),
        ("mono16", "<u2", 7000, 7400),
        ("16UC1", ">u2", 500, 3000),
        ("32FC1", "<f4", 0.5, 6.0),
    ],
)
def test_grey_thermal_and_depth_keep_their_contrast(encoding, number, dark, bright):
    values = np.array([[dark] * 16 + [bright] * 16] * 8, number)
    if encoding == "32FC1":
        values[0, :2] = np.nan, np.inf
    pixels = pixels_of(encoding, [row.tobytes() for row in values], 32, 3, number[0] == ">")
    assert pixels[4, 4].max() < 10 and pixels[4, 28].min() > 245


@pytest.mark.parametrize(("encoding", "colour"), [("nv12", [90, 240]), ("nv21", [240, 90])])
@pytest.mark.parametrize(("step", "stated"), [(20, 20), (32, 32), (20, 30)])
def test_two_plane_pictures_keep_their_colours(encoding, colour, step, stated):
    rows = [[81] * 20] * 8 + [colour * 10] * 4
    data = b"".join(bytes(row).ljust(step, b"\xaa") for row in rows)
    message = SimpleNamespace(encoding=encoding, data=data, width=20, height=8, step=stated)
    pixels = np.asarray(picture_of(frame_in(message, "/image")), int)
    assert pixels.shape == (8, 20, 3) and abs(pixels - (255, 0, 0)).max() < 6
    message.data = data[: 8 * 20]
    with pytest.raises(InputError, match="does not agree"):
        frame_in(message, "/image")


def test_compressed_depth_has_its_settings_before_its_png():
    depth = Image.fromarray(np.array([[500] * 16 + [3000] * 16] * 8, np.uint16))
    data = bytes(12) + samples.encoded(depth, "PNG")
    frame = frame_in(SimpleNamespace(format="16UC1; compressedDepth png", data=data), "/depth")
    assert picture_of(frame).getextrema()[0] == (0, 255)


def test_a_message_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match="encoding bayer_rggb8"):
        pixels_of("bayer_rggb8", [[0] * 8] * 8, 8, 0)
    with pytest.raises(InputError, match="does not agree"):
        pixels_of("rgb8", [[0] * 8] * 8, 8, 0)


@pytest.mark.parametrize("command", [["ros"], ["watch", "ros://image", "--alert", "Red?"]])
def test_without_ros_it_says_what_to_source(kit, command):
    kit.env.pop("ROS_DISTRO", None)
    kit.env.pop("PYTHONPATH", None)
    done = kit.run(*command, "--url", "127.0.0.1:1")
    assert done.returncode == 4 and "source /opt/ros/" in done.stderr


def test_the_launch_file_starts_the_command(monkeypatch):
    """With stand-ins for launch and launch_ros, which no index has."""

    def keep(*arguments, **options):
        return SimpleNamespace(given=arguments, **options)

    actions = SimpleNamespace(DeclareLaunchArgument=keep, OpaqueFunction=keep, Node=keep)
    monkeypatch.setitem(sys.modules, "launch", SimpleNamespace(LaunchDescription=list))
    for name in ("launch.actions", "launch_ros", "launch_ros.actions"):
        monkeypatch.setitem(sys.modules, name, actions)
    package, names = REPO / "ros/jetson_cosmos_ros", {}
    exec((package / "launch/rules.launch.py").read_text(), names)
    *declared, opaque = names["generate_launch_description"]()
    given = {each.given[0]: each.default_value for each in declared} | {"alert": "-Is it $red?"}
    (node,) = opaque.function(SimpleNamespace(launch_configurations=given))
    assert (node.executable, node.arguments) == ("jetson-cosmos", ["ros", "--alert=-Is it $red?"])
    assert ElementTree.parse(package / "package.xml").findtext("version") == __version__
