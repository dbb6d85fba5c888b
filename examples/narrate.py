"""Renders slides and their sentences as a narrated video, with reference times.

The voice is Piper's, which chaptering itself does not need: `pip install piper-tts`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

SAMPLE_RATE = 22050
FRAME_RATE = 5
FRAME_SIZE = (960, 540)

Voice = Callable[[str], np.ndarray]  # A sentence as float32 samples at SAMPLE_RATE.


@dataclass(frozen=True)
class Slide:
    heading: str
    points: Sequence[str]
    sentences: Sequence[str]
    color: str = "#243447"


@dataclass(frozen=True)
class Narration:
    duration: float
    slide_starts: list[float]
    sentences: list[dict]  # Each has start, end and text.


def load_piper_voice(name: str = "en_US-ljspeech-medium") -> Voice:
    """Load the voice `name`. The default was trained on LJ Speech, which is in the public domain."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    locale, speaker, encoder_options = name.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{encoder_options}/{name}"
    files = [hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in (".onnx", ".onnx.json")]
    voice = PiperVoice.load(*files)
    if voice.config.sample_rate != SAMPLE_RATE:
        raise ValueError(f"voice {name} must have a sample rate of {SAMPLE_RATE} Hz")
    return lambda text: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])


def write_narrated_video(
    slides: Sequence[Slide], path: Path, voice: Voice, pause_seconds: float = 0.4
) -> Narration:
    """Write the video. `pause_seconds` follows each sentence, and precedes each slide's first."""
    silence = np.zeros(round(pause_seconds * SAMPLE_RATE), np.float32)
    audio_samples: list[np.ndarray] = []
    starts, sentences, elapsed_seconds = [], [], 0.0
    for slide in slides:
        starts.append(round(elapsed_seconds, 2))
        audio_samples.append(silence)
        elapsed_seconds += pause_seconds
        for text in slide.sentences:
            speech = 0.8 * voice(text)
            sentences.append(
                {
                    "start": round(elapsed_seconds, 2),
                    "end": round(elapsed_seconds + len(speech) / SAMPLE_RATE, 2),
                    "text": text,
                }
            )
            audio_samples += [speech, silence]
            elapsed_seconds += len(speech) / SAMPLE_RATE + pause_seconds
    frame_count = int(elapsed_seconds * FRAME_RATE) + 1
    audio_samples.append(np.zeros(SAMPLE_RATE, np.float32))
    _encode_video(
        path, [render_slide(slide) for slide in slides], starts, np.concatenate(audio_samples), frame_count
    )
    return Narration(frame_count / FRAME_RATE, starts, sentences)


def render_slide(slide: Slide) -> Image.Image:
    image = Image.new("RGB", FRAME_SIZE, slide.color)
    canvas = ImageDraw.Draw(image)
    canvas.text((70, 70), slide.heading, "white", ImageFont.load_default(54))
    canvas.rectangle((70, 155, 250, 161), "#ffd166")
    for row, point in enumerate(slide.points):
        top = 215 + 70 * row
        canvas.ellipse((72, top + 15, 84, top + 27), "#ffd166")
        canvas.text((105, top), point, "#eeeeee", ImageFont.load_default(34))
    return image


def _encode_video(
    path: Path, images: list[Image.Image], starts: list[float], audio_samples: np.ndarray, frame_count: int
) -> None:
    frames = [av.VideoFrame.from_image(image).reformat(format="yuv420p") for image in images]
    samples_per_frame = SAMPLE_RATE // FRAME_RATE
    with av.open(str(path), "w", container_options={"movflags": "+faststart"}) as output:
        encoder_options = {"crf": "28", "preset": "veryfast", "g": str(10 * FRAME_RATE)}
        video = output.add_stream(
            "libx264", FRAME_RATE, encoder_options, width=FRAME_SIZE[0], height=FRAME_SIZE[1]
        )
        audio = output.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=40_000)
        for index in range(frame_count):
            frame = frames[np.searchsorted(starts, index / FRAME_RATE, "right") - 1]
            frame.pts = index
            output.mux(video.encode(frame))
            block = av.AudioFrame.from_ndarray(
                audio_samples[None, index * samples_per_frame : (index + 1) * samples_per_frame],
                "fltp",
                "mono",
            )
            block.sample_rate, block.pts = SAMPLE_RATE, index * samples_per_frame
            output.mux(audio.encode(block))
        output.mux([*video.encode(), *audio.encode()])
