"""Each rule of recovery on real Docker. The stand-in's figures are not the planner's."""

import pytest

from tests.serve.server import Server

pytestmark = pytest.mark.stack


def outcomes(standin):
    return [start.outcome for start in standin.starts]


def column(standin, flag):
    return [start.flags[flag] for start in standin.starts]


def test_too_little_free_memory_lowers_and_shrinks(nano, standin):
    standin.figures["free_gib"] = 4.1
    said = nano.start().stderr
    assert outcomes(standin) == ["free_check", "ready"]
    first, second = column(standin, "gpu_memory_utilization")
    assert second < first
    assert f"Start 2 of 4, with utilization {first} -> {second}, context 2048 -> " in said


def test_a_failure_after_the_cache_lowers_and_keeps_the_users_context(nano, standin):
    standin.figures.update(free_gib=4.5, after_kv_gib=0.4)
    nano.start("--max-model-len", "1536", "--gpu-memory-utilization", "0.56")
    assert outcomes(standin) == ["allocate", "ready"]
    assert column(standin, "max_model_len") == [1536, 1536]


def test_no_room_for_the_cache_raises_and_the_next_start_remembers(nano, kit, standin):
    standin.figures["overhead_gib"] = 1.4
    nano.start()
    kit.json("stop")
    assert kit.json("plan", *nano.choices)["proven"]
    nano.start()
    assert outcomes(standin) == ["kv_cache", "ready", "ready"]
    first, second, third = column(standin, "gpu_memory_utilization")
    assert first < second == third
    assert column(standin, "max_model_len") == [2048] * 3

    kit.json("stop")
    (learned,) = (kit.home / "state/plans").iterdir()
    learned.write_text('{"version": 1, "sizes": {"max_')
    assert "set aside" in nano.start().stderr
    assert outcomes(standin)[3:] == ["kv_cache", "ready"]


def test_no_room_for_the_cache_shrinks_under_the_users_ceiling(nano, standin):
    standin.figures["overhead_gib"] = 1.1
    nano.start("--gpu-memory-utilization", "0.57")
    assert outcomes(standin) == ["kv_cache", "ready"]
    assert column(standin, "gpu_memory_utilization") == [0.57, 0.57]


def test_a_failure_while_profiling_cuts_pixels_and_video(nano, standin):
    standin.figures["vision_kib_per_token"] = 12_000
    standin.per_start = [{}, {"vision_kib_per_token": 2_000}]
    nano.start()
    assert outcomes(standin) == ["profile", "ready"]
    assert standin.starts[1].image_config["size"]["longest_edge"] == 65_536
    assert nano.http.get("/v1/models").json()["data"][0]["limits"]["max_video_pixels"] == 0


@pytest.mark.parametrize("exit_code", [1, 137])
def test_a_kernel_kill_counts_as_memory_at_the_step_reached(nano, standin, exit_code):
    standin.per_start = [{"killed_at": "allocate", "kill_exit_code": exit_code}]
    nano.start()
    assert outcomes(standin) == ["killed:allocate", "ready"]
    first, second = column(standin, "gpu_memory_utilization")
    assert second < first


def test_a_race_is_retried_unchanged(nano, standin):
    standin.figures["race_starts"] = 1
    nano.start()
    assert outcomes(standin) == ["race", "ready"]
    assert len(set(column(standin, "gpu_memory_utilization"))) == 1


def test_an_image_of_the_users_is_not_replaced_and_one_report_is_left(nano, kit, standin):
    standin.figures["log"] = "CUDA error: no kernel image is available for execution on the device"
    done = nano.detach("--allow-engine-fallback", "--", "--ssl-password=hunter22")
    assert (done.returncode, len(standin.starts)) == (8, 1)
    assert "no kernel image" in done.stderr
    report = kit.home / "state/report.json"
    assert str(report) in done.stderr
    assert "no kernel image" in report.read_text()
    assert "hunter22" not in report.read_text()


def test_a_wrong_first_image_ends_in_a_serving_second_one(nano, kit, standin):
    wrong = standin.image_with(log="CUDA error: no kernel image is available for execution")
    (kit.home / "profiles").mkdir(parents=True)
    (kit.home / "profiles/own.toml").write_text(
        f'[images.orin-r36]\ntag = "{wrong}"\n[images.orin-r36-tutorial]\ntag = "{standin.image}"\n'
    )
    server = Server(kit, *nano.choices[2:])
    said = server.start("--offline").stderr
    assert (
        f"built for another GPU or processor. Trying the next suitable image, {standin.image}"
        in said
    )
    assert server.names()
    kit.json("stop")
    assert kit.json("plan", *server.choices)["image"] == standin.image
    server.start("--offline")
    assert outcomes(standin) == ["log", "ready", "ready"]


def test_a_hopeless_case_stops_within_two_starts(nano, kit, standin, docker_client):
    standin.figures["weights_gib"] = 7
    done = nano.detach()
    assert (done.returncode, outcomes(standin)) == (7, ["load", "load"])
    assert column(standin, "max_model_len") == [2048, 512]
    assert kit.json("diagnose")["memory"]
    assert kit.containers(docker_client) == []
