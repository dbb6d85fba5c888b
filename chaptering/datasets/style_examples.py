"""Selects the chapter lists that show an LLM a creator's style."""

import os
from collections import deque

from chaptering.core.errors import InputError
from chaptering.core.options import MAX_CHAPTERS, MAX_EXAMPLES, ExampleChapter, ExampleChapterList
from chaptering.core.postprocessing import sanitize_title
from chaptering.datasets.chapter_dataset import ChapterDataset


def read_examples(dataset: str | os.PathLike[str]) -> tuple[ExampleChapterList, ...]:
    """Return the last three titled chapter lists of `dataset`, as the value of the option `examples`."""
    location = os.fspath(dataset)
    titled_examples = (
        example
        for example in ChapterDataset(location).read(include_inputs=False)
        if sum(bool(chapter.title.strip()) for chapter in example.chapters) > 1
    )
    if not (examples := deque(titled_examples, maxlen=MAX_EXAMPLES)):
        raise InputError(location, "no recording has two titled chapters")
    return tuple(
        ExampleChapterList(
            duration=example.duration,
            chapters=tuple(
                ExampleChapter(start=chapter.start, title=sanitize_title(chapter.title))
                for chapter in example.chapters[:MAX_CHAPTERS]
            ),
        )
        for example in examples
    )
