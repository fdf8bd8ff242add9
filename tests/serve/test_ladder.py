"""Healing from a wrong image, kernel or engine."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.catalog.load import load_catalog
from jetson_kit.diagnose.diagnosis import SwitchName
from jetson_kit.errors import EngineError, KitError, NotEnoughMemoryError
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.planning.workarounds import Workaround
from jetson_kit.prepare import jobs
from jetson_kit.serve.ladder import Consent
from jetson_kit.serve.launcher import Launcher
from tests.serve.simulation import Crash, FailsOnScore, Simulation

pytestmark = pytest.mark.usefixtures("board")

CATALOG = load_catalog()
FIRST, SECOND, LLAMA = (
    CATALOG.images[name].tag for name in ("orin-r36", "orin-r36-tutorial", "llama-orin-r36")
)
WRONG_IMAGE = Crash("CUDA error: no kernel image is available for execution on the device")
GPU_FAULT = Crash("RuntimeError: CUDA error: an illegal memory access was encountered")
COMPILER_KILLED = Crash(
    "FAILED: [code=137] gemm.cuda.o\nninja: build stopped: subcommand failed.\n"
    "RuntimeError: Ninja build failed."
)
NO_COMPILER = "torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found"
PORT_IN_USE = Crash("OSError: [Errno 98] Address already in use")
NO_MEMORY = Crash(code=137, oom_killed=True)


def tried(run):
    workarounds = (Workaround.of(engine.plan.job) for engine in run.engines)
    return [(each.image, *each.switches) for each in workarounds]


def failing_on(*images, how=WRONG_IMAGE, missing=(), **options):
    run = Simulation(**options)
    run.launcher.behaviour_of = lambda plan, _: how if plan.job.image.tag in images else "normal"
    run.launcher.missing_images = set(missing)
    return run


def own_profile(text):
    folder = Home.current().config / "profiles"
    folder.mkdir(exist_ok=True)
    (folder / "own.toml").write_text(text)


def test_every_switch_that_a_diagnosis_can_name_is_defined():
    assert {*CATALOG.switches, "other_image"} == set(SwitchName.__args__)


def test_a_named_switch_comes_first_and_is_remembered(board):
    board("agx-orin-64-r36")
    run = Simulation()
    run.launcher.behaviour_of = lambda _, launch: (
        "normal" if "--enforce-eager" in launch.flags else GPU_FAULT
    )
    assert tried(run.run()) == [(FIRST,), (FIRST, "eager")]
    assert "A GPU kernel or library failed. Starting again in eager mode" in run.said
    again = Simulation().run()
    assert tried(again) == [(FIRST, "eager")]
    assert again.engines[0].plan.proven
    assert "A GPU kernel or library failed." in again.said and "--replan" in again.said


@pytest.mark.parametrize("dies", [True, False])
def test_an_engine_that_cannot_compile_its_first_score_is_never_ready_and_is_mended(board, dies):
    board("agx-orin-64-r36")
    run = Simulation()
    no_compiler = FailsOnScore(NO_COMPILER, dies)
    run.launcher.behaviour_of = lambda _, launch: (
        "normal" if launch.env.get("TORCHDYNAMO_DISABLE") == "1" else no_compiler
    )
    assert tried(run.run(30)) == [(FIRST,), (FIRST, "eager")]
    assert (run.record.state, run.record.restarts, run.gateway.closed_at) == ("ready", 0, [])
    assert tried(Simulation().run()) == [(FIRST, "eager")]


def test_an_image_that_scrambles_pictures_gives_way_to_the_next():
    run = failing_on(FIRST, how="scrambled").run()
    assert (tried(run)[-1], run.record.state) == ((SECOND,), "ready")


def test_a_compiler_that_was_killed_gets_fewer_jobs_and_the_plan_stays():
    run = Simulation()
    run.launcher.script = [COMPILER_KILLED]
    first, second = run.run().engines
    assert second.launch.env["MAX_JOBS"] == "1"
    assert second.plan.settings == first.plan.settings


@pytest.mark.parametrize(
    ("name", "flags"), [("super-nano-r36", ()), ("agx-orin-64-r36", ("--no-enforce-eager",))]
)
def test_a_switch_that_is_on_already_or_that_the_user_overrides_costs_no_start(board, name, flags):
    board(name)
    run = failing_on(FIRST, how=GPU_FAULT, choices=Choices(engine_flags=flags))
    assert tried(run.run()) == [(FIRST,), (FIRST, "other_kernel"), (SECOND,)]


def test_an_image_on_the_machine_is_simply_tried_and_every_command_follows():
    run = failing_on(FIRST, consent=Consent(offline=True)).run()
    assert tried(run) == [(FIRST,), (SECOND,)]
    assert f"Trying the next suitable image, {SECOND}" in run.said
    assert jobs.make_job(run.home, Choices()).image.tag == SECOND
    assert jobs.make_job(run.home, Choices(image=FIRST)).image.tag == FIRST


def test_the_users_own_entries_count_and_those_that_are_here_come_first():
    entry = '[images.{0}]\ntag = "{0}:1"\nruns_on = ["tegra234"]\ndisk_gb = 1\n'
    own_profile(entry.format("mine") + entry.format("small"))
    run = failing_on("mine:1", FIRST, missing=["small:1", SECOND]).run()
    assert tried(run) == [("mine:1",), (FIRST,), ("small:1",)]
    assert run.launcher.downloads == ["small:1"]


@pytest.mark.parametrize(
    "consent", [Consent(image_download=True), Consent(confirm=lambda q: "22 GB" in q)]
)
def test_a_large_download_is_made_with_a_flag_or_a_yes(consent):
    run = failing_on(FIRST, missing=[SECOND], consent=consent).run()
    assert (run.launcher.downloads, run.record.state) == ([SECOND], "ready")


@pytest.mark.parametrize("consent", [Consent(), Consent(True, True, True, lambda question: True)])
def test_without_consent_or_offline_nothing_is_downloaded_and_the_error_names_the_flags(consent):
    run = failing_on(FIRST, missing=[SECOND, LLAMA], consent=consent)
    with pytest.raises(EngineError) as caught:
        run.run()
    assert (tried(run), run.launcher.downloads) == ([(FIRST,)], [])
    image, engine = caught.value.alternatives
    assert "--allow-image-download" in image and "--allow-engine-fallback" in engine
    assert ("--online" in image) == consent.offline


def test_llama_cpp_comes_last_with_the_conversion_and_is_remembered():
    run = failing_on(FIRST, missing=[SECOND], consent=Consent(False, True, True))
    run.launcher.broken_downloads = {SECOND}
    assert tried(run.run()) == [(FIRST,), (LLAMA,)]
    assert f"Pulling {SECOND} failed" in run.said
    assert run.engines[-1].plan.job.checkpoint.shape.kind == "gguf"
    assert (run.record.plan.engine, run.record.choices["engine"]) == ("llama.cpp", None)
    assert tried(Simulation().run()) == [(LLAMA,)]

    assert tried(failing_on(LLAMA).run()) == [(LLAMA,), (FIRST,)]
    assert tried(Simulation().run()) == [(FIRST,)]


def test_a_lack_of_memory_skips_other_images():
    run = failing_on(FIRST, how=NO_MEMORY)
    with pytest.raises(NotEnoughMemoryError, match="--allow-engine-fallback"):
        run.run(60)
    run = failing_on(FIRST, how=NO_MEMORY, consent=Consent(engine_fallback=True))
    assert tried(run.run(60)) == [(FIRST,), (FIRST,), (LLAMA,)]


def test_an_image_that_needed_a_smaller_plan_is_remembered_too():
    run = Simulation()
    run.launcher.script = [WRONG_IMAGE, NO_MEMORY]
    assert tried(run.run(60)) == [(FIRST,), (SECOND,), (SECOND,)]
    assert tried(Simulation().run()) == [(SECOND,)]


@pytest.mark.parametrize(
    ("choices", "how", "images"),
    [
        (Choices(image=FIRST), WRONG_IMAGE, [FIRST]),
        (Choices(engine="vllm"), WRONG_IMAGE, [FIRST, SECOND]),
        (Choices(), PORT_IN_USE, [FIRST]),
        (
            Choices(engine_flags=("--typo",)),
            Crash("vllm: error: unrecognized arguments: --typo"),
            [FIRST],
        ),
    ],
)
def test_the_users_choices_stay_and_what_no_image_mends_is_not_retried(choices, how, images):
    run = failing_on(FIRST, SECOND, how=how, choices=choices, consent=Consent(False, True, True))
    with pytest.raises(EngineError) as caught:
        run.run()
    assert tried(run) == [(image,) for image in images]
    assert caught.value.alternatives == ()


def test_losing_docker_on_the_way_does_not_hide_the_failure():
    run = failing_on(FIRST)
    run.launcher.has_image = Launcher(run.home).has_image
    with pytest.raises(EngineError, match="built for another GPU"):
        run.run()


def test_a_workaround_ends_with_a_new_jetpack_or_when_its_image_is_gone(board):
    failing_on(FIRST).run()
    board(l4t="36.4.7")
    assert tried(Simulation().run()) == [(FIRST,)]
    board()
    own_profile('[images.orin-r36-tutorial]\ntag = "newer:1"\n')
    assert tried(Simulation().run()) == [(FIRST,)]


@settings(max_examples=8)
@given(st.lists(st.sampled_from([WRONG_IMAGE, GPU_FAULT, COMPILER_KILLED, "garbage"]), min_size=30))
def test_the_ladder_ends_and_never_repeats_a_start(board, script):
    board("agx-orin-64-r36")
    run = Simulation(consent=Consent(False, True, True))
    run.launcher.script = list(script)
    with pytest.raises(KitError):
        run.run(1000)
    starts = [
        (*job, engine.plan.settings) for job, engine in zip(tried(run), run.engines, strict=True)
    ]
    assert len(set(starts)) == len(starts) == len(run.record.attempts)
    assert len(set(tried(run))) <= 2 * 3 + 1
