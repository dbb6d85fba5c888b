"""The record that passes through the pipeline, and its timed elements. Times are in seconds."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import Field

from chaptering.core.errors import ErrorCode, InputError, TransientError, format_error, get_error_code
from chaptering.core.options import Options
from chaptering.core.redaction import redact_credentials
from chaptering.core.usage import Usage

MAX_MEDIA_SECONDS = 48 * 3600
MAX_TRANSCRIPT_BYTES = 200_000_000

TranscriptOrigin = Literal["speech_recognition", "subtitle_track", "sidecar", "supplied"]


@dataclass(frozen=True, slots=True)
class Segment:
    """A span of speech: a subtitle cue, a word or a sentence."""

    start: float
    end: float | None
    text: str
    speaker: Annotated[str | None, Field(exclude_if=not_)] = None  # As the transcript names them.

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of this segment, without an unset `speaker`."""
        speaker = {"speaker": self.speaker} if self.speaker else {}
        return {"start": self.start, "end": self.end, "text": self.text} | speaker


@dataclass(frozen=True, slots=True)
class Caption:
    """A description of the frame at `time` seconds."""

    time: float
    text: str


@dataclass(frozen=True, slots=True)
class Slide:
    """A screen of text that is displayed from `start` to `end` seconds, with its builds merged."""

    start: float
    end: float
    heading: str  # It is empty if the slide has none.
    text: str  # The other lines, joined by newlines.


@dataclass(frozen=True, slots=True, kw_only=True)
class ChapterAttributes:
    """Optional fields that a chapter's author sets. Serialization omits those that have their default."""

    url: Annotated[str | None, Field(exclude_if=not_)] = None
    image: Annotated[str | None, Field(exclude_if=not_)] = None  # A URL, or a `data:` URI with the bytes.
    toc: Annotated[bool, Field(exclude_if=bool)] = True  # False hides the entry from the table of contents.
    # Podcasting 2.0 keys that have no field here, such as `location`.
    extra: Annotated[dict[str, Any] | None, Field(exclude_if=not_)] = field(default=None, hash=False)

    def get_attributes(self) -> dict[str, Any]:
        """Return the fields of `ChapterAttributes` that differ from their default, by name."""
        return {
            name: value for name, default in _ATTRIBUTE_DEFAULTS if (value := getattr(self, name)) != default
        }


_ATTRIBUTE_DEFAULTS = [(attribute.name, attribute.default) for attribute in fields(ChapterAttributes)]


@dataclass(frozen=True, slots=True)
class ChapterMarker(ChapterAttributes):
    """A chapter whose end is not yet known."""

    start: float
    title: str
    summary: str | None = None


@dataclass(frozen=True, slots=True)
class Chapter(ChapterAttributes):
    start: float
    end: float
    title: str
    summary: str | None = None
    # Nested chapters, whose times also count from the start of the recording.
    children: Annotated[tuple["Chapter", ...], Field(exclude_if=not_)] = field(default=(), kw_only=True)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Chapter":
        """Build a chapter from a `document` that `to_dict` returned."""
        children = tuple(map(cls.from_dict, document.get("children", ())))
        return replace(cls(**document), children=children)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of this chapter, without unset fields."""
        summary = {} if self.summary is None else {"summary": self.summary}
        children = {"children": [child.to_dict() for child in self.children]} if self.children else {}
        values = {"start": self.start, "end": self.end, "title": self.title}
        return values | summary | self.get_attributes() | children

    def __repr__(self) -> str:
        """Omit unset attributes: this text is hashed into Matroska UIDs and the names of stored files."""
        values = {"start": self.start, "end": self.end, "title": self.title, "summary": self.summary}
        values |= self.get_attributes() | ({"children": self.children} if self.children else {})
        arguments = (f"{name}={value!r}" for name, value in values.items())
        return f"Chapter({', '.join(arguments)})"


@dataclass(frozen=True, slots=True)
class Span:
    start: float
    end: float
    score: float


@dataclass(frozen=True, slots=True)
class Highlights:
    """The `segments` of a reel, and the scored levels that they were chosen from."""

    segments: list[Span]
    events: list[Span]
    shots: list[Span]
    frames: list[Span]
    captions: list[Caption]
    chapter_starts: list[float]


@dataclass(frozen=True, slots=True)
class Failure:
    stage: str
    cause: str
    transient: bool = False
    code: ErrorCode = ErrorCode.UNKNOWN

    @classmethod
    def from_error(cls, stage: str, source: str, error: BaseException) -> "Failure":
        """Describe `error`, which `stage` raised for the recording at `source`."""
        cause = format_error(error).removeprefix(redact_credentials(" ".join(source.split())) + ": ")
        return cls(stage, cause, isinstance(error, TransientError), get_error_code(error))

    def to_error(self, source: str) -> InputError | TransientError:
        """Build the exception that reports this failure of the recording at `source`."""
        error = InputError(source, self.cause, self.code)
        return TransientError(str(error)) if self.transient else error


@dataclass
class Recording:
    """One input. Each stage sets its output fields, and is skipped if they are not None."""

    id: str
    source: str
    options: Options = field(default_factory=Options)
    transcript_source: str | None = None  # A transcript to use in place of speech recognition.

    duration: float | None = None
    media: str | None = None  # The location of the audio and video; None for a transcript input.
    has_audio: bool = False
    has_video: bool = False
    has_subtitles: bool = False
    language: str | None = None

    transcript: list[Segment] | None = None  # Sentences.
    speech_model: str | None = None  # The ASR model; None if the transcript was read from a file.
    frame_times: list[float] | None = None
    captions: list[Caption] | None = None
    chapters: list[Chapter] | None = None
    highlights: Highlights | None = None

    fallbacks: list[str] = field(default_factory=list)  # Describes each substitute for missing model output.
    seconds: dict[str, float] = field(default_factory=dict)  # Time spent, by stage.
    failure: Failure | None = None

    # `transcript_source` was discovered by its file name. If it does not match the audio, it is ignored.
    transcript_is_sidecar: bool = False
    transcript_origin: TranscriptOrigin | None = None  # Set by the transcribe stage.
    usage: Usage | None = None  # Summed over stages; None unless an LLM ran.
    metadata: dict[str, Any] | None = None  # The caller's JSON object, which is copied to the result.
    title_tag: str | None = None  # From the media's metadata.

    slides_source: str | None = None  # A PDF deck whose text replaces that read from the frames.
    slides: list[Slide] | None = None  # In time order. It is empty if the video is not a presentation.

    @property
    def context(self) -> str:
        """The creator's own text about the recording. An empty `options.context` overrides the title tag."""
        return (self.title_tag or "") if self.options.context is None else self.options.context

    @property
    def has_speech(self) -> bool:
        """Whether the transcript exceeds 30 characters per minute. Normal speech has about 900."""
        character_count = sum(len(sentence.text) for sentence in self.transcript or ())
        return character_count > 30 * (self.duration or 0) / 60


def build_chapters(markers: Iterable[ChapterMarker], duration: float) -> list[Chapter]:
    """End each of `markers` at the next start, and the last at `duration` seconds. Nothing is repaired.

    An entry with `toc=False` does not end a visible chapter, and itself runs to the next later start.
    """
    chapters: list[Chapter] = []
    visible_end = hidden_end = duration
    for marker in reversed(list(markers)):
        if chapters and chapters[-1].start > marker.start:
            hidden_end = chapters[-1].start
        end = visible_end if marker.toc else hidden_end
        chapters.append(Chapter(marker.start, end, marker.title, marker.summary, **marker.get_attributes()))
        if marker.toc:
            visible_end = marker.start
    return chapters[::-1]


def get_uniform_starts(duration: float, count: int | None = None) -> list[float]:
    """Split `duration` seconds into `count` equal parts. The default grows with its cube root."""
    count = count or max(2, round(0.75 * duration ** (1 / 3)))
    return [duration * index / count for index in range(count)]


def format_timestamp(seconds: float) -> str:
    """Format `seconds` as `HH:MM:SS`, rounding down."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
