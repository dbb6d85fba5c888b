from dataclasses import replace

import av
import numpy as np
import pytest

from chaptering.core.recording import Caption
from chaptering.core.settings import RuntimeSettings
from chaptering.models.light.boundaries import find_starts
from tests.light.speech import ENGLISH, spoken

FRAME_RATE = 4


def add_slide_video(recording, cut_times, directory):
    path = str(directory / "slides.mp4")
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=FRAME_RATE, width=64, height=48)
        for frame_index in range(int(recording.duration * FRAME_RATE)):
            shade = 30 + 50 * sum(frame_index / FRAME_RATE >= cut_time for cut_time in cut_times)
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), shade, np.uint8))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return replace(recording, media=path, has_video=True)


def test_find_starts_snaps_to_near_cut_but_not_far_cut(tmp_path):
    recording, (_, second, third) = spoken(ENGLISH, chapters=3)
    near_cut = round(second) - 1
    starts = find_starts(add_slide_video(recording, [near_cut, third - 9], tmp_path), RuntimeSettings())
    assert starts == pytest.approx([0, near_cut, third])


def test_find_starts_uses_cut_between_captions_without_speech(tmp_path):
    captions = [
        Caption(time, "A dog on a beach." if time < 44 else "A train at night.") for time in range(0, 90, 10)
    ]
    recording = replace(spoken(ENGLISH)[0], transcript=[], captions=captions)
    assert find_starts(add_slide_video(recording, [15, 44], tmp_path), RuntimeSettings()) == [0, 44]


def test_find_starts_uses_cuts_without_speech_or_captions(tmp_path):
    recording = add_slide_video(replace(spoken(ENGLISH)[0], transcript=[]), [25, 62], tmp_path)
    assert find_starts(recording, RuntimeSettings()) == [0, 25, 62]
    assert recording.fallbacks
