"""Reading a chat request, and answering with the colours of its pictures."""

import base64
import colorsys
import io
import json
import re
from collections import Counter

from PIL import Image

# The hue, in degrees, at which each name ends.
HUES = {15: "red", 45: "orange", 70: "yellow", 170: "green", 260: "blue", 335: "purple", 361: "red"}
PLAIN = ("black", "grey", "white")
TEMPLATE_TOKENS = 8


class Refusal(Exception):
    def __init__(self, message, status=400, kind="BadRequestError"):
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": status}}


def words(text):
    """One token each."""
    return re.findall(r"\s*\S{1,8}", text)


def colour_name(red, green, blue):
    hue, saturation, value = colorsys.rgb_to_hsv(red / 255, green / 255, blue / 255)
    if saturation < 0.3 or value < 0.2:
        return PLAIN[(value >= 0.2) + (value >= 0.8)]
    return next(name for end, name in HUES.items() if hue * 360 < end)


def main_colours(picture):
    """Largest first. A plain background counts only where there is nothing else."""
    pixels = picture.convert("RGB").resize((32, 32), Image.Resampling.NEAREST).tobytes()
    counts = Counter(colour_name(*pixels[at : at + 3]) for at in range(0, len(pixels), 3))
    ranked = [name for name, pixels in counts.most_common() if pixels >= 20]
    return [name for name in ranked if name not in PLAIN] or ranked[:1]


class Prompt:
    def __init__(self, body, model):
        parts = []
        for message in body.get("messages") or [{"content": body.get("prompt")}]:
            content = message.get("content") or ""
            parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
        self.text = " ".join(part["text"] for part in parts if part["type"] == "text")
        media = {
            kind: [part[f"{kind}_url"]["url"] for part in parts if part["type"] == f"{kind}_url"]
            for kind in ("image", "video")
        }
        for kind, urls in media.items():
            if len(urls) > model.limit(kind):
                raise Refusal(
                    f"At most {model.limit(kind)} {kind}(s) may be provided in one prompt."
                )
        self.pictures = [_decode(url) for url in media["image"]]
        self.tokens = (
            TEMPLATE_TOKENS
            + len(words(self.text))
            + sum(model.image_tokens(*picture.size) + 2 for picture in self.pictures)
            + len(media["video"]) * model.largest("video")
        )

    def room(self, body, context):
        """How many tokens the answer may have."""
        wanted = body.get("max_completion_tokens") or body.get("max_tokens") or 0
        if wanted > context:
            raise Refusal(
                f"max_tokens={wanted}cannot be greater than max_model_len=max_total_tokens="
                f"{context}. Please request fewer output tokens."
            )
        if self.tokens >= context:
            raise Refusal(
                f"Input length ({self.tokens}) exceeds model's maximum context length ({context})."
            )
        if self.tokens + wanted > context:
            raise Refusal(
                f"This model's maximum context length is {context} tokens. However, you requested "
                f"{wanted} output tokens and your prompt contains {self.tokens} input tokens, for "
                f"a total of {self.tokens + wanted} tokens. Please reduce the length of the input "
                "prompt or the number of requested output tokens."
            )
        return wanted or context - self.tokens

    def answer(self, body):
        pictures = self.pictures
        if side := re.search(r"circle on the (left|right)\?", self.text):
            pictures = [_half(picture, side[1]) for picture in pictures]
        colours = [name for picture in pictures for name in main_colours(picture)]
        seen = " and ".join(colours) or "no picture"
        schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        if schema:
            return json.dumps(_instance(schema, seen))
        if asked := re.search(r"Is the (?:visitor|circle) (\w+)\?", self.text):
            return f"{'Yes' if asked[1] in colours else 'No'}. I see {seen}."
        thought = "<think>I look at the colours.</think>" if "<think>" in self.text else ""
        return f"{thought}I see {seen}."

    def logprobs(self, body, first_token):
        """Only for the self-test's circle. Other questions get none, as from some engines."""
        if not (body.get("logprobs") and "Is the circle" in self.text):
            return None
        word = first_token.strip(".")
        other = "No" if word == "Yes" else "Yes"
        top = [{"token": word, "logprob": -0.1}, {"token": other, "logprob": -2.5}]
        return {"content": [top[0] | {"top_logprobs": top}]}


def _half(picture, side):
    left = 0 if side == "left" else picture.width // 2
    return picture.crop((left, 0, left + picture.width // 2, picture.height))


def _decode(url):
    if not url.startswith("data:"):
        raise Refusal("The stand-in reads data: URLs only.")
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        picture.load()
    except (OSError, ValueError) as error:
        raise Refusal(f"Failed to load image: {error}") from None
    return picture


def _instance(schema, seen):
    if "enum" in schema:
        return seen if seen in schema["enum"] else schema["enum"][0]
    kind = schema.get("type")
    if kind == "object":
        return {name: _instance(part, seen) for name, part in schema.get("properties", {}).items()}
    if kind == "array":
        return [_instance(schema.get("items", {}), seen)] * schema.get("minItems", 1)
    if kind in ("integer", "number"):
        return schema.get("minimum", 0)
    return True if kind == "boolean" else seen


def fields(tokens, body, reasoning_parser):
    """Each token with its field. Under a parser, all before </think> is reasoning, as in 0.19."""
    thinking = (body.get("chat_template_kwargs") or {}).get("enable_thinking", True)
    if not (reasoning_parser and thinking):
        return [("content", token) for token in tokens]
    reasoning, _, content = "".join(tokens).removeprefix("<think>").partition("</think>")
    return [("reasoning", token) for token in words(reasoning)] + [
        ("content", token) for token in words(content)
    ]
