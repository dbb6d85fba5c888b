"""Tests the model, its training and the benchmark, on synthetic videos with known importance."""

import json
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import spearmanr

from chaptering.core.errors import InputError, UsageError
from chaptering.models.highlights.config import Design
from chaptering.models.highlights.model import Hierarchy, HiSum
from chaptering.models.highlights.summarizer import DEFAULT_WEIGHTS_PATH, read_summarizer
from chaptering.training.highlights import metrics
from chaptering.training.highlights.benchmark import Benchmark, format_benchmark_summary
from chaptering.training.highlights.dataset import build_validation_folds, read_folds, read_videos
from chaptering.training.highlights.recipes import PRESETS, Recipe, load_recipe
from chaptering.training.highlights.synthetic import (
    compute_boundary_recall,
    concatenate_random_clips,
    generate_stress_set,
)
from chaptering.training.highlights.trainer import compute_weighted_loss, train_summarizer
from tests.compatibility.helpers import FIXTURES

WIDTH = 20
QUICK_RECIPE = Recipe(epochs=15, noise=0.3, learning_rate=0.01)


def write_dataset(path, count=10, width=WIDTH):
    """Write `count` videos with scenes of 10 steps and shots of 5. The first feature sets the importance."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number in range(1, count + 1):
            features = np.repeat(rng.normal(size=(6 + number % 3, width)) * [3, *[1] * (width - 1)], 10, 0)
            scores, frames = 1 / (1 + np.exp(-features[:, 0] / 3)), 15 * len(features)
            ratings = np.repeat(scores + rng.normal(0, 0.02, (3, len(scores))), 15, 1)
            fields = {
                "features": features + rng.normal(0, 0.1, features.shape),
                "gtscore": scores,
                "user_summary": (ratings > np.quantile(ratings, 0.85)).astype(np.float32),
                "user_scores": ratings,
                "change_points": np.arange(0, frames, 75)[:, None] + [0, 74],
                "n_frames": frames,
                "picks": np.arange(0, frames, 15),
            }
            file.create_group(f"video_{number}").update(fields)
    return str(path)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data") / "scenes.h5")


@pytest.fixture(scope="module")
def videos(dataset):
    return read_videos(dataset)


@pytest.fixture(scope="module")
def model(videos):
    return train_summarizer(videos[:8], QUICK_RECIPE, seed=0)


def test_hierarchy_nests_levels_and_snaps_events_to_cuts():
    hierarchy = Hierarchy.from_boundaries(20, np.array([0, 3, 12]), np.array([0, 10]), stride=4)
    assert [starts.tolist() for starts in hierarchy.starts] == [[0, 3, 7, 11, 12, 16], [0, 3, 12], [0, 12]]
    assert hierarchy.count_children(2, 0).tolist() == [4, 2] and hierarchy.pool_mean(
        2, np.arange(20)
    ).tolist() == [5.5, 15.5]


def test_weighted_loss_compares_each_level_with_pooled_targets():
    hierarchy = Hierarchy.from_boundaries(4, np.array([0, 2]), np.array([0]), stride=1)
    scores = {0: torch.zeros(4), 1: torch.zeros(2), 2: torch.zeros(1)}
    loss = compute_weighted_loss(scores, [np.array([1.0, 0, 0, 0])], [hierarchy], (1, 10, 100))
    assert loss.item() == pytest.approx(1 / 4 + 10 * 0.5**2 / 2 + 100 * 0.25**2)


def test_network_scores_are_invariant_to_batching(model, videos):
    hierarchies = [model.build_hierarchy(video.features, video.shots) for video in videos[:2]]
    frames = [
        model.standardize(hierarchy.pool_mean(0, video.features))
        for hierarchy, video in zip(hierarchies, videos, strict=False)
    ]
    batched_scores, single_scores = (
        model.network(torch.cat(frames), hierarchies),
        model.network(frames[0], hierarchies[:1]),
    )
    for level, scores in single_scores.items():
        assert torch.allclose(batched_scores[level][: len(scores)], scores, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "width", "blocks", "levels"),
    [("summe", 1024, 1, (1.3, 0.4, 1.3)), ("tvsum-reduced", 640, 2, (0.75, 1.5, 0.75))],
)
def test_presets_build_appendix_networks(name, width, blocks, levels):
    with torch.device("meta"):
        network = HiSum(1024, PRESETS[name].design)
    assert PRESETS[name].design.levels == levels and len(network.levels) == 3
    for level in network.levels:
        assert [(block.heads, block.mlp[1].out_features) for block in level.blocks] == [
            (8, 4 * width)
        ] * blocks
        assert [layer.out_features for layer in level.regressor[::2]] == [1024, 512, 256, 1]


def test_network_rejects_indivisible_head_count():
    with pytest.raises(UsageError, match="heads=8 does not divide"):
        HiSum(20, Design(width=None, heads=8))


def test_trained_model_ranks_held_out_videos(model, videos):
    for video in videos[8:]:
        assert spearmanr(model.predict_scores(video.features, video.shots), video.scores).statistic > 0.7


def test_summarizer_round_trips_and_is_reproducible_by_seed(model, videos, tmp_path):
    (file := tmp_path / "weights").write_bytes(train_summarizer(videos[:8], QUICK_RECIPE, seed=0).to_bytes())
    video = videos[9].features, videos[9].shots
    assert read_summarizer(str(file)).predict_scores(*video) == pytest.approx(model.predict_scores(*video))
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="not the weights"):
        read_summarizer(str(file))


def test_read_summarizer_migrates_format_1_weights(tmp_path):
    old_path = FIXTURES / "highlights/hisum.safetensors"
    old_tensors, migrated = load_file(old_path), read_summarizer(str(old_path))
    (file := tmp_path / "weights").write_bytes(migrated.to_bytes())
    tensors = load_file(file)
    assert json.loads(tensors["metadata"].numpy().tobytes())["format"] == 2
    block = "network.levels.0.blocks.0"
    assert torch.equal(tensors[f"{block}.qkv_projection.1.weight"], old_tensors[f"{block}.ask.1.weight"])
    torch.testing.assert_close(read_summarizer(str(file)).state_dict(), migrated.state_dict())
    assert load_file(DEFAULT_WEIGHTS_PATH).keys() >= {"metadata", "feature_mean"}


def test_event_boundaries_match_scenes_at_any_length(model):
    scenes = np.random.default_rng(1).normal(size=(3, WIDTH)).astype(np.float32)
    for scale in (1, 500):
        features = np.repeat(scenes, scale * np.array([7, 20, 13]), 0)
        assert model.detect_boundaries(features) == pytest.approx(scale * np.array([0, 7, 27]), abs=1)
    for steps in (1, 2, 50):
        constant_features = np.repeat(scenes[:1], steps, 0)
        assert model.detect_boundaries(constant_features).tolist() == [0]
        assert np.isfinite(model.predict_scores(constant_features, np.array([0]))).all()


@pytest.mark.parametrize(("kind", "clips", "ratio"), [("DB", 3, 1), ("DU", 3, 0.3), ("IU", 4, 0.1)])
def test_stress_set_concatenates_full_video_with_other_clips(videos, kind, clips, ratio):
    concatenations = list(generate_stress_set(videos, kind, np.random.default_rng(0)))
    assert len(concatenations) == len(videos)
    for concatenated, full_video in zip(concatenations, videos, strict=True):
        names, steps = (
            concatenated.video.name.split("+"),
            np.diff(concatenated.starts, append=len(concatenated.video.sampled_frame_indices)),
        )
        assert len(set(names)) == clips and names[concatenated.full_video_index] == full_video.name
        assert set(np.delete(steps, concatenated.full_video_index)) == {
            round(ratio * len(full_video.sampled_frame_indices))
        }
        assert concatenated.video.summaries.shape[1] == concatenated.video.frame_count
        assert concatenated.compute_clip_fractions(np.ones(concatenated.video.frame_count)) == pytest.approx(
            steps / steps.sum()
        )


def test_f1_reduces_over_annotators_by_best_or_mean():
    annotations = np.array([[1, 1, 0, 0], [0, 1, 1, 1]], bool)
    assert [metrics.compute_f1(annotations[0], annotations, against) for against in ("best", "mean")] == [
        100,
        70,
    ]


def test_rank_correlations_handle_ties_and_constant_scores():
    ratings = np.array([[1, 2, 2, 3]])
    results = metrics.compute_rank_correlations(np.arange(4.0), ratings)
    assert results == pytest.approx({"tau": 5 / 30**0.5, "rho": 0.9**0.5})
    assert metrics.compute_rank_correlations(np.ones(4), ratings) == {"tau": 0, "rho": 0}


@pytest.mark.parametrize(("name", "count", "against"), [("summe", 25, "best"), ("tvsum", 50, "mean")])
def test_summary_and_f1_match_reference_evaluator(shared_data_directory, name, count, against):
    videos = read_videos(str(shared_data_directory / f"summarization/{name}_blip_minilm.h5"))
    assert len(videos) == count
    with h5py.File(shared_data_directory / "summarization/reference_eval_cases.h5") as cases:
        for video in videos:
            case = cases[name][video.name]
            summary = metrics.build_summary(video, case["score"][()])
            assert np.array_equal(summary, case["machine_summary"][()])
            assert metrics.compute_f1(summary, video.summaries, against) == pytest.approx(
                100 * case["fm"][()]
            )


def test_shipped_model_outperforms_uniform_split_on_clip_boundaries(shared_data_directory):
    videos = read_videos(
        str(shared_data_directory / "summarization/summe_blip_minilm.h5")
    )  # Not in its training set.
    model, rng, results = read_summarizer(DEFAULT_WEIGHTS_PATH), np.random.default_rng(0), []
    for concatenated in (concatenate_random_clips(videos, rng) for _ in range(20)):
        starts = model.detect_boundaries(concatenated.video.features)
        uniform = np.linspace(0, len(concatenated.video.sampled_frame_indices), len(starts), endpoint=False)
        results.append(
            [compute_boundary_recall(concatenated, starts), compute_boundary_recall(concatenated, uniform)]
        )
    uboco, uniform = np.mean(results, 0)
    assert uboco > max(60, 2 * uniform)


def test_validation_folds_exclude_last_two_test_folds(dataset, tmp_path):
    folds = Benchmark(dataset, None, str(tmp_path), QUICK_RECIPE, "mean").load_folds()
    used_videos = {video for fold in build_validation_folds(folds) for video in fold.train + fold.test}
    assert used_videos == {video for fold in folds[:3] for video in fold.test}


@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        ([{"train_keys": ["video_1"], "test_keys": ["video_1"]}], "none in both"),
        ([{"train_keys": ["video_1"], "test_keys": ["video_99"]}], "no video named 'video_99'"),
        ({"folds": 5}, "expected a JSON list"),
    ],
)
def test_read_folds_rejects_invalid_splits(videos, tmp_path, splits, cause):
    (file := tmp_path / "splits.json").write_text(json.dumps(splits))
    with pytest.raises(InputError, match=cause):
        read_folds(str(file), videos)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("picks", None, "has no picks"),
        ("gtscore", [0.5], "are inconsistent"),
        ("gtscore", [np.nan] * 70, "not finite"),
    ],
)
def test_read_videos_names_invalid_video(tmp_path, field, value, cause):
    path = write_dataset(tmp_path / "bad.h5", 2)
    with h5py.File(path, "a") as file:
        del file["video_1"][field]
        file["video_1"].update({field: value} if value else {})
    with pytest.raises(InputError, match=f"video_1 .*{cause}"):
        read_videos(path)


def test_training_accepts_googlenet_feature_layout(tmp_path):
    with h5py.File(path := write_dataset(tmp_path / "wide.h5", 3, width=1024), "a") as file:
        for video in file.values():
            del video["user_scores"]
    [video, *others] = read_videos(path)
    scores = train_summarizer(others, Recipe(epochs=1), 0).predict_scores(video.features, video.shots)
    assert np.isfinite([*metrics.compute_model_scores(video, scores, "best").values()]).all()


def test_load_recipe_accepts_preset_or_file(tmp_path):
    (file := tmp_path / "recipe.yaml").write_text("epochs: 3\ndesign: {levels: [1, 0, 0]}")
    assert load_recipe(str(file)) == Recipe(epochs=3, design=Design(levels=(1, 0, 0)))
    with pytest.raises(UsageError, match="no recipe is named 'big'"):
        load_recipe("big")


def test_benchmark_resumes_and_reports_every_row(dataset, tmp_path):
    folds = [
        {
            "train_keys": [f"video_{number}" for number in range(1, 7)],
            "test_keys": [f"video_{number}" for number in range(7, 11)],
        }
    ]
    (splits := tmp_path / "splits.json").write_text(json.dumps(folds))
    benchmark = Benchmark(dataset, str(splits), str(tmp_path), QUICK_RECIPE, "mean", seeds=2, levels=True)
    benchmark.run_trials([(0, 0)])
    assert (
        benchmark.find_missing_trials(1) == [(0, 1)]
        and len(replace(benchmark, against="best").find_missing_trials(1)) == 2
    )
    benchmark.run_trials([(0, 1)])
    summary = benchmark.summarize_trials(1)
    taus = {row: cells["tau"] for row, cells in summary["scores"].items()}
    assert taus["HiSum"]["mean"] > 0.4 > taus["random"]["mean"] and taus["HiSum"]["deviation"] > 0
    assert all(
        row in format_benchmark_summary(summary)
        for row in ("people", "ridge", "frames alone", "even cuts", "IU")
    )


@pytest.mark.system
def test_evaluate_command_distributes_trials_over_ray_workers(dataset, tmp_path):
    (recipe := tmp_path / "recipe.yaml").write_text(QUICK_RECIPE.model_dump_json())
    command = [sys.executable, "-m", "chaptering.training.highlights", "evaluate", dataset, "--json"]
    options = ["--output", tmp_path, "--recipe", recipe, "--seeds", "1", "--workers", "2"]
    summary = json.loads(subprocess.check_output([*command, *options]))
    tau = summary["scores"]["HiSum"]["tau"]
    assert len(tau["folds"]) == 5 and tau["mean"] > 0.4
