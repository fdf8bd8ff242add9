"""One HTML file that needs no network and runs no script."""

import base64
import io
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from html import escape
from pathlib import Path

from PIL import Image, ImageOps

from jetson_kit.errors import InputError
from jetson_kit.evaluation import wording
from jetson_kit.evaluation.improving import Search
from jetson_kit.evaluation.results import RuleResult
from jetson_kit.evaluation.rule_text import toml_of
from jetson_kit.evaluation.run import Evaluation
from jetson_kit.evaluation.scoring import ScoredFrame, frames_of
from jetson_kit.watch.settings.regions import close_up, crop

MOST_PICTURES = 24

_THUMBNAIL = (320, 240)
_BINS, _WIDTH, _HALF, _MARGIN = 40, 720, 70, 60
_STYLE = """
:root { color-scheme: light dark; --yes: #d55e00; --no: #0072b2; --line: #8884; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid var(--line); }
h2, p, li, td, figcaption, pre { overflow-wrap: anywhere; }
pre { white-space: pre-wrap; } ul { padding-left: 1.2rem; } .winner { font-weight: 600; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid var(--line); }
pre, .warning { padding: .6rem .9rem; background: #8881; border-radius: 4px; overflow-x: auto; }
.warning { border-left: 4px solid #e69f00; margin: .5rem 0; }
svg { width: 100%; max-width: 52rem; font-size: 12px; fill: currentColor; }
.yes { fill: var(--yes); } .no { fill: var(--no); } line { stroke: currentColor; }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(13em, 1fr)); gap: 1em; }
figure { margin: 0; font-size: .85rem; }
img { width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #8881; }
@media (max-width: 40rem) {
  thead { display: none; } table, tbody, tr { display: block; }
  tr { padding: .5rem 0; border-bottom: 1px solid var(--line); }
  td { display: grid; grid-template-columns: 6.5rem 1fr; padding: 0; border: 0; }
  td::before { content: attr(data-name); opacity: .7; }
  svg { font-size: 19px; }
  .pictures { grid-template-columns: 1fr 1fr; }
}
"""


def html_report(evaluation: Evaluation) -> str:
    results = [each.result for each in evaluation.rules]
    shown = [_worst(_wrong_frames(result)) for result in results]
    thumbnails = _thumbnails([frame for frames in shown for frame in frames])
    names = _names({frame.case.label.path for each in results for frame, _ in each.answers})
    winner = wording.winner_line(evaluation)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">",
        f"<title>Rule evaluation</title><style>{_STYLE}</style><h1>Rule evaluation</h1>",
        f'<p class="winner">{escape(winner)}</p>' if winner else "",
        f"<p>Model: {escape(evaluation.model)}. In this table each example is judged by a "
        "threshold that was fitted without it, unless a warning says otherwise. An AUC of 1 means "
        "that the scores separate yes from no perfectly, and 0.5 is guessing.</p>",
        _table(wording.comparison(evaluation)),
        *(_warning(f"Left out: {why}") for why in evaluation.skipped.values()),
    ]
    for number, (tested, wrong) in enumerate(zip(evaluation.rules, shown, strict=True), 1):
        result = tested.result
        parts += [f"<h2>{number}. {escape(result.rule.question)}</h2>"]
        parts += [*map(_warning, wording.warnings_for(result)), _table(wording.thresholds(result))]
        parts += [_list(wording.findings(result, result.expected, result.replay))]
        parts += _missed_events(result, names, evaluation.every_s)
        if tested.search:
            parts += _search(result, tested.search)
        if tested.fitted and not (tested.search and tested.search.improvement):
            parts.append(f"<h3>For your watch file</h3><pre>{escape(toml_of(tested.fitted))}</pre>")
        if result.threshold is not None:
            parts += ["<h3>Scores</h3>", _histogram(result, result.threshold)]
        if wrong:
            count = len(_wrong_frames(result))
            title = f"the worst {len(wrong)} of {count}" if count > len(wrong) else count
            parts.append(f'<h3>Wrong answers ({title})</h3><div class="pictures">')
            parts += [_figure(each, result, names, thumbnails.get(each)) for each in wrong]
            parts.append("</div>")
    # A file's name may hold bytes that are not UTF-8.
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace").decode()


def _search(result: RuleResult, search: Search) -> list[str]:
    parts = [f"<h3>A better rule</h3><p>{escape(wording.search_summary(result, search))}</p>"]
    if better := search.improvement:
        parts += [
            _list([*wording.learned(result.rule, better.rule), wording.cost(better)]),
            _list(wording.findings(result, better.held_out, better.replay)),
            _warning(wording.CAUTION),
            f"<pre>{escape(toml_of(better.rule))}</pre>",
        ]
    return [*parts, _table(wording.tried_rows(result, search))]


def _missed_events(result: RuleResult, names: dict[Path, str], every_s: float) -> list[str]:
    if not result.replay:
        return []
    missed = [each for each in result.replay.events if each.cause]
    lines = [wording.missed_event(each, names[Path(each.file)], result.rule) for each in missed]
    checked = f"<p>Checks were up to {every_s:g} s apart.</p>"
    return [checked, "<h3>Missed events</h3>", _list(lines)] if lines else [checked]


def _names(paths: set[Path]) -> dict[Path, str]:
    """From the folder that they all share, so that no two are alike."""
    shared = os.path.commonpath([os.path.abspath(each.parent) for each in paths])
    return {each: os.path.relpath(each, shared) for each in paths}


def _warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def _list(lines: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(each)}</li>' for each in lines)}</ul>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Each cell carries its heading, which a narrow screen shows beside it."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = (
        "".join(
            f'<td data-name="{escape(name)}">{escape(cell)}</td>'
            for name, cell in zip(rows[0], row, strict=True)
        )
        for row in rows[1:]
    )
    return f"<table><thead><tr>{head}</tr></thead><tr>{'</tr><tr>'.join(body)}</tr></table>"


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
        f'<svg viewBox="{-_MARGIN * 2} -8 {_WIDTH + 3 * _MARGIN} {axis + _HALF + 32}" role="img" '
        f'aria-label="How many examples got each score">{"".join(parts)}'
        f'<line x2="{_WIDTH}" y1="{axis}" y2="{axis}"/>'
        f'<line x1="{cut}" x2="{cut}" y1="16" y2="{axis + _HALF}" stroke-dasharray="4"/>'
        f"{_text(x(threshold), 11, f'threshold {threshold:.8g}')}"
        f"{_text(-_MARGIN, axis - 10, 'labelled yes')}{_text(-_MARGIN, axis + 20, 'labelled no')}"
        f"{_text(-_MARGIN, axis + _HALF + 16, 'score')}</svg>"
    )


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="middle">{text}</text>'


def _wrong_frames(result: RuleResult) -> list[ScoredFrame]:
    """Those that are wrong at the threshold that the report prints, or when they were held out."""
    return [
        frame
        for frame, held_out in result.answers
        if frame.truth != "unsure" and {held_out, _answer(frame, result)} != {frame.truth}
    ]


def _answer(frame: ScoredFrame, result: RuleResult) -> str:
    return frame.answer_at(result.rule.threshold if result.threshold is None else result.threshold)


def _worst(wrong: list[ScoredFrame]) -> list[ScoredFrame]:
    """The most confident first, taking turns between files and between misses and false alerts."""

    def confidence(frame: ScoredFrame) -> float:
        return 0 if frame.score is None else abs(frame.score - (frame.truth == "yes"))

    seen, turns = Counter[object](), {}
    for frame in sorted(wrong, key=confidence, reverse=True):
        of_file = seen[frame.case.label.path, frame.truth]
        turns[frame] = of_file, seen[of_file, frame.truth]
        seen.update([(frame.case.label.path, frame.truth), (of_file, frame.truth)])
    return sorted(turns, key=turns.__getitem__)[:MOST_PICTURES]


def _thumbnails(frames: Sequence[ScoredFrame]) -> dict[ScoredFrame, str]:
    """What the model saw. Each file is read once."""
    wanted: dict[Path, list[ScoredFrame]] = defaultdict(list)
    for scored in frames:
        wanted[scored.case.label.path].append(scored)
    found = {}
    for of_file in wanted.values():
        last_s = max(each.offset_s for each in of_file)
        with suppress(InputError), closing(frames_of(of_file[0].case)) as recorded:
            for frame in recorded:
                for scored in (each for each in of_file if each.offset_s == frame.offset_s):
                    found[scored] = _thumbnail(frame.picture(), scored)
                if frame.offset_s >= last_s:
                    break
    return found


def _thumbnail(whole: Image.Image, scored: ScoredFrame) -> str:
    region, place = scored.case.scene.region, scored.judgement.close_up
    picture = (
        close_up(whole, region, place, math.prod(_THUMBNAIL)) if place else crop(whole, region)
    )
    picture, jpeg = ImageOps.contain(picture, _THUMBNAIL), io.BytesIO()
    picture.save(jpeg, "JPEG", quality=75)
    return base64.b64encode(jpeg.getvalue()).decode()


def _figure(
    frame: ScoredFrame, result: RuleResult, names: dict[Path, str], thumbnail: str | None
) -> str:
    when, answer = result.rule.when, _answer(frame, result)
    kind = "Miss" if frame.truth == when else "False alert" if answer == when else "No answer"
    said = frame.judgement.reason[:200] if frame.score is None else f"score {frame.score:.6g}"
    if answer == frame.truth:
        kind = "Close call"
        said += f". Right at this threshold, but not at {result.judged_at[frame]:.8g}, "
        said += "which was fitted without it"
    where = names[frame.case.label.path]
    where += "" if frame.case.duration_s is None else f" at {frame.offset_s:.1f} s"
    where += ", in a close-up" if frame.judgement.close_up else ""
    picture = f'<img alt="{escape(where)}" src="data:image/jpeg;base64,{thumbnail}">'
    return (
        f"<figure>{picture if thumbnail else ''}<figcaption><b>{kind}</b>: labelled {frame.truth}, "
        f"{escape(said)}<br>{escape(where)}</figcaption></figure>"
    )
