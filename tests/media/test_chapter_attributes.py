"""Links, images, summaries, ends and hidden entries in containers, checked with mutagen and ffprobe."""

import base64
import hashlib
import io
import json
import random
import subprocess
from dataclasses import replace

import av
import mutagen
import pytest
from mutagen import id3
from PIL import Image

from chaptering.core.errors import InputError
from chaptering.core.recording import Chapter
from chaptering.formats.chapters import format_chapters, parse_results, read_chapters
from chaptering.media.probe import probe_media
from chaptering.media.read_chapters import has_chapters, read_embedded_chapters
from chaptering.media.write_chapters import embed_chapters
from tests.media.synthetic import read_demo_speech, remux, write_demo_clip, write_media


def create_image(image_format, side):
    buffer = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side**2)).save(buffer, image_format)
    return buffer.getvalue()


def create_data_uri(content, media_type):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


JPEG, PNG = create_image("JPEG", 16), create_image("PNG", 200)
JPEG_URI, PNG_URI = create_data_uri(JPEG, "image/jpeg"), create_data_uri(PNG, "image/png")
URL = "https://example.com/?a=1&b=" + "x" * 150
CHAPTERS = [
    Chapter(0, 2, "No image", "A summary", url=URL),
    Chapter(2, 5, "é" * 100, image=JPEG_URI),
    Chapter(3, 4, "", url="https://example.com/hidden", image=PNG_URI, toc=False),
    Chapter(6, 8, "After a gap", image="https://example.com/a.jpg"),
    Chapter(8, 9, "Ends early", url="https://example.com/b", image=PNG_URI),
]
VISIBLE = [chapter for chapter in CHAPTERS if chapter.toc]
NAMES = ["v3.mp3", "v4.mp3", "a.mkv", "a.webm", "a.opus", "a.m4a", "a.mp4"]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    for name in NAMES:
        if name.endswith(".mp3"):
            write_media(directory / name, read_demo_speech(15, 25), options={"id3v2_version": name[1]})
        else:
            write_demo_clip(directory / name, 15, 25, video=name == "a.mp4")
    return directory


def embed_copy(source, directory, chapters=CHAPTERS):
    output = directory / f"new-{source.name}"
    return output, embed_chapters(str(source), chapters, str(output))


def run_ffprobe(path, *arguments):
    process = subprocess.run(["ffprobe", "-v", "error", "-of", "json", *arguments, path], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
    return json.loads(process.stdout)


def drop_ends(chapters):
    return [replace(chapter, end=0) for chapter in chapters]


@pytest.mark.parametrize("name", ["v3.mp3", "v4.mp3", "a.mkv"])
def test_id3_and_matroska_round_trip_every_field(media, tmp_path, name):
    output, warnings = embed_copy(media / name, tmp_path)
    assert (read_embedded_chapters(str(output)), warnings) == (CHAPTERS, [])
    assert (has_chapters(str(media / name)), has_chapters(str(output))) == (False, True)


@pytest.mark.parametrize("name", ["a.opus", "a.webm"])
def test_container_without_hidden_entries_omits_them(media, tmp_path, name):
    output, [warning] = embed_copy(media / name, tmp_path)
    chapters = read_embedded_chapters(str(output))
    assert drop_ends(chapters) == drop_ends(VISIBLE)
    assert chapters[1].end >= 5
    assert warning.endswith("links (1), images (1), hidden entries (1)")


@pytest.mark.parametrize("name", ["a.m4a", "a.mp4", "fragmented.mp4"])
def test_mp4_round_trips_links_and_image_bytes(media, tmp_path, name):
    source = media / name
    if name == "fragmented.mp4":
        source = remux(media / "a.mp4", tmp_path / name, options={"movflags": "frag_keyframe+empty_moov"})
    output, [warning] = embed_copy(source, tmp_path)
    expected = drop_ends(CHAPTERS)
    expected[0] = replace(expected[0], summary=None)
    expected[2] = replace(expected[2], url=None)
    expected[3] = replace(expected[3], image=None)
    assert drop_ends(read_embedded_chapters(str(output))) == expected
    assert warning.endswith("links (1), images (1)")
    assert probe_media(str(output)) == probe_media(str(source))


@pytest.mark.parametrize("name", NAMES)
def test_embedding_again_does_not_accumulate_bytes(media, tmp_path, name):
    first, _ = embed_copy(media / name, tmp_path)
    second, _ = embed_copy(first, tmp_path)
    assert second.read_bytes() == first.read_bytes()


def test_mp4_keeps_its_images_when_new_chapters_have_none(media, tmp_path):
    first, _ = embed_copy(media / "a.m4a", tmp_path)
    second, _ = embed_copy(first, tmp_path, [Chapter(0, 10, "Only")])
    assert [chapter.image for chapter in read_embedded_chapters(str(second))] == [
        None,
        JPEG_URI,
        PNG_URI,
        PNG_URI,
    ]


@pytest.mark.parametrize("name", ["v3.mp3", "v4.mp3"])
def test_mutagen_reads_id3_subframes(media, tmp_path, name):
    tag = id3.ID3(embed_copy(media / name, tmp_path)[0])
    assert tag["CTOC:toc"].child_element_ids == ["ch0", "ch1", "ch3", "ch4"]
    frames = [tag[f"CHAP:ch{index}"] for index in range(5)]
    assert [(f.start_time, f.end_time) for f in frames] == [(c.start * 1000, c.end * 1000) for c in CHAPTERS]
    assert (frames[0].sub_frames["TIT3"], frames[0].sub_frames.getall("WXXX")[0].url) == ("A summary", URL)
    images = [(image.mime, image.data) for frame in frames for image in frame.sub_frames.getall("APIC")]
    assert images[:3] == [("image/jpeg", JPEG), ("image/png", PNG), ("-->", b"https://example.com/a.jpg")]


@pytest.mark.parametrize("version", [3, 4])
def test_id3_chapters_written_by_mutagen_are_read(media, tmp_path, version):
    path = tmp_path / "a.mp3"
    path.write_bytes((media / "v4.mp3").read_bytes())
    tag = id3.ID3(path)
    subframes = [
        id3.WXXX(encoding=1, desc="爱", url=URL),
        id3.APIC(encoding=1, desc="Ā", mime="PNG", data=PNG),
    ]
    tag.add(id3.CHAP("a", 0, 4000, sub_frames=[id3.TIT2(encoding=1, text="Ā one")]))
    tag.add(id3.CHAP("b", 1000, 2000, sub_frames=subframes))
    tag.add(id3.CTOC("toc", 3, ["a"]))
    tag.save(v2_version=version)
    assert read_embedded_chapters(str(path)) == [
        Chapter(0, 4, "Ā one"),
        Chapter(1, 2, "", url=URL, image=PNG_URI, toc=False),
    ]


def test_mutagen_reads_vorbis_chapter_url(media, tmp_path):
    tags = mutagen.File(embed_copy(media / "a.opus", tmp_path)[0])
    assert (tags["CHAPTER001URL"], tags["CHAPTER004URL"]) == ([URL], ["https://example.com/b"])


@pytest.mark.system
@pytest.mark.parametrize("name", NAMES)
def test_ffprobe_reads_titles_and_tags(media, tmp_path, name):
    chapters = run_ffprobe(embed_copy(media / name, tmp_path)[0], "-show_chapters")["chapters"]
    expected = CHAPTERS if name.endswith(".mp3") else VISIBLE  # FFmpeg ignores the CTOC frame.
    actual = [(float(chapter["start_time"]), chapter["tags"]["title"].strip()) for chapter in chapters]
    assert actual == [(chapter.start, chapter.title) for chapter in expected]
    if name == "a.mkv":
        assert chapters[0]["tags"] == {"title": "No image", "SUMMARY": "A summary", "URL": URL}


@pytest.mark.system
def test_ffprobe_reads_mp4_image_track(media, tmp_path):
    chapters = [Chapter(0, 4, "A", image=JPEG_URI), Chapter(4, 10, "B", image=JPEG_URI)]
    output, _ = embed_copy(media / "a.m4a", tmp_path, chapters)
    report = run_ffprobe(
        output, "-select_streams", "v", "-show_streams", "-show_packets", "-show_data_hash", "md5"
    )
    [stream] = report["streams"]
    assert (stream["codec_name"], stream["width"], stream["nb_frames"]) == ("mjpeg", 16, "2")
    assert stream["disposition"]["timed_thumbnails"]
    assert {packet["data_hash"] for packet in report["packets"]} == {"MD5:" + hashlib.md5(JPEG).hexdigest()}


@pytest.mark.system
def test_matroska_tags_written_by_ffmpeg_are_read(media, tmp_path):
    result = replace(parse_results("0:00 A", "a")[0], chapters=CHAPTERS)
    (tmp_path / "metadata").write_text(format_chapters(result, "ffmetadata"), encoding="utf-8")
    inputs = ["-i", media / "a.mkv", "-i", "metadata"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, "-c", "copy", "b.mkv"], cwd=tmp_path, check=True)
    actual = [(c.title, c.summary, c.url, c.image) for c in read_embedded_chapters(str(tmp_path / "b.mkv"))]
    assert actual == [(c.title, c.summary, c.url, c.image) for c in VISIBLE]


@pytest.mark.parametrize("source_suffix", [".mp3", ".m4a"])
@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_auphonic_links_and_images_survive_export_and_embed(
    shared_data_directory, tmp_path, source_suffix, suffix
):
    sample = shared_data_directory / "samples/media/auphonic-chapters.mp3"
    result = read_chapters(str(sample.with_suffix(source_suffix)))
    [exported] = parse_results(format_chapters(result, "podcasting"), "a.json", 10)
    output, warnings = embed_copy(sample.with_suffix(suffix), tmp_path, exported.chapters)
    images = [frame.sub_frames.getall("APIC")[0].data for frame in id3.ID3(sample).getall("CHAP")]
    expected = [("https://example.com", create_data_uri(image, "image/jpeg")) for image in images]
    assert ([(c.url, c.image) for c in read_embedded_chapters(str(output))], warnings) == (expected, [])


def test_matroska_uid_is_stable_for_chapter_without_attributes(media, tmp_path):
    output, _ = embed_copy(media / "a.mkv", tmp_path, [Chapter(0, 4, "A", "Summary"), Chapter(4, 10, "B")])
    digest = hashlib.sha256(b"Chapter(start=0.0, end=4.0, title='A', summary=None)").digest()
    with av.open(output) as container:
        assert container.chapters()[0]["id"] == int.from_bytes(digest[:7]) | 1


@pytest.mark.parametrize("name", NAMES)
def test_hidden_entry_may_share_a_start(media, tmp_path, name):
    chapters = [
        Chapter(0, 4, "A"),
        Chapter(4, 5, "Hidden", toc=False),
        Chapter(4, 10, "B", url="https://例.jp/"),
    ]
    actual = read_embedded_chapters(str(embed_copy(media / name, tmp_path, chapters)[0]))
    assert [(c.title, round(c.end), bool(c.url)) for c in actual if c.toc] == [
        ("A", 4, False),
        ("B", 10, True),
    ]


def test_invalid_data_uri_is_rejected(media, tmp_path):
    with pytest.raises(InputError, match="chapter at 00:00:00 is a data: URI with invalid base64"):
        embed_copy(media / "v3.mp3", tmp_path, [Chapter(0, 10, "A", image="data:image/png;base64,@@")])
    assert not list(tmp_path.iterdir())


def test_read_embedded_chapters_warns_when_header_is_damaged(media, tmp_path, caplog):
    output, _ = embed_copy(media / "v3.mp3", tmp_path, VISIBLE)
    assert read_embedded_chapters(str(output))[0].url == URL
    assert not caplog.messages
    output.write_bytes(output.read_bytes().replace(b"WXXX", b"W?XX", 1))
    assert [chapter.title for chapter in read_embedded_chapters(str(output))] == [c.title for c in VISIBLE]
    (message,) = caplog.messages
    assert message.startswith(f"{output}: its ID3 tag is damaged: frame b'W?XX'")
    assert message.endswith("links, images and hidden entries were not read")
