"""Small media files with real speech, cut from the demo. Needs only PyAV."""

import json
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image

from chaptering.media.audio import SAMPLE_RATE, read_audio

DEMO = Path(__file__).parents[2] / "examples/demo.mp4"
DEMO_CHAPTERS = DEMO.with_name("demo-chapters.txt")
DEMO_TRANSCRIPT = DEMO.with_name("demo-transcript.json")

_AUDIO_CODECS = {
    ".mp3": "libmp3lame",
    ".wav": "pcm_s16le",
    ".aiff": "pcm_s16be",
    ".flac": "flac",
    ".mpg": "mp2",
}
_AUDIO_CODECS |= dict.fromkeys((".opus", ".ogg", ".webm"), "libopus")
_VIDEO_CODECS = {".webm": "libvpx", ".avi": "mpeg4", ".mpg": "mpeg2video"}
_FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast"},
    "libvpx": {"deadline": "realtime"},
    "aac": {"aac_coder": "fast"},
}


def read_demo_sentences():
    """The demo's true sentences, each with start, end and text."""
    return json.loads(DEMO_TRANSCRIPT.read_text())["transcript"]


def decode_audio(path, track=None):
    return np.concatenate(list(read_audio(str(path), track)))


_load_demo_audio = cache(lambda: decode_audio(DEMO))


def read_demo_speech(start, end):
    """Return the demo's audio from `start` to `end` seconds, at 16 kHz."""
    return _load_demo_audio()[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)].copy()


def generate_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def generate_music(seconds):
    """Plucked chords, two a second."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    root = 220 * 2 ** (np.array([0, 5, 7, 3, 10, 5, 8, 7])[(time * 2).astype(int) % 8] / 12)
    chord = sum(np.sin(2 * np.pi * root * ratio * time) for ratio in (0.5, 1, 1.25, 1.5, 2))
    return (0.1 * chord * np.exp(-4 * (time % 0.5))).astype(np.float32)


def find_audio_offset(excerpt, audio):
    """Return the time in seconds at which `excerpt` occurs in `audio`, and fail if it does not."""
    size = 1 << (len(audio) + len(excerpt)).bit_length()
    correlation = np.abs(np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(excerpt, size).conj()))[
        : len(audio)
    ]
    best_index = int(correlation.argmax())
    assert correlation[best_index] > 0.3 * np.square(excerpt).sum(), "the speech is not in the audio"
    return best_index / SAMPLE_RATE


def create_gray_image(level, size=(64, 48)):
    return Image.new("RGB", size, (level,) * 3)


def write_demo_clip(path, start, end, video=True):
    """The demo between two times, in the container that the suffix names. With video, it is 320 wide."""
    from chaptering.media.frames import read_frames

    images = None
    if video:
        frames = read_frames(str(DEMO), np.arange(start, end, 0.5).tolist(), 320)
        images = [(time - start, image) for time, image in frames]
    return write_media(path, read_demo_speech(start, end), images, frame_rate=2)


def write_media(
    path,
    samples=None,
    images=None,
    *,
    extra_audio_tracks=(),
    default_track=0,
    rate=SAMPLE_RATE,
    audio_start=0.0,
    start_time=0.0,
    frame_rate=5,
    rotation=0,
    audio_options=None,
    video_options=None,
    options=None,
    tags=None,
):
    """Encode `samples` (16 kHz samples, or a row of them per channel) and `images` ((time, image) pairs)."""
    path = Path(path)
    with av.open(str(path), "w", container_options=options or {}) as output:
        output.metadata.update(tags or {})
        packets = []
        if images:
            codec = _VIDEO_CODECS.get(path.suffix, "libx264")
            settings = {"g": "10"} | _FAST_ENCODER_OPTIONS.get(codec, {}) | (video_options or {})
            width, height = images[0][1].size
            video = output.add_stream(codec, frame_rate, settings, width=width, height=height, thread_count=1)
            if rotation:
                video.set_display_rotation(rotation)
        tracks = [] if samples is None else [np.atleast_2d(track) for track in (samples, *extra_audio_tracks)]
        codec = _AUDIO_CODECS.get(path.suffix, "aac")
        settings = _FAST_ENCODER_OPTIONS.get(codec, {}) | (audio_options or {})
        streams = [
            output.add_stream(codec, rate, settings, layout=_get_channel_layout(track)) for track in tracks
        ]
        for index, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition.default if index == default_track else 0
        output.start_encoding()
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(
                np.ascontiguousarray(track), "fltp", _get_channel_layout(track)
            )
            frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
            frame.pts = round((start_time + audio_start) * SAMPLE_RATE)
            packets += [*stream.encode(frame), *stream.encode()]
        for time, image in images or ():
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round((start_time + time) * frame_rate), 1 / Fraction(frame_rate)
            packets += video.encode(frame)
        packets += video.encode() if images else []
        output.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def _get_channel_layout(track):
    return {1: "mono", 2: "stereo", 6: "5.1"}[len(track)]


def remux(source, path, keep=lambda packet: True, options=None):
    """Copy the packets for which `keep` is true. It may also change them."""
    with (
        av.open(str(source)) as source_container,
        av.open(str(path), "w", container_options=options or {}) as output,
    ):
        streams = [
            output.add_stream_from_template(stream, opaque=True) for stream in source_container.streams
        ]
        for packet in source_container.demux():
            if packet.size and (output_packet := keep(packet)):
                output_packet = packet if output_packet is True else output_packet
                output_packet.stream = streams[packet.stream_index]
                output.mux(output_packet)
    return path


def write_repeated_media(source, path, times, period):
    """The first `period` seconds of `source`, `times` over, without encoding. End it at a keyframe."""
    with av.open(str(source)) as source_container, av.open(str(path), "w") as output:
        streams = [
            output.add_stream_from_template(stream, opaque=True) for stream in source_container.streams
        ]
        packets = [
            (packet, streams[packet.stream_index], packet.pts, packet.dts, packet.time_base)
            for packet in source_container.demux()
            if packet.size and 0 <= packet.pts * packet.time_base < period
        ]
        shifts = {time_base: round(period / time_base) for *_, time_base in packets}
        packets = [(*fields, shifts[fields[-1]]) for fields in packets]
        for repetition in range(times):
            for packet, stream, pts, dts, time_base, shift in packets:
                packet.stream, packet.time_base = stream, time_base
                packet.pts, packet.dts = pts + repetition * shift, dts + repetition * shift
                output.mux(packet)
    return path
