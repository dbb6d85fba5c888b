"""Reads the VidChapters layout. Its files reach 22 GB, so they are parsed as streams."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import StringConstraints, TypeAdapter

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.datasets.example import ErrorHandler, Record, handle_record_errors
from chaptering.datasets.files import list_visible_files
from chaptering.media import MEDIA_SUFFIXES

_INDEX_FILE_PATTERN = re.compile(
    r"(?P<root>.*)/docs/(chapters|subset_data/(chapters/chapters_)?(?P<subset>[^/]+))\.json", re.DOTALL
)
_IDS_ADAPTER = TypeAdapter(set[str])
_CAPTIONS_ADAPTER = TypeAdapter(dict[Annotated[str, StringConstraints(pattern=r"^\d+/[1-9]\d*$")], str])


class _VideoRecord(Record):
    duration: float
    chapters: dict[str, str]
    channel_id: str | None = None


class _AsrRecord(Record):
    text: list[str]
    start: list[float]
    end: list[float]


def find_vidchapters_index(location: str) -> str | None:
    """Return the file that lists a set of videos: `location` itself, or the only one under it."""
    if storage.is_url(location):  # The layout is found by listing.
        return None
    if _INDEX_FILE_PATTERN.fullmatch(location):
        return location
    locations = (file.location for file in list_visible_files(storage.join(location, "docs")))
    files_by_subset = {
        match["subset"]: match.string for match in map(_INDEX_FILE_PATTERN.fullmatch, locations) if match
    }
    if len(files_by_subset) > 1:
        raise UsageError(
            f"{location} has several VidChapters subsets; pass one, such as {max(files_by_subset.values())}"
        )
    return next(iter(files_by_subset.values()), None)


def read_vidchapters(
    file: str, on_error: ErrorHandler, include_inputs: bool, captions: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each video's location and fields. Without `include_inputs`, only its chapters are read."""
    match = _INDEX_FILE_PATTERN.fullmatch(file)
    assert match
    root, subset = match["root"], match["subset"]
    videos = _read_videos(root, subset, on_error)
    if not include_inputs:
        yield from videos.values()
        return
    caption_files, media = _find_caption_files(root, captions), _find_media_files(root)

    def add_inputs(id: str, speech: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        record_location, fields = videos.pop(id)
        with handle_record_errors(record_location, on_error):
            frame_captions = (
                _read_captions(caption_files[id], fields["duration"]) if id in caption_files else None
            )
            transcript_fields = {"transcript": _parse_cues(speech), "in_sentences": True}
            yield (
                record_location,
                fields | transcript_fields | {"captions": frame_captions, "media": media.get(id)},
            )

    asr_file = _resolve_file(root, "asrs", subset)
    has_asr_file = bool(storage.stat(asr_file))
    for id, speech in _stream_items(asr_file) if has_asr_file else ():
        if id in videos:
            yield from add_inputs(id, speech)
    for id in list(videos):  # The ASR file omits silent videos.
        yield from add_inputs(id, {"text": [], "start": [], "end": []} if has_asr_file else None)


def _read_videos(
    root: str, subset: str | None, on_error: ErrorHandler
) -> dict[str, tuple[str, dict[str, Any]]]:
    subset_file, file = f"{root}/docs/subset_data/{subset}.json", _resolve_file(root, "chapters", subset)
    requested_ids = None
    if subset and (storage.stat(subset_file) or file == _resolve_file(root, "chapters", None)):
        requested_ids = set()
        with handle_record_errors(subset_file, on_error):
            requested_ids = _IDS_ADAPTER.validate_python(json.loads(storage.read_text(subset_file)))
    videos, seen_ids = {}, set()
    for id, fields in _stream_items(file):
        if requested_ids is None or id in requested_ids:
            seen_ids.add(id)
            with handle_record_errors(record_location := f"{file}: {id}", on_error):
                video = _VideoRecord.model_validate(fields)
                chapters = [{"start": start, "title": title} for start, title in video.chapters.items()]
                metadata = {"id": id, "duration": video.duration, "show": video.channel_id}
                videos[id] = record_location, metadata | {"chapters": chapters}
    for id in sorted((requested_ids or seen_ids) - seen_ids):
        on_error(InputError(f"{subset_file}: {id}", f"the id is not in {file}"))
    return videos


def _resolve_file(root: str, kind: str, subset: str | None) -> str:
    """Return the location of the `kind` file of `subset` if it exists, else that of the full dataset."""
    subset_file = f"{root}/docs/subset_data/{kind}/{kind}_{subset}.json"
    return subset_file if subset and storage.stat(subset_file) else f"{root}/docs/{kind}.json"


def _stream_items(file: str) -> Iterator[tuple[str, Any]]:
    import ijson

    with storage.open_read(file) as stream:
        try:
            yield from ijson.kvitems(stream, "", use_float=True)
        except ijson.JSONError as error:
            raise InputError(file, f"not valid JSON: {str(error).splitlines()[0]}") from error


def _parse_cues(fields: Any) -> list[dict[str, Any]] | None:
    if fields is None:
        return None
    speech = _AsrRecord.model_validate(fields)
    if not len(speech.text) == len(speech.start) == len(speech.end):
        raise InputError(
            "ASR record",
            "text, start and end differ in length: "
            f"{len(speech.text)}, {len(speech.start)}, {len(speech.end)}",
        )
    cues = zip(speech.start, speech.end, speech.text, strict=True)
    return [{"start": start, "end": end, "text": text} for start, end, text in cues]


def _read_captions(file: str, duration: float) -> list[dict[str, Any]]:
    """Read the captions in `file`, whose keys are fractions of `duration` seconds."""
    frames = _CAPTIONS_ADAPTER.validate_json(storage.read_text(file))
    return [{"time": duration * Fraction(key), "text": text} for key, text in frames.items()]


def _find_caption_files(root: str, directory: str | None) -> dict[str, str]:
    files, caption_sets = {}, set()
    for file in storage.list_files(directory or f"{root}/captions"):
        if file.name.endswith(".json"):
            files[PurePosixPath(file.name).stem] = file.location
            caption_sets.add(file.location.rsplit("/", 2)[0])
        if len(caption_sets) > 1:
            raise UsageError(
                f"there are several sets of captions; choose one, as in --captions {min(caption_sets)}"
            )
    if directory and not files:
        raise UsageError(f"--captions {directory} contains no caption files")
    return files


def _find_media_files(root: str) -> dict[str, str]:
    files = (
        file
        for file in list_visible_files(f"{root}/videos")
        if storage.get_suffix(file.name) in MEDIA_SUFFIXES
    )
    return {PurePosixPath(file.name).stem: file.location for file in files}
