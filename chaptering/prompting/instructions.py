"""Prompts and JSON schemas for instruction-tuned models. Adapters use `prompt` instead."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from chaptering.core.options import Options
from chaptering.core.recording import ChapterMarker, Recording, format_timestamp
from chaptering.core.settings import PromptSettings
from chaptering.prompting.prompt import (
    SUMMARY_LABEL,
    TITLE_LABEL,
    Line,
    Window,
    format_line,
    iter_constraints,
    iter_wording_instructions,
)

_MAX_SLIDE_CHARACTERS = 200
_MAX_EXAMPLE_CHAPTERS = 12
_FIELD_SCHEMAS = {
    "start": {"type": "string", "pattern": "^[0-9]{2}:[0-5][0-9]:[0-5][0-9]$"},
    "title": {"type": "string", "maxLength": 100},
    "summary": {"type": "string", "maxLength": 400},
}
_FIELD_PLACEHOLDERS = {"start": "hh:mm:ss", "title": "...", "summary": "one sentence"}


def build_slide_lines(recording: Recording) -> list[Line]:
    return [
        Line(slide.start, "Slide", text[:_MAX_SLIDE_CHARACTERS])
        for slide in recording.slides or ()
        if (text := " / ".join(filter(None, [slide.heading, *slide.text.splitlines()])))
    ]


def estimate_chapter_seconds(duration: float, options: Options) -> float:
    """Return the expected chapter length in a recording of `duration` seconds."""
    if options.chapters:
        chapter_seconds = duration / options.chapters
    elif options.examples:
        chapter_count = sum(len(example.chapters) for example in options.examples)
        chapter_seconds = sum(example.duration for example in options.examples) / chapter_count
    else:
        chapter_seconds = duration / (4.5 * max(duration / 150, 0.1) ** 0.35)  # As published chapters scale.
    return max(chapter_seconds, options.min_length)


@dataclass(frozen=True)
class InstructionTemplate:
    prompt_settings: PromptSettings
    options: Options
    uses_json: bool

    def format_line(self, line: Line, origin: float = 0) -> str:
        """Speech has no prefix, which saves two tokens on most lines."""
        prefix = f"{line.kind} " if line.kind != "ASR" and self.prompt_settings.prefixes else ""
        return prefix + format_line(
            line, PromptSettings(inputs="speech", end_times=self.prompt_settings.end_times), origin
        )

    def build_window_prompt(self, window: Window, chapter_seconds: float, is_excerpt: bool) -> str:
        """Return the prompt for the chapters of `window`, which typically last `chapter_seconds`."""
        options, duration = self.options, window.end - window.start
        subject = "an excerpt of a recording" if is_excerpt else "a recording"
        instructions = [
            "Divide the transcript above into chapters, as its creator would for viewers who want to skip "
            "to a topic. Start a chapter where a new topic, question, step or segment is introduced, "
            "at the time of the line that introduces it. The first starts at 00:00:00. "
            "Cover the transcript to its end.",
            *iter_constraints(window, options),
        ]
        if not (options.chapters or options.starts or options.titles):
            instructions.append(
                f"Expect about {max(round(duration / chapter_seconds), 2)} chapters, but follow the content. "
                "Their lengths can differ widely."
            )
        return _join_sections(
            self._iter_background(),
            [
                f"Transcript of {subject}, of duration {format_timestamp(duration)}",
                *(self.format_line(line, window.start) for line in window.lines),
            ],
            [*instructions, *self._iter_title_instructions(), self._describe_list_format()],
        )

    def build_outline_prompt(self, markers: Sequence[ChapterMarker], duration: float, count: int) -> str:
        """Return the prompt that merges `markers` into `count` chapters."""
        quantifier = "exactly" if self.options.chapters else "about"
        return _join_sections(
            self._iter_background(),
            [
                f"Sections of a recording of duration {format_timestamp(duration)}",
                *(f"{format_timestamp(marker.start)} - {marker.title}" for marker in markers),
            ],
            [
                f"Merge consecutive sections into {quantifier} {count} chapters, so that chapters start at "
                "the most important changes of topic. Use only start times from the list, beginning with "
                "00:00:00. A merged chapter's title must cover all of its sections.",
                *self._iter_title_instructions(),
                self._describe_list_format(),
            ],
        )

    def build_title_prompt(self, excerpt: str, position: str, used_titles: Sequence[str] = ()) -> str:
        """Return the prompt for the title of one chapter. All but its end is a prefix that servers cache."""
        fields = self._get_fields(has_start=False)
        line_format = (
            f"'{TITLE_LABEL} ...'" + f", then '{SUMMARY_LABEL} one sentence'" * self.options.summaries
        )
        return _join_sections(
            self._iter_background(),
            [
                "Write the title of a chapter of a video or podcast, from the excerpt below.",
                *self._iter_title_instructions(),
                f"Reply with {_format_placeholders(fields) if self.uses_json else line_format}.",
            ],
            [f"Excerpt of {position}:", excerpt],
            [f"The title must differ from: {'; '.join(used_titles)}"] if used_titles else [],
        )

    def build_list_schema(self) -> dict[str, Any] | None:
        chapters = {"type": "array", "items": self._build_entry_schema(has_start=True), "minItems": 1}
        return _build_object_schema({"chapters": chapters}) if self.uses_json else None

    def build_title_schema(self) -> dict[str, Any] | None:
        return self._build_entry_schema(has_start=False) if self.uses_json else None

    def _build_entry_schema(self, has_start: bool) -> dict[str, Any]:
        return _build_object_schema({name: _FIELD_SCHEMAS[name] for name in self._get_fields(has_start)})

    def _get_fields(self, has_start: bool) -> list[str]:
        return (
            ["start"] * has_start
            + ["title"] * self.prompt_settings.titles
            + ["summary"] * self.options.summaries
        )

    def _describe_list_format(self) -> str:
        if self.uses_json:
            entry = _format_placeholders(self._get_fields(has_start=True))
            return f'Reply with JSON alone: {{"chapters": [{entry}, ...]}}'
        entry = "hh:mm:ss - Title" if self.prompt_settings.titles else "hh:mm:ss"
        summary = f" Below each, add a line with '{SUMMARY_LABEL}' and one sentence." * self.options.summaries
        return f"Reply with one line per chapter, in the format '{entry}'.{summary}"

    def _iter_title_instructions(self) -> Iterable[str]:
        if self.prompt_settings.titles and not self.options.titles:
            language = "" if self.options.title_language else ", in the language of the recording"
            yield f"A title names the specific topic in two to five words{language}."
        yield from iter_wording_instructions(self.options)

    def _iter_background(self) -> Iterable[str]:
        if self.options.context:
            yield f"About the recording: {self.options.context}"
        for example in self.options.examples:
            yield "Chapters of another recording by this creator, whose style and granularity to follow:"
            for chapter in example.chapters[:_MAX_EXAMPLE_CHAPTERS]:
                yield f"* {chapter.title} (at minute {chapter.start / 60:.1f})"


def _build_object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _format_placeholders(fields: Sequence[str]) -> str:
    return json.dumps({name: _FIELD_PLACEHOLDERS[name] for name in fields})


def _join_sections(*sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, sections)))
