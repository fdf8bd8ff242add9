"""Several pictures as one, for an engine that takes fewer than a client sends."""

import math
from collections.abc import Sequence

from PIL import Image

from jetson_kit.media.pictures import EncodedPicture, Picture, encode_picture, open_picture
from jetson_kit.media.source import Source
from jetson_kit.planning.limits import Vision
from jetson_kit.planning.tokens import fitted_size


def join_pictures(sources: Sequence[Source], max_pixels: int, vision: Vision) -> EncodedPicture:
    """A sheet without labels, ready to send."""
    tiles = [open_picture(source, max_pixels // len(sources)).image for source in sources]
    sheet = contact_sheet(tiles, (), max_pixels)
    size = fitted_size(sheet.size, max_pixels, vision)
    change = f"joined from {len(sources)} pictures into a grid of {size[0]}x{size[1]}"
    return encode_picture(Picture(sheet.resize(size), size, (change,)))


def contact_sheet(
    pictures: Sequence[Image.Image], labels: Sequence[str], max_pixels: int
) -> Image.Image:
    """The pictures in reading order, with any labels in their corners, within `max_pixels`."""
    shape = math.prod(each.width / each.height for each in pictures) ** (1 / len(pictures))
    shape = min(max(shape, 1 / 4), 4)
    columns, rows = _grid(len(pictures), shape)
    cell_pixels = min(
        max_pixels / (columns * rows), max(256**2, *(p.width * p.height for p in pictures))
    )
    width, height = int(math.sqrt(cell_pixels * shape)), int(math.sqrt(cell_pixels / shape))
    sheet = Image.new("RGB", (columns * width, rows * height))
    for index, picture in enumerate(pictures):
        corner = (index % columns * width, index // columns * height)
        scale = min((width - 2) / picture.width, (height - 2) / picture.height)
        size = (max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))
        sheet.paste(picture.resize(size, Image.Resampling.BICUBIC), corner)
        if labels:
            # The gateway draws no labels, and is spared the font library's memory.
            from jetson_kit.media.drawing import label_picture

            sheet.paste(
                label_picture(labels[index], max(14, height // 12), "white", "black"), corner
            )
    return sheet


def _grid(count: int, cell_shape: float) -> tuple[int, int]:
    """Few empty cells first, and then a sheet that is nearly square."""

    def cost(grid: tuple[int, int]) -> float:
        columns, rows = grid
        return (columns * rows - count) / 2 + abs(math.log(cell_shape * columns / rows))

    return min(((columns, math.ceil(count / columns)) for columns in range(1, count + 1)), key=cost)
