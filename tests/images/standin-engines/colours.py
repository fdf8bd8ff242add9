"""Names the colour in a picture's middle, or on one side: all that a stand-in model does."""

import base64
import io

from PIL import Image


def answer_to(messages):
    content = messages[-1]["content"]
    parts = [part for part in content if isinstance(part, dict) and "image_url" in part]
    if not parts:
        return "Hello."
    data = base64.b64decode(parts[0]["image_url"]["url"].partition(",")[2])
    picture = Image.open(io.BytesIO(data)).convert("RGB")
    text = " ".join(part.get("text", "") for part in content)
    quarters = 1 if "on the left" in text else 3 if "on the right" in text else 2
    pixel = picture.getpixel((picture.width * quarters // 4, picture.height // 2))
    return ("Red.", "Green.", "Blue.")[pixel.index(max(pixel))]
