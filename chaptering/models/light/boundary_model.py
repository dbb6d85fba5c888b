"""The boundary model as it is stored and run: the taggers, and the granularity of their chapters."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError, safe_open

from chaptering.core.errors import SetupError
from chaptering.core.options import Options
from chaptering.core.recording import Segment
from chaptering.models.light.decoding import calibrate_probabilities, choose_starts, estimate_chapter_count
from chaptering.models.light.features import hash_ngrams
from chaptering.models.light.granularity import Granularity
from chaptering.models.light.lexicon import load_lexicon
from chaptering.models.light.passages import split_passages
from chaptering.models.light.tagger import Ensemble, TaggerInputs


class EncodedTranscript(NamedTuple):
    start_times: np.ndarray
    inputs: TaggerInputs


@dataclass(frozen=True)
class BoundaryModel:
    ensemble: Ensemble
    granularity: Granularity

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                granularity = json.loads((file.metadata() or {}).get("granularity", "{}"))
            return cls(Ensemble.load(path), Granularity(**granularity))
        except (SafetensorError, KeyError) as error:
            raise SetupError(f"{path}: not the weights of a boundary model: {error}") from error

    def save(self, location: str) -> None:
        self.ensemble.save(location, granularity=json.dumps(asdict(self.granularity)))

    def encode(self, sentences: Sequence[Segment], duration: float) -> EncodedTranscript | None:
        """Compute the part of a prediction that adaptation does not change. Returns None without words."""
        if not (passages := split_passages(sentences)):
            return None
        embeddings = load_lexicon().embed([passage.text for passage in passages])
        inputs = TaggerInputs.from_passages(
            passages, embeddings, hash_ngrams(passages), duration, self.ensemble.vocabulary
        )
        return EncodedTranscript(np.array([passage.start for passage in passages]), inputs)

    def predict_starts(self, transcript: EncodedTranscript, options: Options) -> list[float]:
        duration = transcript.inputs.duration
        prior_count = estimate_chapter_count(duration, options, self.granularity)
        probabilities = self.ensemble.predict_probabilities(transcript.inputs, prior_count)
        probabilities = calibrate_probabilities(probabilities, prior_count)
        return choose_starts(transcript.start_times, probabilities, duration, options, self.granularity)
