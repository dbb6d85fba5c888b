"""Render a lecture's deck as a video, with a speaker inset, cuts to the camera, builds and compression."""

import json
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from pathlib import Path

import av
import numpy as np
import pypdfium2
from PIL import ImageOps

_SIZE = (960, 540)
_INSET_SIZE = (192, 108)
_FRAME_RATE = 2
_MIN_BUILD_SECONDS = 20


def read_page_spans(labels_path: Path) -> list[tuple[float, float, int | None]]:
    """Return (start, end, page number) for each run of sentences. The page is None for the camera."""
    spans, start = [], 0.0
    for page, sentences in groupby(json.loads(labels_path.read_text()), lambda sentence: sentence["slide"]):
        end = max(start, *(sentence["end"] for sentence in sentences))
        spans.append((start, end, page))
        start = end
    return spans


def render_lecture(deck_path: Path, camera_path: Path, output_path: Path) -> None:
    with av.open(output_path, "w") as container:
        options = {"preset": "ultrafast", "threads": "1", "crf": "30", "g": "11", "sc_threshold": "0"}
        stream = container.add_stream("libx264", _FRAME_RATE, options, width=_SIZE[0], height=_SIZE[1])
        for pixels in _iter_frames(deck_path, camera_path):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        container.mux(stream.encode())


def _iter_frames(deck_path: Path, camera_path: Path) -> Iterator[np.ndarray]:
    """Yield frames in the yuv420p layout. The inset replaces only the luma."""
    with av.open(camera_path) as container:
        frames = [frame.reformat(*_SIZE, "yuv420p") for frame in islice(container.decode(video=0), 0, 600, 3)]
    camera_frames = cycle([(f.to_ndarray(), f.reformat(*_INSET_SIZE, "gray").to_ndarray()) for f in frames])
    deck, shown_pages = pypdfium2.PdfDocument(deck_path), set()
    (width, height), (inset_width, inset_height) = _SIZE, _INSET_SIZE
    for start, end, page in read_page_spans(deck_path.with_suffix(".json")):
        frame_count = round(end * _FRAME_RATE) - round(start * _FRAME_RATE)
        if page is None:
            yield from (pixels for pixels, _ in islice(camera_frames, frame_count))
            continue
        complete = np.array(ImageOps.pad(deck[page - 1].render(scale=2).to_pil().convert("RGB"), _SIZE))
        partial = complete.copy()
        if page not in shown_pages and end - start >= _MIN_BUILD_SECONDS:
            # The build hides the lower half, from the row with the least detail.
            row = 240 + np.abs(np.diff(complete[240:300].astype(int), axis=1)).sum((1, 2)).argmin()
            partial[row:] = complete[row]
        shown_pages.add(page)
        steps = [
            av.VideoFrame.from_ndarray(step).to_ndarray(format="yuv420p") for step in (partial, complete)
        ]
        for index, (_, inset) in enumerate(islice(camera_frames, frame_count)):
            pixels = steps[index >= frame_count / 2]
            pixels[height - inset_height : height, width - inset_width :] = inset
            yield pixels
