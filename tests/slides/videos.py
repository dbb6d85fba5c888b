"""Draws slides and encodes them as videos."""

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIZE = (640, 360)
FRAME_RATE = 2


def draw_slide(heading="", *bullets, watermark=None, subtitle=None, is_annotated=False):
    image = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(image)
    draw.text((40, 36), heading, "navy", ImageFont.load_default(32))
    for index, bullet in enumerate(bullets):
        draw.text((60, 135 + 40 * index), bullet, "black", ImageFont.load_default(20))
    if watermark:
        draw.text((470, 4), watermark, "gray", ImageFont.load_default(34))
    if subtitle:
        draw.text((120, 325), subtitle, "black", ImageFont.load_default(22))
    if is_annotated:
        draw.ellipse((45, 122, 230, 172), outline="red", width=2)
    return image


def draw_camera_frame(rng, size=SIZE):
    return Image.fromarray(rng.integers(0, 256, (9, 16, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)


def write_video(path, timeline, has_inset=False, size=SIZE, keyframe_interval=9):
    """Encode `timeline`, a list of (seconds, image). An image of None is a cut to a moving camera."""
    rng = np.random.default_rng(0)
    options = {"preset": "ultrafast", "crf": "28", "g": str(keyframe_interval), "sc_threshold": "0"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, options, width=size[0], height=size[1])
        for seconds, slide in timeline:
            for _ in range(round(seconds * FRAME_RATE)):
                image = slide.copy() if slide else draw_camera_frame(rng)
                if has_inset:
                    image.paste(draw_camera_frame(rng, (150, 100)), (490, 200))
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def write_deck(path, pages, has_shadow=False):
    """Write a PDF whose `pages` are each a heading followed by body lines."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"", b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for lines in pages:
        content = "".join(
            f"BT /F1 {20 if index else 32} Tf {40 + offset} {300 - 60 * index - offset} Td ({line}) Tj ET\n"
            for offset in ((1.5, 0) if has_shadow else (0,))
            for index, line in enumerate(lines)
        )
        objects.append(f"<</Length {len(content)}>>stream\n{content}endstream".encode())
        page = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 640 360]/Resources<</Font<</F1 3 0 R>>>>"
        objects.append(b"<<%s/Contents %d 0 R>>" % (page, len(objects)))
    references = " ".join(f"{number} 0 R" for number in range(5, len(objects) + 1, 2))
    objects[1] = f"<</Type/Pages/Kids[{references}]/Count {len(pages)}>>".encode()
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % item for item in enumerate(objects, 1))
    path.write_bytes(b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n")
    return path
