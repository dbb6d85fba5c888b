"""Chapter-Llama's prompt and training target, byte for byte as its adapters were trained."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from chaptering.core.options import Options
from chaptering.core.recording import Chapter, ChapterMarker, Recording, format_timestamp
from chaptering.core.settings import PromptSettings

_TASKS = {
    "speech": "segment the text into distinct chapters based on thematic shifts or changes in topics.",
    "captions": "use the provided captions to identify distinct chapters based on content shifts.",
    "both": "use the provided captions and ASR transcript to identify distinct chapters based on "
    "content shifts.",
}
_NO_SUMMARIES = ", but do not provide summaries of the chapters"
TITLE_LABEL, SUMMARY_LABEL = "Title:", "Summary:"


@dataclass(frozen=True, slots=True)
class Line:
    """A transcript sentence, a caption or the text of a slide, with times in seconds."""

    time: float
    kind: Literal["ASR", "Caption", "Slide"]
    text: str
    end: float | None = None


@dataclass(frozen=True)
class Window:
    """A span of a recording that fits the model's context. Its prompt's times are relative to `start`."""

    start: float
    end: float
    lines: Sequence[Line]


def build_lines(recording: Recording, prompt_settings: PromptSettings) -> list[Line]:
    """Return speech and caption lines in time order; within one second, speech comes first."""
    lines = []
    if prompt_settings.inputs != "captions":
        speech = recording.transcript or []
        next_starts = [sentence.start for sentence in speech[1:]] + [recording.duration]
        lines += [
            Line(sentence.start, "ASR", sentence.text.strip(), sentence.end or next_start)
            for sentence, next_start in zip(speech, next_starts, strict=False)
        ]
    if prompt_settings.inputs != "speech":
        for caption in sorted(recording.captions or [], key=lambda caption: caption.time):
            text = caption.text.partition("\n")[0] if prompt_settings.inputs == "both" else caption.text
            lines.append(Line(caption.time, "Caption", text.strip()))
    return sorted(lines, key=lambda line: int(line.time))


def format_line(line: Line, prompt_settings: PromptSettings, origin: float = 0) -> str:
    prefix = f"{line.kind} " if prompt_settings.prefixes and prompt_settings.inputs == "both" else ""
    times = [line.time, line.end] if prompt_settings.end_times and line.end is not None else [line.time]
    return f"{prefix}{' - '.join(format_timestamp(max(time - origin, 0)) for time in times)}: {line.text}"


def build_prompt(window: Window, prompt_settings: PromptSettings, options: Options | None = None) -> str:
    """Return the paper's prompt for `window`, with an added instruction for each of `options`."""
    options = options or Options()
    entry = "hh:mm:ss - Title" if prompt_settings.titles else "hh:mm:ss"
    return (
        f"Given the complete transcript of a video of duration "
        f"{format_timestamp(window.end - window.start)}, "
        f"{_TASKS[prompt_settings.inputs]}\n"
        f"Identify the approximate start time of each chapter in the format '{entry}'. "
        "Ensure each chapter entry is on a new line. Focus on significant topic changes that would "
        f"merit a new chapter in a video{'' if options.summaries else _NO_SUMMARIES}.\n"
        + "".join(f"{instruction}\n" for instruction in _iter_instructions(window, options))
        + "Here is the transcript to analyze:\n"
        + "\n".join(format_line(line, prompt_settings, window.start) for line in window.lines)
        + ("\n" if prompt_settings.inputs == "speech" else "")
    )


def build_target(
    chapters: Iterable[Chapter | ChapterMarker], prompt_settings: PromptSettings, origin: float = 0
) -> str:
    """Return the training completion for a window that starts at `origin` seconds."""
    return "\n".join(
        format_timestamp(max(chapter.start - origin, 0))
        + (f" - {chapter.title}" if prompt_settings.titles else "")
        for chapter in chapters
    )


def build_completion_pattern(prompt_settings: PromptSettings, options: Options) -> str:
    """Return a regular expression for completions, for engines with constrained decoding."""
    entry = r"[0-9]{2}:[0-5][0-9]:[0-5][0-9]" + (r" - [^\n]+" if prompt_settings.titles else "")
    entry += rf"\n{SUMMARY_LABEL} [^\n]+" if options.summaries else ""
    return rf"{entry}(\n{entry})*"


def iter_constraints(window: Window, options: Options) -> Iterable[str]:
    """Yield an instruction for each of `options` that constrains the chapters of `window`."""
    if options.chapters:
        yield f"Make exactly {options.chapters} chapter{'s' * (options.chapters > 1)}."
    if options.min_length > Options().min_length:
        yield f"Each chapter must last at least {options.min_length:g} seconds."
    if options.starts:
        window_starts = (
            start - window.start for start in options.starts if window.start <= start < window.end
        )
        yield f"The chapters start at exactly these times: {', '.join(map(format_timestamp, window_starts))}."
    if options.titles:
        yield "Use these titles word for word and in this order, leaving out any that do not occur:"
        yield from (f"- {title}" for title in options.titles)


def iter_wording_instructions(options: Options) -> Iterable[str]:
    if options.title_language:
        yield f"Write in this language: {options.title_language}."
    if options.glossary:
        yield f"Spell these terms as given here: {', '.join(options.glossary)}."
    if options.style:
        yield f"Follow these style instructions: {options.style}"


def _iter_instructions(window: Window, options: Options) -> Iterable[str]:
    yield from iter_constraints(window, options)
    if options.summaries:
        yield f"Below each entry, add a line with '{SUMMARY_LABEL}' and one sentence on that chapter."
    yield from iter_wording_instructions(options)
