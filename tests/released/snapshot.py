"""The recorded promises and stored files, and how today's behaviour is compared with them."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

PROMISES = Path(__file__).parent / "promises"
STORED = Path(__file__).parent / "stored"
RELEASES = sorted(each.name for each in STORED.iterdir())
PLACEHOLDER = b"/home/jetson/site"
"""Stands for the working folder in stored files."""

# Scripts branch on these keys' values. Other values are figures or wording, which may change.
_NAMED_VALUES = {
    *("state", "status", "kind", "profile", "engine", "task", "board", "model", "api", "object"),
    *("type", "code", "trigger", "event", "finish_reason", "source", "rule", "id", "name"),
}


def promises_of(name, value, key=None):
    """Each key of a JSON value, with its type, and with its value where that is a name."""
    yield name
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from promises_of(f"{name}.{inner}", each, inner)
    elif isinstance(value, list):
        yield f"{name}: list"
        for each in () if key == "warnings" else value:
            yield from promises_of(f"{name}[]", each, key)
    elif value is not None:
        yield f"{name}: {'number' if type(value) in (int, float) else type(value).__name__}"
        if key in _NAMED_VALUES and _is_a_name(value):
            yield f"{name}: str = {value}"


def _is_a_name(value):
    is_plain = isinstance(value, str) and not set(value) & set(" /")
    # Not a generated id, a date, or a finding that depends on the machine.
    return is_plain and value != "warning" and len(value) < 32 and sum(map(str.isdigit, value)) < 6


def write_promises(name, lines):
    """Without the lines that a longer one implies."""
    lines = set(lines)
    implied = {line[:end] for line in lines for end, c in enumerate(line) if c in ".:[ "}
    PROMISES.mkdir(exist_ok=True)
    (PROMISES / f"{name}.txt").write_text("".join(f"{x}\n" for x in sorted(lines - implied)))


def keep_only_documented(checkout):
    """A JSON key is promised only if the release's manual names it, or OpenAI's API does."""
    manual = "".join(page.read_text() for page in Path(checkout).glob("docs/*.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", manual))))

    def documented(line):
        title, dollar, path = line.partition(" $")
        if title.startswith(("GET /v1", "POST /v1")):
            return line
        for key in re.finditer(r"\.([^.:\[]+)", path.partition(":")[0]):
            if key[1] not in words:
                return title + dollar + path[: key.start()]
        return line

    for file in PROMISES.glob("*.txt"):
        write_promises(file.stem, map(documented, file.read_text().splitlines()))


def assert_kept(name, lines):
    promised = (PROMISES / f"{name}.txt").read_text().splitlines()
    assert promised
    broken = sorted(set(promised) - set(lines))
    assert not broken, "Released, and no longer true:\n" + "\n".join(broken)


def restore(kit, release, *names):
    """Copy a release's files or folders into the kit's working folder, which holds its home."""
    for name in names:
        source = STORED / release / name
        assert source.exists(), source
        for file in source.rglob("*") if source.is_dir() else [source]:
            if file.is_file():
                target = kit.folder / file.relative_to(STORED / release)
                copy(file, target, PLACEHOLDER, bytes(kit.folder))


def copy(source, target, old, new):
    target.parent.mkdir(parents=True, exist_ok=True)
    content = source.read_bytes()
    if content.startswith(b"SQLite format 3"):
        target.write_bytes(content)
        _replace_in_rows(target, old.decode(), new.decode())
    else:
        target.write_bytes(content.replace(old, new))
    shutil.copymode(source, target)


def _replace_in_rows(file, old, new):
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("PRAGMA secure_delete = ON")
        for table, column in database.execute(columns).fetchall():
            change = f'UPDATE "{table}" SET "{column}" = replace("{column}", ?1, ?2)'
            database.execute(f'{change} WHERE instr("{column}", ?1)', [old, new])
