"""The generation benchmark: its refusals, its arithmetic, and real runs on the stand-in."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.bench.generation.records import derived
from jetson_kit.bench.generation.suites import SUITES, TOPOLOGIES, hardware_for
from jetson_kit.bench.generation.summary import summary_of
from jetson_kit.errors import UnsupportedError
from tests.generate import parts
from tests.testbed import wait_until


def attempts(valid, failed, seconds=68.5):
    return [
        {"client_wall_seconds": seconds, "technical_valid": n < valid}
        for n in range(valid + failed)
    ]


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("suite", "names"),
    [
        ("primary", ["NVIDIA H100 80GB HBM3"] * 8),
        ("primary", ["NVIDIA H200"] * 4),
        ("primary", ["NVIDIA H200"] * 4 + ["NVIDIA B200"] * 4),
        ("b200-full", ["NVIDIA H200"] * 8),
        ("h200-single-gpu", ["NVIDIA GH200 480GB"]),
        ("h200-single-gpu", []),
        ("thor-edge", ["Jetson AGX Orin 64 GB"]),
    ],
)
def test_a_suite_refuses_the_wrong_hardware(suite, names):
    with pytest.raises(UnsupportedError):
        hardware_for(SUITES[suite], names)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--suite thor-edge --accept-licence", 3),
        ("--suite b200-full --attempts 8 --accept-licence", 2),
        ("--attempts 6 --accept-licence", 2),
        ("--topology 1x1 --accept-licence", 2),
        ("--out nano --accept-licence", 2),
        ("", 6),
    ],
)
def test_refusals_come_before_any_download(node, flags, code):
    node.home.mkdir(exist_ok=True)
    (node.home / "config.toml").write_text("[bench]\naccept_licence = true\n")
    done = node.run("bench", "generate", *flags.split())
    assert done.returncode == code, done.stderr
    assert not (node.home / "models").exists()


def test_the_published_b200_cell_comes_out_of_its_own_latency():
    suite = SUITES["primary"]
    figures = derived(suite, suite.cells[0], attempts(24, 0), 24 * 68.5)
    assert figures["valid_video_seconds_per_node_hour"] == pytest.approx(413.6, rel=0.001)


@given(st.sampled_from(list(SUITES.values())), st.integers(0, 24), st.floats(1, 1e5))
def test_only_valid_clips_earn_credit_and_one_gpu_is_never_a_node(suite, valid, window_s):
    records = {
        c: {"derived": derived(suite, c, attempts(valid, 24 - valid), window_s)}
        for c in suite.cells
    }
    summary = summary_of(suite, {}, records)
    assert ("node" in json.dumps(summary)) == (suite.gpus == 8)
    assert (summary["status"] == "succeeded") == (valid == 24)
    for cell in summary["cells"]:
        topology = TOPOLOGIES[cell["topology"]]
        assert topology.services * topology.gpus_each == suite.gpus
        credit_s = cell["valid_video_seconds_per_gpu_hour"] * suite.gpus * window_s / 3600
        assert credit_s == pytest.approx(valid * suite.clip.frames / 24)


def test_the_full_suite_compares_its_own_cells():
    suite = SUITES["b200-full"]
    records = {c: {"derived": derived(suite, c, attempts(24, 0), 100)} for c in suite.cells}
    pairs = {
        c["cell"]: (c["kind"], c["against"]) for c in summary_of(suite, {}, records)["comparisons"]
    }
    assert sum(cell.attempts for cell in suite.cells) == 240 and len(pairs) == 9
    assert pairs["T4_8x1"] == ("topology", "T1_1x8")
    assert pairs["T3C2"] == ("concurrency", "T3_4x2")
    assert (pairs["T1R"], pairs["T1C2R"]) == (("repeat", "T1_1x8"), ("repeat", "T1C2"))


@pytest.mark.peers
@pytest.mark.stack
def test_a_suite_that_is_killed_midway_resumes_to_the_same_cells(
    node, docker_host, docker_client, generators_image
):
    node.use_docker(docker_host)
    own = ["--model=nano", "--image", generators_image, "--accept-licence", "--out=run"]
    command = ["bench", "generate", "--topology=1x8,2x4", *own]
    first, second = (node.folder / "run/cells" / name for name in ("T1_1x8", "T2_2x4"))
    (node.folder / "nano/hold").touch()
    killed = node.popen(*command, "--attempts=4")
    wait_until(lambda: any(second.glob("clips/*.mp4")) or killed.poll() is not None, 180)
    killed.kill()
    killed.wait()
    (node.folder / "nano/hold").unlink()
    assert not (second / "complete.json").exists(), killed.stderr
    left = [docker_client.containers.get(each.id) for each in node.containers(docker_client)]
    gpus = [line for each in left for line in each.attrs["Config"]["Env"] if "CUDA_VIS" in line]
    assert sorted(gpus) == ["CUDA_VISIBLE_DEVICES=0,1,2,3", "CUDA_VISIBLE_DEVICES=4,5,6,7"]
    before = {file: file.read_bytes() for file in first.rglob("*.*")}

    assert node.run(*command, "--attempts=2").returncode == 2
    summary = node.json(*command, "--attempts=4", timeout=300)
    assert {file: file.read_bytes() for file in first.rglob("*.*")} == before
    assert [(c["name"], c["valid_attempts"]) for c in summary["cells"]] == [
        ("T1_1x8", 4),
        ("T2_2x4", 4),
    ]
    assert (summary["status"], summary["scope"]) == ("succeeded", "node")
    seeds = [
        (a["replica"], a["seed"]) for a in read(second / "attempts.json") if a["kind"] != "warmup"
    ]
    assert seeds == [(0, 17), (0, 23), (1, 17), (1, 23)]
    assert len(list(second.glob("clips/*"))) == 4 and not node.containers(docker_client)
    stored = "".join(file.read_text() for file in node.folder.glob("run/**/*.json"))
    assert "A bar moves" not in stored and "licen" not in stored

    (first / "cell.json").write_text((first / "cell.json").read_text().replace("17", "18"))
    assert node.run(*command, "--attempts=4").returncode == 10


@pytest.mark.stack
def test_an_invalid_clip_earns_nothing_and_fails_the_command(node, docker_host, generators_image):
    parts.fake_generator(node.folder / "unlucky", prompt="An unlucky bar.")
    own = ["--model=unlucky", "--image", generators_image, "--accept-licence", "--out=run"]
    done = node.use_docker(docker_host).run(
        "bench", "generate", "--suite=h200-single-gpu", "--attempts=3", *own
    )
    assert done.returncode == 9, done.stderr
    assert "2/3" in done.stdout and "not node throughput" in done.stdout
    cell = node.folder / "run/cells/H200_TP1_1GPU"
    reasons = [attempt["failure_reason"] for attempt in read(cell / "attempts.json")]
    assert reasons == [None, None, "video_invalid:frozen", None]
    assert read(cell / "derived.json")["credited_valid_video_seconds"] == 2 * 7.875
    assert read(node.folder / "run/benchmark.json")["status"] == "completed_with_invalid_attempts"


@pytest.mark.stack
def test_thors_suite_measures_one_edge_service_at_480p(kit, docker_host, generators_image):
    edge = parts.fake_generator(kit.folder / "edge", "cosmos3_edge")
    own = ["--model", edge, "--image", generators_image, "--accept-licence", "--attempts=1"]
    summary = (
        kit.on_board("thor-r38")
        .use_docker(docker_host)
        .json("bench", "generate", "--suite=thor-edge", *own)
    )
    assert (summary["contract"]["workload"]["size"], summary["scope"]) == ("832x480", "single_gpu")
    assert summary["cells"][0]["valid_attempts"] == 1
