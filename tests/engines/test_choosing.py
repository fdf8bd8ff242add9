"""Which path a choice leads to, or why it is refused."""

import io
import json
import struct
from dataclasses import asdict
from pathlib import Path

import pytest

from jetson_kit.catalog.source import Source
from jetson_kit.cli.choices import choice_flags
from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.engines.registry import engine_named
from jetson_kit.errors import InputError, UnsupportedError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.budget import first_plan
from jetson_kit.planning.detect import Gpu, HostFacts, Memory
from jetson_kit.planning.gguf import gguf_shape, model_and_projector
from jetson_kit.planning.plan import Choices
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare import jobs
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.store.listing import choose
from jetson_kit.store.manifest import FileEntry
from jetson_kit.units import GIB
from tests.engines import parts
from tests.planning.jobs import CATALOG, NANO, facts_of
from tests.testbed import REPO

ORIN_6, ORIN_7, THOR = "agx-orin-64-r36", "agx-orin-64-r39", "thor-r38"
MACHINES = {
    **{board: facts_of(board) for board in (NANO, ORIN_6, ORIN_7, THOR)},
    "nano-7": facts_of(NANO, l4t="39.2.1"),
}
for name, (count, gib) in {
    "1x24": (1, 24),
    "4x24": (4, 24),
    "2x80": (2, 80),
    "2x141": (2, 141),
}.items():
    gpu = Gpu("GPU", Memory(gib * GIB, gib * GIB - GIB // 2, shared=False))
    MACHINES[name] = HostFacts(Memory(256 * GIB, 250 * GIB), gpus=(gpu,) * count, has_docker=True)


def planned(machine, model=None, **choices):
    home, target = Home.current(), choose_target(MACHINES[machine], CATALOG, None)
    job = jobs.make_job(home, Choices(model=model, **choices), catalog=CATALOG, target=target)
    return asdict(plan_document(home, first_plan(job, target.memory)))


def flag(plan, name):
    return plan["command"][plan["command"].index(name) + 1]


@pytest.mark.parametrize(
    ("machine", "model", "engine", "why"),
    [
        (NANO, None, "vllm", "first choice"),
        (THOR, "cosmos3-edge", "vllm", "tag moves"),
        (ORIN_7, "cosmos3-nano", "vllm", "first choice"),
        ("nano-7", "cosmos3-edge", "transformers", "on vllm needs a machine with 7.8 GiB"),
        (NANO, "cosmos-reason2-2b-gguf", "llama.cpp", "vllm cannot load this model"),
    ],
)
def test_the_kit_picks_and_says_why(machine, model, engine, why):
    plan = planned(machine, model)
    assert plan["engine"] == engine
    assert why in " ".join(plan["reasons"])


@pytest.mark.parametrize(
    ("machine", "model", "choices", "said"),
    [
        (ORIN_6, "cosmos3-edge", {}, "needs CUDA 13"),
        (ORIN_6, None, {"image": "vllm/vllm-openai:cosmos3"}, "needs CUDA 13"),
        (ORIN_6, "cosmos3-edge", {"engine": "transformers"}, "--image"),
        (ORIN_6, "cosmos3-edge", {"engine": "edge-llm"}, "JetPack 7.2"),
        (ORIN_7, "cosmos3-super", {}, "67 GiB"),
        ("1x24", "cosmos3-super", {}, "67 GiB"),
        ("4x24", "cosmos3-super", {"engine": "nim"}, "67 GiB"),
        (ORIN_7, "cosmos3-edge", {"engine": "nim"}, "Thor"),
        (THOR, "cosmos3-nano", {"engine": "trtllm", "image": "own:1"}, "edge-llm"),
        ("2x80", "cosmos3-edge", {"engine": "trtllm", "task": "reason"}, "does not serve"),
        (THOR, "cosmos3-edge", {"engine": "llama.cpp"}, "does not serve"),
        (THOR, "cosmos-reason2-2b-gguf", {"engine": "vllm"}, "--engine llama.cpp"),
        ("nano-7", "cosmos3-edge", {"image": "own/vllm:1"}, "7.8 GiB"),
        ("1x24", None, {"engine_flags": ("-tp", "2")}, "ask for 2 GPUs"),
    ],
)
def test_an_impossible_choice_is_unsupported(machine, model, choices, said):
    with pytest.raises(UnsupportedError) as refusal:
        planned(machine, model, **choices)
    assert said in str(refusal.value)


@pytest.mark.parametrize("path", CATALOG.paths.values(), ids=CATALOG.paths)
def test_every_path_plans_on_loopback(path):
    for model in path.models:
        needs_more = path.engine == "trtllm" or (path.task != "reason" and "super" in model)
        plan = planned("2x141" if needs_more else THOR, model, engine=path.engine, task=path.task)
        assert (plan["model"], plan["engine"], plan["task"]) == (model, path.engine, path.task)
        listens = plan["engine"] != "diffusers"
        assert ("127.0.0.1" in " ".join(plan["docker_run"] or plan["command"])) == listens
        assert "0.0.0.0" not in plan["command"] or "-p" in plan["docker_run"]
        assert any("third party" in each for each in plan["warnings"]) == (
            not CATALOG.models[model].ref.startswith(("nim/nvidia", "nvidia/", "HuggingFaceTB/"))
        )


def test_a_model_is_split_over_as_few_gpus_as_hold_it():
    plan = planned("4x24", "cosmos3-super")
    assert (plan["gpus"], flag(plan, "--tensor-parallel-size")) == (4, "4")
    assert plan["memory"]["weights_mib"] == pytest.approx(66.7e9 / 4 / 2**20, abs=1)
    assert "--tensor-parallel-size" not in planned("2x80", "cosmos3-super")["command"]
    own = planned("2x80", "cosmos3-super", engine="trtllm", engine_flags=("--tp_size=2",))
    assert own["gpus"] == 2
    assert "--tensor_parallel_size" not in own["command"]


def test_llama_cpp_is_the_conversion_and_keeps_a_whole_context_for_each_slot():
    plan = planned(THOR, engine="llama.cpp")
    assert (plan["model"], flag(plan, "--device")) == ("cosmos-reason2-2b-gguf", "CUDA0")
    assert int(flag(plan, "--ctx-size")) == plan["max_model_len"] * plan["max_num_seqs"]
    own = planned(THOR, engine="llama.cpp", engine_flags=("-c", "4096", "-np", "2"))
    assert (own["max_model_len"], own["max_num_seqs"]) == (2048, 2)


def test_transformers_on_jetpack_6_runs_in_the_users_image():
    plan = planned(ORIN_6, "cosmos3-edge", engine="transformers", image="own/torch:1")
    assert (plan["image"], flag(plan, "--dtype")) == ("own/torch:1", "bfloat16")
    assert "nvidia" in plan["docker_run"]


def test_only_the_reasoner_is_counted_and_downloaded(tmp_path):
    folder = parts.fake_cosmos3(tmp_path / "m", "cosmos3_omni", "8b", weight_bytes=33 * 10**9)
    listed = planned(THOR, "cosmos3-nano")["memory"]["weights_mib"]
    assert planned(THOR, str(folder))["memory"]["weights_mib"] == pytest.approx(listed, rel=0.02)
    wanted = ["config.json", "transformer/a.safetensors", "vision_encoder/model.safetensors"]
    others = ["vae/a.safetensors", "sound_tokenizer/a.safetensors", "assets/a.mp4"]
    source = Source("hub", "x/y", CATALOG.models["cosmos3-nano"].files)
    offered = [FileEntry(path, 1) for path in wanted + others]
    assert [file.path for file in choose(source, offered)] == wanted


@pytest.mark.parametrize(
    "start", [b"GGUF", struct.pack("<4sIQQQ", b"GGUF", 3, 0, 1, 2**60), b"GGUF" + bytes(20)]
)
def test_a_damaged_gguf_is_an_input_error(start):
    with pytest.raises(InputError, match="damaged"):
        gguf_shape(io.BytesIO(start), io.BytesIO(start), "it")


def test_a_gguf_folder_needs_one_model_and_its_projector():
    split = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "mmproj.gguf", "README.md"]
    assert model_and_projector(split, "it") == (split[0], split[2])
    for names in (["m.gguf"], ["m-Q4.gguf", "m-Q8.gguf", "mmproj.gguf"]):
        with pytest.raises(InputError, match="one GGUF model"):
            model_and_projector(names, "it")


@pytest.mark.parametrize(
    ("engine", "line", "kind"),
    [
        (
            "llama.cpp",
            "error loading model: unable to allocate CUDA0 buffer",
            "llama_weights_memory",
        ),
        ("llama.cpp", "context: failed to allocate buffer for kv cache", "llama_cache_memory"),
        ("edge-llm", "ModuleNotFoundError: No module named 'tensorrt'", "edge_llm_no_tensorrt"),
        ("nim", "ManifestDownloadError: Error downloading manifest", "nim_download"),
        ("trtllm", "Error: No such option: --max-seq-len", "trtllm_bad_flag"),
    ],
)
def test_an_engine_explains_its_own_failures(engine, line, kind):
    assert diagnose([line], exit_code=1, extra_rules=engine_named(engine).rules()).kind == kind


def test_a_busy_nano_is_pointed_to_llama_cpp(kit):
    done = kit.on_board(NANO, available_kib=4_600_000).run("plan")
    assert done.returncode == 7
    assert "--model cosmos-reason2-2b-gguf --engine llama.cpp" in done.stderr
    paths = {(path["model"], path["engine"]): path for path in kit.json("models")["paths"]}
    assert paths["cosmos-reason2-2b-gguf", "llama.cpp"]["runs"]
    assert "Not enough free memory" in paths["cosmos-reason2-2b", "vllm"]["why_not"]


def test_the_ngc_key_is_in_no_plan_and_no_export(kit):
    kit.on_board(THOR).env["NGC_API_KEY"] = "nvapi-secret"
    nim = ["--engine", "nim", "--model", "cosmos3-super"]
    plan = kit.json("plan", *nim)
    assert plan["env"]["NIM_MODEL_VARIANT"] == "super"
    assert "NGC_API_KEY" in plan["docker_run"]
    unit, compose = (kit.run("export", kind, *nim) for kind in ("systemd", "compose"))
    assert (unit.returncode, compose.returncode) == (0, 3), compose.stderr
    assert "nvapi-secret" not in json.dumps(plan) + unit.stdout


def test_the_table_in_the_docs_is_the_catalogs():
    rows = [
        f"| {', '.join(f'`{model}`' for model in path.models)} | {path.task} "
        f"| `{path.engine}` | {path.level} | {path.evidence} |"
        for path in CATALOG.paths.values()
    ]
    text = Path(REPO, "docs/engines.md").read_text().rstrip()
    assert text.partition("| Evidence |\n|---|---|---|---|---|\n")[2].split("\n\n")[0] == "\n".join(
        rows
    )


def test_a_secret_engine_flag_may_name_a_variable(monkeypatch):
    typed = ["--ssl-password", "${PASS}", "--other-secret=${PASS}", "--name", "${HOME}"]
    with pytest.raises(UsageError, match="PASS, which is not set"):
        choice_flags(engine_flags=typed)
    monkeypatch.setenv("PASS", "a=b")
    read = choice_flags(engine_flags=typed).engine_flags
    assert read == ("--ssl-password", "a=b", "--other-secret=a=b", "--name", "${HOME}")


def test_an_engine_and_a_task_may_be_typed_in_any_case():
    choices = choice_flags(engine="vLLM", task="Reason")
    assert (choices.engine, choices.task) == ("vllm", "reason")
