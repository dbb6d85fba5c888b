from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.postprocessing import get_max_chapter_count
from chaptering.models.light.decoding import choose_starts


def build_peaks(duration, peak_probabilities, step=5):
    times = np.arange(0, duration, step, dtype=float)
    return times, np.where(
        np.isin(times, list(peak_probabilities)), [peak_probabilities.get(time, 0) for time in times], 1e-4
    )


def test_choose_starts_takes_count_from_confident_starts():
    for starts in ([600], [100, 250, 400, 520, 700, 810, 900, 1000, 1100]):
        assert choose_starts(*build_peaks(1200, dict.fromkeys(starts, 0.95)), 1200, Options()) == [0, *starts]


def test_choose_starts_keeps_most_probable_starts_with_requested_count():
    times, probabilities = build_peaks(1200, {200: 0.2, 400: 0.95, 600: 0.2, 800: 0.95})
    assert choose_starts(times, probabilities, 1200, Options(chapters=3)) == [0, 400, 800]


def test_choose_starts_drops_start_that_violates_min_length():
    times, probabilities = build_peaks(900, {30: 0.95, 300: 0.95, 600: 0.95})
    assert choose_starts(times, probabilities, 900, Options(min_length=120)) == [0, 300, 600]


def test_choose_starts_splits_silence_only_for_requested_count():
    times, probabilities = build_peaks(60, {30: 0.9})
    assert max(choose_starts(times, probabilities, 7200, Options())) < 60
    assert len(choose_starts(times, probabilities, 7200, Options(chapters=20))) == 20


def test_choose_starts_handles_48_hours():
    duration = 48 * 3600
    peak_probabilities = dict.fromkeys(range(1800, duration, 1800), 0.95)
    starts = choose_starts(*build_peaks(duration, peak_probabilities), duration, Options())
    assert len(set(starts) & set(peak_probabilities)) > 0.9 * len(peak_probabilities)
    assert len(starts) <= MAX_CHAPTERS


@settings(max_examples=60)
@given(
    duration=st.floats(0.1, 5000),
    sentences=st.lists(st.tuples(st.floats(0, 1.1), st.floats(0, 1)), min_size=1, max_size=40),
    chapters=st.none() | st.integers(1, 12),
    min_length=st.floats(10, 400),
)
def test_choose_starts_always_satisfies_options(duration, sentences, chapters, min_length):
    fractions, probabilities = np.array(sorted(sentences)).T
    options = Options(chapters=chapters, min_length=min_length)
    starts = choose_starts(fractions * duration, probabilities, duration, options)
    assert starts[0] == 0
    if chapters:
        assert len(starts) == min(chapters, get_max_chapter_count(duration, options))
    if len(starts) > 1:
        assert min(end - start for start, end in pairwise([*starts, duration])) >= min_length - 1e-6
