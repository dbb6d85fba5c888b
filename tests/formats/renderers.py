"""Writers of the same speech in each transcript format, for tests of the readers."""

import html
import json
from dataclasses import dataclass

from chaptering.core.recording import format_timestamp
from chaptering.formats.timestamps import format_short_timestamp, format_timestamp_ms


@dataclass(frozen=True)
class Utterance:
    """One sentence, from `start` to `end` in whole seconds."""

    start: int
    end: int
    text: str
    speaker: str

    @property
    def words(self):
        """The (start, end, text) of each word."""
        words = self.text.split()
        step = (self.end - self.start) / len(words)
        return [
            (round(self.start + index * step, 2), round(self.start + (index + 1) * step, 2), word)
            for index, word in enumerate(words)
        ]


def format_lrc_time(seconds):
    return f"{int(seconds // 60):02}:{seconds % 60:05.2f}"


def format_spoken_time(seconds, units=("minute", "second"), separator=", "):
    parts = [(count, unit) for count, unit in zip(divmod(seconds, 60), units, strict=True) if count]
    return separator.join(f"{count} {unit}{'s' * (count != 1)}" for count, unit in parts or [(0, units[1])])


def create_renderer(template, header="", footer="", origin=0):
    def render(speech):
        lines = (
            template.format(
                index=index, text=item.text, xml=html.escape(item.text), speaker=item.speaker,
                start=item.start, end=item.end, start_ms=item.start * 1000, end_ms=item.end * 1000,
                clock=format_timestamp((origin + item.start) % 86400),
                end_clock=format_timestamp(origin + item.end),
                drop=format_timestamp(item.start).replace(":", ";"),
                end_drop=format_timestamp(item.end).replace(":", ";"),
                short=format_short_timestamp(item.start), lrc=format_lrc_time(item.start),
                lrc_end=format_lrc_time(item.end), spoken=format_spoken_time(item.start),
                french=format_spoken_time(item.start, ("minute", "seconde"), " et "),
                teams=f"{item.start // 60} minutes {item.start % 60} seconds",
                lrc_words=" ".join(f"<{format_lrc_time(start)}>{word}" for start, _, word in item.words),
                spans="".join(
                    f'<span begin="{start}" end="{end}" p:unit="word">{html.escape(word)}</span>'
                    for start, end, word in item.words
                ),
            )
            for index, item in enumerate(speech, 1)
        )  # fmt: skip
        return header + "".join(lines) + footer

    return render


def render_tokens(speech):
    """Write whisper.cpp's SRT with `--max-len 1`, cutting each word after three characters."""
    tokens = [
        token
        for item in speech
        for start, end, word in item.words
        for token in [(start, (start + end) / 2, " " + word[:3]), ((start + end) / 2, end, word[3:])]
    ]
    return "".join(
        f"{index}\n{format_timestamp_ms(start, ',')} --> {format_timestamp_ms(end, ',')}\n{text}\n\n"
        for index, (start, end, text) in enumerate(tokens, 1)
    )


def render_amazon(speech):
    items = []
    for item in speech:
        for start, end, word in item.words:
            times = {"start_time": str(start), "end_time": str(end), "speaker_label": item.speaker}
            items.append(times | {"type": "pronunciation", "alternatives": [{"content": word.rstrip(".?")}]})
        items.append({"type": "punctuation", "alternatives": [{"content": item.text[-1]}]})
    return json.dumps({"results": {"items": items}}, ensure_ascii=False)


def render_google(speech):
    words = [
        {"startTime": f"{start}s", "endTime": f"{end}s", "word": word, "speakerLabel": item.speaker}
        for item in speech
        for start, end, word in item.words
    ]
    results = [{"alternatives": [{"words": [word | {"speakerLabel": ""}]}]} for word in words]
    return json.dumps({"response": {"results": [*results, {"alternatives": [{"words": words}]}]}})


def render_deepgram(speech):
    words = [
        {"start": start, "end": end, "word": word.lower(), "punctuated_word": word, "speaker": item.speaker}
        for item in speech
        for start, end, word in item.words
    ]
    return json.dumps({"results": {"channels": [{"alternatives": [{"words": words}]}] * 2}})


def render_azure_batch(speech):
    phrases = [
        {
            "channel": channel,
            "speaker": item.speaker,
            "offsetInTicks": item.start * 1e7,
            "durationInTicks": (item.end - item.start) * 1e7,
            "nBest": [{"lexical": item.text.lower(), "display": item.text}],
        }
        for channel in (0, 1)
        for item in speech
    ]
    return json.dumps({"recognizedPhrases": phrases})


def render_azure_fast(speech):
    def build_item(start, end, text):
        return {
            "offsetMilliseconds": start * 1000,
            "durationMilliseconds": (end - start) * 1000,
            "text": text,
        }

    phrases = [
        build_item(item.start, item.end, item.text)
        | {"speaker": item.speaker, "words": [build_item(*word) for word in item.words]}
        for item in speech
    ]
    return json.dumps({"phrases": phrases})


def render_rev(speech):
    def iter_elements(item):
        for start, end, word in item.words:
            yield {"type": "punct", "value": " "}
            yield {"type": "text", "value": word.rstrip(".?"), "ts": start, "end_ts": end}
        yield {"type": "punct", "value": item.text[-1]}

    return json.dumps(
        {
            "monologues": [
                {"speaker_name": item.speaker, "elements": list(iter_elements(item))} for item in speech
            ]
        }
    )


_TTML = '<tt xmlns="http://www.w3.org/ns/ttml" xmlns:p="urn:p"'
_SRT_TIMES = "{index}\n{clock},000 --> {end_clock},000\n"

WITH_ENDS = {
    "srt": create_renderer(_SRT_TIMES + "{speaker}: {text}\n\n"),
    "srt from 1 h": create_renderer(_SRT_TIMES + "{speaker}: {text}\n\n", origin=3600),
    "srt from 10 h": create_renderer(_SRT_TIMES + "{speaker}: {text}\n\n", origin=36000),
    "vtt": create_renderer("{clock}.000 --> {end_clock}.000\n<v {speaker}>{xml}</v>\n\n", "WEBVTT\n\n"),
    "ass": create_renderer("Dialogue: 0,{clock}.00,{end_clock}.00,D,{speaker},0,0,0,,{text}\n", "[Events]\n"),
    "apple ttml": create_renderer(
        '<p begin="{start}" end="{end}" p:agent="{speaker}">{spans}</p>', _TTML + "><body>", "</body></tt>"
    ),
    "ttml with absolute times": create_renderer(
        '<div begin="{start}s" end="{end}s">'
        '<p begin="{start}s" end="{end}s" p:agent="{speaker}">{xml}</p></div>',
        _TTML + "><body>",
        "</body></tt>",
    ),
    "ebu-tt": create_renderer(
        '<p begin="{clock}:00" end="{end_clock}:00" p:agent="{speaker}">{xml}</p>',
        _TTML + ' p:timeBase="smpte"><head><metadata><p:documentStartOfProgramme>02:00:00:00'
        "</p:documentStartOfProgramme></metadata></head><body>"
        '<p begin="00:00:00:00" end="00:00:00:08">ID</p>',
        "</body></tt>",
        origin=7200,
    ),
    "sami": create_renderer(
        '<sync start="{start_ms}"><p class=ENCC id=Source>{speaker}</p><p class=ENCC><i>{xml}</i></p>'
        "<p class=FRCC>Traduction</p></sync>\n<sync start={end_ms}><p class=ENCC>&nbsp;\n",
        "<sami><head><style><!-- .ENCC {lang: en-US} --></style></head><body>\n",
    ),
    "premiere csv": create_renderer(
        '"{speaker}","{clock};00","{end_clock};00","{text}"\n\n',
        '"Speaker Name","Start Time","End Time","Text"\n',
        origin=3600,
    ),
    "premiere text": create_renderer("{clock}:00 - {end_clock}:00\n{speaker}\n{text}\n\n"),
    "premiere drop-frame text": create_renderer("{drop};00 - {end_drop};00\n{speaker}\n{text}\n\n"),
    "columns without a header": create_renderer("{start}\t{end}\t{speaker}\t{text}\n"),
    "timecode columns": create_renderer("{clock}:00 , {end_clock}:00 , {speaker}: {text}\n"),
    "amazon": render_amazon,
    "google": render_google,
    "deepgram": render_deepgram,
    "azure batch": render_azure_batch,
    "azure fast": render_azure_fast,
    "rev json": render_rev,
}
WITHOUT_ENDS = {
    "zoom": create_renderer("[{speaker}] {clock}\n{text}\n\n", origin=86395),
    "zoom without brackets": create_renderer("{speaker} {clock}\n{text}\n\n", origin=50000),
    "teams": create_renderer("{speaker}\n{teams}{short}\n{speaker} {teams}\n{text}\n\n"),
    "teams document": create_renderer(
        "{speaker}   {short}\n{text}\n\n",
        "Review\nAnn started transcription\n",
        "Ann stopped transcription\n",
    ),
    "meet": create_renderer(
        "### **{clock}** {{#{clock}}}\n\n**{speaker}:** {text}  \n\n",
        "# Notes\n\n* A summary ([00:00:09](#00:00:09)).\n\n## Transcript\n\n",
    ),
    "speaker, time, text": create_renderer("{speaker}:\t{clock}\t{text}\n"),
    "time, speaker, text": create_renderer("{clock};{speaker};{text}\n"),
    "text, time, speaker": create_renderer("{text}\t{clock}\t{speaker}:\n", "Interview\n\n"),
    "speaker, time and text with spaces": create_renderer("{speaker} {short} {text}\n"),
    "html fragment": create_renderer("<b>[{clock}] {speaker}:</b> {xml}<br>"),
    "named columns": create_renderer('{speaker},{short},"{text}"\n', "Name,Time,Text\n"),
    "markdown table": create_renderer(
        "| {short} | {speaker} | {text} |\n", "| Time | Speaker | Text |\n|---|---|---|\n"
    ),
    "name above time": create_renderer("{speaker}\n{short}\n{text}\n\n"),
    "rev text": create_renderer("{speaker}    {clock}    {text}\n"),
    "rev markdown": create_renderer("{speaker} ([{short}](https://example.com/?t={start})):\n{text}\n\n"),
    "descript": create_renderer("[{clock}] **{speaker}:** {text}\n\n", "# Episode 4\n\n"),
    "descript with time after name": create_renderer("**{speaker}:** [{clock}] {text}\n\n"),
    "podcast html": create_renderer("<cite>{speaker}:</cite>\n<time>{short}</time>\n<p>{xml}</p>\n"),
    "html page": create_renderer(
        "<p><b>{speaker}:</b> <span>[{clock}]</span> {xml}</p>",
        "<!DOCTYPE html><title>4</title><h1>Episode</h1>",
    ),
}
WITHOUT_SPEAKERS = {
    "tokens": render_tokens,
    "lrc": create_renderer("[{lrc}]{text}\n[{lrc_end}]\n", "[ti:Lesson]\n"),
    "lrc with word times": create_renderer("[{lrc}]{lrc_words}<{lrc_end}>\n"),
    "youtube panel": create_renderer("{short}{spoken}{text}\n"),
    "youtube panel in french": create_renderer("{short}{french}{text}\n"),
    "youtube panel on lines": create_renderer("{short}\n{spoken}\n{text}\n", "Transcript\n"),
}
RENDERERS = WITH_ENDS | WITHOUT_ENDS | WITHOUT_SPEAKERS
