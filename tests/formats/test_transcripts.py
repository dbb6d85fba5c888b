import json
from dataclasses import replace

import pytest

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.recording import MAX_TRANSCRIPT_BYTES, Segment
from chaptering.formats.timestamps import format_short_timestamp, format_timestamp_ms
from chaptering.formats.transcripts import format_transcript, parse_transcript, read_transcript

CUES = [
    (1, 4, "Welcome to the café. Today we"),
    (4, 7, "talk about salt & pepper."),
    (62, 65, "We open at 10:30 daily."),
]
SENTENCES = [
    Segment(1, 3.1, "Welcome to the café."),
    Segment(3.1, 7, "Today we talk about salt & pepper."),
    Segment(62, 65, "We open at 10:30 daily."),
]


def render_cues(template):
    """Fill in `template` once per cue, and concatenate the results."""
    return "".join(
        template.format(
            n=n, s=s, e=e, d=e - s, ms=s * 1000, ems=e * 1000, dms=(e - s) * 1000, text=text,
            xml=text.replace("&", "&amp;"), S=format_timestamp_ms(s), E=format_timestamp_ms(e),
            SS=format_timestamp_ms(s, ","), EE=format_timestamp_ms(e, ","),
            short=format_short_timestamp(s),
        )
        for n, (s, e, text) in enumerate(CUES, 1)
    )  # fmt: skip


def render_json_list(fields):
    return "[" + render_cues("{{" + fields + "}},")[:-1] + "]"


SRT = render_cues("{n}\n{SS} --> {EE}\n{text}\n\n")
VTT = "WEBVTT\n\n" + render_cues("{S} --> {E}\n{xml}\n\n")
JSON_CUES = render_json_list('"start": {s}, "end": {e}, "text": " {text}"')
WITH_ENDS = {
    "srt": SRT,
    "srt styled": render_cues(
        '{n}\n{SS} --> {EE} X1:1 X2:2\n{{\\an8}}<font color="red"><i>{text}</i></font>\n\n'
    ),
    "srt without blank lines": render_cues("{n}\n{SS} --> {EE}\n{text}\n"),
    "srt without numbers": render_cues("{S}-->{E}\n{text}\n\n"),
    "srt double spaced": SRT.replace("\n", "\n\n"),
    "srt with stray blank lines": "\n\n" + render_cues("{n}\n\n{SS} --> {EE} \n\n{text}\n \n\n\n"),
    "srt under a heading": "Episode 12\n\n" + SRT,
    "srt out of order": "\n\n".join(reversed(SRT.strip().split("\n\n"))),
    "srt joined from parts": render_cues("\ufeff1\n{SS} --> {EE}\n{text}\n\n"),
    "vtt": VTT,
    "vtt with everything": "WEBVTT - x\n\nSTYLE\n::cue {}\n\n"
    + render_cues("NOTE a\nremark\n\ncue-{n}\n{S} --> {E} align:start\n<v Ann Lee><c.red>{xml}</c></v>\n\n")
    + "NOTE the end\n",
    "sbv": render_cues("{S},{E}\n{text}\n\n"),
    "ass": "[Script Info]\nTitle: x\n\n[Events]\nFormat: Layer, Start, End, Style, Text\n"
    + render_cues(
        "Comment: 0,{S},{E},D,no\nDialogue: 0,{S},{E},D,{{\\i1}}{text}\\N\nDialogue: 1,{S},{E},D,{text}\\N\n"
    ),
    "ttml": '<?xml version="1.0"?><tt xmlns="http://www.w3.org/ns/ttml"><body><div>'
    + render_cues('<p begin="{S}" end="{E}"><span>{xml}</span><br/></p>')
    + "</div></body></tt>",
    "ttml in ticks, nested": '<tt xmlns:ttp="p" ttp:tickRate="1000"><body>'
    + render_cues('<div begin="{ms}t"><p dur="{d}s">{xml}</p></div>')
    + "</body></tt>",
    "srv3": '<timedtext format="3"><body>'
    + render_cues('<p t="{ms}" d="{dms}">{xml}</p>')
    + "</body></timedtext>",
    "ours": '{"duration": 65, "transcript": ' + JSON_CUES + "}",
    "whisper": '{"text": "", "segments": ' + JSON_CUES + "}",
    "whisper.cpp": '{"transcription": '
    + render_json_list('"offsets": {{"from": {ms}, "to": {ems}}}, "text": "{text}"')
    + "}",
    "transformers": '{"chunks": ' + render_json_list('"timestamp": [{s}, {e}], "text": "{text}"') + "}",
    "assemblyai": '{"audio_duration": 65, "words": null, "utterances": '
    + render_json_list('"start": {ms}, "end": {ems}, "text": "{text}"')
    + "}",
    "json3": '{"events": '
    + render_json_list(
        '"tStartMs": 0}}, {{"tStartMs": {ms}, "dDurationMs": {dms}, "segs": [{{"utf8": "{text}"}}]'
    )
    + "}",
    "youtube-transcript-api": render_json_list('"start": {s}, "duration": {d}, "text": "{text}"'),
    "podcasting": '{"segments": '
    + render_json_list('"speaker": "A", "startTime": {s}, "endTime": {e}, "body": "{text}"')
    + "}",
    "json with quoted times": render_json_list('"start": "{short}", "end": "{e}", "text": "{text}"'),
    "json lines": render_cues('{{"start": {s}, "end": {e}, "text": "{text}"}}\n'),
    "whisper tsv": "start\tend\ttext\n" + render_cues("{ms}\t{ems}\t{text}\n"),
    "whisper tsv from a spreadsheet": "text;end;start;\n" + render_cues("{text};{e}.000;{s}.000,0;\n"),
    "csv in seconds": "start,end,text\n" + render_cues("{s},{e},{text}\n"),
    "whisper console": render_cues("[{S} --> {E}]  [SPEAKER_00]: {text}\n"),
    "faster-whisper console": render_cues("[{s}.00s -> {e}.00s] {text}\n"),
    "timecode": render_cues("{S} - {E}\n{text}\n\n").replace(".000", ":00"),
    "ranges": render_cues("{S} - {E} {text}\n"),
}
WITHOUT_ENDS = {
    "brackets": "My show\n=======\n\n" + render_cues("[{S}] {text}\n"),
    "brackets inside a paragraph": render_cues("[{short}] {text} "),
    "bare": render_cues("{short} - {text}\n\n"),
    "tabbed": render_cues("{short}\t{text}\n"),
    "copied from YouTube": render_cues("{short}\n{text}\n").replace("at 10", "at\n10"),
    "speaker and time": render_cues("Ann Lee ({short}):\n{text}\n\n"),
    "otter": render_cues("Speaker 1  {short}\n{text}\n\n"),
    "markdown": render_cues("**{short}** {text}\n\n"),
    "null ends": render_json_list('"start": {s}, "end": null, "text": "{text}"'),
}


def parse_spoken_text(text):
    return " ".join(segment.text for segment in parse_transcript(text, "x").segments)


def build_vtt(*cues):
    return "WEBVTT\n\n" + "".join(
        f"{format_timestamp_ms(s)} --> {format_timestamp_ms(e)}\n{text}\n\n" for s, e, text in cues
    )


@pytest.mark.parametrize("name", WITH_ENDS)
def test_parse_transcript_returns_same_sentences_for_every_format(name):
    transcript = parse_transcript(WITH_ENDS[name], "x")
    segments = [replace(segment, speaker=None) for segment in transcript.segments]
    assert (segments, transcript.duration) == (SENTENCES, 65)


@pytest.mark.parametrize("name", WITHOUT_ENDS)
def test_parse_transcript_differs_only_in_ends_for_formats_without_ends(name):
    segments = parse_transcript(WITHOUT_ENDS[name], "x").segments
    assert [(s.start, s.text) for s in segments] == [(s.start, s.text) for s in SENTENCES]


@pytest.mark.parametrize("name", ["json", "srt", "vtt"])
def test_format_transcript_round_trips(name):
    transcript = parse_transcript(
        build_vtt((0, 2, "Is 1 &lt; 2 &amp; 3 > 2?"), (9, 10, "42"), (20, 22, "Yes.")), "x"
    )
    assert transcript.segments[0].text == "Is 1 < 2 & 3 > 2?"
    assert parse_transcript(format_transcript(transcript, name), "x") == transcript


def test_parse_transcript_drops_unpaired_surrogate():
    assert parse_spoken_text(r'[{"start": 0, "text": "Half\ud83d, whole \ud83d\ude0a"}]') == "Half, whole 😊"


def test_parse_transcript_keeps_numeric_cue_text():
    assert (
        parse_spoken_text("1\n0:01,0 --> 0:02,0\n2020\n\n2\n0:02,0 --> 0:03,0\n\n3\n0:03,0 --> 0:04,0\n7\n")
        == "2020 7"
    )
    assert (
        parse_spoken_text(build_vtt((0, 1, "in\n1999"), (1, 2, "42"), (2, 3, "NOTE this")))
        == "in 1999 42 NOTE this"
    )


def test_parse_transcript_keeps_spoken_repeats_in_rolling_captions():
    lines = ["we sing", "la la", "la la", "la la", "and stop"]
    two_lines = [(index, index + 1, "\n".join(lines[max(0, index - 1) : index + 1])) for index in range(5)]
    flashes = [(index + 0.99, index + 1, line) for index, line in enumerate(lines)]
    assert (
        parse_spoken_text(build_vtt(*two_lines))
        == parse_spoken_text(build_vtt(*sorted(two_lines + flashes)))
        == " ".join(lines)
    )


@pytest.mark.parametrize(("separator", "visible_line_count"), [("\n", 3), (" ", 2), (" ", 9)])
def test_parse_transcript_merges_rolling_caption_variants(separator, visible_line_count):
    lines = [f"line number {number}" for number in range(8)]
    cues = [
        (index, index + 1, separator.join(lines[max(0, index + 1 - visible_line_count) : index + 1]))
        for index in range(8)
    ]
    assert parse_spoken_text(build_vtt(*cues)) == " ".join(lines)


def test_parse_transcript_deduplicates_highlighted_words():
    cues = [
        (0, 1, "<u>no</u> no way"),
        (1, 2, "no <u>no</u> way"),
        (2, 3, "no no way"),
        (3, 4, "no no <u>way</u>"),
    ]
    assert parse_spoken_text(build_vtt(*cues)) == "no no way"


def test_parse_transcript_keeps_repeats_in_non_rolling_captions():
    lines = ["No."] * 5 + ["I said\nthank you", "thank you\nvery much", "One more\nthing", "and that\nis all"]
    assert (
        parse_spoken_text(build_vtt(*((index, index + 1, line) for index, line in enumerate(lines)))).split()
        == " ".join(lines).split()
    )


def test_parse_transcript_collapses_loop_and_keeps_duration():
    transcript = parse_transcript(
        build_vtt(*((index, index + 30, "Thank you.") for index in range(0, 300, 30))), "x"
    )
    assert (transcript.segments, transcript.duration) == ([Segment(0, 30, "Thank you.")], 300)


def test_parse_transcript_uses_declared_duration():
    assert parse_transcript('{"duration": 90, "transcript": []}', "x").duration == 90
    transcript = parse_transcript(
        '{"duration": 63, "language": "en-GB", "transcript": ' + JSON_CUES + "}", "x"
    )
    assert (transcript.duration, transcript.segments[-1].end, transcript.language) == (63, 63, "en")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("Just prose.\nIt has no clock.", "no times"),
        ("We met.\n10:30 was the hour, and we left at 11:00.", "no times"),
        ("1\nFrom fairest creatures\n[1] a footnote\n[2] another", "no times"),
        ("1, 2, 3, testing.\nIs it on?", "no times"),
        ('{"text": "Hello."}', "no times"),
        ("WEBVTT\n", "no times"),
        (SRT.replace("00:00:04,000 -->", "00:00:O4,000 -->"), "'00:00:O4,000' is not a time"),
        ("[0:10] One.\n[0:75] Two.", "line 2: '0:75' is not a time"),
        ("[00:00:10] One.\n[48:00:01] Two.", "48 hours"),
        ('{"duration": 172801, "transcript": []}', "48 hours"),
        (JSON_CUES[:-9], "not valid JSON"),
        ('[{"start": NaN, "text": "a"}]', "cue 1: nan is not a time"),
        ('[{"start": -5, "text": "a"}]', "cue 1: -5 is not a time"),
        ('[{"text": "a"}]', "cue 1: a time is missing"),
        ('{"transcript": ["a"]}', "list of objects"),
        ('{"chapters": []}', "holds chapters"),
        ('{"transcript": []}\n{"transcript": []}', "2 recordings"),
        pytest.param('{"a": ' * 100_000, "nested too deeply", id="deep"),
        ('<!DOCTYPE tt [<!ENTITY a "b">]><tt>&a;</tt>', "entities"),
        ("<!DOCTYPE html><html><body/></html>", "not a transcript"),
    ],
)
def test_parse_transcript_error_names_source_and_cause(text, cause):
    with pytest.raises(InputError, match=f"^talk: .*{cause}"):
        parse_transcript(text, "talk")


def test_read_transcript_rejects_oversized_file_without_reading(tmp_path, monkeypatch):
    with (tmp_path / "huge.srt").open("wb") as file:
        file.truncate(MAX_TRANSCRIPT_BYTES + 1)
    monkeypatch.delattr(storage, "read_text")
    with pytest.raises(InputError, match="limit of 200 MB"):
        read_transcript(str(tmp_path / "huge.srt"))


def test_read_transcript_reads_from_s3(bucket):
    storage.write_bytes(f"{bucket}/talk.srt", SRT.encode())
    document = json.loads(format_transcript(read_transcript(f"{bucket}/talk.srt"), "json"))
    assert document["transcript"][0] == {"start": 1, "end": 3.1, "text": "Welcome to the café."}
