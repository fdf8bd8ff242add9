"""What only a real board would show, asserted on the launch."""

import json
import threading
from dataclasses import replace

import pytest

from jetson_kit.errors import UnsupportedError
from jetson_kit.host import checks, docker
from jetson_kit.host.home import Home
from jetson_kit.planning.budget import first_plan
from jetson_kit.planning.detect import HostFacts
from jetson_kit.planning.plan import Choices, Switches
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare import jobs, launches
from jetson_kit.prepare.image_choice import other_images
from tests.engines.test_choosing import MACHINES, ORIN_6, ORIN_7, THOR
from tests.planning.jobs import CATALOG, NANO, facts_of
from tests.testbed import fake_checkpoint

THOR_39 = facts_of(THOR, l4t="39.2.1")
JETSONS = [NANO, ORIN_6, ORIN_7, "nano-7", THOR, THOR_39]
CONTAINERD = {
    "DockerRootDir": "/var/lib/docker",
    "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]],
}


def job_on(machine, **choices):
    facts = machine if isinstance(machine, HostFacts) else MACHINES[machine]
    target = choose_target(facts, CATALOG, None)
    return jobs.make_job(Home.current(), Choices(**choices), catalog=CATALOG, target=target)


def launch_of(job, **switches):
    job = replace(job, switches=Switches(**switches))
    return launches.launch_of(Home.current(), first_plan(job, job.target.memory))


def value(launch, flag):
    return launch.flags[launch.flags.index(flag) + 1]


@pytest.mark.parametrize("machine", JETSONS)
def test_a_jetson_gets_no_kernel_that_is_compiled_at_its_start(machine):
    env = launch_of(job_on(machine)).env
    assert env["VLLM_DISABLED_KERNELS"] == "HummingFP8ScaledMMLinearKernel"
    assert env["VLLM_USE_FLASHINFER_SAMPLER"] == "0"


@pytest.mark.parametrize("machine", [*JETSONS, "1x24"])
def test_the_fp8_kv_cache_is_masked_unless_the_user_asks_for_it(machine, tmp_path):
    model = str(fake_checkpoint(tmp_path / "reason2"))
    quantization = launch_of(job_on(machine, model=model)).files["config.json"][
        "quantization_config"
    ]
    assert quantization and "kv_cache_scheme" not in quantization
    asked = job_on(machine, model=model, engine_flags=("--kv-cache-dtype", "fp8"))
    assert "config.json" not in launch_of(asked).files


@pytest.mark.parametrize(
    ("machine", "image", "through_script"),
    [
        (THOR, None, True),
        (THOR_39, "nvcr.io/nvidia/vllm:26.09-py3", True),
        ("1x24", "mirror.example/nvidia/vllm:26.01-py3", True),
        (THOR, "vllm/vllm-openai:v0.26.0", False),
        (NANO, None, False),
    ],
)
def test_only_ngcs_image_starts_through_ngcs_script(machine, image, through_script):
    command = launch_of(job_on(machine, image=image)).command
    script = ["/opt/nvidia/nvidia_entrypoint.sh"] if through_script else []
    assert command[: len(script) + 2] == [*script, "vllm", "serve"]


@pytest.mark.parametrize("machine", [*JETSONS, "1x24"])
def test_clips_go_to_the_loader_that_keeps_every_frame(machine):
    options = json.loads(value(launch_of(job_on(machine)), "--media-io-kwargs"))
    assert options == {"video": {"num_frames": -1, "video_backend": "opencv"}}


def test_switches_reach_the_launch_and_the_users_flags_win():
    switches = {"env": {"MAX_JOBS": "1"}, "flags": ("--enforce-eager", "--seed", "1")}
    launch = launch_of(job_on(THOR_39), no_fp8_kv=True, **switches)
    assert launch.env["MAX_JOBS"] == "1" and launch.flags.count("--enforce-eager") == 1
    assert value(launch, "--kv-cache-dtype") == "bfloat16"
    assert "--kv-cache-dtype" not in launch_of(job_on(THOR), no_fp8_kv=True).flags
    own = launch_of(job_on(THOR_39, engine_flags=("--no-enforce-eager",)), **switches)
    assert "--enforce-eager" not in own.flags and value(own, "--seed") == "1"


@pytest.mark.parametrize("machine", [ORIN_6, ORIN_7, THOR, THOR_39])
def test_every_board_has_a_second_image_for_the_ladder(machine):
    assert other_images(job_on(machine))


@pytest.mark.parametrize("machine", [ORIN_6, ORIN_7, THOR, THOR_39])
@pytest.mark.parametrize("flags", [(), ("--enforce-eager",), ("--no-enforce-eager",)])
def test_compiled_code_is_kept_and_eager_mode_compiles_none(machine, flags):
    launch = launch_of(job_on(machine, engine_flags=flags))
    (kept,) = launch.volumes.values()
    for cache in ("CUDA_CACHE_PATH", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        assert launch.env[cache].startswith(f"{kept}/")
    assert ("TORCHDYNAMO_DISABLE" in launch.env) == ("--enforce-eager" in launch.flags)


def test_other_images_are_offered_unless_the_user_chose_one():
    assert other_images(job_on(THOR)) == [CATALOG.images["thor-r38-lab"]]
    assert other_images(job_on(THOR, image="own:1")) == []


def test_a_number_format_that_orin_lacks_is_refused_before_a_download():
    assert job_on(THOR_39, model="cosmos3-nano-nvfp4").engine == "vllm"
    with pytest.raises(UnsupportedError, match="needs a newer GPU"):
        job_on(ORIN_7, model="cosmos3-nano-fp8")


@pytest.mark.parametrize(
    ("config", "address", "root"),
    [
        ('version = 2\nroot = "/mnt/nvme/c"', "/run/containerd/containerd.sock", "/mnt/nvme/c"),
        ('#root = "/x"\n[plugins.a]\nroot = "/y"', None, "/var/lib/containerd"),
        (None, None, "/var/lib/containerd"),
        ('root = "/x"', "/var/run/docker/containerd/containerd.sock", "/var/lib/docker"),
    ],
)
def test_the_disk_check_looks_where_containerd_keeps_layers(
    config, address, root, tmp_path, monkeypatch
):
    monkeypatch.setattr(checks, "CONTAINERD_CONFIG", tmp_path / "config.toml")
    if config:
        checks.CONTAINERD_CONFIG.write_text(config)
    info = CONTAINERD | ({"Containerd": {"Address": address}} if address else {})
    assert str(checks.image_need(info, 2).folder) == root


def test_the_pull_bar_passes_one_half_with_containerds_store(monkeypatch):
    def event(layer, status, **detail):
        return {"id": layer, "status": status, "progressDetail": detail}

    events = [event(layer, "Downloading", current=200, total=1000) for layer in "ab"]
    events += [event(layer, "Download complete", hidecounts=True) for layer in "ab"]
    for layer in "ab":
        events += [event(layer, "Extracting", current=3, units="s"), event(layer, "Pull complete")]
    monkeypatch.setattr(docker, "_pull_events", lambda *_: events)
    shown = []
    docker.pull(None, "image:1", "1", shown.append, threading.Event())
    assert [each.done for each in shown] == [100, 200, 600, 1000, 1500, 1999, 2000]


def test_only_a_model_that_writes_hermes_tool_calls_gets_that_parser():
    reason2, small = (launch_of(job_on(THOR, model=name)) for name in (None, "smolvlm-256m"))
    assert "--enable-auto-tool-choice" in reason2.flags
    assert value(reason2, "--tool-call-parser") == "hermes"
    assert not any("tool" in flag for flag in small.flags)
