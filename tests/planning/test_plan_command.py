import json
import shlex

import pytest

from tests.planning.jobs import NANO
from tests.testbed import fake_checkpoint

ORIN_IMAGE = "ghcr.io/nvidia-ai-iot/vllm:0.14.0-r36.4-tegra-aarch64-cu126-22.04"


def flag(plan, name):
    command = plan["command"]
    assert command.count(name) == 1
    return command[command.index(name) + 1]


def mounted(plan):
    """What the container sees, by the last part of each mount's target."""
    words = plan["docker_run"]
    binds = [words[i + 1].split(":") for i, word in enumerate(words) if word == "-v"]
    return {target.rpartition("/")[2]: source for source, target, *mode in binds if mode == ["ro"]}


def seen(plan, name):
    with open(mounted(plan)[name]) as file:
        return json.load(file)


@pytest.mark.parametrize(
    ("board", "image", "masked"),
    [
        (NANO, ORIN_IMAGE, True),
        ("agx-orin-64-r39", "vllm/vllm-openai:v0.26.0", True),
        ("thor-r38", "nvcr.io/nvidia/vllm:26.01-py3", True),
    ],
)
def test_each_board_gets_its_image_caps_and_environment(kit, tmp_path, board, image, masked):
    model = fake_checkpoint(tmp_path / "model")
    before = (model / "config.json").read_text()
    plan = kit.on_board(board).json("plan", "--model", model)
    assert plan["image"] == image
    assert any("unverified" in warning for warning in plan["warnings"]) == ("r39" in board)
    hinted = {"count": 1, "num_frames": 2 if board == NANO else 6}
    video_limit = json.loads(flag(plan, "--limit-mm-per-prompt"))["video"]
    assert video_limit == (1 if "r39" in board else hinted)
    assert flag(plan, "--mm-processor-cache-gb") == "0"
    assert (
        seen(plan, "preprocessor_config.json")["size"]["longest_edge"] == plan["max_image_pixels"]
    )
    video = seen(plan, "video_preprocessor_config.json")
    assert video["size"]["longest_edge"] == plan["max_video_pixels"]
    assert ("config.json" in mounted(plan)) == masked
    if masked:
        assert "kv_cache_scheme" not in seen(plan, "config.json")["quantization_config"]
    assert "kv_cache_scheme" in before == (model / "config.json").read_text()
    for assembler in ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"):
        assert (assembler in plan["env"]) == ("thor" in board)
    memory = plan["memory"]
    parts = sum(memory[f"{part}_mib"] for part in ("weights", "runtime", "vision", "kv_cache"))
    unused = plan["gpu_memory_utilization"] * memory["total_mib"] - parts
    assert parts == pytest.approx(memory["engine_mib"], abs=3)
    assert 80 < unused < 170 if board == NANO else abs(unused) <= 3


def test_the_printed_line_survives_a_shell_and_pins_the_digest(kit, tmp_path):
    model = fake_checkpoint(tmp_path / "my 'model' $(here), v: 2")
    printed = kit.on_board(NANO).run("plan", "--model", model, "--command").stdout
    words = shlex.split(printed.replace("\\\n", ""))
    assert words == kit.json("plan", "--model", model)["docker_run"]
    assert any(word.startswith(f"{ORIN_IMAGE}@sha256:2a90817f") for word in words)


def test_a_folder_of_links_without_a_video_file_is_mounted_file_by_file(kit, tmp_path):
    blobs = fake_checkpoint(tmp_path / "blobs")
    snapshot = tmp_path / "models--nvidia--Cosmos-Reason2-2B/snapshots/abc"
    snapshot.mkdir(parents=True)
    for blob in blobs.iterdir():
        if "video" not in blob.name:
            (snapshot / blob.name).symlink_to(blob)
    plan = kit.on_board(NANO).json("plan", "--model", snapshot)
    assert plan["model"] == "cosmos-reason2-2b"
    assert mounted(plan)["model.safetensors"] == str(blobs / "model.safetensors")
    assert seen(plan, "video_preprocessor_config.json")["size"]["longest_edge"] == 614_400


def test_a_profile_that_contradicts_the_board_is_explained(kit):
    plan = kit.on_board(NANO).json("plan", "--profile", "thor")
    assert "this is a Jetson Orin Nano 8 GB" in plan["warnings"][0]
    assert (plan["image"], plan["memory"]["total_mib"]) == (ORIN_IMAGE, 7620)


def test_a_pc_plans_for_a_named_board_and_says_what_it_assumes(kit):
    plan = kit.on_board(None).json("plan", "--profile", "super-nano")
    assert (plan["image"], plan["max_model_len"]) == (ORIN_IMAGE, 2048)
    assert "idle Jetson Orin Nano" in plan["warnings"][0]


def test_engine_flags_win(kit):
    own = ["--max_model_len=1K", "--no-enforce-eager", "--max-num-seqs", "2"]
    plan = kit.on_board(NANO).json("plan", "--max-model-len", "768", "--", *own)
    assert (plan["max_model_len"], flag(plan, "--max-model-len")) == (1024, "1024")
    assert (plan["max_num_seqs"], flag(plan, "--max-num-seqs")) == (2, "2")
    assert "--enforce-eager" not in plan["command"]


def test_a_flag_beats_its_variable_which_beats_the_file(kit):
    kit.on_board(NANO).home.mkdir()
    (kit.home / "config.toml").write_bytes(b"\xef\xbb\xbfmax-model-len = 600\r\n")
    assert kit.json("plan")["max_model_len"] == 600
    kit.env["JETSON_COSMOS_MAX_MODEL_LEN"] = "700"
    assert kit.json("plan")["max_model_len"] == 700
    assert kit.json("plan", "--max-model-len", "800")["max_model_len"] == 800


def test_a_mistyped_setting_is_named_and_does_not_block_stop(kit):
    kit.home.mkdir()
    (kit.home / "config.toml").write_text('profil = "thor"\n')
    done = kit.run("plan")
    assert done.returncode == 2
    assert "profil. Did you mean profile?" in done.stderr
    assert kit.run("stop").returncode == 0


def test_users_add_and_change_profiles(kit):
    folder = kit.on_board(NANO).home / "profiles"
    folder.mkdir(parents=True)
    own = '[images.mine]\ntag = "acme/vllm:1"\nruns_on = ["tegra234"]\ndisk_gb = 9\n'
    (folder / "mine.toml").write_text(own + "[profiles.super-nano]\nmax_model_len = 1536\n")
    plan = kit.json("plan")
    assert (plan["image"], plan["max_model_len"]) == ("acme/vllm:1", 1536)
    (folder / "mine.toml").write_text(own.replace(":1", ":latest") + "disc_gb = 1\n")
    said = kit.run("plan").stderr
    assert "never latest" in said
    assert "Did you mean disk_gb?" in said


def test_what_cannot_fit_is_refused_with_the_shortfall_and_what_would(kit):
    done = kit.on_board(NANO).run("plan", "--model", "cosmos-reason2-8b")
    assert done.returncode == 7
    for part in ("GiB short", "Largest users:", "--model cosmos-reason2-2b", "Next:"):
        assert part in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--profile", "supernano"], "Did you mean super-nano?"),
        (["--model", "./nowhere"], "not a folder"),
        (["--model", "~nobody-here/m"], "not a folder"),
        (["--reserve", "2"], "give a unit"),
        (["--gpu-memory-utilization", "55"], "such as 0.55"),
        (["--max-model-len", "100"], "cannot hold a picture"),
        (["--", "--port", "1"], "before the --"),
        (["--", "--api-key=hunter2"], "JETSON_COSMOS_API_KEY"),
    ],
)
def test_wrong_usage_says_what_to_type(kit, arguments, said):
    done = kit.on_board(NANO).run("plan", *arguments)
    assert done.returncode == 2
    assert said in done.stderr
    assert "hunter2" not in done.stderr


def test_the_answer_comes_first_and_the_command_only_on_request(kit):
    said = kit.on_board(NANO).run("plan").stdout
    assert said.startswith("cosmos-reason2-2b fits this Jetson Orin Nano 8 GB")
    assert "docker run" not in said
    tight = kit.on_board(NANO, available_kib=6_500_000).run("plan").stdout
    assert tight.startswith("cosmos-reason2-2b is 233 MiB over")


@pytest.mark.parametrize("view", ["--json", "--command"])
def test_secret_engine_flags_are_masked(kit, view):
    own = ["--ssl-password", "hunter2", "--db-secret=hunter2", "--endpoint", "https://a:hunter2@b"]
    done = kit.on_board(NANO).run("plan", view, "--", *own, "--max-num-seqs", "1")
    assert done.returncode == 0
    assert "hunter2" not in done.stdout + done.stderr
    assert "--ssl-password" in done.stdout


@pytest.mark.parametrize(("board", "most_lines"), [(NANO, 12), ("thor-r38", 24)])
def test_models_shows_what_fits_on_one_screen(kit, board, most_lines):
    said = kit.on_board(board).run("models").stdout
    assert len(said.splitlines()) <= most_lines
    assert max(map(len, said.splitlines())) <= 100
    assert said.count("default") == 1
    assert ("cosmos-reason2-8b-gguf" in said) == (board != NANO)


def test_models_never_says_yes_of_a_model_that_is_over(kit):
    said = kit.on_board(NANO).run("models", "--all").stdout
    assert max(map(len, said.splitlines())) <= 100
    assert "MiB over" in said.partition("  cosmos-reason2-8b-gguf: ")[2].splitlines()[0]
    assert said.count("nim cannot run") == said.count("newer GPU") == 1
    assert len(said.splitlines()) <= 70 and "parser" not in said
    busy = kit.on_board(NANO, available_kib=6_000_000).run("models").stdout
    assert "cosmos-reason2-2b, the default: 0.7 GiB over" in busy


def rules(kit, cameras):
    text = (
        '[[camera]]\nsource = "rtsp://gate/1"\n' * cameras + '[[rule]]\nname = "a"\nalert = "Fire?"'
    )
    (kit.folder / "rules.toml").write_text(text)
    return "--watch", "rules.toml"


@pytest.mark.parametrize("l4t", ["36.4.4", "39.2.1"])
def test_an_idle_nano_has_room_for_a_page_or_a_camera_at_2048_tokens(kit, l4t):
    plan = kit.on_board(NANO, l4t=l4t).json("plan")
    assert (plan["max_model_len"], plan["max_image_pixels"]) == (2048, 640 * 480)
    assert plan["fits"] and plan["webui"]["fits"] and plan["dashboard"]["fits"]
    assert (flag(plan, "--block-size"), flag(plan, "--num-gpu-blocks-override")) == ("16", "129")
    watching = kit.json("plan", *rules(kit, 1))
    assert watching["fits"] and watching["flags"] == plan["flags"]
    added = watching["planned_mib"] - plan["planned_mib"]
    assert added == pytest.approx(watching["memory"]["watch_mib"], abs=1) and added > 100


@pytest.mark.parametrize(
    "own",
    [["--gpu-memory-utilization", "0.6"], ["--", "--max-num-seqs", "2"], ["--", "--block_size=32"]],
)
def test_a_user_who_sizes_the_cache_gets_no_count_of_blocks(kit, own):
    assert "--num-gpu-blocks-override" not in kit.on_board(NANO).json("plan", *own)["flags"]


def test_a_hybrid_model_gets_no_count_of_blocks(kit, tmp_path):
    config = fake_checkpoint(tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "qwen3_5"}))
    plan = kit.on_board(NANO).json("plan", "--model", config.parent)
    assert "--num-gpu-blocks-override" not in plan["flags"]


@pytest.mark.parametrize(
    ("available_kib", "cameras", "key", "change"),
    [
        (6_900_000, 0, "ros", "--reserve"),
        (6_820_000, 0, "webui", "--max-model-len"),
        (6_900_000, 8, None, "--max-model-len"),
        (6_400_000, 0, None, "--model"),
    ],
)
def test_what_does_not_fit_gets_a_command_after_which_it_does(
    kit, available_kib, cameras, key, change
):
    kit.on_board(NANO, available_kib=available_kib)
    watch = rules(kit, cameras) if cameras else ()

    def verdict(*flags):
        plan = kit.json("plan", *watch, *flags)
        return plan[key] if key else plan

    before = verdict("--profile", "super-nano")
    assert not before["fits"] and change in before["remedy"]
    program, command, *flags = shlex.split(before["remedy"])
    assert (program, command, *flags[:2]) == ("jetson-cosmos", "serve", "--profile", "super-nano")
    assert verdict(*flags)["fits"]
    assert before["remedy"] in kit.run("plan", *watch, "--profile", "super-nano").stdout


def test_a_board_without_room_for_the_cache_is_refused(kit):
    done = kit.on_board(NANO, available_kib=5 * 2**20).run("plan")
    assert (done.returncode, done.stdout) == (7, "")
    assert "Next:" in done.stderr


def test_the_plan_is_told_in_a_users_terms(kit):
    said = kit.on_board(NANO).run("plan").stdout
    assert "at most 640x480" in said and "10 frames of 320x160" in said
    assert "/" not in said.partition("\nWhy")[2]
