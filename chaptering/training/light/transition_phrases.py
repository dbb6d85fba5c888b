"""Insert the phrases with which lectures, tutorials and lists announce their parts. Real data has few."""

import random
from dataclasses import replace

from chaptering.models.light.features import hash_ngrams
from chaptering.training.light.augmentation import LabeledTranscript

TRANSITION_SHOW = "transition phrases"
_CARDINALS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_CARDINAL_NOUNS = [
    "step",
    "step",
    "number",
    "number",
    "tip",
    "tip number",
    "part",
    "chapter",
    "question",
    "method",
]
_ORDINAL_NOUNS = ["step", "thing", "tip", "reason", "way", "one", "topic", "example", "option", "point"]
_DISCOURSE_MARKERS = ["", "", "", "so", "now", "okay", "and", "all right", "okay so", "and now"]
_FIRST_PHRASES = ["first", "first up", "let's start with", "let's get started", "to begin", "the first thing"]
_MIDDLE_PHRASES = [
    *("next", "next up", "next we have", "next we're going to", "the next step is", "the next thing"),
    *("moving on to", "let's move on to", "let's turn to", "let's look at", "let's take a look at"),
    *("let's talk about", "now for", "now it's time to", "that brings us to", "another", "what about"),
    *("once that's done", "now that we have", "let's consider", "i'm going to show you", "as for"),
]
_LAST_PHRASES = [
    "finally",
    "and finally",
    "lastly",
    "last but not least",
    "to sum up",
    "in conclusion",
    "that's it",
]


def insert_transition_phrases(transcript: LabeledTranscript, rng: random.Random) -> LabeledTranscript:
    """Prefix most chapters with a phrase. Either all of the phrases are numbered, or none is."""
    passages, chapters = list(transcript.passages), transcript.chapters[1:]
    numbered_templates = rng.choice(
        [
            [f"{rng.choice(_CARDINAL_NOUNS)} {{digit}}"],
            [f"{rng.choice(_CARDINAL_NOUNS)} {{count}}"],
            ["{ordinal}", f"the {{ordinal}} {rng.choice(_ORDINAL_NOUNS)}"],
            None,
            None,
        ]
    )
    for index, chapter in enumerate(chapters[: len(_CARDINALS)]):
        templates = (
            _FIRST_PHRASES if index == 0 else _LAST_PHRASES if chapter is chapters[-1] else _MIDDLE_PHRASES
        )
        template = rng.choice(numbered_templates or templates)
        phrase = template.format(digit=index + 1, count=_CARDINALS[index], ordinal=_ORDINALS[index])
        if rng.random() < 0.75:
            words = (*rng.choice(_DISCOURSE_MARKERS).split(), *phrase.split(), *passages[chapter[0]].words)
            passages[chapter[0]] = replace(passages[chapter[0]], words=words)
    return replace(transcript, show=TRANSITION_SHOW, passages=passages, ngram_hashes=hash_ngrams(passages))
