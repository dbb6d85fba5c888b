"""Token counts for a server's model, whose tokenizer is unavailable."""

import math

import regex

_BYTES_PER_TOKEN = 3  # English text has about 4.
_DIGIT_BYTES = b"0123456789:"  # Most tokenizers give each character of a timestamp its own token.
# Tokenizers split text at these boundaries before they merge bytes.
_PRETOKEN_PATTERN = regex.compile(r"\d{1,3}|[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[\p{L}\p{M}'’]+|[^\w\s]+")
_MIN_TOKENS_PER_PRETOKEN = 0.85
_COMMON_CONTEXT_TOKENS = tuple(2**exponent for exponent in range(11, 19))
_LIMIT_TOLERANCE_TOKENS = 4


def estimate_token_count(text: str) -> int:
    """Return an estimate that is too high for most text."""
    content = text.encode(errors="replace")
    other_byte_count = len(content.translate(None, _DIGIT_BYTES))
    return len(content) - other_byte_count + math.ceil(other_byte_count / _BYTES_PER_TOKEN)


def may_be_truncated(prompt: str, prompt_tokens: int, context_tokens: int | None) -> bool:
    """Whether the `prompt_tokens` that a server reports are too few for `prompt`, or equal a limit.

    Ollama truncates a prompt to half of its context. Its earlier releases truncate to the whole context.
    """
    limits = (context_tokens, context_tokens // 2) if context_tokens else _COMMON_CONTEXT_TOKENS
    if any(abs(prompt_tokens - limit) <= _LIMIT_TOLERANCE_TOKENS for limit in limits):
        return True
    return prompt_tokens < _MIN_TOKENS_PER_PRETOKEN * len(_PRETOKEN_PATTERN.findall(prompt))
