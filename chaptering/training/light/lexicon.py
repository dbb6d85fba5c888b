"""Build the lexicon from token embeddings: `python -m chaptering.training.light.lexicon FILE`."""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from chaptering import storage
from chaptering.engines.model_files import resolve_model_file
from chaptering.models.light import ENCODER


def build_lexicon(path: Path) -> None:
    tokenizer = json.loads(Path(resolve_model_file(ENCODER, "tokenizer.json")).read_bytes())
    log_frequencies = np.array([score for _, score in tokenizer["model"]["vocab"]])
    with safe_open(resolve_model_file(ENCODER, "model.safetensors"), "np") as model:
        embeddings = model.get_tensor("embeddings.word_embeddings.weight")[: len(log_frequencies)]
    tensors: dict[str, np.ndarray] = {
        "signs": np.packbits(embeddings > embeddings.mean(0), axis=1),
        "log_frequencies": log_frequencies.astype(np.float16),
    }
    storage.write_bytes(str(path), save(tensors, metadata={"version": "1"}))


if __name__ == "__main__":
    build_lexicon(Path(sys.argv[1]))
