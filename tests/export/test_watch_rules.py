"""`export compose --watch` and `export kubernetes --watch`, as files."""

import pytest
import tomlkit
import trustme
import yaml

from jetson_kit.deploy.watch_rules import portable_rules
from jetson_kit.errors import UsageError
from tests.export.site import RULES

SITE = RULES.format(camera="192.0.2.1", receiver="192.0.2.2")
FLAGS = ("--profile", "super-nano", "--watch", "site.toml")


def portable(folder, **tables):
    usual = {"camera": [{"source": "rtsp://cam/live"}], "rule": [{"name": "a", "alert": "Red?"}]}
    (folder / "site.toml").write_text(tomlkit.dumps(usual | tables))
    return portable_rules(folder / "site.toml")


def table_of(kind, address):
    tables = {"camera": [{"source": address}], "notify": {"urls": [address]}}
    return {kind: tables.get(kind, {"url": address})}


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        ("camera", "rtsp://admin:Zq9@cam/live"),
        ("camera", "rtsp://admin:Z/q@Zq9@${HOST}/live"),
        ("camera", "http://cam/snap.cgi?user=admin&pwd=Zq9"),
        ("camera", "rtsp://cam/user=admin_password=Zq9_channel=1.sdp"),
        ("camera", "rtsps://192.0.2.1:7441/Zq9"),
        ("camera", "rtmp://nvr/live/Zq9"),
        ("camera", "gst:rtspsrc location=rtsp://cam/live user-pw=Zq9"),
        ("camera", "gst:rfbsrc host=desk password=Zq9 ! videoconvert"),
        ("mqtt", "kit:Zq9@broker"),
        ("webhook", "http://home:8123/api/webhook/Zq9"),
        ("webhook", "https://hooks.test/services/T1/B2/Zq9xT4mWp2"),
        ("webhook", "https://hooks.test?id=Zq9xT4mWp2"),
        ("notify", "ntfy://Zq9"),
        ("notify", "tgram://123456789:Zq9xT4mWp2/${CHAT}"),
        ("notify", "mailtos://me:Zq9@mail.test?to=${GUARD}"),
    ],
)
def test_a_typed_secret_becomes_a_variable(tmp_path, kind, address):
    rules = portable(tmp_path, **table_of(kind, address))
    (variable,) = rules.variables
    assert "Zq9" not in str([rules.files, rules.warnings]) and variable in rules.warnings[0]


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        ("camera", "rtsp://admin:${PASSWORD}@${HOST}:554/Streaming/Channels/101"),
        ("camera", "http://cam/snap.cgi?user=admin&pwd=${PASSWORD}"),
        ("camera", "rtmp://nvr/live/${KEY}"),
        ("camera", "/dev/v4l/by-id/usb-046d_HD_Pro_Webcam_C920_8A3B21F0-video-index0"),
        ("mqtt", "mqtt://kit:${PASSWORD}@broker:1883"),
        ("camera", "ros:///zed/left/image_rect_color_downsampled"),
        ("mqtt", "broker:1883"),
        ("webhook", "https://alarms.test:8443/alerts?site=${SITE}"),
        ("notify", "${PHONE}"),
        ("notify", "tgram://${BOT}/${CHAT}"),
    ],
)
def test_an_address_without_a_secret_stays(tmp_path, kind, address):
    rules = portable(tmp_path, **table_of(kind, address))
    assert address in rules.files["watch.toml"] and not rules.warnings


def test_a_camera_keeps_its_name_when_its_source_becomes_a_variable(tmp_path):
    cameras = [{"source": f"rtmp://nvr/live/{key}"} for key in ("one", "two")]
    names = [each["name"] for each in portable(tmp_path, camera=cameras).tables["camera"]]
    assert names == ["rtmp://nvr/live/***", "rtmp://nvr/live/*** (2)"]


def test_a_pipeline_with_a_secret_is_still_no_network_camera(tmp_path):
    rules = portable(tmp_path, **table_of("camera", "gst:rtspsrc location=rtsp://me:Zq9@cam/live"))
    assert list(rules.local_cameras) == [1] and "Zq9" not in str(rules.files)


def test_the_brokers_certificate_travels_but_no_private_key(tmp_path):
    authority, mqtt = trustme.CA(), {"url": "mqtts://broker", "ca_file": "ca.pem"}
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    files = portable(tmp_path, mqtt=mqtt).files
    assert "CERTIFICATE" in files[tomlkit.loads(files["watch.toml"])["mqtt"]["ca_file"]]
    authority.private_key_pem.write_to_path(tmp_path / "ca.pem", append=True)
    with pytest.raises(UsageError, match="private key"):
        portable(tmp_path, mqtt=mqtt)


def test_compose_runs_the_rules_with_a_usb_camera_and_kubernetes_refuses_one(kit):
    (kit.folder / "site.toml").write_text(SITE + '[[camera]]\nsource = "/dev/video0"\n')
    exported = kit.on_board(None).json("export", "compose", *FLAGS)
    assert "hunter2" not in str(exported) and "set WEBHOOK_TOKEN" in str(exported["warnings"])
    document = yaml.safe_load(exported["files"]["compose.yaml"])
    watch = document["services"]["watch"]
    assert (watch["devices"], list(watch["depends_on"])) == (["/dev/video0"], ["prepare"])
    assert 'name = "$${SITE}"' in document["configs"]["watch.toml"]["content"]
    refused = kit.run("export", "kubernetes", *FLAGS)
    assert refused.returncode == 3 and "Camera 2" in refused.stderr


def test_each_node_names_its_own_watch(kit):
    (kit.folder / "site.toml").write_text(SITE)
    (text,) = kit.on_board(None).json("export", "kubernetes", *FLAGS)["files"].values()
    _, daemon_set, _ = yaml.safe_load_all(text)
    *_, watch = daemon_set["spec"]["template"]["spec"]["containers"]
    sources = {each["name"]: list(each.get("valueFrom", ())) for each in watch["env"]}
    assert (sources["SITE"], sources["GATE_PASSWORD"]) == (["fieldRef"], ["secretKeyRef"])
    assert "hunter2" not in text and "--from-file=GATE_PASSWORD=" in text
