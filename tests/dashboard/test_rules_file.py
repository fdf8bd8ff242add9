"""The page's edits to the user's TOML file."""

import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.dashboard import edits
from jetson_kit.dashboard.addresses import changed_source, shown_address
from jetson_kit.dashboard.refusals import FieldError
from jetson_kit.dashboard.rules_file import RulesFile
from jetson_kit.dashboard.toml_tables import add_table, change_table, remove_table
from jetson_kit.errors import BusyError, UsageError
from jetson_kit.tomlfile import parse_toml
from tests.watch.helpers import visits, write_clip

TYPED = """\
# The yard, since May.
[[camera]]
name = "gate"
source = "rtsp://admin:${GATE_PASSWORD}@gate/1"  # The sub-stream.
heartbeat = "2m"

[[camera]]
name = "shed"
source = "rtsp://admin:hunter2@shed/1"

# Anyone at the gate.
[[rule]]
name = "person"
alert = 'Is there a person?'
cameras = ["gate"]
threshold = 0.5  # Too low at night?

[[rule]]
name = "van"
alert = "Is there a van?"
# cooldown = 60

# The clips fill the card.
[history]
clips = false
"""


class Editor:
    """A rules file, and an engine that takes whatever it is given."""

    def __init__(self, path):
        self.path, self.file, self.applied = path, RulesFile(path, None), []

    def revision(self, kind, index):
        return None if index is None else self.file.view()[0].shown[kind][index]["revision"]

    def save(self, make, *arguments, apply=None):
        return self.file.save(lambda now: make(now, *arguments), apply or self.applied.append)

    def rule(self, index, **changes):
        return self.save(edits.save_rule, self.revision("rule", index), changes)

    def camera(self, index, **changes):
        return self.save(edits.save_camera, self.revision("camera", index), changes)

    def remove(self, kind, index):
        return self.save(edits.remove, kind, self.revision(kind, index))

    @property
    def text(self):
        return self.path.read_text()


@pytest.fixture
def editor(tmp_path, monkeypatch):
    monkeypatch.setenv("GATE_PASSWORD", "sesame")
    (tmp_path / "rules.toml").write_text(TYPED)
    return Editor(tmp_path / "rules.toml")


def test_an_edit_changes_its_key_and_nothing_else_and_can_be_undone(editor):
    first = editor.rule(0, threshold=0.8)
    assert editor.text == TYPED.replace("0.5", "0.8")
    second = editor.remove("rule", 1)
    with pytest.raises(BusyError, match="no longer be undone"):
        editor.file.undo(first["id"], editor.applied.append)
    for change in (second, first):
        editor.file.undo(change["id"], editor.applied.append)
    assert editor.text == TYPED
    assert [each.rule[0].threshold for each in editor.applied] == [0.8, 0.8, 0.8, 0.5]


def test_an_edit_by_hand_is_never_overwritten(editor):
    change, van = editor.rule(0, priority="high"), editor.revision("rule", 1)
    by_hand = editor.text.replace("a van", "a white van")
    editor.path.write_text(by_hand)
    for attempt in (
        partial(editor.save, edits.save_rule, van, {"alert": "Is there a lorry?"}),
        partial(editor.save, edits.remove, "rule", van),
        partial(editor.file.undo, change["id"], editor.applied.append),
    ):
        with pytest.raises(BusyError):
            attempt()
    editor.rule(0, threshold=0.8)
    assert editor.text == by_hand.replace("0.5", "0.8")


def test_an_edit_by_hand_during_the_save_wins_too(editor):
    applied = []

    def apply(settings):
        applied.append(settings.rule[0].threshold)
        editor.path.write_text(TYPED + "# Mine.\n")

    with pytest.raises(BusyError):
        editor.save(edits.save_rule, editor.revision("rule", 0), {"threshold": 0.8}, apply=apply)
    assert (editor.text, applied) == (TYPED + "# Mine.\n", [0.8, 0.5])


def test_a_form_outlasts_a_restart(editor):
    rule, camera = editor.revision("rule", 0), editor.revision("camera", 1)
    restarted = Editor(editor.path)
    restarted.save(edits.save_rule, rule, {"threshold": 0.8})
    restarted.save(edits.save_camera, camera, {"name": "barn"})
    assert editor.text == TYPED.replace("0.5", "0.8").replace('"shed"', '"barn"')


def test_a_new_table_goes_with_its_kind_and_above_the_next_comment(editor):
    editor.camera(None, name="dock", source="csi://0")
    editor.rule(None, name="fox", alert="Is there a fox?", region=None)
    camera = '[[camera]]\nname = "dock"\nsource = "csi://0"\n\n'
    rule = '[[rule]]\nname = "fox"\nalert = "Is there a fox?"\n\n'
    expected = TYPED.replace("# Anyone", camera + "# Anyone").replace("# The c", rule + "# The c")
    assert editor.text == expected


def test_a_camera_keeps_its_variable_its_keys_and_its_rules(editor):
    assert editor.file.view()[0].shown["camera"][0]["address"] == "rtsp://gate/1"
    editor.camera(0, name="front", source="rtsp://10.0.0.9:8554/2")
    assert editor.text == TYPED.replace('"gate"', '"front"').replace("gate/1", "10.0.0.9:8554/2")
    # The engine knows a rename by the address, so it must see the one before the other.
    seen = [(each.camera[0].name, each.camera[0].source[-2:]) for each in editor.applied]
    assert seen == [("front", "/1"), ("front", "/2")]


def test_a_camera_without_a_name_keeps_its_history_at_a_new_address(editor):
    editor.path.write_text('[[camera]]\nsource = "rtsp://shed/1"\n')
    editor.camera(0, source="rtsp://barn/1")
    assert editor.file.load().camera[0].name == "rtsp://shed/1"


@pytest.mark.parametrize(
    ("saved", "shown"),
    [
        ("rtsp://admin:hun@ter/2@10.0.0.2:554/live", "rtsp://10.0.0.2:554/live"),
        ("rtsp+udp://a:b@10.0.0.2/cam?channel=1&subtype=1", None),
        ("http://10.0.0.2/snap.cgi?user=a&password=hun&ter2", "http://10.0.0.2/snap.cgi?***"),
        ("rtsp://10.0.0.2/user=a_password=hunter2_channel=1", "rtsp://10.0.0.2/***"),
        ("rtsps://10.0.0.2:7441/hunter2?enableSrtp", "rtsps://10.0.0.2:7441/***"),
        ("rtmp://10.0.0.2/live/hunter2", "rtmp://10.0.0.2/live/***"),
        ("rtsp://10.0.0.2/live/${PATH_OF_GATE}", "rtsp://10.0.0.2/live/***"),
    ],
)
def test_a_new_host_keeps_every_part_that_the_page_is_not_shown(saved, shown):
    shown = shown or saved.replace("a:b@", "")
    assert shown_address(saved) == shown
    assert changed_source(shown.replace(".2", ".3"), saved) == saved.replace(".2", ".3")


def test_a_typed_login_takes_the_place_of_the_saved_one():
    assert (
        changed_source("rtsp://me:new@gate/1", "rtsp://admin:old@gate/1") == "rtsp://me:new@gate/1"
    )


@pytest.mark.parametrize(
    "typed", ["rtsp://gate/***", "rtsp://gate***", "rtsp://gate/x?channel=***"]
)
def test_a_hidden_part_cannot_be_moved_into_view(typed):
    with pytest.raises(FieldError):
        changed_source(typed, "rtmp://gate/live/123")


@pytest.mark.parametrize("source", ["gst:rtspsrc user-pw=hunter2", "rtsp://a:hunter2@${HOST}/1"])
def test_an_address_that_cannot_be_taken_apart_is_not_shown(source):
    assert shown_address(source) == "***"


@pytest.mark.parametrize(
    "source",
    [
        "/etc/passwd",
        "clip.mp4",
        "file:///etc/passwd",
        "gst:filesrc location=/etc/passwd",
        "${HOME}",
        "http://127.0.0.1/${NGC_API_KEY}",
        "/dev/video0/../../etc/passwd",
        "/dev/v4l/../../etc/passwd",
    ],
)
def test_the_page_names_no_file_pipeline_or_variable(editor, source):
    for index in (None, 0):
        with pytest.raises(FieldError, match="Write a camera's address"):
            editor.camera(index, name="new", source=source)
    assert editor.text == TYPED


def test_each_problem_is_a_sentence_at_its_field(editor):
    wrong = {"threshold": 7, "name": "van", "region": [0.5, 0, 0.2, 1], "hours": "9-5", "for": "x"}
    with pytest.raises(FieldError) as refused:
        editor.rule(0, alert=" ", cameras=["barn"], **wrong)
    fields = refused.value.fields
    assert fields.keys() == {*wrong, "alert", "cameras"}
    assert all(text[0] == text[0].upper() and text.endswith(".") for text in fields.values())
    assert "entries" not in fields["hours"] and editor.text == TYPED
    with pytest.raises(FieldError) as refused:
        editor.rule(0, when="no", zoom=True)
    assert refused.value.fields.keys() == {"when"}


def test_the_form_takes_what_its_fields_show(editor):
    editor.rule(1, hours="Mon-Fri 18:00-08:00, Sat-Sun")
    hours = editor.file.load().rule[1].hours
    editor.rule(1, hours="; ".join(hours))
    assert editor.file.load().rule[1].hours == hours
    editor.rule(1, hours="Always", **{"for": "At once"})
    assert editor.text == TYPED


def test_a_new_question_drops_what_was_learned_for_the_old(editor):
    editor.rule(1, clues=[{"question": "Is it white?", "weight": 0.5}])
    editor.rule(1, threshold=0.7)
    assert editor.file.load().rule[1].clues[0].question == "Is it white?"
    editor.rule(1, alert="Is there a bus?", threshold=None)
    assert editor.text == TYPED.replace("a van", "a bus")


def test_no_rule_is_left_without_its_camera(editor):
    with pytest.raises(UsageError, match="The rule person watches only this camera"):
        editor.remove("camera", 0)
    editor.rule(0, cameras=["gate", "shed"])
    editor.remove("camera", 0)
    assert editor.file.load().rule[0].cameras == ("shed",)


def test_a_bad_edit_by_hand_is_shown_with_its_cause_and_no_password(editor):
    assert "hunter2" not in json.dumps(editor.file.view()[0].shown)
    editor.path.write_text(TYPED.replace('"rtsp://admin:hunter2@shed/1"', "rtsp://a:hun/ter2@shed"))
    contents, problem = editor.file.view()
    assert "line 9" in problem.message and problem.evidence == ("Text needs quotation marks.",)
    assert len(contents.shown["rule"]) == 2
    with pytest.raises(UsageError) as refused:
        editor.camera(None, name="new", source="csi://0")
    assert "ter2" not in f"{problem} {refused.value}"

    editor.path.write_text(TYPED.replace("threshold", "treshold"))
    (cause,) = editor.file.view()[1].evidence
    assert cause == "In rule number 1, treshold: unknown key. Did you mean threshold?"
    editor.path.write_text(TYPED.replace("GATE_PASSWORD", "UNSET_PASSWORD"))
    assert "UNSET_PASSWORD is not set" in editor.file.view()[1].message
    editor.path.write_text(TYPED)
    assert editor.file.view()[1] is None


def test_a_new_file_is_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "link.toml").symlink_to("real.toml")
    editor = Editor(tmp_path / "link.toml")
    editor.camera(None, name="gate", source="rtsp://admin:hunter2@gate/1")
    assert editor.path.is_symlink() and (tmp_path / "real.toml").stat().st_mode & 0o777 == 0o600


ODD = '''\
[[ "rule" ]]  # The first.
name = "a"
fitted.model = "m"
fitted.engine = "e"
alert = """Is there
[[rule]]
# a van?"""
region = [
  [0, 1],
  [0.5, 0], [1, 1]
]
[[rule.clues]]
question = "Is it white?"
# About b.
[[rule]]
name = "b"
[rule.fitted]
model = "m"

# [mqtt]
[history]
clips = false'''
INLINE = 'rule = [{name = "a"}, {name = "b"}]  # About b.\n# [mqtt]\nhistory.clips = false\n'
TEXTS = st.text(st.characters(codec="utf-8"))
CHANGES = st.dictionaries(
    st.sampled_from(["name", "alert", "region", "clues", "fitted"]),
    st.none() | TEXTS | st.just([{"question": "Q?", "weight": 1}]) | st.just({"model": "n"}),
)


@settings(max_examples=30)
@given(st.sampled_from([ODD, ODD.replace("\n", "\r\n"), INLINE]), st.integers(0, 1), CHANGES)
def test_any_change_to_any_layout_touches_only_its_own_table(text, index, changes):
    def given_keys(table):
        return {key: value for key, value in table.items() if value is not None}

    before = parse_toml(text, "before")
    rules, changed = before["rule"], list(before["rule"])
    changed[index] = given_keys(rules[index] | changes)
    for after, expected in (
        (change_table(text, "rule", index, changes), {"rule": changed}),
        (add_table(text, "rule", changes), {"rule": [*rules, given_keys(changes)]}),
        (remove_table(text, "rule", index), {"rule": [rules[1 - index]]}),
        (change_table(text, "journal", None, {"keep": "7d"}), {"journal": {"keep": "7d"}}),
        (change_table(text, "history", None, {"clips": True}), {"history": {"clips": True}}),
    ):
        assert parse_toml(after, "after") == before | expected
        assert "# About b." in after and "# [mqtt]" in after


def test_a_folder_of_recordings_is_one_camera_so_an_edit_finds_its_own_table(editor, tmp_path):
    (tmp_path / "cards").mkdir()
    for name in ("a.mp4", "b.mp4"):
        write_clip(tmp_path / "cards" / name, visits(length=1))
    editor.path.write_text(f'[[camera]]\nsource = "cards"\n\n{TYPED}')
    shown = editor.file.contents().shown["camera"]
    assert [each["name"] for each in shown] == ["cards", "gate", "shed"]
    editor.remove("camera", 2)
    assert [each.name for each in editor.applied[-1].camera] == [None, "gate"]
