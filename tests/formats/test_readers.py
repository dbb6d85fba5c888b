from fractions import Fraction

import pytest

from chaptering.core.errors import InputError
from chaptering.formats.chapters import parse_results
from chaptering.media.probe import MediaInfo

EXPECTED_MARKERS = [(0, "Intro"), (62, "Café: 2 ways"), (3723, "Top 10")]


def render_markers(template):
    times = zip(
        ["0:00", "1:02", "1:02:03"], ["00:00:00", "00:01:02", "01:02:03"], EXPECTED_MARKERS, strict=True
    )
    return "".join(
        template.format(n=number, t=short, T=long, s=start, title=title) + "\n"
        for number, (short, long, (start, title)) in enumerate(times, 1)
    )


def parse_markers(text, media=None):
    (result,) = parse_results(text, "x", media=media)
    return [(chapter.start, chapter.title) for chapter in result.chapters]


@pytest.mark.parametrize(
    "template",
    [
        *[
            "{t} {title}",
            "{T}.0 {title}",
            "{T},000 {title}",
            "  {t}\t{title}  ",
            "{t}\xa0{title}\n",
            "{t}{title}",
        ],
        *["{t} - {title}", "{t}-{title}", "{t} – {title}", "{t}: {title}", "{t} | {title}", "{t} -> {title}"],
        *[
            "({t}) {title}",
            "[{T}] - {title}",
            "- {t} {title}",
            "• {t} {title}",
            "⌨️ ({t}) {title}",
            "{t}. {title}",
        ],
        *[
            "{n}. {t} {title}",
            "{n}) {t} - {title}",
            "{n} {t} {title}",
            "Chapter {n}: {t} {title}",
            "{t}, {title}",
        ],
        *["{t} - 2:00:00 {title}", "[{t}-2:00:00] {title}", "| {t} | {title} |", "## {t} {title}"],
        *[
            "* [{t}](https://example.com/?t={s}) {title}",
            "**{t}** {title}",
            "**{t} {title}**",
            "`{t}` {title}",
        ],
        *["- [{t} {title}](https://example.com/?t={s})", "{title} [{t}](https://example.com/?t={s})"],
        *["{title} {t}", "{title} - {t}", "{title}: {T}", "- {title} ({t})", "{n}. {title} ...... {t}"],
        *["{t}\n{title}", "{title}\n{t}\n", "{T};{title}", "{s}.000000\t{s}.000000\t{title}"],
        "CHAPTER0{n}={T}.000\nCHAPTER0{n}NAME={title}",
        '{{"start": "{T}.000", "title": "{title}"}}',
    ],
)
def test_parse_results_accepts_typed_list_variants(template):
    assert parse_markers(render_markers(template)) == EXPECTED_MARKERS


@pytest.mark.parametrize("template", ["{t} {title}", "{title} - {t}", "{t}\n{title}"])
def test_parse_results_skips_surrounding_prose(template):
    preamble = "Episode 12\nWe stream on Fridays at 18:30\n10:30 am is too early.\n\nCHAPTERS:\n"
    footer = "\nhttps://example.com:80\nRead John 3:16\n2.50 is the price\n#cooking\n"
    assert parse_markers(preamble + render_markers(template) + footer) == EXPECTED_MARKERS


def test_parse_results_accepts_mixed_line_styles():
    assert parse_markers("Intro 0:00\n1m2s - Café: 2 ways\n(1:02:03) Top 10") == EXPECTED_MARKERS


@pytest.mark.parametrize(
    "text",
    [
        "０:００ Intro\n１：０２ Café: 2 ways\n1：02：03 Top 10",
        "\u200e0:00 Intro\n\u202a1:02\u202c - Café: 2 ways\n1:02:03\u200f Top 10",
        "Chapters: 0:00 Intro\n1:02 Café: 2 ways\n1:02:03 Top 10",
        "0:00 Intro 1:02 Café: 2 ways 1:02:03 Top 10",
        "We go live at 18:30. In this episode: (00:00) Intro, (01:02) Café: 2 ways, (1:02:03) Top 10",
    ],
)
def test_parse_results_keeps_all_chapters_of_pasted_list(text):
    assert parse_markers(text) == EXPECTED_MARKERS


def test_parse_results_accepts_hour_and_minute_units():
    assert parse_markers("0:00 Intro\n1h02m End") == [(0, "Intro"), (3720, "End")]


def test_parse_results_keeps_titles_that_resemble_times():
    titles = ["10:30 meeting", "Am Anfang", "PM tools", "-5 degrees", "John 3:16"]
    assert parse_markers("".join(f"{number}:00 {title}\n" for number, title in enumerate(titles))) == [
        (60 * number, title) for number, title in enumerate(titles)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "start,title\n" + render_markers("{s},{title}"),
        "sep=;\nMy episode;\n;\nTitle;Start Time;Notes\n" + render_markers('"{title}";{s},0;') + ";;\n",
        "Chapter\tTimestamp\tName\n" + render_markers("{n}\t{T}\t{title}"),
        "start (ms), title\n" + render_markers("{s}000, {title}"),
        'start,title\n0,Intro\n62,Café: 2 ways\n"3,723.00",Top 10\n',
        'start,title\n0,Intro\n62,Café: 2 ways\n"3,723",Top 10\n',
        "start;title\n0;Intro\n62;Café: 2 ways\n3.723;Top 10\n",
        "start;title\n0,000;Intro\n62,000;Café: 2 ways\n3\xa0723,000;Top 10\n",
        "start,title\n0.0E+00,Intro\n6.2E+01,Café: 2 ways\n3.723E+03,Top 10\n",
        "```csv\nstart,title\n" + render_markers("{s},{title}") + "```\n",
        render_markers("\x1b[32m{t} {title}\x1b[0m").replace("é", "e\u0301").replace("2 w", "2\xa0w"),
        '```json\n{"schema_version": "1", "chapters": ['
        + render_markers('{{"start": "{s}", "title": " {title}\\u0000"}},')[:-2]
        + "]}\n```",
        ";FFMETADATA1\ntitle=All\n"
        + render_markers("[CHAPTER]\n# remark\nSTART={s}000000000\ntitle={title}")
        + "[STREAM]\ntitle=x",
        '{"chapters": null, "description": "' + render_markers("{t} {title}").replace("\n", "\\n") + '"}',
        '{"chapters": ['
        + render_markers('{{"start": 9, "start_time": "{s}.0", "tags": {{"title": "{title}"}}}},')[:-2]
        + "]}",
        '<rss xmlns:p="p"><item><p:chapters>'
        + render_markers('<p:chapter start="{t}" title="{title}"/>')
        + "</p:chapters></item></rss>",
        '<?xml version="1.0"?>\n<!DOCTYPE Chapters SYSTEM "matroskachapters.dtd"><Chapters><EditionEntry>'
        + render_markers(
            "<ChapterAtom><ChapterTimeStart>{T}.000000000</ChapterTimeStart>"
            "<ChapterDisplay><ChapterString>{title}</ChapterString></ChapterDisplay></ChapterAtom>"
        )
        + "</EditionEntry></Chapters>",
        '<fcpxml><project><sequence tcStart="3600s"><spine>'
        + render_markers(
            '<asset-clip offset="{o}s" start="50s" duration="9s">'
            '<chapter-marker start="1275/25s" value="{title}"/>'
            '<chapter-marker start="2s" value="trimmed away"/></asset-clip>'.replace("{o}", "@{n}")
        )
        .replace("@1", "3599")
        .replace("@2", "3661")
        .replace("@3", "7322")
        + "</spine></sequence></project></fcpxml>",
    ],
)
def test_parse_results_reads_other_tools_formats(text):
    assert parse_markers(text) == EXPECTED_MARKERS


@pytest.mark.parametrize("row", ["{},A", "{};A", "{}\tA"])
def test_parse_results_treats_three_digits_as_decimals(row):
    text = "\n".join(row.format(start) for start in ("start", 0, 44.123, 100.456)).replace("A", "title", 1)
    assert [start for start, _ in parse_markers(text)] == [0, 44.123, 100.456]


def test_parse_results_requires_frame_rate_for_resolve_edl():
    event = "001  001      V     C        01:00:10:12 01:00:10:13 01:00:10:12 01:00:10:13  "
    edl = f"TITLE: Timeline 1\nFCM: NON-DROP FRAME\n\n{event}\n |C:ResolveColorBlue |M:Intro |D:1\n"
    assert parse_markers(edl, MediaInfo(60, frame_rate=Fraction(24))) == [(10.5, "Intro")]
    with pytest.raises(InputError, match="frame rate"):
        parse_markers(edl)


def test_parse_results_does_not_repair_chapters():
    (result,) = parse_results(f"0:05 Late\n0:07 {'long ' * 40}\n0:07 Late\n9:00", "x", duration=100)
    assert [(chapter.start, chapter.end, len(chapter.title)) for chapter in result.chapters] == [
        (5, 7, 4),
        (7, 7, 199),
        (7, 540, 4),
        (540, 540, 0),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Intro\nOutro", "no chapters found"),
        ('{"chapters": []}', "no chapters found"),
        ("0:00 A\n1:75 B", "line 2: '1:75' is not a time"),
        ("0:00 A\n1.30 B\n2:00 C", "line 2: '1.30' is not a time"),
        ("00:00:00:00 A", "line 1: '00:00:00:00' is not a time"),
        ("0.00 A\n1.30 B", "line 1: '0.00' is not a time"),
        ("0:00 A\n45:00 B\n1:02 C", "line 3: 1:02 is earlier"),
        ("0:00 A\n49:00:00 B", "48 hours"),
        ("start,title\n0,Salt, pepper", "line 2: more cells than columns"),
        ("start,title\n0,A\n,B", "line 3: a time is missing"),
        ('{"chapters": [{"title": "A"}]}', "chapter 1: a time is missing"),
        ('// mine\n{"chapters": []}', "not valid JSON: .* line 1 "),
        ('{"schema_version": 2, "chapters": []}', "newer release"),
        (";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/0\nSTART=0", "TIMEBASE"),
        ('<!DOCTYPE c [<!ENTITY a SYSTEM "a.txt">]><c>&a;</c>', "entities"),
    ],
)
def test_parse_results_error_names_source_and_cause(text, cause):
    with pytest.raises(InputError, match=f"^list: .*{cause}"):
        parse_results(text, "list")
