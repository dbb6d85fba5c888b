"""Sends the LLM requests of one recording, in the prompt template that suits the model."""

import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from chaptering.core.errors import SetupError
from chaptering.core.options import Options
from chaptering.core.recording import ChapterMarker, Recording, format_timestamp
from chaptering.core.settings import PAPER_WINDOW_TOKENS, Settings, WriterSettings
from chaptering.core.usage import Usage
from chaptering.engines.llm.base import (
    GenerationRequest,
    GenerationResult,
    LanguageModel,
    fetch_adapter,
    load_language_model,
)
from chaptering.prompting.instructions import InstructionTemplate, build_slide_lines, estimate_chapter_seconds
from chaptering.prompting.matching import snap_start
from chaptering.prompting.parser import parse_completion
from chaptering.prompting.prompt import (
    Window,
    build_completion_pattern,
    build_lines,
    build_prompt,
    format_line,
)
from chaptering.prompting.window import WindowResult

_CHAT_TEMPLATE_TOKENS = 100  # The most that a chat template adds around the message.
_OPENING_WORD_COUNT = 8
_USAGE_LOCK = threading.Lock()


def get_max_window_tokens(
    writer: WriterSettings,
    max_context_tokens: int | None,
    count_tokens: Callable[[list[str]], list[int]],
    options: Options,
) -> int:
    """Return the transcript tokens of a window in the paper's prompt, within `max_context_tokens`."""
    window_tokens = writer.window_tokens or PAPER_WINDOW_TOKENS
    if max_context_tokens is None:
        return window_tokens
    [instruction_tokens] = count_tokens([build_prompt(Window(0, 0, []), writer.prompt, options)])
    return min(_get_available_tokens(writer, max_context_tokens, instruction_tokens), window_tokens)


def _get_available_tokens(writer: WriterSettings, max_context_tokens: int, instruction_tokens: int) -> int:
    available_tokens = max_context_tokens - writer.max_new_tokens - _CHAT_TEMPLATE_TOKENS - instruction_tokens
    if available_tokens <= 0:
        raise SetupError(
            f"max_new_tokens={writer.max_new_tokens} and {instruction_tokens} tokens of instructions leave "
            f"no tokens for the transcript in the {max_context_tokens}-token context of {writer.model}; "
            "reduce max_new_tokens or increase the context"
        )
    return available_tokens


def uses_paper_prompt(writer: WriterSettings, settings: Settings, model: LanguageModel) -> bool:
    """Adapters are trained on the paper's prompt, and `repair=False` reproduces the paper's method."""
    if writer.template != "auto":
        return writer.template == "paper"
    return bool(writer.adapter or model.is_adapter or not settings.repair)


def add_usage(recording: Recording, usage: Usage | None) -> None:
    with _USAGE_LOCK:
        if usage:
            recording.usage = usage + recording.usage if recording.usage else usage


class Prompter:
    """It is thread-safe, and adds the usage of each request to `recording`."""

    def __init__(self, recording: Recording, writer: WriterSettings, settings: Settings) -> None:
        assert recording.duration is not None
        self.recording, self.duration = recording, recording.duration
        self.writer, self.settings = writer, settings
        self.model = load_language_model(writer, settings.runtime)
        self.max_context_tokens = self.model.max_context_tokens  # The model's changes if a server truncates.
        self._adapter = fetch_adapter(writer.adapter, writer.adapter_folder) if writer.adapter else None
        self.uses_paper_prompt = uses_paper_prompt(writer, settings, self.model)

        lines = build_lines(recording, writer.prompt)
        if not self.uses_paper_prompt and writer.prompt.inputs != "captions":
            lines = sorted([*build_slide_lines(recording), *lines], key=lambda line: int(line.time))
        self.lines = [line for line in lines if line.time < self.duration]
        template = self.create_template(recording.options)
        self.line_token_counts = self.model.count_tokens(
            [
                (format_line(line, writer.prompt) if self.uses_paper_prompt else template.format_line(line))
                + "\n"
                for line in self.lines
            ]
        )
        self._cumulative_tokens = [0, *accumulate(self.line_token_counts)]
        self._line_seconds = [int(line.time) for line in self.lines]
        speech_times = [line.time for line in self.lines if line.kind == "ASR"]
        self._snap_times = sorted(speech_times or (line.time for line in self.lines))

    def create_template(self, options: Options, allows_json: bool = True) -> InstructionTemplate:
        # In English, this is under a tenth of the model's context.
        context = self.recording.context[: self.max_context_tokens and self.max_context_tokens // 4]
        options = options.model_copy(update={"context": context})
        return InstructionTemplate(
            self.writer.prompt, options, allows_json and self.writer.engine == "openai"
        )

    def get_max_window_tokens(self) -> int:
        writer, options, context_tokens = self.writer, self.recording.options, self.max_context_tokens
        if self.uses_paper_prompt or not context_tokens:
            return get_max_window_tokens(writer, context_tokens, self.model.count_tokens, options)
        prompt = self.create_template(options).build_window_prompt(Window(0, 0, []), 1, is_excerpt=True)
        available_tokens = _get_available_tokens(writer, context_tokens, *self.model.count_tokens([prompt]))
        window_fraction = PAPER_WINDOW_TOKENS / (PAPER_WINDOW_TOKENS + writer.max_new_tokens)
        scaled_tokens = int(
            (available_tokens + writer.max_new_tokens) * window_fraction
        )  # See `generate_window`.
        # A server and vLLM have allocated their context. transformers would exhaust memory on most models'.
        default_tokens = PAPER_WINDOW_TOKENS if writer.engine == "transformers" else context_tokens
        return min(available_tokens, scaled_tokens, writer.window_tokens or default_tokens)

    def generate(
        self,
        message: str,
        max_new_tokens: int,
        response_prefix: str = "",
        pattern: str | None = None,
        json_schema: dict[str, Any] | None = None,
    ) -> GenerationResult:
        result = self.model.generate(
            GenerationRequest(message, max_new_tokens, self._adapter, response_prefix, pattern, json_schema)
        )
        add_usage(self.recording, result.usage)
        return result

    def generate_window(
        self, window: Window, options: Options, max_new_tokens: int, use_response_prefix: bool = False
    ) -> WindowResult:
        """Generate the markers of `window`. A response prefix prevents most conversational replies."""
        prompt_settings, repair = self.writer.prompt, self.settings.repair
        response_prefix = (format_timestamp(0) + " -" * prompt_settings.titles) * use_response_prefix
        pattern = (
            build_completion_pattern(prompt_settings, options) if repair and not response_prefix else None
        )
        # A very small local model may follow only the paper's shorter prompt, so its retry uses that.
        if self.uses_paper_prompt or (use_response_prefix and self.writer.engine != "openai"):
            message, json_schema = build_prompt(window, prompt_settings, options), None
        else:
            template = self.create_template(options, allows_json=not response_prefix)
            chapter_seconds = estimate_chapter_seconds(self.duration, self.recording.options)
            is_excerpt = window.end - window.start < self.duration
            message = template.build_window_prompt(window, chapter_seconds, is_excerpt)
            json_schema = template.build_list_schema()
            window_ratio = self._count_window_tokens(window) / PAPER_WINDOW_TOKENS
            max_new_tokens = math.floor(max_new_tokens * max(window_ratio, 1))  # More chapters fit in it.
        result = self.generate(message, max_new_tokens, response_prefix, pattern, json_schema)
        is_last_line_incomplete = result.is_truncated and repair and not json_schema
        text = result.text.rpartition("\n")[0] if is_last_line_incomplete else result.text
        markers = parse_completion(text, window.end - window.start, prompt_settings.titles)
        markers = [replace(marker, start=marker.start + window.start) for marker in markers]
        if repair and not (self.uses_paper_prompt or options.starts):
            markers = self._snap_markers(markers, window)
        return WindowResult(markers, result.is_truncated)

    def get_line_range(self, start: float, end: float) -> range:
        """Return the indexes of the lines from the second of `start` to before the second of `end`."""
        stop = len(self.lines) if end >= self.duration else bisect_left(self._line_seconds, int(end))
        return range(bisect_left(self._line_seconds, int(start)), stop)

    def get_opening_words(self, start: float, end: float) -> str:
        lines = [self.lines[index] for index in self.get_line_range(start, end)]
        speech_lines = [line for line in lines if line.kind == "ASR"] or lines
        words = " ".join(line.text for line in speech_lines[:_OPENING_WORD_COUNT]).split()
        return " ".join(words[:_OPENING_WORD_COUNT])

    def _count_window_tokens(self, window: Window) -> int:
        indexes = self.get_line_range(window.start, window.end)
        return self._cumulative_tokens[indexes.stop] - self._cumulative_tokens[indexes.start]

    def _snap_markers(self, markers: Sequence[ChapterMarker], window: Window) -> list[ChapterMarker]:
        """Move starts to sentence starts. A marker at the start of `window` stays there."""
        return [
            replace(marker, start=max(snap_start(marker.start, self._snap_times), window.start))
            if marker.start > window.start
            else marker
            for marker in markers
        ]
