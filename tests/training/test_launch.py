import pytest
import ray

from chaptering.core.errors import SetupError
from chaptering.core.settings import RuntimeSettings
from chaptering.training.launch import WorkerPlan, plan_workers


@pytest.fixture
def plan_on_cluster(monkeypatch):
    def plan_with_resources(node_cpus, gpu_count, device="auto", count=None):
        monkeypatch.setattr(ray, "cluster_resources", lambda: {"GPU": gpu_count})
        monkeypatch.setattr(
            ray,
            "nodes",
            lambda: [{"Alive": True, "Resources": {"CPU": cpu_count}} for cpu_count in node_cpus],
        )
        return plan_workers(RuntimeSettings(device=device), count)

    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return plan_with_resources


def test_plan_workers_uses_all_gpus_or_divides_cpus(plan_on_cluster):
    assert plan_on_cluster([32], 4) == WorkerPlan(4, 1, gpu=True)
    assert plan_on_cluster([32], 4, "cpu") == WorkerPlan(1, 32, gpu=False)
    assert plan_on_cluster([0, 8, 8], 0, count=3) == WorkerPlan(3, 4, gpu=False)
    assert plan_on_cluster([1], 0, count=2) == WorkerPlan(2, 0.5, gpu=False)


def test_plan_workers_rejects_missing_gpus_without_cluster(plan_on_cluster, monkeypatch):
    with pytest.raises(SetupError, match="needs 1 GPUs for training; this host has 0"):
        plan_on_cluster([2], 0, "cuda")
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert plan_on_cluster([2], 0, "cuda", 4) == WorkerPlan(4, 1, gpu=True)
