"""Builds HiSum weights, their scores, and the stored trials of a benchmark with release 0.1.0."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
from chaptering.highlights.summarizer import SHIPPED, read_summarizer
from chaptering.training.highlights.fit import fit
from chaptering.training.highlights.videos import read_videos
from release_s3 import BUCKET, copy_files, start_s3_server

from chaptering.training.highlights.benchmark import Benchmark
from chaptering.training.highlights.recipes import load_recipe
from tests.highlights.test_training import write_dataset

RECIPE = "design: {width: 8, blocks: 2, regressor: [8], boundaries: {width: 4}}\nepochs: 5\n"

output_directory = Path(sys.argv[1])
recipe_path = output_directory / "recipe.yaml"
recipe_path.write_text(RECIPE)
recipe = load_recipe(str(recipe_path))
weights = output_directory / "hisum.safetensors"
weights.write_bytes(fit(read_videos(write_dataset("wide.h5", 4, 384)), recipe, 0).to_bytes())
features = np.repeat(np.random.RandomState(0).normal(0, 0.05, (6, 384)), 10, 0).astype(np.float32)
scores = {
    name: read_summarizer(location).scores(features, np.arange(0, 60, 5)).round(6).tolist()
    for name, location in {"trained": str(weights), "shipped": SHIPPED}.items()
}

dataset = output_directory / "scenes.h5"
with h5py.File(write_dataset("narrow.h5", 4, 2)) as source, h5py.File(dataset, "w", libver="latest") as copy:
    for name, video in source.items():
        fields = {key: video[key][()] for key in video if key != "user_scores"}
        copy.create_group(name).update(fields | {"user_summary": fields["user_summary"].astype(np.uint8)})
folds = [{"train_keys": ["video_1", "video_2"], "test_keys": ["video_3", "video_4"]}]
(output_directory / "folds.json").write_text(json.dumps(folds))

start_s3_server()
copy_files(output_directory, BUCKET)
runs = str(output_directory / "runs")
benchmark = Benchmark(f"{BUCKET}/scenes.h5", f"{BUCKET}/folds.json", runs, recipe, "mean", seeds=1)
benchmark.run(benchmark.missing(1))
(output_directory / "expected.json").write_text(
    json.dumps({"scores": scores, "summary": benchmark.summary(1)})
)
