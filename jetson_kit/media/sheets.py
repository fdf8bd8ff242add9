"""Several pictures as one, for an engine that takes fewer than a client sends."""

import math
from collections.abc import Sequence

from PIL import Image

from jetson_kit.media.pictures import EncodedPicture, Picture, encode_picture, open_picture
from jetson_kit.media.source import Source
from jetson_kit.planning.limits import Vision
from jetson_kit.planning.tokens import fitted_size

_GAP = 4


def contact_sheet(sources: Sequence[Source], max_pixels: int, vision: Vision) -> EncodedPicture:
    """A grid in reading order, whose cells have the shape of the first picture."""
    columns = math.ceil(math.sqrt(len(sources)))
    rows = math.ceil(len(sources) / columns)
    tiles = [open_picture(source, max_pixels // len(sources)).image for source in sources]
    width, height = tiles[0].size
    size = fitted_size((columns * (width + _GAP), rows * (height + _GAP)), max_pixels, vision)
    cell = (size[0] // columns, size[1] // rows)
    inner = (max(1, cell[0] - _GAP), max(1, cell[1] - _GAP))
    sheet = Image.new("RGB", size, "white")
    for index, tile in enumerate(tiles):
        scale = min(inner[0] / tile.width, inner[1] / tile.height)
        fitted = tile.resize((max(1, int(tile.width * scale)), max(1, int(tile.height * scale))))
        row, column = divmod(index, columns)
        left = column * cell[0] + (cell[0] - fitted.width) // 2
        sheet.paste(fitted, (left, row * cell[1] + (cell[1] - fitted.height) // 2))
    change = f"joined from {len(sources)} pictures into a grid of {size[0]}x{size[1]}"
    return encode_picture(Picture(sheet, size, (change,)))
