"""The `context` option, and its default from the media's title tag."""

import av
import pytest

from chaptering import Options, Pipeline
from chaptering.execution.pipeline import create_recording
from chaptering.media.probe import probe_media
from chaptering.stages.context_terms import extract_terms
from tests.media import synthetic


def write_tagged_audio(path, title, stream_title=None):
    sentence = synthetic.read_demo_sentences()[0]
    source_path = synthetic.write_media(
        path.with_stem("untagged"), synthetic.read_demo_speech(0, sentence["end"] + 0.2)
    )
    with av.open(source_path) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        output.metadata.update({"title": title} if title else {})
        stream.metadata.update({"title": stream_title} if stream_title else {})
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                output.mux(packet)
    return path


def transcribe(path, **options):
    [recording] = Pipeline(until="transcribe").run([create_recording(path, Options(**options))])
    return recording.transcript[0].text


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("Ada Lovelace on PyTorch, and why it matters", ["Ada Lovelace", "PyTorch"]),
        ("The Future Of QLoRA\nNode.js: see https://Example.org/A", ["QLoRA", "Node.js"]),
        ("GPT-4, GPT-4 und Jürgen", ["GPT-4", "Jürgen"]),
        ("untitled recording 01", []),
        ("X" * 5000, []),
    ],
)
def test_extract_terms_returns_distinct_names(context, expected):
    assert extract_terms(context) == expected


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus", ".mka"])
def test_probe_media_reads_title_tag(tmp_path, suffix):
    assert probe_media(str(write_tagged_audio(tmp_path / f"a{suffix}", "Brötchen"))).title == "Brötchen"


def test_probe_media_ignores_track_name(tmp_path):
    assert probe_media(str(write_tagged_audio(tmp_path / "a.mka", None, "Stereo"))).title is None


def test_context_guides_spelling_and_defaults_to_title_tag(tmp_path):
    context = "SourDough: baking a SourDough Bread"
    tagged_path = write_tagged_audio(tmp_path / "tagged.mp3", context)
    assert "SourDough" in transcribe(tagged_path)
    assert "SourDough" not in transcribe(tagged_path, context="")
    assert "SourDough" in transcribe(tmp_path / "untagged.mp3", context=context)


def test_options_serialize_context_only_when_set():
    assert "context" not in Options().model_dump()
    assert Options(context="").model_dump()["context"] == ""
