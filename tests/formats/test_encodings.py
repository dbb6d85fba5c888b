"""Readers return the same result for every text encoding and line ending."""

import json

import pytest

from chaptering.core.errors import InputError
from chaptering.formats.chapters import read_chapters
from chaptering.formats.transcripts import read_transcript

TRANSCRIPTS = {
    "TALK.SRT": "1\n00:00:01,000 --> 00:00:03,000\n{}\n",
    "TALK.VTT": "WEBVTT\n\n00:01.000 --> 00:03.000\n{}\n",
    "TALK.JSON": '[\n{{"start": 1, "end": 3, "text": "{}"}}\n]',
    "TALK.TXT": "[0:01] {}",
}
CHAPTERS = {
    "LIST.TXT": "Chapters\n\n0:00 Intro\n01:02.5 {}\n",
    "LIST.CSV": "start,title\n0,Intro\n62.5,{}\n",
    "LIST.PSC": '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<chapters><chapter start="62.5" title="{}"/></chapters>',
}
UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
ENCODING_CASES = [
    *((encoding, text) for encoding in UNICODE_ENCODINGS for text in ["Plain", "Café", "はじめに ❤️"]),
    *(
        ("cp1252", text)
        for text in ["At the café", "Über uns", "It’s here – “now”", "Señor Niño", "São Paulo", "£5 or €6"]
    ),
    ("cp1250", "Zażółć gęślą jaźń"),
    ("cp1251", "Введение в тему"),
    ("cp932", "はじめに、今日の話題"),
]


@pytest.mark.parametrize(("encoding", "text"), ENCODING_CASES)
def test_readers_accept_every_encoding_and_line_ending(tmp_path, encoding, text):
    for newline in ("\n", "\r\n", "\r"):
        for name, template in (TRANSCRIPTS | CHAPTERS).items():
            path = tmp_path / name
            path.write_text(template.format(text), encoding=encoding, newline=newline)
            if name in TRANSCRIPTS:
                assert [(segment.start, segment.text) for segment in read_transcript(str(path)).segments] == [
                    (1, text)
                ], name
            else:
                last_chapter = read_chapters(str(path)).chapters[-1]
                assert (last_chapter.start, last_chapter.title) == (62.5, text), name


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_read_transcript_decodes_late_non_ascii_character(tmp_path, encoding):
    cues = [{"start": index, "text": f"This is sentence number {index}."} for index in range(6000)]
    cues[-1]["text"] = "See you at the café."
    (tmp_path / "talk.json").write_text(json.dumps(cues, ensure_ascii=False), encoding=encoding)
    assert read_transcript(str(tmp_path / "talk.json")).segments[-1].text == "See you at the café."


def test_read_transcript_accepts_short_file_with_color_codes(tmp_path):
    (tmp_path / "talk.txt").write_text("[0:01] \x1b[38;5;71mHello\x1b[0m \x1b[38;5;196mthere.\x1b[0m")
    assert read_transcript(str(tmp_path / "talk.txt")).segments[0].text == "Hello there."


@pytest.mark.xfail(strict=True, reason="chardet rules out UTF-8 at the first invalid byte")
def test_read_transcript_decodes_utf8_with_invalid_byte(tmp_path):
    (tmp_path / "talk.txt").write_bytes("[0:01] Введение в тему.\n[0:09] ".encode() + b"\xd0\n")
    assert read_transcript(str(tmp_path / "talk.txt")).segments[0].text == "Введение в тему."


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (bytes(range(256)) * 9, "not a text file")])
def test_read_transcript_rejects_empty_or_binary_file(tmp_path, content, cause):
    (tmp_path / "talk.srt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_transcript(str(tmp_path / "talk.srt"))
