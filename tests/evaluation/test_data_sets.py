"""Labels as other tools write them. In each set, a.jpg shows a person and b.jpg does not."""

import json

import pytest

from jetson_kit.errors import KitError
from jetson_kit.evaluation.labels import Interval
from jetson_kit.evaluation.labels.files import read_labels
from tests.client import scripted

BOX = "0.5 0.5 0.2 0.2"
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
    "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "dog"}],
    "annotations": [{"image_id": 7, "category_id": 1}, {"image_id": 7, "category_id": 2}],
}
PICTURES = {"a.jpg": "", "b.jpg": ""}


def task(name, *votes, kind="choices", **value):
    results = [{"result": [{"type": kind, "value": {kind: vote, **value}}]} for vote in votes]
    return {"data": {"image": f"/data/upload/3/0a1b2c3d-{name}"}, "annotations": results}


@pytest.fixture
def read(tmp_path):
    def read(files, given="", wanted=None):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".jpg"):
                scripted.picture(path)
            elif name.endswith(".mp4"):
                scripted.clip(path, [("blue", 8)], (32, 32))
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_labels(tmp_path / given, wanted=wanted)

    return read


SETS = {
    "coco": ({**PICTURES, "c.json": COCO}, "c.json"),
    "coco as it is published": (
        {"val2017/a.jpg": "", "val2017/b.jpg": "", "annotations/instances_val2017.json": COCO},
        "annotations/instances_val2017.json",
    ),
    "coco from roboflow": ({**PICTURES, "_annotations.coco.json": COCO}, ""),
    "yolo": (
        {
            "data.yaml": "train: ../train/images\ntest: ../test/images\nnames: [dog, person]",
            "train/images/a.jpg": "",
            "train/images/b.jpg": "",
            "train/labels/a.txt": f"0 {BOX}\r\n1 {BOX}\r\n",
            "test/images/unlabelled.jpg": "",
        },
        "data.yaml",
    ),
    "yolo beside its pictures": (
        {**PICTURES, "classes.txt": "person\ndog\n", "a.txt": f"0 {BOX}", "b.txt": f"1 {BOX}"},
        "",
    ),
    "a column a class": (
        {**PICTURES, "l.csv": "filename, dog, Person\na.jpg, 0, 1\nb.jpg, 1, 0\n"},
        "l.csv",
    ),
    "a row a box": (
        {**PICTURES, "l.csv": "filename,class,xmin\na.jpg,dog,1\na.jpg,person,4\nb.jpg,dog,2\n"},
        "l.csv",
    ),
    "several classes in a cell": (
        {**PICTURES, "l.csv": 'file,labels\na.jpg,dog|person\nb.jpg,"dog, cat"\n'},
        "l.csv",
    ),
    "a list from pandas": (
        {**PICTURES, "l.csv": "file,labels\na.jpg,\"['dog', 'person']\"\nb.jpg,['dog']\n"},
        "l.csv",
    ),
    "label studio": (
        {**PICTURES, "l.json": [task("a.jpg", ["Dog", "Person"]), task("b.jpg", ["Dog"])]},
        "l.json",
    ),
    "label studio's csv": (
        {
            **PICTURES,
            "l.csv": 'choice,id,image\n"{""choices"": [""dog"", ""person""]}",1,'
            "/data/local-files/?d=site/a.jpg\ndog,2,/data/upload/3/0a1b2c3d-b.jpg\n",
        },
        "l.csv",
    ),
    "a folder a class": ({"train/person/a.jpg": "", "val/dog/b.jpg": ""}, ""),
}


@pytest.mark.parametrize("name", SETS)
def test_a_data_set_gives_its_class_as_yes(read, name):
    labels = read(*SETS[name], wanted="person")
    assert {each.path.name: each.answer for each in labels} == {"a.jpg": "yes", "b.jpg": "no"}
    assert all(each.path.is_file() for each in labels)
    for wanted, message in ((None, "several classes"), ("persn", "no class named persn")):
        with pytest.raises(KitError, match=message) as refusal:
            read(*SETS[name], wanted=wanted)
        assert "person" in refusal.value.evidence[0].lower()


def test_a_class_is_the_same_in_any_letter_case(read):
    files = {**PICTURES, "l.csv": "file,label\na.jpg,Hard_Hat\nb.jpg,hard hat"}
    assert [each.answer for each in read(files, "l.csv", "hard_hat")] == ["yes", "yes"]


@pytest.mark.parametrize(
    "text",
    [
        "file,class,label\na.jpg,person,1\nb.jpg,person,0\nb.jpg,dog,1",
        "file,class,label\na.jpg,person,0\nb.jpg,dog,1",
        "file,class,label\na.jpg,0,person\nb.jpg,1,dog",
    ],
)
def test_a_label_beside_a_class_is_its_verdict_or_its_number(read, text):
    labels = read({**PICTURES, "l.csv": text}, "l.csv", "person")
    assert [each.answer for each in labels] == ["yes", "no"]


def test_times_with_a_column_that_may_hold_classes_get_a_warning(read, tmp_path):
    read({"v.mp4": "", "l.csv": "file,start,end,action\nv.mp4,0,2,walk\nv.mp4,2,5,fall"}, "l.csv")
    said = []
    read_labels(tmp_path / "l.csv", said.append)
    assert "whatever its column action says" in str(said)


def test_a_skipped_or_disputed_task_is_not_counted(read):
    tasks = [task("a.jpg", ["Yes"]), task("b.jpg", ["Yes"], ["No"]), task("c.jpg")]
    labels = read({**PICTURES, "c.jpg": "", "l.json": tasks}, "l.json")
    assert [each.answer for each in labels] == ["yes", "unsure", "unsure"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("video,start_frame,end_frame,label\nv.mp4,20,40,1", None),
        ("video,Start (ms),End (ms),label\nv.mp4,2500,5000,1", None),
        ("video,startTime,stop,label\nv.mp4,2.5,5,1", None),
        ("video,start,end,start_frame,end_frame\nv.mp4,2.5,5,1,2", None),
        ("video,Start (mm:ss),End (mm:ss)\nv.mp4,00:02.5,00:05", None),
        ("video,label,start,end\nv.mp4,walk,0,2.5\nv.mp4,fall,2.5,5", "fall"),
        ("video,start,end,action\nv.mp4,0,2.5,walk\nv.mp4,2.5,5,fall", "fall"),
        ("video,start,end,start2,end2,fold\nv.mp4,2.5,5,-1,-1,0", None),
    ],
)
def test_times_are_read_in_their_unit(read, text, wanted):
    (label,) = read({"v.mp4": "", "l.csv": text}, "l.csv", wanted)
    assert (label.answer, label.intervals) == ("no", (Interval(2.5, 5, "yes"),))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.csv", "video,label,von,bis\nv.mp4,yes,2,5", "von and bis may hold times"),
        ("l.csv", "video,label,when\nv.mp4,yes,0:02-0:05", "when may hold times"),
        ("l.csv", "video,label,timestamp\nv.mp4,yes,4", "timestamp may hold"),
        ("l.csv", "video,start,duration\nv.mp4,2,3", "duration may hold"),
        ("l.csv", "video,label,Start (ticks),End (ticks)\nv.mp4,1,2,3", "ticks"),
        ("l.csv", "video,start,end,start2,end2\nv.mp4,1,2,5,6", "start2 and end2 may hold"),
        ("l.csv", "video,start_ms,end_ms,start_ms,end_ms\nv.mp4,1,2,5,6", "two columns give"),
        ("l.csv", "video,start,end,is_fall\nv.mp4,0,2,0\nv.mp4,2,5,1", "is_fall says no"),
        ("l.csv", "video,start_frame,end_frame\nv.mp4,20,400", "has 64 frames"),
        ("l.json", [{"video": "v.mp4", "label": 1, "events": [[2, 5]]}], "events may hold"),
        ("l.json", [task("v.mp4", ["fall"], kind="timelinelabels", ranges=[])], "marks times"),
        ("l.json", {"database": {"v": {}}}, "not a list of files"),
        ("l.json", {**COCO, "annotations": [{"image_id": 7}]}, "no 'category_id'"),
        ("l.csv", "youtube_id,label\nv,fall", "One must be called file"),
        ("l.xml", "<annotation/>", "Pascal VOC"),
        ("v.mp4", "", "eval needs labels"),
    ],
)
def test_what_is_not_understood_is_named(read, name, content, message):
    with pytest.raises(KitError, match=message):
        read({"v.mp4": "", name: content}, name)


def test_notes_about_a_whole_clip_are_not_taken_for_times(read):
    text = "video,label,duration,fps,date,note time\nv.mp4,yes,8,8,2026-03-01 10:30,10:30"
    assert read({"v.mp4": "", "l.csv": text}, "l.csv")[0].answer == "yes"
