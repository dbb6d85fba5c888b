"""The serialized fields of a recording's result. `formats.result` extends them for the Python interface."""

import json
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from chaptering.core.recording import Chapter, Slide, TranscriptOrigin
from chaptering.core.redaction import strip_secrets
from chaptering.core.usage import Usage

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Result:
    id: str
    source: str
    duration: float
    language: str | None
    chapters: list[Chapter]
    made_by: dict[str, str] = field(default_factory=dict)  # The release, the preset and its models.
    fallbacks: list[str] = field(default_factory=list)  # Describes each substitute for missing model output.
    extra: dict[str, Any] | None = None  # A Podcasting 2.0 file's other top-level keys, such as `author`.
    transcript_source: TranscriptOrigin | None = None  # A kind of source, never a path.
    metadata: dict[str, Any] | None = None  # A manifest's other columns, or a job's object.
    usage: Usage | None = None  # None unless an LLM ran.
    slides: list[Slide] | None = None  # The text on screen, for search.

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", strip_secrets(self.source))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of this result, without its unset optional fields."""
        values = {item.name: getattr(self, item.name) for item in fields(Result)}
        values["chapters"] = [chapter.to_dict() for chapter in self.chapters]
        values["usage"] = self.usage and asdict(self.usage)
        values["slides"] = [asdict(slide) for slide in self.slides or ()]
        for name in ("extra", "slides", "transcript_source", "metadata", "usage"):
            if not values[name]:
                del values[name]
        return {"schema_version": SCHEMA_VERSION, **deepcopy(values)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        """Build a result from a `document` that `to_dict` returned."""
        values = {key: value for key, value in document.items() if key != "schema_version"}
        values["chapters"] = [Chapter.from_dict(chapter) for chapter in document["chapters"]]
        values["usage"] = Usage(**document["usage"]) if document.get("usage") else None
        values["slides"] = [Slide(**slide) for slide in document.get("slides") or ()] or None
        return cls(**values)
