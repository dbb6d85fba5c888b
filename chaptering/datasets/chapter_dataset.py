"""Streams datasets of chaptered recordings from local storage, S3 or a podcast feed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.datasets.example import ErrorHandler, Example, handle_record_errors, raise_error
from chaptering.datasets.feed import is_feed, read_feed_records
from chaptering.datasets.files import list_visible_files
from chaptering.datasets.jsonl import is_json_lines, read_objects
from chaptering.datasets.vidchapters import find_vidchapters_index, read_vidchapters

_INPUT_FIELDS = ("transcript", "captions", "media")


def read_dataset(location: str, on_error: ErrorHandler = raise_error) -> Iterator[Example]:
    return ChapterDataset(location).read(on_error)


@dataclass(frozen=True)
class ChapterDataset:
    """A dataset at `location`, limited to durations in [`min_duration`, `max_duration`) seconds."""

    location: str
    min_duration: float = 0
    max_duration: float = math.inf
    captions: str | None = None  # The captions directory to use in the VidChapters layout.

    def read(self, on_error: ErrorHandler = raise_error, include_inputs: bool = True) -> Iterator[Example]:
        """Yield the valid examples, and pass each invalid record's error to `on_error`.

        Without `include_inputs`, transcripts, captions and media are omitted. Raises `InputError` if no
        example is yielded.
        """
        locations_by_id: dict[str, str] = {}
        has_examples = has_filtered_examples = False
        for record_location, fields in self._read_records(on_error, include_inputs):
            with handle_record_errors(record_location, on_error):
                example = _parse_example(
                    record_location, fields, include_inputs=False
                )  # Skips the slow transcript validation.
                if locations_by_id.setdefault(example.id, record_location) != record_location:
                    raise InputError(
                        record_location,
                        f"the id {example.id!r} is already used by {locations_by_id[example.id]}",
                    )
                if self.min_duration <= example.duration < self.max_duration:
                    yield (
                        _parse_example(record_location, fields, include_inputs) if include_inputs else example
                    )
                    has_examples = True
                else:
                    has_filtered_examples = True
        if not has_examples:
            duration_range = f"min_duration={self.min_duration:g}, max_duration={self.max_duration:g}"
            cause = (
                f"no recording of that duration ({duration_range})"
                if has_filtered_examples
                else "no usable recording"
            )
            raise InputError(self.location, cause)

    def _read_records(
        self, on_error: ErrorHandler, include_inputs: bool
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        if is_feed(self.location):
            yield from read_feed_records(self.location, on_error, include_inputs)
        elif file := find_vidchapters_index(storage.make_absolute(self.location)):
            yield from read_vidchapters(file, on_error, include_inputs, self.captions)
        elif storage.stat(self.location):
            yield from _read_json_lines(self.location, on_error)
        elif not (files := list_visible_files(self.location)):
            raise InputError(self.location, "no such file, or an empty directory")
        elif jsonl_files := [file for file in files if is_json_lines(file.name)]:
            for entry in jsonl_files:
                yield from _read_json_lines(entry.location, on_error)
        else:
            from chaptering.datasets.media_directory import read_media_directory

            yield from read_media_directory(files, on_error)


def _read_json_lines(file: str, on_error: ErrorHandler) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each record's location and fields, with `media` resolved against the directory of `file`."""
    directory = storage.make_absolute(file).rpartition("/")[0]
    for record_location, fields in read_objects(file, on_error):
        media = fields.get("media")
        if media and isinstance(media, str):
            fields["media"] = storage.resolve_relative(media, directory)
        yield record_location, fields


def _parse_example(record_location: str, fields: dict[str, Any], include_inputs: bool) -> Example:
    if fields.get("duration") is None and isinstance(fields.get("media"), str):
        from chaptering.media.probe import probe_media

        fields["duration"] = probe_media(fields["media"]).duration
    example = Example.model_validate(
        fields | {"location": record_location} | ({} if include_inputs else dict.fromkeys(_INPUT_FIELDS))
    )
    if include_inputs and all(getattr(example, name) is None for name in _INPUT_FIELDS):
        raise InputError(record_location, "the record has no transcript, captions or media")
    return example
