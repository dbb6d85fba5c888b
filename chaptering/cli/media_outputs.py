"""The media outputs of `run`: copies with embedded chapters, and thumbnails."""

from collections.abc import Iterable, Sequence

from chaptering import storage
from chaptering.cli.output import check_outputs
from chaptering.cli.output_directory import OutputDirectory
from chaptering.core.console import print_error, print_warning
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Chapter, Recording
from chaptering.core.redaction import strip_secrets
from chaptering.media import MEDIA_SUFFIXES


def check_embedding_output(source: str, output: str | None, inputs: Iterable[str | None]) -> None:
    """Raise the error that `write_embedded` would for any chapters. None for `output` replaces `source`."""
    from chaptering.media.write_chapters import check_embedding

    check_embedding(source, None if output and storage.is_stream(output) else output)
    check_outputs([output or source], inputs if output else ())


def write_embedded(source: str, chapters: Sequence[Chapter], output: str | None) -> None:
    """Write `source` with `chapters` to `output`, or over itself. A replaced file keeps its attributes."""
    from chaptering.media.write_chapters import embed_chapters

    with storage.atomic_write(
        output or source, preserve_attributes=True, extension=storage.get_suffix(source)
    ) as path:
        warnings = embed_chapters(source, chapters, str(path))
    for warning in warnings:
        print_warning(f"{source}: {warning}")


class MediaOutputWriter:
    """Validates and writes the outputs of `--embed` and `--thumbnails`."""

    def __init__(
        self, inputs: list[str], embed: bool, in_place: bool, output: str | None, thumbnails: str | None
    ) -> None:
        self._sources = inputs
        self._embed, self._in_place, self._thumbnails = embed, in_place, thumbnails
        self._copy_location = output if output and storage.get_suffix(output) in MEDIA_SUFFIXES else None
        self._thumbnail_directory: OutputDirectory | None = None
        self.chapters_output = None if self._copy_location else output
        if not embed and (in_place or self._copy_location):
            raise UsageError("to write chapters into media, add --embed")
        if self._copy_location and (in_place or len(inputs) > 1):
            raise UsageError(f"--output {output} takes one input, and no --in-place")

    def prepare(self, inputs: Sequence[str | None], overwrite: bool) -> set[str]:
        """Validate the outputs before the work. Report and return the sources that cannot be embedded."""
        if self._thumbnails:
            if len(self._sources) > 1:
                paths = {path: strip_secrets(path) for path in map(storage.make_absolute, self._sources)}
                self._thumbnail_directory = OutputDirectory(self._thumbnails, paths, keep_extension=True)
            check_outputs(
                {storage.join(self._locate_thumbnails(source), "001.jpg") for source in self._sources}, inputs
            )
        rejected_sources = set()
        for source in self._sources if self._embed else ():
            try:
                check_embedding_output(source, self._get_embedding_output(source), inputs)
            except InputError as error:
                print_error(str(error))
                rejected_sources.add(source)
                continue
            if not overwrite:
                self._check_no_chapters_replaced(source)
        return rejected_sources

    def write(self, recording: Recording) -> None:
        assert recording.chapters is not None
        if self._thumbnails and recording.has_video:
            from chaptering.media.thumbnails import write_thumbnails

            if self._thumbnail_directory:
                self._thumbnail_directory.write_files(storage.make_absolute(recording.source), {})
            write_thumbnails(recording.source, recording.chapters, self._locate_thumbnails(recording.source))
        elif self._thumbnails:
            print_warning(f"{recording.source}: it has no video to take thumbnails from")
        if self._embed:
            write_embedded(recording.source, recording.chapters, self._get_embedding_output(recording.source))

    def _check_no_chapters_replaced(self, source: str) -> None:
        from chaptering.media.read_chapters import has_chapters

        output_location = self._get_embedding_output(source)
        if output_location and storage.is_visible(output_location):
            raise UsageError(f"{output_location} already exists; --overwrite replaces it")
        if not output_location and has_chapters(source):
            raise UsageError(f"{source} already has chapters; --overwrite replaces them")

    def _locate_thumbnails(self, source: str) -> str:
        assert self._thumbnails
        if not self._thumbnail_directory:
            return self._thumbnails
        return storage.join(self._thumbnails, self._thumbnail_directory.names[storage.make_absolute(source)])

    def _get_embedding_output(self, source: str) -> str | None:
        if self._in_place:
            return None
        source = storage.get_name(source) if storage.is_url(source) else source  # A URL is read-only.
        stem_length = len(source) - len(storage.get_suffix(source))
        return self._copy_location or f"{source[:stem_length]}.chapters{source[stem_length:]}"
