"""Checks of supplied text against real speech, and selection of the audio track that has the speech."""

import json
import time
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from chaptering import Chapter, InputError, Options, Pipeline, Recording, Result, storage
from chaptering.core.errors import ErrorCode
from chaptering.core.recording import Segment
from chaptering.engines.asr import base
from chaptering.stages.speech_sampling import SpeechSampler
from chaptering.stages.transcript_check import find_mismatch
from chaptering.storage import s3
from tests.media import synthetic

SENTENCES = synthetic.read_demo_sentences()
CLIP_SENTENCES = SENTENCES[:5]
CLIP_SECONDS = CLIP_SENTENCES[-1]["end"] + 0.2
FRENCH_TEXT = "Nous allons maintenant parler de la pâte et de la farine, qui sont très importantes."
TELEMETRY_TEXT = "F/2.8, SS 320, ISO 100, EV 0, GPS (8.5417, 47.3769, 19), D 24.26m, H 6.00m"
TELEMETRY_CUES = [{"start": i, "end": i + 1, "text": f"{TELEMETRY_TEXT} #{i}"} for i in range(25)]


def replace_texts(cues, texts):
    return [cue | {"text": text} for cue, text in zip(cues, texts, strict=False)]


def translate_to_french(cues):
    words = FRENCH_TEXT.rstrip(".").lower().split()
    rng = np.random.default_rng(0)  # Identical cues would be dropped as a loop.
    return replace_texts(cues, (" ".join(rng.permutation(words)).capitalize() + "." for _ in cues))


MISMATCHED_CUES = {
    "telemetry": TELEMETRY_CUES,
    "partial": [CLIP_SENTENCES[index] for index in (0, 2, 4)],
    "opening": CLIP_SENTENCES[:2],
    "other_recording": replace_texts(CLIP_SENTENCES, (cue["text"] for cue in SENTENCES[20:])),
    "past_the_end": SENTENCES,
    "french": translate_to_french(CLIP_SENTENCES),
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return synthetic.write_media(
        tmp_path_factory.mktemp("clip") / "talk.mkv", synthetic.read_demo_speech(0, CLIP_SECONDS)
    )


@pytest.fixture
def forbid_speech_model(monkeypatch):
    monkeypatch.setattr(
        base, "load_speech_engine", lambda *arguments: pytest.fail("the speech model was loaded")
    )


def write_transcript(directory, cues):
    (path := directory / "talk.json").write_text(json.dumps({"transcript": cues}))
    return str(path)


def add_subtitle_tracks(source, path, *tracks):
    with av.open(source) as input_container, av.open(path, "w") as output:
        stream = output.add_stream_from_template(input_container.streams[0])
        packets = [packet for packet in input_container.demux() if packet.size]
        for packet in packets:
            packet.stream = stream
        for cues in tracks:
            stream = output.add_mux_stream("subrip")
            for cue in cues:
                packet = av.Packet(cue["text"].encode())
                packet.stream, packet.time_base = stream, Fraction(1, 1000)
                packet.pts = packet.dts = round(cue["start"] * 1000)
                packet.duration = round((cue["end"] - cue["start"]) * 1000)
                packets.append(packet)
        output.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return path


def run_transcribe_stage(source, **fields):
    [recording] = Pipeline(until="transcribe").run([Recording("talk", str(source), **fields)])
    return recording


def assert_transcribed(recording, expected_fallback):
    assert (recording.failure, recording.language) == (None, "en")
    assert recording.transcript_origin == "speech_recognition"
    assert "yeast" in " ".join(sentence.text for sentence in recording.transcript)
    assert [expected_fallback in fallback for fallback in recording.fallbacks] == [True]


@pytest.mark.parametrize("case", ["french", "telemetry", "partial"])
def test_mismatched_subtitle_track_is_replaced_by_transcription(clip, tmp_path, case):
    path = add_subtitle_tracks(clip, tmp_path / "talk.mkv", MISMATCHED_CUES[case])
    assert_transcribed(run_transcribe_stage(path), "the subtitle track was not used")


def test_matching_subtitle_track_is_preferred_to_earlier_mismatched_track(clip, tmp_path):
    path = add_subtitle_tracks(clip, tmp_path / "talk.mkv", MISMATCHED_CUES["partial"], CLIP_SENTENCES)
    recording = run_transcribe_stage(path)
    assert (recording.transcript_origin, recording.fallbacks) == ("subtitle_track", [])
    assert recording.transcript[1].text == CLIP_SENTENCES[1]["text"]


def test_telemetry_track_is_ignored_without_speech(tmp_path, forbid_speech_model):
    pictures = [(second, synthetic.create_gray_image(90)) for second in range(26)]
    video = synthetic.write_media(tmp_path / "drone.mkv", images=pictures, video_options={"bf": "0"})
    recording = run_transcribe_stage(add_subtitle_tracks(video, tmp_path / "talk.mkv", TELEMETRY_CUES))
    assert (recording.transcript, recording.transcript_origin) == ([], None)


@pytest.mark.parametrize("case", ["opening", "past_the_end"])
def test_mismatched_sidecar_is_replaced_by_transcription(clip, tmp_path, case):
    sidecar = write_transcript(tmp_path, MISMATCHED_CUES[case])
    recording = run_transcribe_stage(clip, transcript_source=sidecar, transcript_is_sidecar=True)
    assert_transcribed(recording, "the sidecar talk.json was not used")


@pytest.mark.parametrize("case", sorted(MISMATCHED_CUES.keys() - {"french"}))
def test_mismatched_explicit_transcript_is_rejected(clip, tmp_path, case):
    with pytest.raises(InputError) as raised:
        Pipeline().chapter(clip, write_transcript(tmp_path, MISMATCHED_CUES[case]))
    assert raised.value.code == ErrorCode.TRANSCRIPT_MISMATCH


@pytest.mark.parametrize("offset_seconds", [0, 2])
def test_matching_transcript_is_recorded_in_result(clip, tmp_path, offset_seconds):
    cues = [c | {key: c[key] + offset_seconds for key in ("start", "end")} for c in CLIP_SENTENCES]
    result = Pipeline().chapter(clip, write_transcript(tmp_path, cues))
    assert (result.to_dict()["transcript_source"], "speech" in result.made_by) == ("supplied", False)


def test_export_keeps_transcript_source(cli, tmp_path):
    result = Result("talk", "talk.mp4", 60, "en", [Chapter(0, 60, "Bread")], transcript_source="sidecar")
    (path := tmp_path / "talk.json").write_text(result.to_json())
    assert json.loads(cli("export", path, "--format", "json").stdout)["transcript_source"] == "sidecar"


def test_explicit_translation_with_speech_timing_is_accepted(clip, tmp_path):
    transcript = write_transcript(tmp_path, MISMATCHED_CUES["french"])
    recording = run_transcribe_stage(clip, transcript_source=transcript)
    assert (recording.failure, recording.transcript_origin) == (None, "supplied")


def test_explicit_transcript_is_accepted_without_speech(tmp_path, forbid_speech_model):
    path = synthetic.write_media(tmp_path / "music.wav", synthetic.generate_music(CLIP_SECONDS))
    recording = run_transcribe_stage(path, transcript_source=write_transcript(tmp_path, CLIP_SENTENCES))
    assert (recording.failure, recording.transcript_origin) == (None, "supplied")


def test_transcript_inside_record_is_not_checked(clip, forbid_speech_model):
    transcript = [Segment(0, 1, "Unrelated.")]
    assert run_transcribe_stage(clip, transcript=transcript).transcript == transcript


@pytest.mark.parametrize("name", ["media/manifesto.srt", "transcripts/youtube-auto-rolling.en.vtt"])
def test_matching_sample_transcript_is_accepted(shared_data_directory, name):
    samples = shared_data_directory / "samples"
    recording = run_transcribe_stage(
        samples / "media/manifesto.mp4", transcript_source=str(samples / name), transcript_is_sidecar=True
    )
    assert (recording.transcript_origin, recording.fallbacks) == ("sidecar", [])


def sample_speech(location, duration):
    recording = Recording("talk", str(location), duration=duration, media=str(location), has_audio=True)
    return SpeechSampler(recording).sample_speech()


class FixedSpeechEngine:
    def __init__(self, text, language):
        self.result = base.TranscriptionResult([Segment(0, 1, text)], language, 1.0)

    def map(self, requests):
        return (self.result for _ in requests)


@pytest.fixture(scope="module")
def demo_windows():
    return sample_speech(synthetic.DEMO, 257)


@pytest.mark.parametrize(
    ("language", "spoken_text", "other_text"),
    [
        (
            "zh",
            "今天我们来谈谈黑洞是怎么形成的，一颗巨大的恒星耗尽燃料以后就会在自身的引力下坍缩。",
            "做面包之前要先把面粉和水混合起来，然后放在温暖的地方等待它慢慢发酵到两倍大。",
        ),
        (
            "ja",
            "今日はブラックホールがどのように生まれるのかを話します、巨大な星は燃料を使い果たすと崩壊します。",
            "パンを焼く前に小麦粉と水をよく混ぜて、暖かい場所でゆっくり発酵させてください。",
        ),
    ],
    ids=["zh", "ja"],
)
def test_words_are_compared_in_unspaced_scripts(demo_windows, language, spoken_text, other_text):
    engine = FixedSpeechEngine(spoken_text[:10] + "的" + spoken_text[12:], language)
    for text, is_match in ((spoken_text, True), (other_text, False)):
        sentences = [Segment(**cue | {"text": text}) for cue in SENTENCES]
        assert (find_mismatch(sentences, demo_windows, lambda: engine, False) is None) == is_match


def test_unreliable_recognition_does_not_refute_transcript(demo_windows):
    engine = FixedSpeechEngine("unrelated output of a model that does not know this language well", "th")
    sentences = [Segment(**cue | {"text": "วันนี้เราจะมาพูดถึงการเกิดของหลุมดำ"}) for cue in SENTENCES]
    assert find_mismatch(sentences, demo_windows, lambda: engine, False) is None


def test_translation_must_follow_speech_timing(demo_windows):
    engine = FixedSpeechEngine(SENTENCES[0]["text"] + SENTENCES[1]["text"], "en")
    aligned = [Segment(**cue) for cue in translate_to_french(SENTENCES)]
    unaligned = [replace(aligned[0], start=start, end=start + 4) for start in range(0, 256, 4)]
    assert find_mismatch(aligned, demo_windows, lambda: engine, True) is None
    assert "timing" in find_mismatch(unaligned, demo_windows, lambda: engine, True)


@pytest.mark.parametrize("build_default_track", [synthetic.generate_silence, synthetic.generate_music])
def test_track_with_speech_is_transcribed_when_default_has_none(tmp_path, build_default_track):
    microphone = synthetic.read_demo_speech(0, SENTENCES[1]["end"] + 0.2)
    default = build_default_track(len(microphone) / 16_000)
    path = synthetic.write_media(tmp_path / "obs.mkv", default, extra_audio_tracks=[default, microphone])
    assert_transcribed(run_transcribe_stage(path), "track 2 was transcribed")
    assert run_transcribe_stage(path, options=Options(audio_track=0)).transcript == []
    transcript = write_transcript(tmp_path, SENTENCES[:1])
    failure = run_transcribe_stage(path, transcript_source=transcript).failure
    assert failure.code == ErrorCode.TRANSCRIPT_MISMATCH


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mp3"])
def test_sampling_reads_small_fraction_of_s3_object(bucket, tmp_path, monkeypatch, suffix):
    clip = synthetic.write_media(tmp_path / f"clip{suffix}", synthetic.read_demo_speech(0, 21))
    path = synthetic.write_repeated_media(clip, tmp_path / f"hour{suffix}", 180, 20)
    storage.write_bytes(location := f"{bucket}/{path.name}", path.read_bytes())
    responses, get = [], s3.get_object

    def record_response(*arguments, **conditions):
        responses.append(get(*arguments, **conditions))
        return responses[-1]

    monkeypatch.setattr(s3, "get_object", record_response)
    assert len(sample_speech(location, 3600)) == 24
    assert sum(map(len, responses)) < 0.2 * path.stat().st_size


@pytest.mark.acceptance
def test_check_costs_under_five_percent_of_transcription(clip, tmp_path):
    period, repeat_count = 120, 30
    path = synthetic.write_repeated_media(synthetic.DEMO, tmp_path / "hour.mp4", repeat_count, period)
    cues = [
        cue | {key: cue[key] + index * period for key in ("start", "end")}
        for index in range(repeat_count)
        for cue in SENTENCES
        if cue["start"] < period
    ]
    run_transcribe_stage(clip)  # Loads the models.
    cpu_seconds = {}
    for transcript in (write_transcript(tmp_path, cues), None):
        start = time.process_time()
        origin = run_transcribe_stage(path, transcript_source=transcript).transcript_origin
        cpu_seconds[origin] = time.process_time() - start
    print(cpu_seconds)
    assert cpu_seconds["supplied"] < 0.05 * cpu_seconds["speech_recognition"]
