"""The default models: a tagger finds the chapter starts, and a small generator writes the titles."""

from pathlib import Path

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
# Only its tokenizer is downloaded. The shipped lexicon replaces its weights.
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TITLE_BASE_MODEL = "google/flan-t5-base"

# Raise a version whenever its weights or inference code change, so that stored stage outputs expire.
MODEL_VERSIONS = {"boundaries": "light-boundaries-2", "titles": f"{TITLE_BASE_MODEL}+light-titles-5"}
