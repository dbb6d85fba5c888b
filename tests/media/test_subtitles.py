from fractions import Fraction

import av
import pytest
from av.stream import Disposition

from chaptering.core.recording import Segment
from chaptering.media.probe import probe_media
from chaptering.media.subtitles import read_subtitle_tracks
from tests.media.synthetic import read_demo_speech, write_media

CUE_TIMES = (1, 5, 9)


def read_best_track(location, language):
    return next(iter(read_subtitle_tracks(location, language)), None)


def write_subtitled_media(directory, *tracks, audio_language=None, suffix=".mkv", start_time=0):
    """Write twelve seconds of speech with `tracks`, each (language, text, cue times, disposition)."""
    path = directory / f"a{suffix}"
    audio_path = write_media(directory / f"sound{suffix}", read_demo_speech(0, 12), start_time=start_time)
    with av.open(audio_path) as source, av.open(path, "w") as output:
        audio = output.add_stream_from_template(source.streams.audio[0])
        audio.metadata["language"] = audio_language or "und"
        packets = [packet for packet in source.demux() if packet.size]
        for packet in packets:
            packet.stream = audio
        for language, text, times, disposition in tracks:
            stream = output.add_mux_stream("mov_text" if suffix == ".mp4" else "subrip")
            stream.metadata["language"], stream.disposition = language, disposition
            content = text.encode()
            for time in times:
                cue = av.Packet(len(content).to_bytes(2) + content if suffix == ".mp4" else content)
                cue.stream, cue.time_base, cue.duration = stream, Fraction(1, 1000), 2000
                cue.pts = cue.dts = (start_time + time) * 1000
                packets.append(cue)
        output.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return str(path)


@pytest.mark.parametrize(("suffix", "start_time"), [(".mkv", 0), (".mkv", 3600), (".mp4", 0)])
def test_subtitle_cues_use_presentation_time(tmp_path, suffix, start_time):
    path = write_subtitled_media(
        tmp_path, ("eng", "Café, open.", CUE_TIMES, 0), suffix=suffix, start_time=start_time
    )
    assert probe_media(path).has_subtitles
    assert read_best_track(path, None) == [
        Segment(pytest.approx(time, abs=0.2), pytest.approx(time + 2, abs=0.2), "Café, open.")
        for time in CUE_TIMES
    ]


def test_subtitle_markup_is_stripped(tmp_path):
    path = write_subtitled_media(tmp_path, ("eng", "<i>Well</i> {\\an8}then", CUE_TIMES, 0))
    assert read_best_track(path, None)[0].text == "Well then"


@pytest.mark.parametrize(
    ("audio_language", "requested_language", "text"),
    [
        ("deu", None, "Hallo"),
        ("eng", "de", "Hallo"),
        (None, None, "Hello"),
        ("fra", None, None),
        (None, "fr", None),
    ],
)
def test_subtitle_track_is_selected_by_language(tmp_path, audio_language, requested_language, text):
    tracks = ("ger", "Hallo", CUE_TIMES, 0), ("eng", "Hello", CUE_TIMES, Disposition.default)
    cues = read_best_track(
        write_subtitled_media(tmp_path, *tracks, audio_language=audio_language), requested_language
    )
    assert (cues and cues[0].text) == text


def test_forced_and_sparse_subtitle_tracks_are_ignored(tmp_path):
    partial = ("eng", "EXIT", CUE_TIMES, Disposition.forced), ("eng", "A film", [1], Disposition.default)
    assert read_best_track(write_subtitled_media(tmp_path, *partial), None) is None
    assert (
        read_best_track(write_subtitled_media(tmp_path, *partial, ("eng", "Hi", CUE_TIMES, 0)), None)[0].text
        == "Hi"
    )


def test_chapter_track_is_not_read_as_subtitles(shared_data_directory):
    assert read_best_track(str(shared_data_directory / "samples/media/auphonic-chapters.m4a"), None) is None
