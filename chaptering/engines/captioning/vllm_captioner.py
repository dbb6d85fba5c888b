"""A vision-language model on vLLM."""

from collections.abc import Iterable, Iterator

from PIL.Image import Image

from chaptering.core.settings import CaptionerSettings, RuntimeSettings
from chaptering.engines.batching import iter_results_in_order
from chaptering.engines.captioning.base import strip_caption_heading
from chaptering.engines.llm.vllm_engine import VllmEngine


def load_engine(captioner: CaptionerSettings, runtime: RuntimeSettings) -> "VllmCaptioner":
    return VllmCaptioner(captioner, runtime)


class VllmCaptioner:
    def __init__(self, captioner: CaptionerSettings, runtime: RuntimeSettings) -> None:
        self._captioner = captioner
        self._engine = VllmEngine(
            captioner.model,
            captioner.gpu_gigabytes,
            runtime,
            revision=captioner.revision,
            code_revision=captioner.revision,
            trust_remote_code=captioner.trust_remote_code,
            limit_mm_per_prompt={"image": 1, "video": 0},
        )

    def map(self, images: Iterable[Image]) -> Iterator[str]:
        question = {"type": "text", "text": self._captioner.question}
        max_new_tokens, batch_size = self._captioner.max_new_tokens, self._captioner.batch_size
        futures = (
            self._engine.chat([{"type": "image_pil", "image_pil": image}, question], max_new_tokens)
            for image in images
        )
        for result in iter_results_in_order(futures, lambda pending_count: pending_count >= batch_size):
            yield strip_caption_heading(result.text)
