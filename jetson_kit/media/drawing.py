"""Drawing on pictures: boxes and labels."""

from collections.abc import Iterable
from itertools import cycle

from PIL import Image, ImageDraw, ImageFont

Corners = tuple[int, int, int, int]

# Bright enough for black lettering, and distinct to colour-blind eyes (Okabe and Ito).
_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#F0E442", "#CC79A7", "#D55E00")
_LABEL_CHARACTERS = 40


def draw_boxes(picture: Image.Image, boxes: Iterable[tuple[str, Corners]]) -> Image.Image:
    """A copy with the boxes on it. Those with the same label share a colour."""
    drawn = picture.convert("RGB")
    pen = ImageDraw.Draw(drawn)
    line = max(2, round(max(drawn.size) / 400))
    palette, colours = cycle(_COLOURS), dict[str, str]()
    for label, (x1, y1, x2, y2) in boxes:
        colour = colours[label] = colours.get(label) or next(palette)
        pen.rectangle((x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)), outline=colour, width=line)
        tag = label_picture(label, 7 * line, "black", colour)
        above = y1 - tag.height
        drawn.paste(tag, (max(0, min(x1, drawn.width - tag.width)), above if above >= 0 else y1))
    return drawn


def label_picture(label: str, size: int, ink: str, paper: str) -> Image.Image:
    text = "".join(c if c.isprintable() else " " for c in label[:_LABEL_CHARACTERS])
    font = _font(size)
    margin = size // 5
    tag = Image.new("RGB", (int(font.getlength(text)) + 2 * margin, size + 2 * margin), paper)
    ImageDraw.Draw(tag).text((margin, margin // 2), text, fill=ink, font=font)
    return tag


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        # Pillow's own has no accented letters.
        return ImageFont.load_default(size)
