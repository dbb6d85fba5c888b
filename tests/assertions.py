"""Assertions that several test files share."""

from itertools import pairwise


def assert_valid_chapters(chapters, duration, min_length=10):
    """Assert that `chapters` satisfy every constraint on generated chapters."""
    assert 1 <= len(chapters) <= 255
    assert chapters[0].start == 0
    assert chapters[-1].end == duration
    assert all(previous.end == current.start for previous, current in pairwise(chapters))
    assert len(chapters) == 1 or all(chapter.end - chapter.start >= min_length - 1e-6 for chapter in chapters)
    assert all(
        len(chapter.title.splitlines()) == 1 and len(chapter.title.encode()) <= 100 for chapter in chapters
    )
    assert len({chapter.title for chapter in chapters}) == len(chapters)
