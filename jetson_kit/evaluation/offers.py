"""An offer that stands while labels are added.

Every test has a border, which one more label can cross. So a rule that has beaten chance once
stays on offer for as long as it is still the better one.
"""

import zlib
from collections.abc import Sequence

from jetson_kit.evaluation.cases import Case
from jetson_kit.evaluation.saved_answers import SavedAnswers

_STILL_THERE = 0.9


class StandingOffer:
    """`offer` names what is offered for the rule of these cases, such as its new question."""

    def __init__(self, saved: SavedAnswers, cases: Sequence[Case], offer: str) -> None:
        self._saved = saved
        self._key = ["offer", cases[0].rule.model_dump_json(), offer]
        self._labels = [
            zlib.crc32(ascii([case.label.path.absolute(), case.stretches]).encode())
            for case in cases
        ]

    def holds(self) -> bool:
        earlier = self._saved.recall(self._key)
        return bool(earlier and len({*earlier} & {*self._labels}) >= _STILL_THERE * len(earlier))

    def keep(self) -> None:
        self._saved.remember(self._key, self._labels)
