"""Opens all media. An input can never make FFmpeg open another file or URL."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from chaptering import storage
from chaptering.core.errors import ChapteringError, InputError
from chaptering.media.binary.id3 import get_tag_size

_DEMUXER_OPTIONS = {
    # Formats that hold their own media. Playlists and scripts (hls, dash, concat, sdp) are left out.
    "format_whitelist": "mov,matroska,avi,asf,flv,mpeg,mpegts,mxf,ogg,"
    "mp3,aac,ac3,eac3,amr,flac,wav,w64,aiff,caf",
    # No protocol has this name, so every path and URL is rejected. A file object needs no protocol.
    "protocol_whitelist": "none",
}
_MAX_SKIP_BYTES = 4 * 1024 * 1024


class Source:
    """A file object for FFmpeg. It has no name, so the format is detected from content alone."""

    def __init__(self, location: str, file: BinaryIO) -> None:
        self._location = location
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._read_error: ChapteringError | None = None
        self.reads_instead_of_seeking = False

    def read(self, byte_count: int) -> bytes:
        """Read up to `byte_count` bytes. An error is stored, since FFmpeg would ignore it or retry."""
        try:
            return b"" if self._read_error else self._file.read(byte_count)
        except ChapteringError as error:
            self._read_error = error
        except OSError as error:
            self._read_error = InputError(self._location, (error.strerror or str(error)).lower())
        return b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self.size)[whence]
        if position < 0:
            return -1
        if self.reads_instead_of_seeking and 0 < position - self.tell() <= _MAX_SKIP_BYTES:
            self.read(position - self.tell())
        self._file.seek(min(position, self.size))
        return position

    def tell(self) -> int:
        return self._file.tell()

    def peek(self, offset: int, byte_count: int) -> bytes:
        """Read `byte_count` bytes at `offset` without changing the file position."""
        saved_position = self.tell()
        self.seek(max(offset, 0))
        content = self.read(byte_count)
        self._file.seek(saved_position)
        self.raise_read_error()
        return content

    def read_id3_size(self) -> int:
        """Return the size in bytes of the leading ID3v2 tag, or 0."""
        return get_tag_size(self.peek(0, 10))

    def raise_read_error(self) -> None:
        if self._read_error:
            raise self._read_error


@dataclass(frozen=True)
class Media:
    location: str
    source: Source
    container: InputContainer

    @property
    def format(self) -> str:
        """The name of FFmpeg's demuxer: `mov` includes MP4, and `matroska` includes WebM."""
        return self.container.format.name.split(",")[0]

    @property
    def start_time(self) -> float:
        """The container timestamp, in seconds, of presentation time 0."""
        return (self.container.start_time or 0) / av.time_base

    @property
    def video(self) -> av.VideoStream | None:
        """The default video stream, or None. Cover art and chapter images are excluded."""
        still_flags = Disposition.attached_pic | Disposition.timed_thumbnails
        return select_default_stream(
            [stream for stream in self.container.streams.video if not stream.disposition & still_flags]
        )

    @property
    def av_streams(self) -> list[Stream]:
        """The audio and video streams, which determine the duration."""
        return [*self.container.streams.audio, *filter(None, [self.video])]

    def iter_packets(self, *streams: Stream) -> Iterator[av.Packet]:
        """Yield the packets of `streams` from the current position, ending with empty flush packets."""
        for stream in self.container.streams:
            stream.discard = Discard.default if stream in streams else Discard.all
        if self.format == "ogg" and len(streams) == len(self.av_streams) == 1:
            yield from self._iter_chained_packets(streams[0])
        else:
            yield from self.container.demux(*streams)
        self.source.raise_read_error()

    def _iter_chained_packets(self, stream: Stream) -> Iterator[av.Packet]:
        """Demux a chained Ogg file, reopening it where FFmpeg stops at a change of channel count."""
        container, offset = self.container, 0
        with ExitStack() as stack:
            while True:
                try:
                    for packet in container.demux(stream):
                        offset = packet.pos or offset
                        yield packet
                    return
                except av.error.PatchWelcomeError:
                    if (distance := self.source.peek(offset + 1, _MAX_SKIP_BYTES).find(b"OggS\0\2")) < 0:
                        raise
                offset += 1 + distance
                stack.close()
                container = stack.enter_context(_open_container(self.source, skip_initial_bytes=str(offset)))
                stream = container.streams[0]

    def seek(self, time: float, stream: Stream, any_frame: bool = False) -> None:
        stream.discard = Discard.default
        self.container.seek(self.to_pts(time, stream), stream=stream, any_frame=any_frame)

    def to_pts(self, time: float, stream: Stream) -> int:
        """Convert the presentation time `time`, in seconds, to the time base of `stream`."""
        return int((time + self.start_time + 1e-6) / (stream.time_base or 1))

    def validate_decodable(self, stream: Stream) -> None:
        if stream.codec_context is None:
            raise InputError(self.location, f"its {stream.type} is encrypted, or in an unknown codec")


def select_default_stream(streams: list[Any]) -> Any:
    """Return the stream with the default disposition, otherwise the first of `streams`, or None."""
    return max(streams, key=lambda stream: bool(stream.disposition & Disposition.default), default=None)


@contextmanager
def open_media(location: str, sequential: bool = False) -> Iterator[Media]:
    """Open the media at `location`.

    Pass `sequential` if it will be read to the end: remote storage then reads through short seeks, which
    takes fewer requests.
    """
    with storage.open_read(location) as file:
        source = Source(location, file)
        try:
            with _open_validated_container(location, source) as container:
                source.reads_instead_of_seeking = sequential and storage.is_remote(location)
                media = Media(location, source, container)
                if not media.av_streams:
                    raise InputError(location, "holds no audio or video")
                yield media
        except av.FFmpegError as error:
            raise InputError(location, f"damaged: {error.strerror}".lower()) from error
        finally:
            source.raise_read_error()  # FFmpeg reports a failed read as corruption or end of file.


def _open_validated_container(location: str, source: Source) -> InputContainer:
    if not source.size:
        raise InputError(location, "the file is empty")
    try:
        container = _open_container(source)
        if container.format.name == "aac":  # Its parser hides how many damaged bytes were skipped.
            container.close()
            container = _open_container(source, fflags="+noparse")
        return container
    except av.FFmpegError as error:
        header = source.peek(0, 8)
        if header[4:] == b"ftyp" or header.startswith((b"\x1aE\xdf\xa3", b"OggS", b"ID3", b"fLaC")):
            raise InputError(location, "truncated or damaged: its header is incomplete") from error
        raise InputError(location, "not an audio or video file") from error


def _open_container(source: Source, **options: str) -> InputContainer:
    source.seek(0)
    return av.open(source, "r", container_options=_DEMUXER_OPTIONS | options)
