"""The models and their parameters. A preset is a YAML file of these in `presets/`."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from chaptering.core.options import StrictModel

PAPER_WINDOW_TOKENS = 15_000


class RuntimeSettings(StrictModel):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"


class SpeechSettings(StrictModel):
    engine: Literal["whisper", "whisperx"] = "whisper"
    model: str = "openai/whisper-base"
    batch_size: int = Field(16, ge=1)
    gpu_gigabytes: float = Field(2, gt=0)  # The GPU memory to reserve.
    use_subtitles: bool = True  # Read a subtitle track, where the media has one, instead of running ASR.
    aligner: str | None = None  # For WhisperX, a wav2vec2 model in place of the language's default.
    python: str | None = None  # Under Ray, the interpreter of the environment that holds this engine.


class FrameSettings(StrictModel):
    strategy: Literal[
        "starts", "around-starts", "midpoints", "shots", "shot-midpoints", "every", "evenly"
    ] = "starts"
    seconds: float = Field(10, gt=0)  # For `every`, and wherever there is no speech.
    count: int = Field(10, ge=1)  # For `evenly`.
    limit: int = Field(100, ge=1)


class CaptionerSettings(StrictModel):
    engine: Literal["transformers", "vllm"] = "transformers"
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    revision: str | None = None
    trust_remote_code: bool = False
    question: str = "What is the content of this image?"
    max_side: int = Field(1024, ge=32)  # Frames are scaled down to this many pixels.
    max_new_tokens: int = Field(128, ge=1)
    batch_size: int = Field(8, ge=1)
    gpu_gigabytes: float = Field(2, gt=0)

    @model_validator(mode="after")
    def _validate_pinned_revision(self) -> Self:
        if self.trust_remote_code and not re.fullmatch("[0-9a-f]{40}", self.revision or ""):
            raise ValueError(f"trust_remote_code needs a full commit hash, got revision={self.revision!r}")
        return self


class PromptSettings(StrictModel):
    """The paper's input and output modes. An adapter works best in the mode it was trained in."""

    inputs: Literal["speech", "captions", "both"] = "both"
    prefixes: bool = True
    end_times: bool = False
    titles: bool = True


class WriterSettings(StrictModel):
    """A model that chapters a transcript: the final writer, or the selector of frames."""

    engine: Literal["light", "transformers", "vllm", "openai"] = "light"
    model: str | None = None
    adapter: str | None = None  # A PEFT adapter: a directory, an s3:// prefix or a hub repository.
    adapter_folder: str | None = None  # The adapter's subdirectory in that repository.
    url: str | None = Field(None, repr=False)  # It may contain credentials.
    prompt: PromptSettings = PromptSettings()
    # These two are omitted at their defaults, which keeps the fingerprints of stored stage outputs.
    template: Literal["auto", "paper", "instruction"] = Field(
        "auto", exclude_if=lambda value: value == "auto"
    )
    boundaries: Literal["auto", "light", "llm"] = Field("auto", exclude_if=lambda value: value == "auto")
    window_tokens: int | None = Field(None, ge=100)  # None fits the window to the model.
    max_new_tokens: int = Field(1024, ge=1)
    batch_size: int = Field(16, ge=1)
    timeout: float = Field(300, gt=0)  # Seconds to wait for one response from a server.
    gpu_gigabytes: float = Field(8, gt=0)

    @model_validator(mode="after")
    def _validate_engine(self) -> Self:
        if self.engine != "light" and not self.model:
            raise ValueError(f"the {self.engine} engine needs a model")
        if (self.engine == "openai") != bool(self.url):
            raise ValueError(
                f"url is required with engine=openai and invalid otherwise, got engine={self.engine}"
            )
        if self.engine == "openai" and self.adapter:
            raise ValueError(
                f"engine=openai does not support adapter={self.adapter!r}; set model to its served name"
            )
        return self


class HighlighterSettings(StrictModel):
    weights: str | None = None  # From `python -m chaptering.training.highlights`, in place of the default.
    # The shipped weights were trained on BLIP's captions, whose wording other models do not share.
    captioner: CaptionerSettings = CaptionerSettings(
        model="Salesforce/blip-image-captioning-large", max_new_tokens=20
    )
    captions_per_hour: int = Field(150, ge=1)


class Settings(StrictModel):
    name: str = "custom"
    runtime: RuntimeSettings = RuntimeSettings()
    speech: SpeechSettings = SpeechSettings()
    selector: WriterSettings = WriterSettings()
    frames: FrameSettings = FrameSettings()
    captioner: CaptionerSettings = CaptionerSettings()
    writer: WriterSettings = WriterSettings()
    highlighter: HighlighterSettings = HighlighterSettings()
    slides: bool = True  # If False, the text on screen is not read.
    repair: bool = True  # If False, model output is kept unchanged, with no retry and no fallback.

    def with_overrides(self, **overrides: Any) -> "Settings":
        """Return a copy with the nested `overrides` merged in, as a settings file overrides its preset."""
        return Settings.parse(_merge_overrides(self.model_dump(), overrides))


def _merge_overrides(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    if overrides.get("model", base.get("model")) != base.get("model"):
        # An adapter or a revision belongs to the model that it was given with.
        base = {
            key: base[key]
            for key in base.keys() - {"adapter", "adapter_folder", "revision", "trust_remote_code"}
        }
    if "adapter" in overrides:
        base = base | {"adapter_folder": None}
    return base | {
        key: _merge_overrides(base[key], value)
        if isinstance(base.get(key), dict) and isinstance(value, dict)
        else value
        for key, value in overrides.items()
    }
