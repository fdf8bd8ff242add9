"""One HTML file that needs no network and runs no script."""

import base64
import io
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from html import escape
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.evaluation import tables
from jetson_kit.evaluation.results import Answers, RuleResult, settings_lines, warnings_for
from jetson_kit.evaluation.run import Evaluation
from jetson_kit.evaluation.scoring import ScoredFrame
from jetson_kit.media.frames import picture_of
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.settings.regions import crop

MOST_PICTURES = 24

_THUMBNAIL = (320, 240)
_BINS, _WIDTH, _HALF, _MARGIN = 40, 720, 70, 50
_STYLE = """
:root { color-scheme: light dark; --yes: #d55e00; --no: #0072b2; --line: #8884; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid var(--line); }
h2, td, figcaption { overflow-wrap: anywhere; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid var(--line); }
pre, .warning { padding: .6rem .9rem; background: #8881; border-radius: 4px; overflow-x: auto; }
.warning { border-left: 4px solid #e69f00; margin: .5rem 0; }
svg { width: 100%; max-width: 52rem; font-size: 12px; fill: currentColor; }
.yes { fill: var(--yes); } .no { fill: var(--no); } line { stroke: currentColor; }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(13em, 1fr)); gap: 1em; }
figure { margin: 0; font-size: .85rem; }
img { width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #8881; }
"""


def html_report(evaluation: Evaluation) -> str:
    shown = [_worst(result.mistakes) for result in evaluation.rules]
    thumbnails = _thumbnails([frame for answers in shown for frame, _ in answers])
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">",
        f"<title>Rule evaluation</title><style>{_STYLE}</style><h1>Rule evaluation</h1>",
        f"<p>Model: {escape(evaluation.model)}. Each example is judged by a threshold that was "
        "fitted without it, unless a warning says otherwise. An AUC of 1 means that the scores "
        "separate yes from no perfectly, and 0.5 is guessing.</p>",
        _table(tables.comparison(evaluation.rules)),
        *(_warning(f"Left out: {why}") for why in evaluation.skipped.values()),
    ]
    for number, (result, wrong) in enumerate(zip(evaluation.rules, shown, strict=True), 1):
        parts += [f"<h2>{number}. {escape(result.rule.question)}</h2>"]
        parts += [*map(_warning, warnings_for(result)), _table(tables.thresholds(result))]
        if line := tables.events_line(result):
            parts.append(f"<p>{line} Checks were up to {evaluation.every_s:g} s apart.</p>")
        if result.threshold is not None:
            parts += ["<h3>Scores</h3>", _histogram(result, result.threshold)]
        if lines := settings_lines(result):
            parts.append(f"<h3>For your watch file</h3><pre>{escape(lines)}</pre>")
        if wrong:
            count = len(result.mistakes)
            title = f"the worst {len(wrong)} of {count}" if count > len(wrong) else count
            parts.append(f'<h3>Wrong answers ({title})</h3><div class="pictures">')
            parts += [_figure(frame, answer, thumbnails.get(frame)) for frame, answer in wrong]
            parts.append("</div>")
    # A file's name may hold bytes that are not UTF-8.
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace").decode()


def _warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(rows[0], 'th')}{''.join(row(each, 'td') for each in rows[1:])}</table>"


def _histogram(result: RuleResult, threshold: float) -> str:
    """Labelled yes above the axis and no below it, on a scale of log odds."""
    scores = [
        (f.score, f.truth) for f, _ in result.answers if f.score is not None and f.truth != "unsure"
    ]

    def odds(score: float) -> float:
        return math.log10(max(score, 1e-6) / max(1 - score, 1e-6))

    reach = max(2.0, abs(odds(threshold)), *(abs(odds(score)) for score, _ in scores)) * 1.05

    def x(score: float) -> float:
        return _WIDTH * (odds(score) / reach + 1) / 2

    counts = Counter((int(x(score) / _WIDTH * _BINS), truth) for score, truth in scores)
    axis, step, parts = 20 + _HALF, _WIDTH / _BINS, []
    for (place, truth), count in sorted(counts.items()):
        height = max(3, (_HALF - 14) * count / max(counts.values()))
        top, middle = axis - height if truth == "yes" else axis, (place + 0.5) * step
        parts.append(
            f'<rect class="{truth}" x="{place * step + 1}" y="{top:.1f}" width="{step - 2}" '
            f'height="{height:.1f}"/>'
            + _text(middle, top - 3 if truth == "yes" else top + height + 12, str(count))
        )
    ticks = [0.00001, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.99999]
    parts += [
        _text(x(t), axis + _HALF + 16, f"{t:.5f}".rstrip("0"))
        for t in ticks
        if abs(odds(t)) < reach
    ]
    cut = f"{x(threshold):.1f}"
    return (
        f'<svg viewBox="{-_MARGIN * 2} 0 {_WIDTH + 3 * _MARGIN} {axis + _HALF + 22}" role="img" '
        f'aria-label="How many examples got each score">{"".join(parts)}'
        f'<line x2="{_WIDTH}" y1="{axis}" y2="{axis}"/>'
        f'<line x1="{cut}" x2="{cut}" y1="16" y2="{axis + _HALF}" stroke-dasharray="4"/>'
        f"{_text(x(threshold), 11, f'threshold {threshold:.8g}')}"
        f"{_text(-_MARGIN, axis - 10, 'labelled yes')}{_text(-_MARGIN, axis + 18, 'labelled no')}"
        f"{_text(-_MARGIN, axis + _HALF + 16, 'score')}</svg>"
    )


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="middle">{text}</text>'


def _worst(mistakes: Answers) -> Answers:
    """The most confident first, taking turns between files and between misses and false alerts."""

    def confidence(frame: ScoredFrame) -> float:
        return 0 if frame.score is None else abs(frame.score - (frame.truth == "yes"))

    seen, turns = Counter[object](), []
    for frame, answer in sorted(mistakes, key=lambda each: -confidence(each[0])):
        of_file = seen[frame.case.label.path, frame.truth]
        turns.append(((of_file, seen[of_file, frame.truth]), frame, answer))
        seen.update([(frame.case.label.path, frame.truth), (of_file, frame.truth)])
    turns.sort(key=lambda each: each[0])
    return [(frame, answer) for _, frame, answer in turns[:MOST_PICTURES]]


def _thumbnails(frames: Sequence[ScoredFrame]) -> dict[ScoredFrame, str]:
    """What the model saw. Each file is read once."""
    wanted: dict[Path, list[ScoredFrame]] = defaultdict(list)
    for frame in frames:
        wanted[frame.case.label.path].append(frame)
    found = {}
    for path, of_file in wanted.items():
        last_s = max(frame.offset_s for frame in of_file)
        with suppress(InputError), closing(recorded_frames(path)) as recorded:
            for pixels, offset_s in recorded:
                for frame in (each for each in of_file if each.offset_s == offset_s):
                    picture, jpeg = crop(picture_of(pixels), frame.case.region), io.BytesIO()
                    picture.thumbnail(_THUMBNAIL)
                    picture.save(jpeg, "JPEG", quality=75)
                    found[frame] = base64.b64encode(jpeg.getvalue()).decode()
                if offset_s >= last_s:
                    break
    return found


def _figure(frame: ScoredFrame, answer: str, thumbnail: str | None) -> str:
    when, path = frame.case.rule.when, frame.case.label.path
    kind = "Miss" if frame.truth == when else "False alert" if answer == when else "No answer"
    where = f"{path.parent.name}/{path.name}".lstrip("/")
    where += "" if frame.case.duration_s is None else f" at {frame.offset_s:.1f} s"
    said = frame.reason[:200] if frame.score is None else f"score {frame.score:.6g}"
    picture = f'<img alt="{escape(where)}" src="data:image/jpeg;base64,{thumbnail}">'
    return (
        f"<figure>{picture if thumbnail else ''}<figcaption><b>{kind}</b>: labelled {frame.truth}, "
        f"{escape(said)}<br>{escape(where)}</figcaption></figure>"
    )
