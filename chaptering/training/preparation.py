"""Converts recordings to training pairs with Ray Data. Import it inside `open_ray_session`.

A row holds an example as JSON, or its pickled error. Errors are passed as rows so that each reaches the
user as one line, and an invalid recording does not stop the others.
"""

import pickle
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow
import ray
from ray.data import ActorPoolStrategy, Dataset
from ray.exceptions import RayError
from tokenizers import Tokenizer

from chaptering import storage
from chaptering.core.errors import ChapteringError, InputError, SetupError, format_error
from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.core.settings import PromptSettings, Settings, WriterSettings
from chaptering.datasets.example import ErrorHandler, Example
from chaptering.engines.loading import load_from_hub
from chaptering.engines.registry import cache_per_process
from chaptering.execution.pipeline import MAX_CONCURRENT_RECORDINGS, Pipeline
from chaptering.execution.resources import get_runtime_env
from chaptering.execution.retry import MAX_CRASHES
from chaptering.execution.stage_loop import iter_required_stages
from chaptering.stages import build_stages
from chaptering.stages.writers.prompter import get_max_window_tokens
from chaptering.training.data_order import compute_digest
from chaptering.training.windows import CountTokens, build_training_pairs

if TYPE_CHECKING:
    from chaptering.training.launch import WorkerPlan

Row = dict[str, Any]


def build_ray_dataset(examples: Iterable[Example]) -> Dataset:
    """Put `examples` in the object store block by block. The store spills to disk when memory is full."""
    warnings.filterwarnings("ignore", "Use 'expr' instead")  # Ray's advice on each `Dataset.filter` call.
    rows = map(_serialize_row, examples)
    blocks = iter(lambda: list(islice(rows, MAX_CONCURRENT_RECORDINGS)), [])
    return ray.data.from_arrow_refs([ray.put(pyarrow.Table.from_pylist(block)) for block in blocks])


def run_stages(
    examples: Dataset,
    settings: Settings,
    until: str,
    directory: str,
    workers: "WorkerPlan",
    on_error: ErrorHandler,
) -> Dataset:
    """Run the stages through `until` on `examples`, and cache the resulting examples in `directory`."""
    last_stage = [stage for stage in build_stages(settings) if stage.name == until]
    rows = examples.map_batches(
        _StageActor,
        fn_constructor_args=(settings, until, directory),
        batch_size=MAX_CONCURRENT_RECORDINGS,
        batch_format="pyarrow",
        compute=ActorPoolStrategy(min_size=1, max_size=workers.count),
        num_cpus=workers.cpus,
        num_gpus=int(workers.gpu),
        max_restarts=MAX_CRASHES - 1,
        max_task_retries=MAX_CRASHES - 1,
        runtime_env=get_runtime_env(last_stage),
    )
    return _report_and_drop_errors(rows, on_error)


def build_pair_dataset(examples: Dataset, writer: WriterSettings, on_error: ErrorHandler) -> Dataset:
    """Convert `examples` to rows of `id`, `prompt` and `answer` in the prompt format of `writer`."""
    assert writer.model
    tokenizer, max_context_tokens = load_tokenizer(writer.model)
    count_tokens = partial(_count_tokens, tokenizer)
    max_window_tokens = get_max_window_tokens(writer, max_context_tokens, count_tokens, Options())
    return _report_and_drop_errors(
        examples.flat_map(partial(_build_pair_rows, writer.prompt, max_window_tokens, count_tokens)), on_error
    )


@cache_per_process
def load_tokenizer(model: str) -> tuple[Tokenizer, int]:
    """Return the backend tokenizer of the chat `model`, which needs no torch, and its context in tokens."""
    from transformers import AutoConfig, AutoTokenizer

    tokenizer = load_from_hub(AutoTokenizer.from_pretrained, model)
    if not tokenizer.chat_template:
        raise SetupError(f"{model} has no chat template; choose an instruction-tuned causal model")
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return backend, load_from_hub(AutoConfig.from_pretrained, model).get_text_config().max_position_embeddings


def _count_tokens(tokenizer: Tokenizer, texts: list[str]) -> list[int]:
    return list(map(len, tokenizer.encode_batch(texts, add_special_tokens=False)))


def _build_pair_rows(
    prompt_settings: PromptSettings, max_window_tokens: int, count_tokens: CountTokens, row: Row
) -> list[Row]:
    example = Example.model_validate_json(row["example"])
    if prompt_settings.titles and not all(chapter.title.strip() for chapter in example.chapters):
        error = InputError(example.location, "a chapter has no title")
        return [{"id": example.id, "prompt": "", "completion": "", "error": pickle.dumps(error)}]
    pairs = build_training_pairs(example, prompt_settings, max_window_tokens, count_tokens)
    return [{"id": example.id, **pair._asdict(), "error": b""} for pair in pairs]


class _StageActor:
    def __init__(self, settings: Settings, until: str, directory: str) -> None:
        self._create_pipeline = partial(Pipeline, settings, until)
        self._directory = directory

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        examples = [Example.model_validate_json(text) for text in batch["example"].to_pylist()]
        try:
            rows = list(self._process_examples(examples))
        except ChapteringError as error:
            rows = [_serialize_row(error)]
        return pyarrow.Table.from_pylist(rows)

    def _process_examples(self, examples: list[Example]) -> Iterator[Row]:
        pipeline = self._create_pipeline()
        # An adapter's prompt has no slides.
        pipeline.stages = [stage for stage in pipeline.stages if stage.name != "slides"]
        fingerprints = [stage.get_fingerprint_inputs(Options()) for stage in pipeline.stages]
        pending = []
        for example in examples:
            media = storage.stat(example.media) if example.media else None
            key = compute_digest(
                example.model_dump(exclude={"location"}), media and media.version, fingerprints
            )
            location = storage.join(self._directory, f"{key}.json")
            if not any(iter_required_stages(pipeline.stages, example.recording)):
                yield _serialize_row(example)
            elif storage.stat(location):
                stored = Example.model_validate_json(storage.read_bytes(location))
                yield _serialize_row(stored.model_copy(update={"location": example.location}))
            else:
                pending.append((example, location))
        recordings = pipeline.run(example.recording for example, _ in pending)
        for (example, location), recording in zip(pending, recordings, strict=True):
            if failure := recording.failure:
                yield _serialize_row(failure.to_error(recording.source))
            else:
                row = _serialize_row(_add_stage_outputs(example, recording))
                storage.write_bytes(location, row["example"].encode())
                yield row


def _add_stage_outputs(example: Example, recording: Recording) -> Example:
    outputs = {name: value for name, value in asdict(recording).items() if name in ("transcript", "captions")}
    return Example.model_validate(example.model_dump() | outputs | {"in_sentences": True})


def _serialize_row(content: Example | ChapteringError) -> Row:
    if isinstance(content, Example):
        return {"example": content.model_dump_json(), "error": b""}
    return {"example": "", "error": pickle.dumps(content)}


def _report_and_drop_errors(rows: Dataset, on_error: ErrorHandler) -> Dataset:
    try:
        rows = rows.materialize()
    except RayError as crash:
        raise ChapteringError(f"a worker failed while preparing the data: {format_error(crash)}") from crash
    errors = [pickle.loads(row["error"]) for row in rows.iter_rows() if row["error"]]
    for error in errors:
        if not isinstance(error, InputError):
            raise error
        on_error(error)
    return rows.filter(lambda row: not row["error"]).materialize() if errors else rows
