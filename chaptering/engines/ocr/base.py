"""The interface of an OCR engine."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np

OCR_MODEL = "PP-OCRv6-small"


@dataclass(frozen=True, slots=True)
class Box:
    """An axis-aligned rectangle, in fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def crop_image(self, image: "np.ndarray") -> "np.ndarray":
        """Return the view of `image`, shaped (height, width), that this box covers."""
        height, width = image.shape
        rows = slice(max(0, round(self.top * height)), round(self.bottom * height))
        return image[rows, max(0, round(self.left * width)) : round(self.right * width)]


class OcrEngine(Protocol):
    """Both methods take 8-bit grayscale images, shaped (height, width), and are thread-safe."""

    def detect_lines(self, image: "np.ndarray") -> list[Box]:
        """Return the box of each horizontal line of text, from top to bottom."""

    def recognize_line(self, image: "np.ndarray", is_fast: bool = False) -> tuple[str, float]:
        """Return the text of an `image` of one line, and a confidence between 0 and 1.

        With `is_fast`, narrow letters may be lost.
        """
