"""One HTML file that holds its own pictures, to mail or to print. It has no script."""

import base64
import io
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

from PIL import Image

from jetson_kit.errors import HostError
from jetson_kit.host.files import write_atomically

MOST_CARDS = 300
"""With pictures of about 40 KiB, the page then still fits in a mail."""

_PICTURE_EDGE = 640
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse; margin: 1rem 0 }
td { padding: .35rem 1.2rem .35rem 0; border-top: 1px solid #8884; vertical-align: top }
td:not(:last-child) { min-width: 6rem } td:first-child, b { font-weight: 600 }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 1rem }
figure { margin: 0; border: 1px solid #8884; border-radius: .5rem; break-inside: avoid }
img { display: block; width: 100%; border-radius: .5rem .5rem 0 0 }
figcaption { padding: .6rem .8rem; font-size: .9rem }
"""


class ReportPage:
    """Every text that it is given stays text."""

    def __init__(self, title: str) -> None:
        self._parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        ]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, rows: Iterable[Sequence[str]]) -> None:
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        self._parts += ["<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>"]

    def cards(self, cards: Iterable[tuple[Path | None, Sequence[str]]]) -> None:
        """Each has a picture, and lines of which the first is its title."""
        self._parts.append('<div class="cards">')
        for picture, (title, *lines) in cards:
            image = _image(picture, title)
            lines += [] if image else ["There is no picture."]
            words = "<br>".join([f"<b>{escape(title)}</b>", *map(escape, lines)])
            self._parts.append(f"<figure>{image}<figcaption>{words}</figcaption></figure>")
        self._parts.append("</div>")

    def save(self, path: Path) -> None:
        check_writable(path)
        try:
            write_atomically(path, "\n".join(self._parts).encode(errors="replace"))
        except OSError as error:
            raise _unwritable(path, error.strerror) from error


def check_writable(path: Path) -> None:
    """Before long work. It also keeps a slip of the hand from replacing a recording."""
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise _unwritable(path, "it exists, and is no HTML file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def _unwritable(path: Path, why: str | None) -> HostError:
    return HostError(
        f"Cannot write {path}: {why}.", next_step="give --html a file such as out.html"
    )


def _image(path: Path | None, title: str) -> str:
    # A running watch may have deleted it since.
    with suppress(OSError):
        if path:
            with Image.open(path) as picture:
                picture.thumbnail((_PICTURE_EDGE, _PICTURE_EDGE))
                picture.save(jpeg := io.BytesIO(), "JPEG", quality=78)
            source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            return f'<img alt="{escape(title)}" src="{source}">'
    return ""
