"""The engines of this process, their threads, and the locks that they share."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Engine = TypeVar("Engine")

# Serializes imports of transformers and model construction, neither of which is thread-safe.
# Acquire it before any inference lock, and never download while holding it.
CONSTRUCTION_LOCK = threading.RLock()
# Concurrent models on one device only compete for it, and waiting fills the next batch.
INFERENCE_LOCKS = {device_type: threading.RLock() for device_type in ("cpu", "cuda", "mps")}


class EngineRegistry:
    """Loads each engine once, and stops the engines' threads on `close`."""

    def __init__(self) -> None:
        self._engines: dict[Hashable, Any] = {}
        self._load_locks: dict[Hashable, threading.Lock] = {}
        self._close_callbacks = ExitStack()

    def get_or_load(self, key: Hashable, load: Callable[[], Engine]) -> Engine:
        """Return the engine for `key`, calling `load` if it is absent. Only callers with this key wait."""
        with self._load_locks.setdefault(key, threading.Lock()):
            if key not in self._engines:
                self._engines[key] = load()
            return self._engines[key]

    def add_close_callback(self, callback: Callable[[], object]) -> None:
        self._close_callbacks.callback(callback)

    def close(self) -> None:
        """Stop and release every engine. Call it when no load is in progress; later calls load again."""
        self._engines.clear()
        self._close_callbacks.close()


REGISTRY = EngineRegistry()


def cache_per_process(load: Callable[Parameters, Engine]) -> Callable[Parameters, Engine]:
    """Keep the result of `load` in `REGISTRY`, once for each set of arguments."""

    @wraps(load)
    def load_cached(*args: Any, **kwargs: Any) -> Engine:
        return REGISTRY.get_or_load((load, args, *kwargs.items()), lambda: load(*args, **kwargs))

    return load_cached


@cache_per_process
def import_with_lock(module_name: str) -> ModuleType:
    """Import a module that imports transformers, whose concurrent importers would get an empty module."""
    with CONSTRUCTION_LOCK:
        return import_module(module_name)


@contextmanager
def pause_inference() -> Iterator[None]:
    """Hold the inference lock of every device."""
    with ExitStack() as stack:
        for lock in INFERENCE_LOCKS.values():
            stack.enter_context(lock)
        yield
