"""Tests reels of real videos and of a long one. `-s` prints the measurements."""

import json
import resource
import time
from multiprocessing import get_context
from types import SimpleNamespace

import pytest

from chaptering import Options, Pipeline
from chaptering.execution.pipeline import create_recording
from chaptering.media.audio import SAMPLE_RATE
from chaptering.media.probe import probe_media
from chaptering.media.reel import cut_reel
from tests.media import synthetic

pytestmark = pytest.mark.acceptance

VIDEOS = ["manifesto.mp4", "auto-editor-example.mp4", "lecture-slides-crypto.mp4", "tears-of-steel-clip.webm"]


@pytest.mark.parametrize("name", VIDEOS)
def test_reel_of_real_video_keeps_length_and_sync(shared_data_directory, tmp_path, name):
    video, reel = str(shared_data_directory / "samples/media" / name), str(tmp_path / "reel.mp4")
    start_time = time.perf_counter()
    [recording] = Pipeline(reels_only=True).run([create_recording(video, Options.parse({"highlights": {}}))])
    cut_reel(video, recording.highlights.segments, reel)
    print(name, f"{time.perf_counter() - start_time:.1f} s", recording.seconds, recording.fallbacks)
    print(recording.highlights.segments, recording.highlights.captions)

    assert 0.05 < probe_media(reel).duration / recording.duration <= 0.151
    reel_audio, source_audio, offset_seconds = synthetic.decode_audio(reel), synthetic.decode_audio(video), 0
    for segment in recording.highlights.segments:
        excerpt = source_audio[
            round(SAMPLE_RATE * (segment.start + 0.2)) : round(SAMPLE_RATE * (segment.end - 0.2))
        ]
        assert synthetic.find_audio_offset(excerpt, reel_audio) == pytest.approx(
            offset_seconds + 0.2, abs=0.15
        )
        offset_seconds += segment.end - segment.start


def measure_peak_memory(video, transcript_path, reel):
    """Cut a reel and return this process's peak RSS. The captioner, whose memory is constant, is faked."""
    from chaptering.models.highlights import inference

    engine = SimpleNamespace(map=lambda images: (f"a slide, {image.size}" for image in images))
    inference.load_captioner = lambda *settings: engine
    cut_reel(video, Pipeline(reels_only=True).highlight(video, transcript_path).segments, reel)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def test_reel_memory_is_bounded_for_one_hour_video(tmp_path):
    minute = synthetic.write_demo_clip(tmp_path / "minute.mp4", 0, 60)
    hour = synthetic.write_repeated_media(minute, tmp_path / "hour.mp4", 60, 60)
    cues = [cue for cue in synthetic.read_demo_sentences() if cue["start"] < 60]
    for video, minute_count in ((minute, 1), (hour, 60)):
        shifted = [
            {"start": cue["start"] + 60 * index, "text": cue["text"]}
            for index in range(minute_count)
            for cue in cues
        ]
        video.with_suffix(".json").write_text(json.dumps({"transcript": shifted}))
    reel = str(tmp_path / "reel.mp4")
    with get_context("forkserver").Pool(1) as pool:  # A spawned process would inherit this one's peak.
        arguments = [(str(video), video.with_suffix(".json"), reel) for video in (minute, hour)]
        peaks = [pool.apply(measure_peak_memory, values) for values in arguments]
    print("peaks", peaks)
    assert 500 < probe_media(reel).duration <= 540.5
    assert peaks[1] < 2 * peaks[0]  # Its decoded audio alone is over twice the first peak.
