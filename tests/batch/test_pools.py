import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.batch.config import BatchConfig
from chaptering.batch.pools import Capacity, describe_missing_resources, plan_pools
from chaptering.batch.report import BatchReport
from chaptering.core.errors import SetupError, UsageError
from chaptering.core.options import Options, Reel
from chaptering.presets import load_settings

ALL = "load+transcribe+slides+select+caption+write"
PAPER_STAGES = "load+transcribe+select+caption+write"
LARGE = Capacity(cpus=1000, gpus=50, node_cpus=16)


def plan_pools_by_name(preset, capacity, settings=None, count=100_000, **fields):
    job = BatchConfig("in", "out", load_settings(preset).with_overrides(**settings or {}), **fields)
    return {pool.name: pool for pool in plan_pools(job, capacity, count)}


@pytest.mark.parametrize(
    ("preset", "cores", "cpus", "max_actors"),
    [("light", 2, 2, 1), ("light", 64, 4, 16), ("small", 64, 64, 1)],
)
def test_plan_pools_colocates_stages_without_gpus(preset, cores, cpus, max_actors):
    [pool] = plan_pools_by_name(preset, Capacity(cores, 0, cores)).values()
    assert (pool.name, pool.cpus, pool.gpus, pool.max_actors, pool.decoder_cpus) == (
        ALL,
        cpus,
        0,
        max_actors,
        None,
    )


@pytest.mark.parametrize(("gigabytes", "count", "cpus"), [(64, 1000, 1), (20, 1000, 2), (64, 10, 4)])
def test_plan_pools_assigns_actor_per_core_if_memory_allows(gigabytes, count, cpus):
    [pool] = plan_pools_by_name("light", Capacity(8, 0, 8, node_memory_gb=gigabytes), count=count).values()
    assert (pool.cpus, pool.max_actors) == (cpus, 8 // cpus)


def test_plan_pools_colocates_stages_on_single_gpu():
    [pool] = plan_pools_by_name("chapter-llama", Capacity(8, 1, 8)).values()
    assert (pool.name, pool.gpus, pool.max_actors) == (PAPER_STAGES, 1, 1)


def test_plan_pools_colocates_selector_and_writer_with_same_model():
    planned = plan_pools_by_name("chapter-llama", LARGE)
    assert {name: p.gpus for name, p in planned.items()} == {
        "load": 0,
        "transcribe": 0.19,
        "select+caption+write": 0.809,
    }
    assert planned["select+caption+write"].max_actors == 50
    assert planned["load"].max_actors == 6
    assert planned["transcribe"].decoder_cpus == 1


def test_plan_pools_separates_different_models():
    assert list(plan_pools_by_name("small", LARGE, {"writer": {"model": "larger"}})) == ALL.split("+")
    assert list(plan_pools_by_name("chapter-llama", LARGE, layout="separate")) == PAPER_STAGES.split("+")
    hosted = {"writer": {"engine": "openai", "model": "any", "url": "http://127.0.0.1:9"}}
    assert plan_pools_by_name("light", LARGE, hosted)["write"].gpus == 0


def test_plan_pools_rejects_vllm_engines_that_exceed_gpu_memory():
    with pytest.raises(SetupError, match="needs 34 GB on one GPU, which has 24 GB"):
        plan_pools_by_name("chapter-llama", Capacity(16, 2, 16, gpu_memory_gb=24))
    planned = plan_pools_by_name("chapter-llama", Capacity(16, 3, 16, gpu_memory_gb=24), layout="separate")
    assert [pool.gpus for pool in planned.values()] == [0, 0.333, 1, 0.25, 1]
    assert len(plan_pools_by_name("small", Capacity(8, 1, 8, gpu_memory_gb=6))) == 1


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{}, {"CPU": 16}], "GPUs (required 1, running 0)"),
        ([{"CPU": 16}, {"GPU": 1}], "a node with CPU=1 and GPU=0.19 for transcribe"),
        ([{}, {"CPU": 8, "GPU": 1}], None),
    ],
)
def test_describe_missing_resources_names_resource(nodes, expected):
    description = describe_missing_resources(list(plan_pools_by_name("chapter-llama", LARGE).values()), nodes)
    assert (description and description.partition(";")[0]) == expected


def test_monitor_resources_reports_wait_until_node_starts(monkeypatch):
    from chaptering.batch import ray_executor

    nodes, report = [{"Alive": False, "Resources": {"CPU": 8, "GPU": 1}}], BatchReport(source="in", inputs=1)
    polls = threading.Semaphore(0)
    monkeypatch.setattr("ray.nodes", lambda: polls.release() or nodes)
    monkeypatch.setattr(ray_executor, "_NODE_POLL_INTERVAL_SECONDS", 0.01)
    with ray_executor.monitor_resources(list(plan_pools_by_name("chapter-llama", LARGE).values()), report):
        assert all(polls.acquire(timeout=30) for _ in range(2))
        assert "waiting for GPUs (required 1, running 0)" in next(report.format_lines())
        nodes[0]["Alive"] = True
        assert any(polls.acquire(timeout=30) and report.waiting_for is None for _ in range(3000))


def test_plan_pools_adds_actors_on_larger_gpu():
    assert (
        plan_pools_by_name("chapter-llama", LARGE, gpu_gigabytes=80)["select+caption+write"].max_actors == 100
    )


def test_plan_pools_separates_speech_with_custom_interpreter():
    planned = plan_pools_by_name(
        "chapter-llama", Capacity(8, 1, 8), {"speech": {"engine": "whisperx", "python": "/x/python"}}
    )
    assert {name: p.python for name, p in planned.items()} == {
        "load+transcribe": "/x/python",
        "select+caption+write": None,
    }


def test_plan_pools_rejects_unschedulable_layout():
    with pytest.raises(SetupError, match="needs a CUDA GPU"):
        plan_pools_by_name("chapter-llama", Capacity(8, 0, 8))
    with pytest.raises(UsageError, match="take 2 GPUs"):
        plan_pools_by_name("chapter-llama", Capacity(8, 1, 8), layout="separate")


@given(
    st.sampled_from(["light", "small"]),
    st.sampled_from(["auto", "one", "separate"]),
    st.integers(1, 70),
    st.sampled_from([0, 3, 8]),
    st.integers(1, 200),
    st.sampled_from([None, Reel()]),
)
def test_plan_pools_reserves_cpus_for_decoder(preset, layout, cores, gpus, count, reel):
    capacity = Capacity(cores, gpus, cores)
    planned = plan_pools_by_name(
        preset, capacity, count=count, layout=layout, options=Options(highlights=reel)
    ).values()
    assert "+".join(pool.name for pool in planned) == ALL + "+highlight" * bool(reel)
    assert all(pool.max_actors >= 1 for pool in planned)
    decoder = max(pool.decoder_cpus or 0 for pool in planned)
    assert sum(pool.cpus * pool.max_actors for pool in planned) + decoder <= cores + 1e-6
