"""A model that reads the self-test's pictures, soundly or with their patches scrambled."""

import base64
import io
import math
import re

import numpy as np
from PIL import Image

AT_START = 6
"""The requests of a self-test that goes well: two each for colours, scores and the position."""
PATCH = 16


def question(body):
    return body["messages"][0]["content"][1]["text"]


def scored(yes):
    top = [{"token": word, "logprob": math.log(p)} for word, p in (("Yes", yes), ("No", 1 - yes))]
    return {
        "message": {"content": "Yes" if yes > 0.5 else "No"},
        "logprobs": {"content": [{"top_logprobs": top}]},
    }


def answer(body, scramble=False):
    url = body["messages"][0]["content"][0]["image_url"]["url"]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
    pixels = _scrambled(pixels) if scramble else pixels
    if side := re.search("on the (left|right)", question(body)):
        pixels = np.hsplit(pixels, 2)[side[1] == "right"]
    red, _, blue = pixels.mean(axis=(0, 1))
    colour = "red" if red > blue else "blue"
    if body.get("logprobs"):
        return scored(0.9 if colour in question(body) else 0.1)
    return {"message": {"content": f"{colour.title()}."}}


def _scrambled(pixels):
    """Patches packed in blocks of 2x2 and read row by row, as in vllm#52932."""
    side = len(pixels) // PATCH
    blocks = pixels.reshape(side // 2, 2, PATCH, side // 2, 2, PATCH, 3)
    stream = blocks.transpose(0, 3, 1, 4, 2, 5, 6).reshape(side, side, PATCH, PATCH, 3)
    return stream.transpose(0, 2, 1, 3, 4).reshape(pixels.shape)
