"""Scripted servers that behave as the real ones' source and documentation say."""

import json
import re
import threading
from dataclasses import dataclass, field

from chaptering.core.recording import Recording, Segment
from tests.chat_server import ChatServer, ErrorResponse, is_title_prompt

SENTENCE_SECONDS = 6.25
_TIMED_LINE = re.compile(r"^(?:ASR )?(\d\d:\d\d:\d\d)(?::| -) (.*)$", re.MULTILINE)


def build_talk(duration, starts, options, minor_starts=()):
    """Return a recording whose sentences announce a topic at `starts` and an aside at `minor_starts`."""
    transcript, topic = [], 0
    for index in range(int(duration / SENTENCE_SECONDS)):
        start = index * SENTENCE_SECONDS
        topic += start in starts
        text = f"This sentence says a little more about subject{topic}, as people do in long conversations."
        text = (
            f"Begin Topic {topic}."
            if start in starts
            else f"Begin Aside {index}."
            if start in minor_starts
            else text
        )
        transcript.append(Segment(start, None, text))
    return Recording("talk", "talk", options, duration=duration, transcript=transcript)


def respond_with_true_chapters(prompt):
    """Answer each kind of prompt correctly for a recording from `build_talk`, from the prompt alone."""
    if is_title_prompt(prompt):
        return json.dumps({"title": f"Excerpt {sum(prompt.encode())}", "summary": "A sentence."})
    lines = _TIMED_LINE.findall(prompt)
    if "Merge consecutive sections" in prompt:
        entries = [(time, title) for time, title in lines if title.startswith("Topic")]
    else:
        entries = [(time, text[6:-1]) for time, text in lines if text.startswith("Begin ")]
        if not entries or entries[0][0] != "00:00:00":
            entries.insert(0, ("00:00:00", "Continued"))
    if "JSON" in prompt:
        return json.dumps({"chapters": [{"start": time, "title": title} for time, title in entries]})
    return "\n".join(f"{time} - {title}" for time, title in entries)


def tokenize(text):
    return re.findall(r"\s*(?:\d|[^\W\d]{1,8}|[^\w\s])", text)


def build_completion(content, finish_reason="stop", prompt_tokens=0, completion_tokens=0, **message):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return {
        "choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}],
        "usage": usage | {"total_tokens": prompt_tokens + completion_tokens},
    }


@dataclass
class OllamaServer(ChatServer):
    """It keeps 4 tokens and the end of a prompt that exceeds its context, and reports no error.

    A thinking model thinks unless `reasoning_effort` is "none", and that counts toward `max_tokens`.
    """

    context_tokens: int = 4096
    thinking_tokens: int = 0
    truncated_fraction: float = 0.5  # Earlier releases fill the context.
    has_native_api: bool = True  # False behind a proxy.
    is_loaded: bool = False
    truncation_count: int = 0

    def respond_to_metadata_request(self, path, body):
        if self.has_native_api and path == "/api/generate":
            self.is_loaded = True
            return {"model": body["model"], "response": "", "done": True, "done_reason": "load"}
        if self.has_native_api and path == "/api/ps":
            model = {"name": "scripted:latest", "context_length": self.context_tokens}
            return {"models": [model] * self.is_loaded}
        return {"data": [{"id": "scripted:latest"}]} if path == "/v1/models" else ErrorResponse(404)

    def respond(self, request):
        tokens = tokenize(request["messages"][0]["content"])
        if len(tokens) > self.context_tokens:
            self.truncation_count += 1
            tokens = tokens[:4] + tokens[4 - int((self.context_tokens - 4) * self.truncated_fraction) - 4 :]
        thinking_tokens = 0 if request.get("reasoning_effort") == "none" else self.thinking_tokens
        if thinking_tokens >= request["max_tokens"]:
            return build_completion("", "length", len(tokens), request["max_tokens"], reasoning="Let me see")
        text = self.script("".join(tokens))
        return build_completion(text, "stop", len(tokens), thinking_tokens + len(tokenize(text)))


@dataclass
class LlamaCppServer(ChatServer):
    """Its slots share one context. It rejects a prompt that exceeds it alone, or with other requests."""

    context_tokens: int = 4096
    slot_count: int = 4
    used_tokens: int = 0
    lock: object = field(default_factory=threading.Lock)

    def respond_to_metadata_request(self, path, body):
        if path == "/props":
            return {
                "default_generation_settings": {"n_ctx": self.context_tokens},
                "total_slots": self.slot_count,
            }
        return {"data": [{"id": "model.gguf", "owned_by": "llamacpp"}]}

    def respond(self, request):
        prompt = request["messages"][0]["content"]
        if (token_count := len(tokenize(prompt))) >= self.context_tokens:
            return ErrorResponse(400, f"request ({token_count} tokens) exceeds the available context size")
        with self.lock:
            if self.used_tokens + token_count > self.context_tokens:
                return ErrorResponse(500, "Context size has been exceeded.")
            self.used_tokens += token_count
        text = self.script(prompt)
        with self.lock:
            self.used_tokens -= token_count
        return build_completion(text, "stop", token_count, len(tokenize(text)))


@dataclass
class HostedServer(ChatServer):
    """`handle` maps a request's body to a response, or to None for the script's."""

    handle: object = lambda request: None
    models: tuple = ()

    def respond_to_metadata_request(self, path, body):
        return {"data": list(self.models)} if path == "/v1/models" else ErrorResponse(404)

    def respond(self, request):
        return self.handle(request) or super().respond(request)
