import json
import math

import pytest

from jetson_kit.errors import KitError, UsageError
from jetson_kit.evaluation.labels import Interval, Label, labels_for
from jetson_kit.evaluation.labels.files import read_labels
from jetson_kit.watch.settings import Rule

PLAIN = "file,label,start,end\nin/é.jpg,yes,,\nin/b.mp4,yes,2.5,65\nin/b.mp4,unsure,65,\n"
ROWS = [
    {"file": "in/é.jpg", "label": True},
    {"clip": "in/b.mp4", "yes": [[2.5, "1:05"]], "unsure": [[65, None]]},
]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("é.jpg", "b.mp4"):
        (tmp_path / "in" / name).touch()

    def read(content, name="labels.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("Gate labels, May\n\n" + PLAIN, "a.csv"),
        (PLAIN.replace("\n", "\r\n").encode("utf-8-sig"), "a.CSV"),
        (PLAIN.replace("\n", "\r").replace("é", "e\u0301").replace("65", "6.5E+01"), "a.csv"),
        (PLAIN.replace(",", "\t").encode("utf-16"), "a.txt"),
        ("sep=;\r\n" + PLAIN.replace(",", ";").replace("2.5", "2,5") + ";;;\n", "a.csv"),
        (PLAIN.replace(",", ", ").replace("/", "\\").replace("yes", "TRUE"), "a.csv"),
        (
            'Notes,"File Name",Start (s),End (s),Answer,\n"a, b",in/é.jpg,,,Y\n'
            ",in/b.mp4,00:00:02.5,01:05\n\n,in/b.mp4,65s,,?",
            "a.csv",
        ),
        (json.dumps(ROWS), "a.json"),
        (json.dumps({"version": "1", "labels": ROWS}), "a.json"),
        ("\n".join(map(json.dumps, ROWS)), "a.jsonl"),
    ],
    ids=range(10),
)
def test_labels_as_people_save_them_mean_the_same(read, tmp_path, content, name):
    assert read(content, name) == [
        Label(tmp_path / "in/é.jpg", "yes"),
        Label(
            tmp_path / "in/b.mp4",
            "no",
            (Interval(2.5, 65, "yes"), Interval(65, math.inf, "unsure")),
        ),
    ]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("in/b.mp4,yes\n", "a.csv", "line 1: it does not name the columns"),
        ("file,label\nin/b.mp4,maybe\n", "a.csv", "line 2: the label 'maybe'"),
        ("file,label\nin/b.mp4,\n", "a.csv", "line 2: it has no label"),
        ("file,label\nin/c.mp4,no\n", "a.csv", "line 2: there is no file"),
        ("file,label\nin/b.mp4,no\nin/b.mp4,yes", "a.csv", "line 3: it contradicts"),
        ("file,label,start,end\nin/b.mp4,no,0,5\nin/b.mp4,yes,4,6", "a.csv", "contradicts"),
        ("file,start,end\nin/b.mp4,5,2\n", "a.csv", "not after the start"),
        ("file,start,end\nin/b.mp4,,2\n", "a.csv", "an end but no start"),
        ("file,start,end\nin/b.mp4,2,5,7\n", "a.csv", "more cells"),
        ("file,start,end\nin/b.mp4,nan,7\n", "a.csv", "not a time"),
        ("file,label,strat,end\nin/b.mp4,yes,2,5\n", "a.csv", "write start"),
        ('file,label\n"in/b.mp4,yes\n', "a.csv", "not valid CSV"),
        (PLAIN.encode("cp1252"), "a.csv", "save it as UTF-8"),
        ("", "a.csv", "holds no labelled"),
        ("PK", "a.xlsx", "CSV UTF-8"),
        ("[3]", "a.json", "not an object"),
        ('[{"file": "in/b.mp4", "yes": [1, 2]}]', "a.json", "not a list of times"),
        ('{"version": 2, "labels": []}', "a.json", "newer"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(read, content, name, message):
    with pytest.raises(KitError, match=message):
        read(content, name)


def test_time_between_stated_noes_is_not_scored(read):
    (label,) = read("file,label,start,end\nin/b.mp4,no,0,2\nin/b.mp4,yes,4,6")
    assert [(each.start_s, each.answer) for each in label.stretches(9)] == [
        (0, "no"),
        (2, "unsure"),
        (4, "yes"),
        (6, "unsure"),
    ]


def test_labels_reach_the_rules_that_they_answer(read):
    labels = read("file,label,question\nin/b.mp4,yes,Is it open?\nin/b.mp4,no,fire")
    assert labels_for(Rule(name="door", alert="is it  open"), labels) == labels[:1]
    assert labels_for(Rule(name="fire", alert="Smoke?"), labels) == labels[1:]
    other = Rule(name="alert", alert="Is the door open?")
    assert labels_for(other, labels[:1]) == labels[:1]
    with pytest.raises(UsageError, match="No label answers"):
        labels_for(other, labels)


def test_a_files_rule_does_not_borrow_the_labels_of_another(read):
    labels = read("file,label,rule\nin/b.mp4,yes,red")
    red, fall = rules = Rule(name="red", alert="Red?"), Rule(name="fall", alert="A fall?")
    assert labels_for(red, labels, rules) == labels
    with pytest.raises(UsageError, match="A fall"):
        labels_for(fall, labels, rules)
