"""Extraction of speakers' names from the text of cues."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from chaptering.core.recording import Segment
from chaptering.core.text_encoding import normalize_text

# Up to five words, with an optional `(Guest)`. It matches ordinary words too, so callers need other evidence.
NAME_PATTERN = r"[^\W\d_][\w.'’@-]{0,40}+(?:,? [\w.'’-]{1,30}+){0,4}(?: \([^\W\d][^()\n]{0,30}\))?"

_NAME = re.compile(NAME_PATTERN)
_NUMBERED_SPEAKER = r"(?i:speaker|spk)[ _]?(?:\d{1,3}|[A-Z?])"
_LABEL = re.compile(
    rf"(?m)^[ \t]*+(?:>>+ ?|- )?(?:[\[(](?P<numbered>{_NUMBERED_SPEAKER})[\])]:?"
    rf"|\*{{0,2}}\[?(?P<name>{NAME_PATTERN})\]?\*{{0,2}}(?::\*{{0,2}}(?!\S)|：|\t))[ \t]*"
)
_NAME_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "der", "di", "la", "le", "van", "von"})
_MAX_NAME_CHARACTERS = 100


def normalize_speaker(value: object) -> str | None:
    """Return the name in `value` without label punctuation. A number `n` becomes `Speaker n`."""
    if not isinstance(value, str | int):
        return None
    name = " ".join(normalize_text(str(value)[:_MAX_NAME_CHARACTERS]).split()).strip("[]*:： ")
    return f"Speaker {name}" if name.isdigit() else name or None


def find_labels(text: str) -> list[tuple[str, int]]:
    """Return the name and the offset of each possible `Name:` at the start of a line of `text`."""
    return [(label["name"] or label["numbered"], label.start()) for label in _LABEL.finditer(text)]


def are_speaker_names(texts: Sequence[str]) -> bool:
    """Return whether `texts`, one per cue, are all names, and recur as the speakers of a dialogue do."""
    names = set(texts)
    if all(re.fullmatch(_NUMBERED_SPEAKER, name) for name in names):
        return True
    return len(names) <= 0.7 * len(texts) and all(
        _NAME.fullmatch(name) and _is_capitalized(name) and not name.endswith(".") for name in names
    )


def extract_speakers(cues: list[Segment]) -> list[Segment]:
    """Move labels from the text of `cues` to `speaker`, which then holds until the next label or `>>`."""
    if not cues or all(cue.speaker for cue in cues):
        return cues
    if all("\n" in cue.text.strip() for cue in cues):
        parts = [cue.text.strip().split("\n", 1) for cue in cues]
        if are_speaker_names([name.strip() for name, _ in parts]):
            return [
                replace(cue, text=text, speaker=normalize_speaker(name))
                for cue, (name, text) in zip(cues, parts, strict=True)
            ]
    names = _select_names(cues)
    return list(_split_at_labels(cues, names)) if names else cues


def _is_capitalized(name: str) -> bool:
    return not any(word[0].islower() and word not in _NAME_PARTICLES for word in name.split())


def _select_names(cues: list[Segment]) -> set[str]:
    """Return the labels that name speakers, unlike `Step 1:` or a single `Warning:`."""
    labels_by_cue = [find_labels(cue.text) for cue in cues]
    counts = Counter(name for labels in labels_by_cue for name, _ in labels)
    names = {name for name in counts if re.fullmatch(_NUMBERED_SPEAKER, name)}
    candidates = {
        name for name, count in counts.items() if count > 1 or not any(map(str.isdigit, name))
    } - names
    labeled_count = sum(
        any(name in names or name in candidates for name, _ in labels) for labels in labels_by_cue
    )
    if labeled_count >= max(2, 0.9 * len(cues)):
        # Meeting tools label every turn, with names in any case. Wrapped lines can only resemble a label.
        first_names = {labels[0][0] for labels in labels_by_cue if labels and labels[0][1] == 0}
        return names | {name for name in candidates if name in first_names or _is_capitalized(name)}
    candidates = set(filter(_is_capitalized, candidates))
    opening_names = (name for labels in labels_by_cue[:3] for name, _ in labels)
    if not (
        first_name := next((name for name in opening_names if name in candidates or name in names), None)
    ):
        return names | {name for name in candidates if name.isupper() and counts[name] > 1}
    if sum(counts[name] for name in candidates | names) < 2:
        return names
    return names | {name for name in candidates if counts[name] > 1 or name == first_name or name.isupper()}


def _split_at_labels(cues: list[Segment], names: set[str]) -> Iterator[Segment]:
    speaker = None
    for cue in cues:
        speaker = cue.speaker or (None if cue.text.lstrip().startswith(">>") else speaker)
        offset = 0
        for label in _LABEL.finditer(cue.text):
            if (name := label["name"] or label["numbered"]) in names:
                if (text := cue.text[offset : label.start()]).strip():
                    yield Segment(cue.start, cue.end, text, speaker)
                offset, speaker = label.end(), normalize_speaker(name)
        yield Segment(cue.start, cue.end, cue.text[offset:], speaker)
