"""Builds short files in codecs and containers that browsers cannot play."""

import av
import numpy as np

DURATION_SECONDS = 2
UNPLAYABLE_FILES = {  # The video codec, pixel format and audio codec.
    "prores.mov": ("prores", "yuv422p10le", "pcm_s16le"),
    "mpeg4.mov": ("mpeg4", "yuv420p", "aac"),
    "ac3.mp4": ("libx264", "yuv420p", "ac3"),
    "mpeg4.avi": ("mpeg4", "yuv420p", "pcm_s16le"),
    "alac.m4a": (None, None, "alac"),
}


def write_unplayable_media(directory, name):
    video_codec, pixel_format, audio_codec = UNPLAYABLE_FILES[name]
    with av.open(str(path := directory / name), "w") as output:
        audio = output.add_stream(audio_codec, 48000, layout="mono")
        if video_codec:
            video = output.add_stream(video_codec, 2, width=800, height=96, pix_fmt=pixel_format)
            for index in range(2 * DURATION_SECONDS):
                pixels = np.full((96, 800, 3), 60 * index, np.uint8)
                output.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
            output.mux(video.encode())
        tone = np.sin(np.arange(48000 * DURATION_SECONDS, dtype=np.float32)[None] / 20) / 2
        frame = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        output.mux([*audio.encode(frame), *audio.encode()])
    return path
