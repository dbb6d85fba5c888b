"""Inputs for the runs on Ray."""

import gzip
import json

import numpy as np
from PIL import Image

from chaptering import storage
from tests.media import synthetic

SECONDS = 12
_RATE = 10
FOUR_STAGES = """
extends: small
repair: false  # Such short completions are mostly fallback, which is a failure.
runtime: {precision: fp32}
speech: {model: openai/whisper-tiny}
selector: {max_new_tokens: 24}
frames: {limit: 2}
captioner: {max_new_tokens: 8}
writer: {max_new_tokens: 24}
"""


def short_video(path, number, seconds=SECONDS):
    """A piece of the demo's speech, over a grainy, drifting image at half a megabit a second."""
    random = np.random.default_rng(number)
    image = np.asarray(Image.fromarray(random.integers(0, 200, (6, 10, 3), np.uint8)).resize((320, 180)))
    grain = random.integers(0, 24, (7, 180, 320, 1), np.uint8)
    frames = (np.roll(image, 2 * n, axis=1) + grain[n % 7] for n in range(seconds * _RATE))
    frames = [(n / _RATE, Image.fromarray(frame)) for n, frame in enumerate(frames)]
    start = 7 * number % 230
    audio = synthetic.read_demo_speech(start, start + seconds)
    return synthetic.write_media(
        path, audio, frames, frame_rate=_RATE, video_options={"b": "500k"}
    ).read_bytes()


def upload_transcripts(shared_data_directory, directory, count):
    """The shortest in English. Gives their ids."""
    records = []
    for part in ("validation", "train"):
        for path in sorted((shared_data_directory / "chapters" / part).glob("*.jsonl.gz")):
            with gzip.open(path) as file:
                records += [(json.loads(line)["duration"], line) for line in file]
    ids = [f"{number:03}.json" for number in range(count)]
    for id, (_, line) in zip(ids, sorted(records), strict=False):
        fields = {key: json.loads(line)[key] for key in ("duration", "transcript")}
        storage.write_bytes(storage.join(directory, id), json.dumps(fields).encode())
    return ids
