"""The binary structures of containers, shared by the chapter readers and writers."""

from typing import BinaryIO


class ContainerError(Exception):
    """The container is malformed, or has a structure that cannot be modified without loss."""


def read_at(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    file.seek(offset)
    return file.read(byte_count)
