"""One check: from a rule and frames to the model's answer. `watch` and `eval` both use it."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from PIL import Image

from jetson_kit.client.api import Answer, Client, PreparedMedia
from jetson_kit.media.frames import frame_of
from jetson_kit.watch.checking.clues import weigh
from jetson_kit.watch.checking.verdicts import Verdict, alert_prompt, follow_up_prompt, read_verdict
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Corners, Region, crop
from jetson_kit.watch.settings.rules import DEFAULT_MAX_PIXELS

_REPLY_TOKENS = 256
_REASON_TOKENS = 64
_FOLLOW_UP_TOKENS = 8


@dataclass(frozen=True)
class Judgement:
    answer: str
    """`yes`, `no` or `unknown`; for a rule with a `prompt`, the caption."""
    score: float | None = None
    reason: str = ""
    finish_reason: str = "stop"
    reasoning: str | None = None
    close_up: Corners | None = None
    """The part of the picture whose close-up gave this answer."""
    decided_by: str | None = None
    """For a rule with `clues`: the question that pushed hardest towards this answer."""

    @property
    def verdict(self) -> Verdict:
        return "yes" if self.answer == "yes" else "no" if self.answer == "no" else "unknown"


def prepare(
    frames: Sequence[Frame], region: Region, max_pixels: int = DEFAULT_MAX_PIXELS
) -> PreparedMedia:
    """One frame goes as a picture, and several as a clip. Share it between a frame's rules."""
    if len(frames) == 1:
        return PreparedMedia(_shown(frames[0], region, max_pixels))
    return PreparedMedia(_clip(frames, region, max_pixels), thin=True)


def judge(client: Client, rule: Rule, media: PreparedMedia) -> Judgement:
    if rule.alert is None:
        reply = _ask(client, rule, rule.question, media)
        return Judgement(reply.answer.strip(), None, "", reply.finish_reason, reply.reasoning)
    if rule.think or not (score := client.score(rule.alert, media)).supported:
        return _judge_by_prose(client, rule, media)
    if score.value is None:
        # One bad reply is not worth a sentence, which takes forty times as long.
        score = client.score(rule.alert, media)
    if score.value is None and read_verdict(score.token)[0] == "unknown":
        return _judge_by_prose(client, rule, media)
    scores = [score, *(client.score(clue.question, media) for clue in rule.clues)]
    if unclear := [each.token for each in scores if each.value is None]:
        return Judgement("unknown", reason=f"The reply is not a clear yes or no: {unclear[0]}")
    return from_scores(rule, [each.value or 0 for each in scores])


def from_scores(rule: Rule, scores: Sequence[float]) -> Judgement:
    """`scores` are those of the rule's question and then of its clues."""
    if not rule.clues:
        return scored(scores[0], rule.threshold)
    score, pushes = weigh(rule, scores)
    judgement = scored(score, rule.threshold)
    decider = (max if judgement.answer == "yes" else min)(pushes, key=lambda each: each.push)
    reason = f"{judgement.reason} {_decided_by(decider.question)} (score {decider.score:.3g})."
    return replace(judgement, reason=reason, decided_by=decider.question)


def _decided_by(question: str) -> str:
    return f'Decided by "{question}"'


def scored(score: float, threshold: float) -> Judgement:
    """The score is rounded first, so that the answer agrees with the figure that users see."""
    score = round(score, 6)
    answer, relation = ("yes", "reaches") if score >= threshold else ("no", "is below")
    return Judgement(answer, score, f"Score {score:.3g} {relation} the threshold {threshold:g}.")


def explain(client: Client, rule: Rule, media: PreparedMedia, judgement: Judgement) -> str:
    """The model's reason for a scored answer. It is asked only when an alert is raised."""
    prompt = alert_prompt(rule.question)
    words = client.ask(prompt, media, max_tokens=_REASON_TOKENS, temperature=0).answer.strip()
    verdict, reason = read_verdict(words)
    if not reason.strip(" .!") or words.lower().strip(" .!") in ("", "yes", "no"):
        return judgement.reason
    if verdict == judgement.verdict:
        by = judgement.decided_by
        return f"{reason} {_decided_by(by)}." if by else reason
    return f"{judgement.reason} The model says: {words}"


def _judge_by_prose(client: Client, rule: Rule, media: PreparedMedia) -> Judgement:
    reply = _ask(client, rule, alert_prompt(rule.question), media)
    verdict, reason = read_verdict(reply.answer, cut_off=reply.cut_off)
    if not reply.cut_off and (prompt := follow_up_prompt(rule.question, reply.answer)):
        word = client.ask(prompt, media, max_tokens=_FOLLOW_UP_TOKENS, temperature=0)
        if (verdict := read_verdict(word.answer)[0]) != "unknown":
            reason = reply.answer.strip()
    return Judgement(verdict, None, reason, reply.finish_reason, reply.reasoning)


def _ask(client: Client, rule: Rule, prompt: str, media: PreparedMedia) -> Answer:
    if rule.think:
        return client.ask(prompt, media, think=True)
    return client.ask(prompt, media, max_tokens=_REPLY_TOKENS, temperature=0)


def _shown(frame: Frame, region: Region, max_pixels: int) -> Image.Image:
    picture = crop(frame.picture(), region)
    scale = math.sqrt(max_pixels / (picture.width * picture.height))
    if scale >= 1:
        return picture
    width, height = (max(1, int(side * scale + 1e-6)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def _clip(frames: Sequence[Frame], region: Region, max_pixels: int) -> bytes:
    """Motion JPEG, because an H.264 encoder takes tens of megabytes."""
    output, span_s = io.BytesIO(), frames[-1].offset_s - frames[0].offset_s
    rate = Fraction((len(frames) - 1) / max(span_s, SAMPLE_S)).limit_denominator(100)
    with av.open(output, "w", format="mov") as clip:
        video: Any = clip.add_stream("mjpeg", rate, {"qmin": "3", "qmax": "3", "threads": "1"})
        video.codec_context.pix_fmt = "yuvj420p"
        for index, frame in enumerate(frames):
            picture = _shown(frame, region, max_pixels)
            if index == 0:
                size = (max(2, side // 2 * 2) for side in picture.size)
                video.codec_context.width, video.codec_context.height = size
            pixels = frame_of(picture)
            pixels.pts = index
            for packet in video.encode(pixels):
                packet.duration = 1
                clip.mux(packet)
    return output.getvalue()
