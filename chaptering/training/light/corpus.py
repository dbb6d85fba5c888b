"""Select the training recordings, and preprocess them as inference does."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from chaptering.core.recording import Segment
from chaptering.datasets.example import Example
from chaptering.formats.sentences import split_sentences
from chaptering.models.light.features import hash_ngrams
from chaptering.models.light.lexicon import load_lexicon
from chaptering.models.light.passages import split_passages
from chaptering.training.light.augmentation import LabeledTranscript

_UNPUNCTUATED_INTERVAL = 8  # Every eighth recording loses its case and punctuation, like automatic captions.
_MAX_SHORT_SECONDS = 240  # Short recordings are scarce and cheap, so both versions of them are used.
_MIN_PARAGRAPH_WORDS = 20  # Cues this long on average give no pauses.
_FIRST_CHAPTER_SECONDS = 3  # A start this early is the first chapter's.


def balance_by_show(examples: Iterable[Example], hours_per_show: float) -> Iterator[Example]:
    """Yield the `examples` with speech in random order, until each show reaches `hours_per_show`."""
    transcribed_examples = [example for example in examples if example.transcript]
    random.Random(0).shuffle(transcribed_examples)
    seconds_by_show: Counter[str] = Counter()
    for example in transcribed_examples:
        if seconds_by_show[get_show(example)] < hours_per_show * 3600:
            seconds_by_show[get_show(example)] += round(example.duration)
            yield example


def get_show(example: Example) -> str:
    """Return the show of `example`. AMI's series of meetings count as one, since all follow one script."""
    return "ami" if example.source == "ami" else example.show or example.id


def iter_labeled_transcripts(examples: Iterable[Example]) -> Iterator[LabeledTranscript]:
    for index, example in enumerate(examples, 1):
        is_short, is_unpunctuated = example.duration < _MAX_SHORT_SECONDS, index % _UNPUNCTUATED_INTERVAL == 0
        if is_short or is_unpunctuated:
            yield from label_transcript(example, is_punctuated=False)
        if is_short or not is_unpunctuated:
            yield from label_transcript(example, is_punctuated=True)


def label_transcript(example: Example, is_punctuated: bool) -> Iterator[LabeledTranscript]:
    cues = [
        Segment(cue.start, cue.end, cue.text if is_punctuated else re.sub("[.,;:?!]", "", cue.text.lower()))
        for cue in example.transcript or ()
    ]
    if passages := split_passages(split_sentences(cues)):
        embeddings = load_lexicon().embed([passage.text for passage in passages])
        starts = [chapter.start for chapter in example.chapters if chapter.start > _FIRST_CHAPTER_SECONDS]
        has_cue_times = sum(len(passage.words) for passage in passages) < _MIN_PARAGRAPH_WORDS * len(cues)
        yield LabeledTranscript(
            get_show(example),
            passages,
            embeddings,
            hash_ngrams(passages),
            example.duration,
            starts,
            has_cue_times,
        )
