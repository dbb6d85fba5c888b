from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.recording import Segment
from chaptering.models.highlights.frame_sampling import sample_frames, select_representative_frames
from chaptering.models.highlights.knapsack import solve_knapsack
from chaptering.models.highlights.segment_selection import TimeSeries, build_candidates, select_segments
from tests.media import synthetic


def create_candidates(scores, duration, cuts=(), sentences=(), motion=(1,)):
    return build_candidates(
        TimeSeries(np.array(scores), duration), TimeSeries(np.array(motion), duration), cuts, sentences
    )


def get_spans(segments):
    return [(round(segment.start, 3), round(segment.end, 3)) for segment in segments]


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 9)), max_size=7), st.integers(0, 25))
def test_knapsack_matches_exhaustive_search(items, capacity):
    def sum_column(indices, column):
        return sum(items[index][column] for index in indices)

    subsets = (subset for size in range(len(items) + 1) for subset in combinations(range(len(items)), size))
    best = max(sum_column(subset, 0) for subset in subsets if sum_column(subset, 1) <= capacity)
    indices = solve_knapsack([value for value, _ in items], [size for _, size in items], capacity)
    assert sum_column(indices, 1) <= capacity and sum_column(indices, 0) == pytest.approx(best)


@given(
    st.lists(st.tuples(st.floats(0, 8), st.floats(0.1, 12)), max_size=20),
    st.lists(st.floats(0.1, 99.9), unique=True),
    st.lists(st.floats(0, 1), min_size=1),
    st.floats(1, 120),
    st.sampled_from([[], [0, 30, 70]]),
)
def test_selection_respects_length_and_sentence_boundaries(
    pause_and_speech_seconds, cuts, scores, length, chapters
):
    edges = np.cumsum(pause_and_speech_seconds).reshape(-1, 2)
    sentences = [Segment(start, end, "Said.") for start, end in edges if end < 100]
    candidates = create_candidates(scores, 100, sorted(cuts), sentences)
    segments = select_segments(candidates, length, chapters)
    cut_times = [cut_time for segment in segments for cut_time in (segment.start, segment.end)]
    assert all(0 <= earlier < later <= 100 for earlier, later in pairwise(cut_times))
    assert not any(
        sentence.start < cut_time < sentence.end for cut_time in cut_times for sentence in sentences
    )
    total = sum(segment.end - segment.start for segment in segments)
    assert min(length, 100) - max(candidate.length for candidate in candidates) <= total <= length + 1e-5


def test_selection_merges_adjacent_top_shots():
    scores = [0.1] * 3 + [0.9] * 4 + [0.8] * 3 + [0.2] * 7 + [0.7] * 3
    segments = select_segments(create_candidates(scores, 20, [3, 7, 10, 17]), 10)
    assert get_spans(segments) == [(3, 10), (17, 20)]
    assert [segment.score for segment in segments] == pytest.approx([6 / 7, 0.7])


def test_selection_keeps_padded_sentence_across_cut():
    scores = [0.1] * 10 + [0.9] * 2 + [0.1] * 8
    assert get_spans(select_segments(create_candidates(scores, 20, [10], [Segment(8, 13, "Said.")]), 6)) == [
        (7.75, 13.25)
    ]


def test_candidates_extend_open_ended_sentence_to_next():
    sentences = [Segment(0, None, "One."), Segment(12, None, "Two.")]
    assert get_spans(create_candidates([1], 20, [5, 15], sentences)) == [(0, 12), (12, 20)]


def test_selection_covers_every_chapter_when_spread():
    candidates = create_candidates(np.linspace(1, 0, 100), 100)
    assert get_spans(select_segments(candidates, 20)) == [(0, 20)]
    assert get_spans(select_segments(candidates, 20, [0, 60, 80])) == [(0, 10), (60, 65), (80, 85)]


def test_selection_uses_idle_segments_only_without_alternatives():
    sentences = [Segment(20.25, 24.75, "One."), Segment(25.25, 29.75, "Two.")]
    candidates = create_candidates(np.linspace(1, 0, 30), 30, [2], sentences, motion=[0])
    assert get_spans(select_segments(candidates, 8)) == [(20, 25)]
    assert get_spans(select_segments(candidates, 12)) == [(0, 2), (20, 30)]


def test_frame_clustering_finds_each_view_within_limit():
    rng = np.random.default_rng(0)
    views = rng.integers(6, size=200)
    frames = rng.uniform(0, 255, (6, 48))[views] + rng.normal(0, 1, (200, 48))
    assert len(set(select_representative_frames(frames, 3))) == 3
    representatives = select_representative_frames(frames, 50)
    assert len(set(representatives)) == 6 and (views[representatives] == views).all()


def test_frame_clustering_avoids_fade_as_representative():
    frames = np.repeat([[0.0, 255], [128, 128], [255, 0]], [12, 1, 7], axis=0)
    assert frames[select_representative_frames(frames, 1)[0]].tolist() == [0, 255]


def test_sample_frames_returns_cuts_and_one_frame_per_step(tmp_path):
    frames = [(index / 5, synthetic.create_gray_image(40 if index < 10 else 200)) for index in range(20)]
    video = str(synthetic.write_media(tmp_path / "two.mp4", None, frames))
    samples = sample_frames(video, 4, lambda fraction: None)
    assert (samples.step_seconds, samples.cuts) == (0.5, [2])
    assert samples.frames.mean(1) == pytest.approx([40] * 4 + [200] * 4, abs=3)
    assert not samples.detect_motion().any()


def test_sample_frames_caps_step_count_for_long_video(tmp_path):
    frames = [(0, synthetic.create_gray_image(40)), (18_000, synthetic.create_gray_image(200))]
    video = str(synthetic.write_media(tmp_path / "long.mkv", None, frames))
    samples = sample_frames(video, 36_000, lambda fraction: None)
    assert (len(samples.frames), samples.step_seconds) == (7200, 5)
    assert samples.frames[3599:3601].mean(1) == pytest.approx([40, 200], abs=3)
