"""Defines a recording with its reference chapters, and validates dataset records."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from json import JSONDecodeError
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from chaptering.core.errors import InputError
from chaptering.core.options import Seconds
from chaptering.core.recording import (
    MAX_MEDIA_SECONDS,
    Caption,
    Chapter,
    ChapterMarker,
    Recording,
    Segment,
    build_chapters,
)
from chaptering.formats.sentences import split_sentences
from chaptering.formats.timestamps import parse_timestamp

ErrorHandler = Callable[[InputError], None]

DURATION_CLASSES = ("under 15 min", "15-30 min", "30-60 min", "over 60 min")


def get_duration_class(seconds: float) -> str:
    return DURATION_CLASSES[bisect_right((900, 1800, 3600), seconds)]


def raise_error(error: InputError) -> None:
    raise error


@contextmanager
def handle_record_errors(location: str, on_error: ErrorHandler) -> Iterator[None]:
    """Suppress a parsing or validation error in the block, and pass it to `on_error` with `location`."""
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        field, cause = (
            ".".join(map(str, first_error["loc"])),
            first_error["msg"].removeprefix("Value error, "),
        )
        on_error(InputError(location, f"{field}: {cause}" if field else cause))
    except JSONDecodeError as error:
        on_error(
            InputError(location, f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
        )
    except InputError as error:
        on_error(error if error.source == location else InputError(location, str(error)))


class Record(BaseModel):
    """The base of dataset records. Unknown fields are ignored, because datasets add their own."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, serialize_by_alias=True)


Time = Annotated[
    Seconds, BeforeValidator(lambda time: parse_timestamp(time) if isinstance(time, str) else time)
]


class Cue(Record):
    start: Seconds
    end: Seconds | None = None
    text: str
    speaker: str | None = Field(None, exclude_if=lambda speaker: not speaker)


class FrameCaption(Record):
    time: Time = Field(validation_alias=AliasChoices("time", "start"))
    text: str


class ChapterStart(Record):
    start: Time
    title: str = ""
    toc: bool = Field(True, exclude=True)


def _sort_visible_starts(starts: list[ChapterStart]) -> list[ChapterStart]:
    """Sort `starts` by time, dropping entries with `toc=False`, which are not chapter boundaries."""
    return sorted((start for start in starts if start.toc), key=lambda entry: entry.start)


Starts = Annotated[list[ChapterStart], AfterValidator(_sort_visible_starts)]


def build_chapters_from_starts(starts: list[ChapterStart], duration: float) -> list[Chapter]:
    return build_chapters((ChapterMarker(entry.start, entry.title) for entry in starts), duration)


class Example(Record):
    """A recording of `duration` seconds, with its reference chapters and the pipeline's inputs."""

    id: str
    duration: Time = Field(gt=0, le=MAX_MEDIA_SECONDS)
    starts: Starts = Field(alias="chapters", min_length=1)
    source: str | None = None
    show: str | None = None
    language: str | None = None
    transcript: list[Cue] | None = None
    in_sentences: bool = False  # The cues are ASR sentences, and need no resegmentation.
    captions: list[FrameCaption] | None = None
    media: str | None = None
    location: str = ""  # The record's file and line, for error messages.

    @model_validator(mode="after")
    def _validate_last_start(self) -> Self:
        if self.starts[-1].start > self.duration:
            raise ValueError(
                f"a chapter starts at {self.starts[-1].start:g} s, "
                f"after the recording's end at {self.duration:g} s"
            )
        return self

    @cached_property
    def chapters(self) -> list[Chapter]:
        return build_chapters_from_starts(self.starts, self.duration)

    @cached_property
    def recording(self) -> Recording:
        """The pipeline's input, without the reference chapters.

        Cues are resegmented into sentences, because some datasets split them at the reference starts.
        """
        fields: dict[str, Any] = {"duration": self.duration, "language": self.language, "media": self.media}
        if self.transcript is not None:
            cues = sorted(
                (Segment(cue.start, cue.end, cue.text, cue.speaker) for cue in self.transcript),
                key=lambda cue: cue.start,
            )
            fields["transcript"] = cues if self.in_sentences else split_sentences(cues)
        if self.captions is not None:
            fields["captions"] = [Caption(frame.time, frame.text) for frame in self.captions]
        return Recording(self.id, self.media or self.id, **fields)
