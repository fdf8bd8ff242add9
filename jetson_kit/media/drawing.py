"""Drawing on pictures: labelled boxes, and several pictures on one sheet."""

import math
from collections.abc import Iterable, Sequence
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
        tag = _tag(label, 7 * line, "black", colour)
        above = y1 - tag.height
        drawn.paste(tag, (max(0, min(x1, drawn.width - tag.width)), above if above >= 0 else y1))
    return drawn


def contact_sheet(
    pictures: Sequence[Image.Image], labels: Sequence[str], max_pixels: int
) -> Image.Image:
    """The pictures in reading order, each with its label in a corner, within `max_pixels`."""
    shape = math.prod(each.width / each.height for each in pictures) ** (1 / len(pictures))
    shape = min(max(shape, 1 / 4), 4)
    columns, rows = _grid(len(pictures), shape)
    cell_pixels = min(
        max_pixels / (columns * rows), max(256**2, *(p.width * p.height for p in pictures))
    )
    width, height = int(math.sqrt(cell_pixels * shape)), int(math.sqrt(cell_pixels / shape))
    sheet = Image.new("RGB", (columns * width, rows * height))
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        corner = (index % columns * width, index // columns * height)
        scale = min((width - 2) / picture.width, (height - 2) / picture.height)
        size = (max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))
        sheet.paste(picture.resize(size, Image.Resampling.BICUBIC), corner)
        sheet.paste(_tag(label, max(14, height // 12), "white", "black"), corner)
    return sheet


def _grid(count: int, cell_shape: float) -> tuple[int, int]:
    """Few empty cells first, and then a sheet that is nearly square."""

    def cost(grid: tuple[int, int]) -> float:
        columns, rows = grid
        return (columns * rows - count) / 2 + abs(math.log(cell_shape * columns / rows))

    return min(((columns, math.ceil(count / columns)) for columns in range(1, count + 1)), key=cost)


def _tag(label: str, size: int, ink: str, paper: str) -> Image.Image:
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
