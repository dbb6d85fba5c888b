"""Behavior that is particular to one transcript format."""

import json

import pytest

from chaptering.core.errors import InputError
from chaptering.formats import parsing
from chaptering.formats.chapters import parse_results
from chaptering.formats.transcripts import parse_transcript


def build_srt(*texts, step_seconds=4, hour=0):
    return "".join(
        f"{index + 1}\n{hour}:00:{index * step_seconds:06.3f} --> "
        f"{hour}:00:{(index + 1) * step_seconds:06.3f}"
        f"\n{text}\n\n"
        for index, text in enumerate(texts)
    )


def encode_scc(text):
    """Return the CEA-608 byte pairs of `text`, with odd parity."""
    codes = bytes(code | (code.bit_count() + 1) % 2 << 7 for code in text.encode() + b"\0" * (len(text) % 2))
    return codes.hex(" ", 2)


POP_ON_SCC = (
    f"01:00:03:00\t9420 9420 9470 9470 {encode_scc('Bees dance.')} 942f 942f\n\n01:00:06:00\t942c 942c\n\n"
    f"01:00:20:00\t9420 9420 9470 9470 {encode_scc('Wasps do not.')} 942f 942f\n\n01:00:24:00\t942c 942c\n"
)
ROLL_UP_SCC = "".join(
    f"00:00:{second:02};00\t9425 9425 94ad 94ad 9470 9470 {encode_scc(text)}\n\n"
    for second, text in [(1, "Bees dance"), (3, "in the dark."), (5, "Wasps do"), (7, "not.")]
)
CASES = {
    "scc pop-on": ("Scenarist_SCC V1.0\n\n" + POP_ON_SCC, [(3, "Bees dance."), (20, "Wasps do not.")]),
    "scc with spaces and no header": (
        POP_ON_SCC.replace("\t", "  "),
        [(3, "Bees dance."), (20, "Wasps do not.")],
    ),
    "scc roll-up": (
        "Scenarist_SCC V1.0\n\n" + ROLL_UP_SCC,
        [(1, "Bees dance in the dark."), (5, "Wasps do not.")],
    ),
    "lrc repeats and offset": (
        "[offset:+2000]\n[00:05.00][00:45.00]Sing it.\n[00:20.00]Rest.\n",
        [(3, "Sing it."), (18, "Rest."), (43, "Sing it.")],
    ),
    "lrc syllables": (
        "[00:05.00]<00:05.00>Bee<00:05.30>hive <00:06.00>hums.<00:07.00>",
        [(5, "Beehive hums.")],
    ),
    "lrc with colons": ("[ar:Ann]\n[01:05:20]Sing it.", [(65, "Sing it.")]),
    "youtube lowercase captions": (
        "0:011 secondso we begin\nChapter 2: Hives\n1:00:021 hour, 2 seconds3 frames fit",
        [(1, "so we begin"), (3602, "3 frames fit")],
    ),
    "youtube in russian": ("0:055 секунда вот\n0:2222 секундыи всё", [(5, "а вот"), (22, "и всё")]),
    "youtube in an unlisted language": (
        "0:05\n5 sekuntia\nHei.\n0:20\n20 sekuntia\nMoi.",
        [(5, "Hei."), (20, "Moi.")],
    ),
    "teams with initials": (
        "AL\nAnn Lee\n0 minutes 3 seconds0:03\nAnn Lee 0 minutes 3 seconds\nIt takes 5 minutes\n"
        "Bo Wu\nBW\n1 hour 2 seconds1:00:02\nBo Wu 1 hour 2 seconds\nGood.",
        [(3, "It takes 5 minutes", "Ann Lee"), (3602, "Good.", "Bo Wu")],
    ),
    "zoom on a 12-hour clock": (
        "[ann] 12:59:50\nOne.\n[iPad (2)] 01:00:10\nTwo.",
        [(0, "One.", "ann"), (20, "Two.", "iPad (2)")],
    ),
    "meet as plain text": (
        "Attendees\nAnn, Bo\nTranscript\nAnn: Hello.\n00:05:00\nBo: Yes.\nAnn: Bye.\n"
        "Meeting ended after 00:05:30 👋\nThis transcript was computer generated.",
        [(0, "Hello.", "Ann"), (300, "Yes.", "Bo"), (300, "Bye.", "Ann")],
    ),
    "descript intervals": (
        "[00:00:00] Bees dance.\n\n## Wasps\n\nSome of the [00:00:01] wasps sting\\! [00:01:00] Ants bite.",
        [(0, "Bees dance."), (0, "Some of the wasps sting!"), (60, "Ants bite.")],
    ),
    "amazon speaker list": (
        '{"results": {"speaker_labels": {"segments": ['
        '{"items": [{"start_time": "1.0", "speaker_label": "spk_0"}]}]},'
        '"items": [{"start_time": "1.0", "end_time": "2.0", "alternatives": [{"content": "Hi"}]}]}}',
        [(1, "Hi", "spk_0")],
    ),
    "google without word times": (
        '{"results": [{"alternatives": [{"transcript": "One."}], "resultEndTime": "7s"},'
        '{"alternatives": [{"transcript": " Two."}], "resultEndTime": {"seconds": "9", "nanos": 5}}]}',
        [(0, "One."), (7, "Two.")],
    ),
    "azure sdk": (
        '{"RecognitionStatus": "Success", "Offset": 30000000, "Duration": 9000000, "DisplayText": "Hi."}',
        [(3, "Hi.")],
    ),
    "words without spaces": (
        build_srt("Cross", "-chain", "swaps", "aren", "'t", "free", ".", step_seconds=0.3),
        [(0, "Cross-chain swaps aren't free.")],
    ),
    "whisper.cpp console tokens": (
        "[00:00.000 --> 00:00.200]   Ho\n[00:00.200 --> 00:00.400]  ney\n[00:00.400 --> 00:00.900]   flows",
        [(0, "Honey flows")],
    ),
    "labels that are not speakers": (
        build_srt("Warning: it stings.", "Step 1: smoke.", "Step 2: lift.", "Then wait."),
        [(0, "Warning: it stings."), (4, "Step 1: smoke."), (8, "Step 2: lift."), (12, "Then wait.")],
    ),
    "label that holds across cues": (
        build_srt("Ann: Bees dance.", "Tip: watch them.", "Bo: Why?", "Ann: To talk.", "Bo: Oh.", "I see."),
        [
            (0, "Bees dance.", "Ann"),
            (4, "Tip: watch them.", "Ann"),
            (8, "Why?", "Bo"),
            (12, "To talk.", "Ann"),
            (16, "Oh.", "Bo"),
            (20, "I see.", "Bo"),
        ],
    ),
    "first cue far from an hour": ("1\n01:20:00,000 --> 01:20:02,000\nLate.", [(4800, "Late.")]),
}


@pytest.mark.parametrize("name", CASES)
def test_parse_transcript_reads_format_variant(name):
    text, expected = CASES[name]
    actual = [
        (int(segment.start), segment.text, *filter(None, [segment.speaker]))
        for segment in parse_transcript(text, name).segments
    ]
    assert actual == expected


@pytest.mark.parametrize(("media_duration", "expected_start"), [(None, 0), (600, 0), (4000, 3600)])
def test_parse_transcript_keeps_late_times_that_fit_the_media(media_duration, expected_start):
    transcript = parse_transcript(build_srt("One.", "Two.", hour=1), "talk", media_duration)
    assert transcript.segments[0].start == expected_start


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'FILE "a.mp3" MP3\nTRACK 01 AUDIO\nINDEX 01 00:00:00\nTRACK 02 AUDIO\nINDEX 01 01:00:00',
            "CUE sheet",
        ),
        ("CHAPTER01=00:00:00.000\nCHAPTER01NAME=Intro", "holds chapters"),
        ("File Format=MacCaption_MCC V1.0\n00:00:00:00\tT52S524F67", "MacCaption"),
        ("{\\rtf1 [00:01] Hello.\\par [00:09] Bye.}", "RTF"),
        ("14:02:12 From Ann to Everyone:\n\tHello", "chat log"),
        ("Scenarist_SCC V1.0\n\n00:00:01:00\t9420 hello", "not valid SCC"),
        (json.dumps({"results": [{"alternatives": [{"transcript": "Hi"}]}]}), "enableWordTimeOffsets"),
    ],
)
def test_parse_transcript_names_cause_for_similar_format(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_transcript(text, "talk.txt")


@pytest.mark.parametrize("parse", [parse_transcript, parse_results])
@pytest.mark.parametrize(
    ("header", "item"), [("[", "{},"), ("[{},", "[],"), ("<tt><a>", "<a/>"), ("a", "\n")]
)
def test_readers_reject_millions_of_empty_values_before_parsing(parse, header, item):
    with pytest.raises(InputError, match="nearly empty"):
        parse(header + item * 3_000_000, "huge")


def test_parse_transcript_rejects_too_many_cues(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_CUE_COUNT", 2)
    with pytest.raises(InputError, match="limit of 2 cues"):
        parse_transcript(build_srt("One.", "Two.", "Three."), "talk")
