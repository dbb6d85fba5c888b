"""`make bench`: chaptering and its baselines, run alternately on the same cores, weights and inputs."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED_DATA_DIRECTORY = ROOT.parent / "shared"
CACHE_DIRECTORY = ROOT / "build/bench"
