"""Factories of the baseline cases. Each library is called as its documentation shows."""

import os
import subprocess
from pathlib import Path

import numpy as np

from benchmarks import CACHE_DIRECTORY, ROOT
from chaptering import load_settings
from chaptering.core.recording import Caption, Recording, Segment
from chaptering.core.settings import PromptSettings
from chaptering.engines.loading import resolve_dtype
from chaptering.prompting.prompt import Window, build_lines, build_prompt

WHISPERX_PYTHON = str(Path(os.environ.get("WHISPERX_ENV", ROOT / ".venv-whisperx")).absolute() / "bin/python")
ALIGNER = "facebook/wav2vec2-base-960h"  # The network of WhisperX's English default, from the hub.
SMALL_SETTINGS = load_settings("small")


def convert_whisper_model() -> str:
    """Convert the default Whisper model to CTranslate2's format, and return its directory."""
    from ctranslate2.converters import TransformersConverter

    directory = CACHE_DIRECTORY / "whisper-base-ct2"
    if not directory.exists():
        files = ["tokenizer.json", "preprocessor_config.json"]
        TransformersConverter(SMALL_SETTINGS.speech.model, copy_files=files).convert(str(directory))
    return str(directory)


def create_untrained_punkt() -> str:
    """Return a directory for `NLTK_DATA`, so that WhisperX splits sentences without a download from NLTK."""
    directory = CACHE_DIRECTORY / "nltk/tokenizers/punkt_tab/english"
    directory.mkdir(parents=True, exist_ok=True)
    for name in ("collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab"):
        (directory / name).touch()
    return str(CACHE_DIRECTORY / "nltk")


def create_faster_whisper_runner():
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    pipeline = BatchedInferencePipeline(WhisperModel(convert_whisper_model(), "cpu", compute_type="int8"))

    def transcribe_file(path):
        # Its own decoder cannot open a file under PyAV 19.
        decode = ["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-ac", "1", "-ar", "16000", "-"]
        segments, _ = pipeline.transcribe(np.frombuffer(subprocess.check_output(decode), np.float32))
        return [{"start": segment.start, "text": segment.text} for segment in segments]

    return lambda paths: list(map(transcribe_file, paths))


def create_whisperx_runner():
    os.environ["NLTK_DATA"] = create_untrained_punkt()
    import whisperx

    model = whisperx.load_model(convert_whisper_model(), "cpu", compute_type="int8", threads=os.cpu_count())
    aligner = whisperx.load_align_model("en", "cpu", ALIGNER)

    def transcribe_file(path):
        audio = whisperx.load_audio(path)
        segments = whisperx.align(model.transcribe(audio, batch_size=8)["segments"], *aligner, audio, "cpu")
        return [{key: segment[key] for key in ("start", "end", "text")} for segment in segments["segments"]]

    return lambda paths: list(map(transcribe_file, paths))


def create_sequential_llm_runner():
    """Run both passes through `generate`, one recording at a time."""
    generate_text = _load_text_generator(SMALL_SETTINGS.writer.model)
    return lambda jobs: [
        [generate_text(job[prompt], job["tokens"]) for prompt in ("selector_prompt", "writer_prompt")][-1]
        for job in jobs
    ]


def create_end_to_end_runner(completion_tokens, frame_times):
    """Run the selector pass but caption `frame_times`, since an untuned selector gives no usable times."""
    from chaptering.engines.captioning.base import load_captioner
    from chaptering.media.probe import probe_media
    from chaptering.stages.caption import decode_frames

    transcribe_file, generate_text = (
        create_whisperx_runner(),
        _load_text_generator(SMALL_SETTINGS.writer.model),
    )
    precision = {"torch.bfloat16": "bf16"}.get(str(resolve_dtype(SMALL_SETTINGS.runtime)), "fp32")
    unbatched_settings = SMALL_SETTINGS.with_overrides(
        captioner={"batch_size": 1}, runtime={"precision": precision}
    )
    captioner = load_captioner(unbatched_settings.captioner, unbatched_settings.runtime)

    def write_chapters(path):
        [sentences], times = transcribe_file([path]), frame_times.get(path, [1])
        recording = Recording(
            "", "", duration=probe_media(path).duration, transcript=[Segment(**s) for s in sentences]
        )
        generate_text(build_recording_prompt(recording, "speech"), completion_tokens)
        recording.captions = list(map(Caption, times, captioner.map(decode_frames(path, times, 1024))))
        return generate_text(build_recording_prompt(recording, "both"), completion_tokens)

    return lambda paths: list(map(write_chapters, paths))


def build_recording_prompt(recording, inputs):
    prompt_settings = PromptSettings(inputs=inputs)
    return build_prompt(
        Window(0, recording.duration, build_lines(recording, prompt_settings)), prompt_settings
    )


def _load_text_generator(name):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=resolve_dtype(SMALL_SETTINGS.runtime))
    tokenizer = AutoTokenizer.from_pretrained(name)

    def generate_text(message, token_count):
        conversation = [{"role": "user", "content": message}]
        prompt = tokenizer.apply_chat_template(
            conversation, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        output_ids = model.generate(
            **prompt, do_sample=False, min_new_tokens=token_count, max_new_tokens=token_count
        )
        return tokenizer.decode(output_ids[0, -token_count:])

    return generate_text
