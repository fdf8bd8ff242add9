"""Choosing the pictures that are worth a person's label."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jetson_kit.watch.settings import Rule

GRID = 24
MOST_ALIKE = 4
"""Of one scene, those that have a label included."""

Look = NDArray[np.int16]
"""A picture as a few grey cells."""

_CELLS = (24, 16)
_NOISE, _ALIKE_BELOW = 10, 12
_SHORTLIST = 60
_CHOICE = 6
_DOUBTFUL_ODDS = 3
_MOMENT_S = 2


@dataclass(frozen=True)
class Candidate:
    id: str
    camera: str
    time: datetime
    score: float | None
    alerted: bool = False


def look_of(picture: Image.Image) -> Look:
    return np.asarray(picture.convert("L").resize(_CELLS, Image.Resampling.BOX), np.int16)


def choose(
    rule: Rule,
    pool: Iterable[Candidate],
    labelled: Sequence[Candidate],
    look: Callable[[Candidate], Look | None],
) -> list[tuple[Candidate, str]]:
    """Each with why it was chosen. The kinds take turns, and each gives its least familiar."""
    seen = [(each, found) for each in labelled if (found := look(each)) is not None]
    shortlists, chosen = _shortlists(rule, pool), list[tuple[Candidate, str]]()

    def novelty(candidate: Candidate) -> float | None:
        """None for a picture that adds nothing."""
        if (own := look(candidate)) is None:
            return None
        same = [(each, other) for each, other in seen if each.camera == candidate.camera]
        distances = [np.maximum(abs(own - other) - _NOISE, 0).sum() for _, other in same]
        alike = [each for (each, _), far in zip(same, distances, strict=True) if far < _ALIKE_BELOW]
        is_repeat = any(abs((e.time - candidate.time).total_seconds()) < _MOMENT_S for e in alike)
        return None if is_repeat or len(alike) >= MOST_ALIKE else min(distances, default=math.inf)

    for why in cycle(shortlists):
        if len(chosen) == GRID or not any(shortlists.values()):
            break
        waiting = shortlists[why]
        rated = [(new, each) for each in waiting[:_CHOICE] if (new := novelty(each)) is not None]
        best = max(rated, key=lambda pair: pair[0])[1] if rated else None
        waiting[:_CHOICE] = [each for _, each in rated if each is not best]
        if best and (found := look(best)) is not None:
            chosen.append((best, why))
            seen.append((best, found))
    return chosen


def _shortlists(rule: Rule, pool: Iterable[Candidate]) -> dict[str, list[Candidate]]:
    """The best of each kind, and the best first."""
    kinds: dict[str, list[tuple[float, Candidate]]] = {
        why: [] for why in ("Doubtful", "Alerted", "Near miss", "For variety")
    }
    for each in pool:
        # A fixed shuffle, so that the same journal gives the same grid.
        shuffled = each.time.timestamp() * 0.6180339887 % 1
        margin = math.nan if each.score is None else _margin(rule, each.score)
        if abs(margin) < math.log(_DOUBTFUL_ODDS):
            kinds["Doubtful"].append((abs(margin), each))
        elif each.alerted or margin > 0:
            kinds["Alerted"].append((shuffled, each))
        else:
            kinds["For variety"].append((shuffled, each))
            if margin < 0:
                kinds["Near miss"].append((-margin, each))
    # Only the nearest quarter of the quiet pictures is near.
    near = min(_SHORTLIST, len(kinds["Near miss"]) // 4)
    return {
        why: [
            each
            for _, each in heapq.nsmallest(
                near if why == "Near miss" else _SHORTLIST, ranked, key=lambda pair: pair[0]
            )
        ]
        for why, ranked in kinds.items()
    }


def _margin(rule: Rule, score: float) -> float:
    """How far past the threshold it is, in log odds. Below 0, the rule stayed quiet."""

    def log_odds(share: float) -> float:
        share = min(max(share, 1e-6), 1 - 1e-6)
        return math.log(share / (1 - share))

    return (log_odds(score) - log_odds(rule.threshold)) * (1 if rule.when == "yes" else -1)
