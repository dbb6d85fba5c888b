"""Tests the shift from BLIP base's captions in training to BLIP large's. `-s` prints the measurements."""

import h5py
import numpy as np
import pytest

from chaptering import load_settings
from chaptering.engines.captioning.base import load_captioner
from chaptering.media.frames import read_frames
from chaptering.models.highlights.inference import embed_captions
from chaptering.models.highlights.summarizer import DEFAULT_WEIGHTS_PATH, read_summarizer

FILM, TIMES = "samples/media/tears-of-steel-clip.webm", np.arange(1, 70, 2.5).tolist()


def read_features(path):
    with h5py.File(path) as file:
        return np.concatenate([video["features"][::2] for video in file.values()])


def compute_shuffled_scores(model, features, steps_per_shot=20, permutation_count=20):
    """Return each caption's mean score as a shot in shuffled videos, which removes position effects."""
    rng, shots, total = (
        np.random.default_rng(0),
        steps_per_shot * np.arange(len(features)),
        np.zeros(len(features)),
    )
    for order in (rng.permutation(len(features)) for _ in range(permutation_count)):
        total[order] += model.predict_scores(np.repeat(features[order], steps_per_shot, 0), shots)[
            shots + steps_per_shot // 2
        ]
    return total / permutation_count


@pytest.mark.acceptance
def test_inference_captions_match_training_distribution(shared_data_directory):
    settings, model = load_settings(), read_summarizer(DEFAULT_WEIGHTS_PATH)
    images = (image for _, image in read_frames(str(shared_data_directory / FILM), TIMES))
    captions = list(load_captioner(settings.highlighter.captioner, settings.runtime).map(images))
    inference_features = embed_captions(captions, settings.runtime)
    train_features, held_out_features = (
        read_features(shared_data_directory / f"summarization/{name}_blip_minilm.h5")
        for name in ("tvsum", "summe")
    )
    held_out_features = np.random.default_rng(0).permutation(held_out_features)[:1000]

    similarities = [
        (features @ train_features.T).max(1).mean() for features in (inference_features, held_out_features)
    ]
    score_stds = [
        compute_shuffled_scores(model, features[: len(inference_features)]).std()
        for features in (inference_features, held_out_features)
    ]
    print(*captions, f"cosine to the nearest: {similarities}; spread of the scores: {score_stds}", sep="\n")
    assert similarities[0] > 0.9 * similarities[1]
    assert 0.5 < score_stds[0] / score_stds[1] < 2
