"""Shortens a chapter to the text that its title is generated from."""

from collections.abc import Callable, Sequence

from chaptering.prompting.prompt import Line

_OPENING_FRACTION = 0.5  # Speakers usually name a topic when they introduce it.
_MIN_SAMPLED_TOKENS = 12  # Shorter lines are mostly acknowledgments.


def build_excerpt(
    lines: Sequence[Line], count_tokens: Callable[[list[str]], list[int]], max_tokens: int
) -> str:
    """Return the opening of `lines` and a uniform sample of the rest, in about `max_tokens`."""
    texts = [line.text if line.kind == "ASR" else f"[{line.kind}: {line.text}]" for line in lines]
    token_counts = count_tokens(texts)
    if sum(token_counts) <= max_tokens:
        return " ".join(texts)
    opening_count, opening_tokens = 0, 0
    while opening_tokens < _OPENING_FRACTION * max_tokens:
        opening_tokens += token_counts[opening_count]
        opening_count += 1
    opening = " ".join(texts[:opening_count])
    if opening_tokens >= max_tokens:
        return opening[: len(opening) * max_tokens // opening_tokens]

    capacity = max_tokens - opening_tokens
    indexes = [index for index in range(opening_count, len(texts)) if token_counts[index] <= capacity]
    indexes = [index for index in indexes if token_counts[index] >= _MIN_SAMPLED_TOKENS] or indexes
    mean_tokens = max(sum(token_counts[index] for index in indexes) / max(len(indexes), 1), 1)
    sample_count = min(round(capacity / mean_tokens), len(indexes))
    sample = [texts[indexes[int((rank + 0.5) * len(indexes) / sample_count)]] for rank in range(sample_count)]
    return " … ".join([opening, *sample])
