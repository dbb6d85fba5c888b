"""Prints or writes formatted results, and their warnings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Self

import typer

from chaptering import storage
from chaptering.cli.output_directory import OutputDirectory
from chaptering.core.console import print_warning
from chaptering.core.errors import UsageError
from chaptering.core.redaction import strip_secrets
from chaptering.core.result import Result
from chaptering.formats.chapters import FORMATS, format_chapters, get_platform_warnings, resolve_format
from chaptering.formats.result import probe_source_media

if TYPE_CHECKING:
    from chaptering.core.recording import Recording
    from chaptering.media.probe import MediaInfo

FormatsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--format", "-f", metavar="NAME", help=f"One of {', '.join(FORMATS)}. Repeatable with a directory."
    ),
]
OutputOption = Annotated[
    str | None,
    typer.Option(
        "--output", "-o", metavar="PATH", help="A file, whose extension sets the format, or a directory/."
    ),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing chapters that may be a person's work.")
]


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Raise an error if one of `outputs` is an input, is another output, or is not writable."""
    input_ids = {storage.get_file_id(location) for location in inputs if location}
    output_ids = set()
    for location in filter(None, outputs):
        output_id = storage.get_file_id(location)
        if not storage.is_stream(location):
            if output_id in input_ids:
                raise UsageError(f"the output would replace the input {location}")
            if output_id in output_ids:
                raise UsageError(f"two outputs would be written to {location}")
        output_ids.add(output_id)
        storage.check_writable(location)


def write_content(location: str | None, content: bytes) -> None:
    """Write `content` to `location`, or to standard output if it is None."""
    if location:
        storage.write_output(location, content)
    else:
        typer.echo(content, nl=False)


def parse_output(output: str | None) -> str | None:
    """Return the location that `--output` names, or None for standard output."""
    return None if output in ("", "-", "/dev/stdout") else output


class ResultWriter:
    """Writes to standard output, one file, or a directory with a file for each result and format."""

    def __init__(
        self, formats: Sequence[str] | None, path: str | None, has_multiple_results: bool = False
    ) -> None:
        self._path = parse_output(path)
        path = self._path or ""
        is_stream = not path or storage.is_stream(path)
        self._is_directory = not is_stream and (
            path.endswith("/")
            or Path(path).is_dir()
            or (has_multiple_results and not storage.get_suffix(path))
        )
        default_format = [] if formats else [resolve_format(None, None if self._is_directory else path)]
        self.formats = default_format or list(dict.fromkeys(map(resolve_format, formats or ())))
        self.has_frames = any(FORMATS[name].has_frames for name in self.formats)
        self._has_multiple_results = has_multiple_results
        self._has_headings = has_multiple_results and not self._is_directory and self.formats != ["json"]
        self._directory: OutputDirectory | None = None
        self._keys: list[str] = []
        self._buffered_contents: list[bytes] = []
        if len(self.formats) > 1 and not self._is_directory:
            raise UsageError(f"{len(self.formats)} values of --format require --output DIRECTORY/")
        if self._has_headings and not is_stream:
            raise UsageError(
                f"a {self.formats[0]} file holds one recording; give --output a directory/ or use json"
            )

    def prepare(
        self, recordings: Sequence["Recording | Result"], inputs: Iterable[str | None], overwrite: bool
    ) -> None:
        """Name and validate the files for `recordings`. Call it before the work starts."""
        if not (self._path and self._is_directory):
            check_outputs([self._path], inputs)
            return
        source_paths: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for recording in recordings:
            key = storage.make_absolute(recording.source)  # Only its hash is stored.
            path = strip_secrets(key)
            if PurePosixPath(recording.id).name != PurePosixPath(path).name:  # As in JSON Lines.
                key, path = f"{key}#{recording.id}", recording.id
            counts[key] += 1
            source_paths[key if counts[key] == 1 else f"{key}#{counts[key]}"] = path
        self._keys, self._directory = list(source_paths), OutputDirectory(self._path, source_paths)
        files = [
            (storage.join(self._path, file_name), key, file_name)
            for key in self._keys
            for file_name in self._list_file_names(self._directory.names[key])
        ]
        check_outputs([location for location, _, _ in files], inputs)
        for location, key, file_name in files:
            if (
                not overwrite
                and storage.is_visible(location)
                and not self._directory.is_generated(key, file_name)
            ):
                raise UsageError(f"{location} may hold a person's chapters; --overwrite replaces it")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Write the buffered results, even if a later input was interrupted."""
        if self._buffered_contents:
            write_content(self._path, b"".join(self._buffered_contents))

    def write(self, index: int, result: Result, media: "MediaInfo | None" = None) -> None:
        """Write the result of `recordings[index]`. `media` defaults to the result's source."""
        if self.has_frames:
            media = media or probe_source_media(result.source)
        contents = [format_chapters(result, name, media).encode(errors="replace") for name in self.formats]
        if self._has_headings:
            contents = [f"# {' '.join(result.id.split())}\n".encode(errors="replace"), *contents, b"\n"]
        if self._directory:
            file_names = self._list_file_names(self._directory.names[self._keys[index]])
            self._directory.write_files(self._keys[index], dict(zip(file_names, contents, strict=True)))
        elif self._path:
            self._buffered_contents.append(b"".join(contents))
        else:
            write_content(None, b"".join(contents))
        for warning in dict.fromkeys(
            warning for name in self.formats for warning in get_platform_warnings(result, name, media)
        ):
            print_warning(f"{result.id}: {warning}" if self._has_multiple_results else warning)

    def _list_file_names(self, stem: str) -> list[str]:
        """Return `talk.chapters.vtt` for each format, with the format's name where two share a suffix."""
        suffixes = [FORMATS[name].suffix for name in self.formats]
        return [
            f"{stem}.{name}.chapters{suffix}" if suffixes.count(suffix) > 1 else f"{stem}.chapters{suffix}"
            for name, suffix in zip(self.formats, suffixes, strict=True)
        ]
