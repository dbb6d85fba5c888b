"""A vision-language model on transformers."""

from typing import Any

import torch
from PIL.Image import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from chaptering.core.settings import CaptionerSettings, RuntimeSettings
from chaptering.engines.batching import Batcher
from chaptering.engines.captioning.base import strip_caption_heading
from chaptering.engines.kernels.attention import enable_blocked_attention
from chaptering.engines.kernels.quantization import quantize_model
from chaptering.engines.loading import load_from_hub, load_pretrained_model


def load_engine(captioner: CaptionerSettings, runtime: RuntimeSettings) -> Batcher[Image, str]:
    hub_options = captioner.model_dump(include={"revision", "trust_remote_code"})
    model = load_pretrained_model(AutoModelForImageTextToText, captioner.model, runtime, **hub_options)
    quantize_model(model, runtime, int8=["vision_model.encoder"], half=["text_model", "lm_head"])
    enable_blocked_attention(model, runtime)
    processor = load_from_hub(AutoProcessor.from_pretrained, captioner.model, **hub_options)
    processor.tokenizer.padding_side = "left"
    if tile_size := getattr(processor.image_processor, "max_image_size", None):
        # SmolVLM would upscale a frame and split it into 13 tiles. One is enough for a caption.
        processor.image_processor.do_image_splitting = False
        processor.image_processor.size = tile_size

    @torch.inference_mode()
    def caption_batch(images: list[Image]) -> list[str]:
        inputs = _build_inputs(processor, images, captioner.question).to(model.device, model.dtype)
        token_ids = model.generate(**inputs, do_sample=False, max_new_tokens=captioner.max_new_tokens)
        prompt_length = inputs.input_ids.shape[1] if "input_ids" in inputs else 0
        completions = processor.batch_decode(token_ids[:, prompt_length:], skip_special_tokens=True)
        return [strip_caption_heading(completion) for completion in completions]

    return Batcher(caption_batch, captioner.batch_size, device_type=model.device.type)


def _build_inputs(processor: Any, images: list[Image], question: str) -> Any:
    if not processor.chat_template:  # Such as BLIP, which only captions.
        return processor(images=images, return_tensors="pt")
    content = [{"type": "image"}, {"type": "text", "text": question}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    return processor(
        text=[prompt] * len(images), images=[[image] for image in images], padding=True, return_tensors="pt"
    )
