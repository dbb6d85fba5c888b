"""The options of one recording's request. Models are chosen in `settings`."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from chaptering.core.errors import UsageError

MIN_CHAPTER_SECONDS = 10.0
MAX_CHAPTERS = 255
MAX_EXAMPLES = 3
MAX_CONTEXT_CHARACTERS = 10_000

Seconds = Annotated[float, Field(ge=0)]


class StrictModel(BaseModel):
    """An immutable, hashable model that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate `values`, and raise all validation errors as a one-line `UsageError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = [
                ".".join(map(str, detail["loc"])) + ": " + detail["msg"].removeprefix("Value error, ")
                for detail in error.errors()
            ]
            raise UsageError("; ".join(message.removeprefix(": ") for message in messages)) from None


class Reel(StrictModel):
    length: float | None = Field(
        None, ge=1, description="The reel's length in seconds; 15% of the video by default."
    )
    spread: bool = Field(False, description="Spread the reel across the chapters.")


class ExampleChapter(StrictModel):
    start: Seconds
    title: str = Field(max_length=200)


class ExampleChapterList(StrictModel):
    """The published chapters of another recording."""

    duration: float = Field(gt=0)
    chapters: tuple[ExampleChapter, ...] = Field(min_length=1, max_length=MAX_CHAPTERS)


class Options(StrictModel):
    chapters: int | None = Field(None, ge=1, le=MAX_CHAPTERS, description="The number of chapters.")
    min_length: float = Field(
        MIN_CHAPTER_SECONDS, ge=MIN_CHAPTER_SECONDS, description="The minimum chapter length, in seconds."
    )
    language: str | None = Field(
        None, pattern="^[a-z]{2,3}$", description="The spoken language, such as en. Detected by default."
    )
    audio_track: int | None = Field(None, ge=0, description="The zero-based index of the audio track.")
    starts: tuple[Seconds, ...] | None = Field(
        None, min_length=1, max_length=MAX_CHAPTERS, description="Write titles for these start times."
    )
    titles: tuple[Annotated[str, Field(max_length=200)], ...] | None = Field(
        None, min_length=1, max_length=MAX_CHAPTERS, description="Find the start times of these titles."
    )
    summaries: bool = Field(False, description="Add a one-sentence summary to each chapter.")
    title_language: str | None = Field(None, max_length=40, description="The language to write titles in.")
    style: str | None = Field(None, max_length=1000, description="Instructions on how titles should read.")
    glossary: tuple[Annotated[str, Field(max_length=100)], ...] = Field(
        (), max_length=100, description="Names and terms, spelled as they should appear."
    )
    context: str | None = Field(
        None,
        max_length=MAX_CONTEXT_CHARACTERS,
        exclude_if=lambda context: context is None,  # Keeps the fingerprints of stored stage outputs.
        description="The recording's title and show notes. The media's title tag by default.",
    )
    examples: tuple[ExampleChapterList, ...] = Field(
        (),
        max_length=MAX_EXAMPLES,
        exclude_if=lambda examples: not examples,
        description="Earlier chapter lists, whose style and granularity an LLM follows.",
    )
    depth: int = Field(
        1, ge=1, le=2, exclude_if=lambda depth: depth == 1, description="With 2, chapters have children."
    )
    highlights: Reel | None = Field(None, description="Also select highlights.")

    @field_validator("language", mode="before")
    @classmethod
    def _strip_region(cls, code: Any) -> Any:
        return code.replace("_", "-").split("-")[0].strip().lower() if isinstance(code, str) else code

    @model_validator(mode="after")
    def _validate_chapter_constraints(self) -> Self:
        if sum(value is not None for value in (self.chapters, self.starts, self.titles)) > 1:
            raise ValueError("give only one of chapters, starts and titles")
        if any(previous >= current for previous, current in pairwise(self.starts or ())):
            raise ValueError(f"starts must ascend, got {list(self.starts or ())}")
        return self
