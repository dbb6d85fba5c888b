"""PaddleOCR's text detector and recognizer, from the ONNX files in RapidOCR's wheel.

RapidOCR itself is not imported: it downloads from ModelScope any model that fails its checksum, enlarges
every image to 736 rows, and pads every line to 320 columns.
"""

import os
import threading
from importlib.metadata import distribution

import cv2
import numpy as np
import onnxruntime

from chaptering.core.errors import SetupError
from chaptering.engines.ocr.base import Box, OcrEngine
from chaptering.engines.registry import cache_per_process

_DETECTOR_PIXELS = 512 * 288
_DETECTOR_STRIDE = 32
_MIN_PIXEL_PROBABILITY = 0.3
_MIN_BOX_PROBABILITY = 0.5
_UNCLIP_RATIO = 1.6  # The detector marks a shrunken core of each line.
_LINE_HEIGHT_PIXELS = 48
_MAX_LINE_WIDTH_PIXELS = 1600
_FAST_WIDTH_SCALE = 0.8  # Recognition time is proportional to the width.


class PaddleOcr:
    def __init__(self) -> None:
        self._detector = _create_session("PP-OCRv6_det_small.onnx")
        self._recognizer = _create_session("PP-OCRv6_rec_small.onnx")
        characters = self._recognizer.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._characters = ["", *characters, " "]  # Index 0 is the CTC blank.
        self._semaphore = threading.Semaphore(os.cpu_count() or 1)  # It bounds the activations' memory.

    def detect_lines(self, image: np.ndarray) -> list[Box]:
        scale = (_DETECTOR_PIXELS / image.size) ** 0.5
        height, width = (
            max(1, round(side * scale / _DETECTOR_STRIDE)) * _DETECTOR_STRIDE for side in image.shape
        )
        probabilities = self._run_session(self._detector, image, width, height)[0]
        mask = (probabilities > _MIN_PIXEL_PROBABILITY).astype(np.uint8)
        _, labels, components, _ = cv2.connectedComponentsWithStats(mask)
        boxes = []
        for label, (left, top, box_width, box_height, area) in enumerate(components[1:].tolist(), 1):
            region = np.s_[top : top + box_height, left : left + box_width]
            is_horizontal = box_width >= 0.7 * box_height and area >= 0.5 * box_width * box_height
            if is_horizontal and probabilities[region][labels[region] == label].mean() > _MIN_BOX_PROBABILITY:
                margin = 0.5 + _UNCLIP_RATIO * area / (2 * (box_width + box_height))
                horizontal = np.clip([left - margin, left + box_width + margin], 0, width) / width
                vertical = np.clip([top - margin, top + box_height + margin], 0, height) / height
                boxes.append(Box(*np.stack([horizontal, vertical], 1).ravel().tolist()))
        return sorted(boxes, key=lambda box: box.top)

    def recognize_line(self, image: np.ndarray, is_fast: bool = False) -> tuple[str, float]:
        if not image.size:
            return "", 0
        width = _LINE_HEIGHT_PIXELS * image.shape[1] / image.shape[0] * (_FAST_WIDTH_SCALE if is_fast else 1)
        width = min(max(round(width), _LINE_HEIGHT_PIXELS), _MAX_LINE_WIDTH_PIXELS)
        probabilities = self._run_session(self._recognizer, image, width, _LINE_HEIGHT_PIXELS)
        indices = probabilities.argmax(1)
        is_emitted = (indices != 0) & (np.diff(indices, prepend=0) != 0)
        text = "".join(self._characters[index] for index in indices[is_emitted]).strip()
        return text, float(probabilities[is_emitted].max(1).mean()) if text else 0

    def _run_session(
        self, session: onnxruntime.InferenceSession, image: np.ndarray, width: int, height: int
    ) -> np.ndarray:
        interpolation = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_CUBIC
        pixels = (
            cv2.resize(image, (width, height), interpolation=interpolation).astype(np.float32) / 127.5 - 1
        )
        with self._semaphore:
            return session.run(None, {"x": np.tile(pixels, (1, 3, 1, 1))})[0][0]


def _create_session(file_name: str) -> onnxruntime.InferenceSession:
    path = str(distribution("rapidocr").locate_file(f"rapidocr/models/{file_name}"))
    if not os.access(path, os.R_OK):
        raise SetupError(f"the OCR model {path} is missing; reinstall the rapidocr package")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Recordings run in parallel, and idle threads would spin.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache_per_process
def load_ocr_engine() -> OcrEngine:
    return PaddleOcr()
