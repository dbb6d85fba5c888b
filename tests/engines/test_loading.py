import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from chaptering.engines import batching, loading
from chaptering.engines.batching import Batcher
from chaptering.engines.registry import CONSTRUCTION_LOCK, INFERENCE_LOCKS, EngineRegistry, cache_per_process

TIMEOUT_SECONDS = 30


def is_locked(lock):
    def try_acquire():
        if is_acquired := lock.acquire(blocking=False):
            lock.release()
        return is_acquired

    with ThreadPoolExecutor(1) as pool:
        return not pool.submit(try_acquire).result()


@pytest.mark.parametrize("blocked_step", ["download", "construction"])
def test_slow_load_does_not_delay_loaded_engine(monkeypatch, blocked_step):
    started, released = threading.Event(), threading.Event()

    def run_step(step):
        if step == blocked_step:
            started.set()
            released.wait()

    monkeypatch.setattr(loading, "resolve_model_directory", lambda *_: run_step("download"))
    load_fast_engine = cache_per_process(lambda: Batcher(list, 1))
    load_slow_engine = cache_per_process(
        lambda: loading.load_from_hub(lambda _: run_step("construction"), "slow")
    )
    load_fast_engine()
    with ThreadPoolExecutor(2) as pool:
        slow_load = pool.submit(load_slow_engine)
        try:
            assert started.wait(4 * TIMEOUT_SECONDS)  # Includes the import of transformers.
            assert pool.submit(lambda: load_fast_engine()(7)).result(TIMEOUT_SECONDS) == 7
            assert is_locked(CONSTRUCTION_LOCK) == (blocked_step == "construction")
            assert not slow_load.done()
        finally:
            released.set()
        slow_load.result()


def test_load_pauses_inference_only_while_default_dtype_is_changed(tmp_path):
    from transformers import BertConfig, BertModel

    observations = []

    class ObservedModel(BertModel):
        def __init__(self, config):
            observations.append((torch.get_default_dtype(), is_locked(INFERENCE_LOCKS["cpu"])))
            super().__init__(config)

    def from_pretrained(directory):
        model = ObservedModel.from_pretrained(directory, dtype=torch.bfloat16)
        observations.append((torch.get_default_dtype(), is_locked(INFERENCE_LOCKS["cpu"])))
        return model

    config = BertConfig(vocab_size=8, hidden_size=12, intermediate_size=8, num_hidden_layers=1)
    BertModel(config).save_pretrained(tmp_path)
    loading.load_from_hub(from_pretrained, str(tmp_path))
    assert observations == [(torch.bfloat16, True), (torch.float32, False)]


def test_batcher_runs_while_another_device_is_locked():
    with INFERENCE_LOCKS["cpu"]:
        assert Batcher(list, 1, device_type="cuda")._submit(7).result(TIMEOUT_SECONDS) == 7


def test_registry_close_stops_threads_and_releases_engines(monkeypatch):
    registry = EngineRegistry()
    monkeypatch.setattr(batching, "REGISTRY", registry)
    engine = registry.get_or_load("engine", lambda: Batcher(list, 2))
    future = engine._submit(7)
    registry.close()
    assert future.result(0) == 7 and not engine._worker.is_alive()
    with pytest.raises(RuntimeError, match="closed engine"):
        engine(7)
    assert registry.get_or_load("engine", object) is not engine
