"""The interface of captioning engines."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from chaptering.core.settings import CaptionerSettings, RuntimeSettings
from chaptering.engines.registry import cache_per_process, import_with_lock

if TYPE_CHECKING:
    from PIL.Image import Image

_HEADING_PATTERN = re.compile(r"(?:\s*(?:#.*|\*\*[^*\n]*\*\*:?|[\w ]{1,30}:) *\n)*")


class CaptionEngine(Protocol):
    def map(self, images: Iterable["Image"]) -> Iterator[str]: ...


def strip_caption_heading(completion: str) -> str:
    """Remove a heading such as `**Description:**`, because the prompt keeps only the first line."""
    return _HEADING_PATTERN.sub("", completion.strip(), count=1).strip()


@cache_per_process
def load_captioner(captioner: CaptionerSettings, runtime: RuntimeSettings) -> CaptionEngine:
    """Load the engine that `captioner.engine` names, from the module of that name."""
    module = import_with_lock(f"chaptering.engines.captioning.{captioner.engine}_captioner")
    return module.load_engine(captioner, runtime)
