"""`chaptering feed`, and a feed as a dataset, against a server on loopback."""

import json
import re
from dataclasses import replace

import feedparser
import pytest

from chaptering import storage
from chaptering.batch import config
from chaptering.batch.feed import build_episode_inputs
from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.recording import Chapter
from chaptering.datasets.chapter_dataset import read_dataset
from chaptering.datasets.feed import read_feed
from chaptering.datasets.rss import PODCAST_NAMESPACES, read_rss
from chaptering.media.write_chapters import embed_chapters
from tests.batch import fake_stages
from tests.file_server import FileServer
from tests.media import synthetic

BASE_URL = "https://cdn.test/show"
NAMESPACE = f' xmlns:podcast="{PODCAST_NAMESPACES[0]}"'
CAPTIONS = b"WEBVTT\n\n00:00.000 --> 00:02.000\nPublished words.\n"
CHAPTERS = {"version": "1.2.0", "chapters": [{"startTime": 0, "title": "A"}, {"startTime": 1, "title": "B"}]}


def format_item(name, link=None, children="", guid=None):
    return (
        f"<item><title>Épisode “{name}”</title><guid isPermaLink='false'>{guid or name}</guid>\r\n"
        "  <description><![CDATA[<p>Café &amp; <b>notes</b></p>]]></description><!-- </item> -->"
        f'<enclosure url="{link or f"/{name}.mp3"}" length="1" type="audio/mpeg"/>{children}</item>\n'
    )


def format_feed(items, encoding="windows-1252", namespace=NAMESPACE):
    return (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<?xml-stylesheet href="a.xsl"?>\n'
        f'<rss version="2.0"{namespace}><channel><title>Show</title>{"".join(items)}</channel></rss>'
    ).encode(encoding)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    path = synthetic.write_media(directory / "a.mp3", synthetic.generate_music(2))
    embed_chapters(str(path), [Chapter(0, 1, "One"), Chapter(1, 2, "Two")], str(directory / "b.mp3"))
    return {"plain": path.read_bytes(), "chaptered": (directory / "b.mp3").read_bytes()}


@pytest.fixture
def run_feed(cli, without_ray, monkeypatch, tmp_path):
    stages = fake_stages.build_fake_job("", "").stages
    monkeypatch.setattr(config, "build_batch_stages", lambda settings, options: stages)
    return lambda location, *flags: cli(
        "feed", location, tmp_path / "out", "--base-url", BASE_URL + "/", *flags
    )


def parse_entries(content):
    document = feedparser.parse(content)
    assert not document.bozo
    return document.entries


def test_feed_gains_links_and_second_run_reads_only_new_episodes(run_feed, audio, tmp_path):
    items = [
        format_item("redirected", "/track/1?token=hunter2", guid="../../escape"),
        format_item("missing"),
        format_item("transcribed", children='<podcast:transcript url="/t" type="text/vtt"/>'),
        format_item("dead-link", children='<podcast:transcript url="/gone.vtt" type="text/vtt"/>'),
        format_item("embedded"),
        format_item("linked", children='<podcast:chapters url="/c.json" type="application/json+chapters"/>'),
        "<item><title>A post without audio</title></item>",
    ]
    files = {f"/{name}.mp3": audio["plain"] for name in ("redirected", "transcribed", "dead-link", "new")}
    files |= {"/track/1": "/track/2", "/track/2": "/redirected.mp3", "/embedded.mp3": audio["chaptered"]}

    def read_link(link):
        return (tmp_path / "out" / link["url"].removeprefix(BASE_URL + "/")).read_text()

    with FileServer(files | {"/t": CAPTIONS, "/feed": format_feed(items)}) as server:
        process = run_feed(server.url + "/feed")
        assert process.returncode == 1 and "of 6 episodes, 1 had chapters and 4 have" in process.stdout
        assert "Épisode “missing”" in process.stdout
        content = (tmp_path / "out/feed.xml").read_bytes()
        entries = parse_entries(content)
        for before, after in zip(parse_entries(server.files["/feed"]), entries, strict=True):
            assert {key: after[key] for key in before if key != "podcast_transcript"} == {
                key: value for key, value in dict(before).items() if key != "podcast_transcript"
            }
        assert re.sub(rf'<podcast:\w+ url="{BASE_URL}[^>]*>'.encode(), b"", content) == format_feed(
            items, "UTF-8"
        )
        titles = [json.loads(read_link(entries[i].podcast_chapters))["chapters"][0]["title"] for i in (2, 4)]
        assert titles == ["Published words.", "One"] and "podcast_chapters" not in entries[1]
        assert entries[2].podcast_transcript["url"] == "/t"
        assert all("samples" in read_link(entries[index].podcast_transcript) for index in (0, 3, 4))
        assert [path.name for path in tmp_path.iterdir()] == ["out"]
        assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*.json"))

        server.requests.clear()
        run_feed(server.url + "/feed")
        assert [path for path, _ in server.requests] == ["/feed"]
        assert (tmp_path / "out/feed.xml").read_bytes() == content

        server.files |= {"/feed": format_feed([format_item("new"), *items]), "/missing.mp3": audio["plain"]}
        assert run_feed(server.url + "/feed", "--retry-failed").returncode == 0
        assert {path for path, _ in server.requests} == {"/feed", "/new.mp3", "/missing.mp3"}


def test_feed_links_cannot_read_files_or_objects(run_feed, audio, tmp_path):
    (tmp_path / "a.mp3").write_bytes(audio["plain"])
    (tmp_path / "private.vtt").write_bytes(CAPTIONS)
    links = [tmp_path / "a.mp3", f"file://{tmp_path}/a.mp3", "a.mp3", "s3://bucket/a.mp3"]
    transcript = f'<podcast:transcript url="{tmp_path}/private.vtt" type="text/vtt"/>'
    with FileServer({"/a.mp3": audio["plain"]}) as server:
        items = [format_item(str(index), link) for index, link in enumerate(links)]
        (tmp_path / "feed.rss").write_bytes(
            format_feed([*items, format_item("a", server.url + "/a.mp3", transcript)])
        )
        process = run_feed(tmp_path / "feed.rss")
    assert (process.returncode, process.stderr.count("must be http")) == (1, len(links))
    [result] = fake_stages.read_records(tmp_path / "out", "chapters").values()
    assert result["transcript_source"] == "speech_recognition"


def test_episode_without_speech_gets_no_transcript_link(run_feed, audio, tmp_path, monkeypatch):
    def transcribe_silence(stage, recording, on_progress):
        recording.transcript, recording.speech_model = [], "fake"

    monkeypatch.setattr(fake_stages.FakeTranscribeStage, "process", transcribe_silence)
    with FileServer({"/a.mp3": audio["chaptered"], "/feed": format_feed([format_item("a")])}) as server:
        assert run_feed(server.url + "/feed").returncode == 0
    [entry] = parse_entries((tmp_path / "out/feed.xml").read_bytes())
    assert "podcast_chapters" in entry and "podcast_transcript" not in entry


def test_public_feed_cannot_link_to_a_private_address(tmp_path):
    (tmp_path / "feed.xml").write_bytes(format_feed([]))
    public_feed = replace(read_feed(str(tmp_path / "feed.xml")), is_public=True)
    with FileServer({"/t": CAPTIONS}) as server, pytest.raises(InputError) as error:
        storage.read_bytes(public_feed.locate(server.url + "/t"))
    assert error.value.code == ErrorCode.ACCESS_DENIED and not server.requests


def test_episode_title_and_notes_are_its_context(tmp_path):
    items = [format_item(name, f"https://cdn.test/{name}.mp3", guid="same") for name in "aba"]
    (tmp_path / "feed.xml").write_bytes(format_feed(items))
    inputs = build_episode_inputs(read_feed(str(tmp_path / "feed.xml")), pytest.fail)
    assert [input.options["context"] for input in inputs] == [
        f"Épisode “{name}”\nCafé & notes" for name in "ab"
    ]


@pytest.mark.parametrize("namespace", ["", NAMESPACE, ' xmlns:podcast="urn:other"'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252", "gb18030"])
def test_tags_are_added_in_any_encoding_and_namespace(tmp_path, encoding, namespace):
    path = tmp_path / "feed.xml"
    path.write_bytes(format_feed([format_item("a")], encoding, namespace))
    document = read_rss(str(path))
    path.write_bytes(
        document.add_podcast_tags({document.channel.find("item"): [("chapters", {"url": 'a&"b'})]})
    )
    [episode] = read_feed(str(path)).episodes
    assert (episode.title, episode.chapters_link) == ("Épisode “a”", 'a&"b')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE rss [<!ENTITY a "b">]><rss><channel>&a;</channel></rss>', "defines entities"),
        (
            '<!DOCTYPE rss [<!ENTITY a SYSTEM "other.txt">]><rss><channel>&a;</channel></rss>',
            "defines entities",
        ),
        ("<html><body/></html>", "expected <rss>"),
        ("<rss><channel>\nQ&A</channel></rss>", "line 2"),
        ("", "not valid XML"),
    ],
)
def test_invalid_feed_is_rejected_with_its_cause(tmp_path, content, cause):
    (tmp_path / "feed.xml").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_feed(str(tmp_path / "feed.xml"))


def test_feed_with_chapters_is_a_dataset(audio):
    inline = '<chapters xmlns="http://podlove.org/simple-chapters"><chapter start="0" title="X"/>'
    inline += '<chapter start="00:00:01.000" title="Y"/></chapters>'
    items = [
        format_item(
            "linked", children='<podcast:chapters url="/c"/><podcast:transcript url="/t" type="text/vtt"/>'
        ),
        format_item("inline", children=inline),
        *map(format_item, ("embedded", "plain", "missing")),
    ]
    files = {f"/{name}.mp3": audio["plain"] for name in ("linked", "inline", "plain")}
    files |= {"/embedded.mp3": audio["chaptered"], "/c": json.dumps(CHAPTERS).encode(), "/t": CAPTIONS}
    errors = []
    with FileServer(files | {"/rss": format_feed(items)}) as server:
        examples = list(read_dataset(server.url + "/rss", errors.append))
    assert [[chapter.title for chapter in item.chapters] for item in examples] == [
        ["A", "B"],
        ["X", "Y"],
        ["One", "Two"],
    ]
    assert (examples[0].show, examples[0].recording.transcript[0].text) == ("Show", "Published words.")
    assert len(errors) == 1 and "404" in str(errors[0])
