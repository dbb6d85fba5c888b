"""Embedding, checked by two other readers: ffprobe and mutagen."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import av
import mutagen
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutagen import id3
from mutagen.flac import Picture

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.recording import ChapterMarker, build_chapters
from chaptering.media import write_chapters
from chaptering.media.frames import read_frames
from chaptering.media.probe import probe_media
from chaptering.media.read_chapters import read_embedded_chapters
from chaptering.media.subtitles import read_subtitle_tracks
from chaptering.media.thumbnails import encode_jpeg
from chaptering.media.write_chapters import embed_chapters
from tests.media.synthetic import create_gray_image, read_demo_speech, remux, write_demo_clip, write_media

SUFFIXES = [".mp4", ".m4a", ".m4b", ".mov", ".mkv", ".webm", ".mp3", ".opus"]
MARKERS = [(0, "Café = 爱; #1 \\"), (2.5, "<b>&amp;</b> --> 😊"), (4.001, "é" * 150), (7, "=1+1")]
COVER = encode_jpeg(create_gray_image(90))


def create_chapters(markers):
    return build_chapters([ChapterMarker(*marker) for marker in markers], 10)


def embed_copy(source, directory, markers=MARKERS):
    output = directory / f"new-{source.name}"
    embed_chapters(str(source), create_chapters(markers), str(output))
    return output


def read_markers(path):
    return [(chapter.start, chapter.title) for chapter in read_embedded_chapters(str(path))]


def run_ffprobe(path):
    """Return the chapters of `path`, and the properties that embedding must preserve."""
    entries = "format=duration:format_tags:chapters:streams:packet=stream_index,pts,dts,duration,data_hash"
    command = [
        "ffprobe",
        "-v",
        "error",
        "-of",
        "json",
        "-show_data_hash",
        "md5",
        "-show_entries",
        entries,
        path,
    ]
    process = subprocess.run(command, capture_output=True, check=True)
    assert process.stderr == b""
    report = json.loads(process.stdout)
    streams = [stream for stream in report["streams"] if stream.get("codec_name") != "bin_data"]
    for stream in streams:
        index = stream.pop("index")
        stream.pop("bit_rate", None)  # An estimate, from as many fragments as ffprobe happened to read.
        stream["packets"] = [
            packet | {"stream_index": 0} for packet in report["packets"] if packet["stream_index"] == index
        ]
        stream["tags"] = {
            key: value for key, value in stream.get("tags", {}).items() if "CHAPTER0" not in key
        }
    return report["chapters"], (report["format"], streams)


def assert_ffprobe_matches(source, output, markers=MARKERS):
    chapters, content = run_ffprobe(output)
    assert [(float(chapter["start_time"]), chapter["tags"]["title"]) for chapter in chapters] == markers
    ends = [start for start, _ in markers[1:]] + [probe_media(str(source)).duration]
    assert [float(chapter["end_time"]) for chapter in chapters] == pytest.approx(ends, abs=0.1)
    assert content == run_ffprobe(source)[1]


def read_tags(path):
    """Return the tags of `path`, except those that store chapters."""
    all_tags = mutagen.File(path).tags or {}
    return {key: value for key, value in all_tags.items() if not key.upper().startswith(("CHAP", "CTOC"))}


def add_tags(path):
    """Add a cover, tags that FFmpeg supports, and tags that it would drop."""
    file = mutagen.File(path)
    if path.suffix == ".mp3":
        file.tags.add(id3.TPE1(encoding=3, text=["Ann", "Bo"]))
        file.tags.add(id3.POPM(email="a@example.com", rating=200))
        file.tags.add(id3.APIC(mime="image/jpeg", type=3, data=COVER))
    elif path.suffix == ".opus":
        picture = Picture()
        picture.mime, picture.type, picture.data = "image/jpeg", 3, COVER + bytes(70_000)
        file.update(artist=["Ann", "Bo"], metadata_block_picture=base64.b64encode(picture.write()).decode())
    else:
        file.update({"©ART": ["Ann", "Bo"], "----:com.apple.iTunes:ASIN": [b"B01"], "covr": [COVER]})
    file.save()


def add_attachments(source, path):
    with av.open(source) as source_container, av.open(path, "w") as output:
        streams = [
            output.add_stream_from_template(stream, opaque=True) for stream in source_container.streams
        ]
        output.metadata["title"] = "A talk"
        output.add_attachment("notes.txt", "text/plain", b"notes")
        output.add_attachment("cover.jpg", "image/jpeg", COVER)
        for packet in source_container.demux():
            packet.stream = streams[packet.stream_index]
            output.mux([packet] if packet.size else [])
    return path


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    paths = {}
    for suffix in SUFFIXES:
        paths[suffix] = write_demo_clip(
            directory / f"a{suffix}", 15, 25, video=suffix in (".mp4", ".mov", ".mkv", ".webm")
        )
        if suffix not in (".mkv", ".webm", ".mov"):
            add_tags(paths[suffix])
    paths[".mkv"] = add_attachments(paths[".mkv"], directory / "b.mkv")
    return paths


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_embed_adds_chapters_and_preserves_source_and_tags(media, tmp_path, suffix):
    before = media[suffix].read_bytes()
    output = embed_copy(media[suffix], tmp_path)
    assert media[suffix].read_bytes() == before
    if suffix not in (".mkv", ".webm"):
        assert read_tags(output) == read_tags(media[suffix])
    assert read_markers(output) == MARKERS


@pytest.mark.system
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_embed_output_has_same_packets_in_ffprobe(media, tmp_path, suffix):
    assert_ffprobe_matches(media[suffix], embed_copy(media[suffix], tmp_path))


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "codecs"),
    [
        ("a.mp4", "-c:s mov_text -timecode 01:00:00:00"),
        ("a.mov", "-c:s mov_text -c:a pcm_s16le -timecode 01:00:00:00"),
        ("a.mkv", "-c:s ass"),
    ],
)
def test_embed_preserves_subtitles_timecode_and_audio_tracks(media, tmp_path, name, codecs):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:09,000\nHello.\n")
    streams = f"-map 0:v:0 -map 0:a -map 0:a -map 1 -c copy {codecs} -metadata:s:a:1 language=deu"
    inputs = ["-i", media[".mp4"], "-i", "a.srt"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *streams.split(), name], cwd=tmp_path, check=True)
    output = embed_copy(tmp_path / name, tmp_path)
    assert_ffprobe_matches(tmp_path / name, output)
    assert [cue.text for cue in read_subtitle_tracks(str(output))[0]] == ["Hello."]


@pytest.mark.system
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mp3", ".opus"])
def test_embed_replaces_previous_chapters(media, tmp_path, suffix):
    markers = [(1.5, "A late start"), (6, "Only two")]
    output = embed_copy(embed_copy(media[suffix], tmp_path), tmp_path, markers)
    assert read_markers(output) == markers
    assert len(av.open(output).streams) == len(av.open(media[suffix]).streams) + (suffix == ".mp4")
    assert MARKERS[1][1].encode() not in output.read_bytes()
    assert_ffprobe_matches(media[suffix], output, markers)


@pytest.mark.system
@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mp4", {"movflags": "faststart"}),
        (".mp4", {"movflags": "frag_keyframe+empty_moov"}),
        (".mp4", {"movflags": "frag_keyframe"}),
        (".mp4", {"movflags": "dash+global_sidx"}),
        (".webm", {"live": "1"}),
        (".webm", {"cues_to_front": "1", "cluster_time_limit": "1000"}),
        (".webm", {"cluster_time_limit": "1000"}),
    ],
)
def test_embed_output_is_seekable_for_every_layout(media, tmp_path, suffix, options):
    source = remux(media[suffix], tmp_path / f"a{suffix}", options=options)
    output = embed_copy(source, tmp_path)
    frames = [
        [image.tobytes() for _, image in read_frames(str(path), [9, 1, 6])] for path in (source, output)
    ]
    assert frames[0] == frames[1]
    if suffix == ".mp4":
        assert output.read_bytes().index(b"moov") < output.read_bytes().index(b"mdat")
    else:
        content = output.read_bytes()
        with av.open(output) as container:
            container.seek(0)
            clusters = {
                content[entry.pos : entry.pos + 4] for entry in container.streams.video[0].index_entries
            }
        assert clusters == {b"\x1f\x43\xb6\x75"}
    assert read_markers(output) == MARKERS
    if "live" not in options:
        assert_ffprobe_matches(source, output)


@pytest.mark.system
@pytest.mark.parametrize("suffix", [".m4a", ".mp3", ".opus"])
def test_embed_replaces_chapters_written_by_another_tool(shared_data_directory, tmp_path, suffix):
    source = shared_data_directory / f"samples/media/auphonic-chapters{suffix}"
    assert read_markers(source) == [
        (0, "Chapter 1 - ❤️😊"),
        (3, "Chapter 2 - ßöÄ"),
        (6, "Chapter 3 - 爱"),
        (9, "Chapter 4"),
    ]
    output = embed_copy(source, tmp_path, MARKERS[:3])
    assert read_tags(output) == read_tags(source)
    assert_ffprobe_matches(source, output, MARKERS[:3])


@pytest.mark.parametrize("suffix", [".m4a", ".mkv", ".mp3", ".opus"])
@settings(max_examples=20)
@given(
    titles=st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=200), min_size=1, max_size=5
    )
)
def test_embed_round_trips_any_title(media, suffix, titles):
    markers = list(enumerate(title.strip() for title in titles))
    assert read_markers(embed_copy(media[suffix], media[suffix].parent, markers)) == markers


@pytest.mark.system
@pytest.mark.parametrize("suffix", [".m4b", ".mkv", ".mp3", ".opus"])
def test_embed_supports_more_than_255_chapters(media, tmp_path, suffix):
    markers = [(number / 100, f"Part {number} " + "x" * 200) for number in range(400)]
    assert_ffprobe_matches(media[suffix], embed_copy(media[suffix], tmp_path, markers), markers)


def test_embed_output_is_readable_by_mutagen(media, tmp_path):
    nero = mutagen.File(embed_copy(media[".m4b"], tmp_path)).chapters
    assert [chapter.title for chapter in nero] == [MARKERS[0][1], MARKERS[1][1], "é" * 127, "=1+1"]
    tag = id3.ID3(embed_copy(media[".mp3"], tmp_path))
    chapter_frames = [tag[f"CHAP:{name}"] for name in tag["CTOC:toc"].child_element_ids]
    assert [(frame.start_time / 1000, str(frame.sub_frames["TIT2"])) for frame in chapter_frames] == MARKERS


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"TAG" + b"Old".ljust(124, b"\0") + b"\xff"),
        (b"ID3\2\0\0\0\0\0\x0aTT2\0\0\4\0Old", b""),
        (b"ID3\3\0\x80\0\0\0\x14TIT2\0\0\0\x09\0\0\1\xff\0\xfeO\0l\0d\0", b""),
    ],
    ids=["1", "2.2", "unsynchronised"],
)
def test_embed_upgrades_older_id3_tag_to_v2_3(tmp_path, before, after):
    source = write_media(tmp_path / "a.mp3", read_demo_speech(0, 10), options={"id3v2_version": "0"})
    source.write_bytes(before + source.read_bytes() + after)
    output = embed_copy(source, tmp_path)
    tag = id3.ID3(output, load_v1=False)
    assert (tag.version, tag["TIT2"], read_markers(output)) == ((2, 3, 0), "Old", MARKERS)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_embed_offsets_chapters_by_container_start_time(tmp_path, suffix):
    output = embed_copy(
        write_media(tmp_path / f"a{suffix}", read_demo_speech(0, 10), start_time=3600), tmp_path
    )
    assert read_markers(output) == MARKERS
    first = av.open(output).chapters()[0]
    assert first["start"] * first["time_base"] == pytest.approx(3600, abs=0.2)


def test_read_embedded_chapters_replaces_invalid_unicode(media, tmp_path):
    output = embed_copy(media[".mkv"], tmp_path, [(0, "Cut off X"), (5, "Half \ud83d")])
    output.write_bytes(output.read_bytes().replace(b"off X", b"off \xc3"))
    assert read_markers(output) == [(0, "Cut off \ufffd"), (5, "Half ?")]


def test_embed_reads_and_writes_s3(media, bucket):
    storage.write_bytes(f"{bucket}/a.mkv", media[".mkv"].read_bytes())
    embed_chapters(f"{bucket}/a.mkv", create_chapters(MARKERS), f"{bucket}/b.mkv")
    assert read_markers(f"{bucket}/b.mkv") == MARKERS


@pytest.fixture
def working_directory(media, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(media[".mp4"], "a.mp4")
    Path("a.txt").write_text("0:00 One\n0:04 Two\n")
    return tmp_path


def test_embed_command_writes_copy_or_replaces_in_place(cli, working_directory):
    assert cli("embed", "a.mp4", "a.txt", "--output", "b.M4V").returncode == 0
    assert (read_markers("a.mp4"), read_markers("b.M4V")) == ([], [(0, "One"), (4, "Two")])
    assert cli("embed", "a.mp4", "b.M4V", "--in-place").returncode == 0
    assert read_markers("a.mp4") == [(0, "One"), (4, "Two")]
    assert sorted(path.name for path in working_directory.iterdir()) == ["a.mp4", "a.txt", "b.M4V"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.mp4 a.txt", 2, "either --output PATH or --in-place"),
        ("a.mp4 a.txt --in-place --output b.mp4", 2, "either --output PATH or --in-place"),
        ("a.mp4 a.txt --output ./a.mp4", 2, "is the original"),
        ("a.mp4 a.txt --output b.mp3", 2, "the container is not converted"),
        ("a.mp4 late.txt --in-place", 1, "late.txt|before the chapter at 00:05:00"),
        ("a.wav a.txt --in-place", 1, "chapters go only into"),
        ("a.txt a.mp4 --output b.mp4", 1, "a.txt: not an audio or video file"),
    ],
)
def test_embed_command_changes_nothing_on_invalid_arguments(
    cli, working_directory, arguments, status, message
):
    Path("late.txt").write_text("0:00 One\n5:00 Two\n")
    write_media("a.wav", np.zeros(16000, np.float32))
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    process = cli("embed", *arguments.split())
    assert (process.returncode, process.stderr.count("\n")) == (status, 1)
    assert any(fragment in process.stderr for fragment in message.split("|"))
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


def test_embed_keeps_original_when_verification_fails(working_directory, monkeypatch):
    copy = write_chapters._copy_with_splices

    def copy_and_corrupt(original, size, splices, file):
        copy(original, size, splices, file)
        file.seek(size // 2)
        file.write(b"fault")

    monkeypatch.setattr(write_chapters, "_copy_with_splices", copy_and_corrupt)
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    with pytest.raises(InputError, match="failed verification"):
        embed_chapters("a.mp4", create_chapters(MARKERS), None)
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before
