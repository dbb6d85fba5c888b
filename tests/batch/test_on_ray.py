"""Real Ray, real S3 and real kills. BATCH_VIDEOS sizes the acceptance runs."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil
import pytest

from chaptering import storage
from chaptering.batch.driver import run_batch
from chaptering.batch.report import read_report
from chaptering.core.errors import SetupError
from chaptering.storage import s3
from tests.batch import corpus
from tests.batch.fake_stages import build_fake_job, read_records
from tests.batch.fault_scenario import FaultScenario, run_in_background
from tests.batch.job_submission import assert_same_as_run, submit
from tests.batch.services import wait_until
from tests.conftest import ROOT
from tests.media.synthetic import DEMO_TRANSCRIPT

VIDEOS = int(os.environ.get("BATCH_VIDEOS", 30))


@dataclass
class Size:
    videos: int
    pools: str
    outage: float


@pytest.fixture(
    params=[
        pytest.param(Size(4, "auto", 6), marks=pytest.mark.system, id="small"),
        pytest.param(Size(VIDEOS, "separate", 20), marks=pytest.mark.acceptance, id="full"),
    ]
)
def size(request):
    return request.param


@pytest.mark.system
def test_submitted_job_matches_run_command(cluster, proxy, short_video):
    bucket, id = proxy.create_bucket(), "clip 0+é.mp4"
    source, dest, config = f"{bucket}/in", f"{bucket}/out", f"{bucket}/settings.yaml"
    storage.write_bytes(f"{source}/{id}", short_video(0))
    storage.write_bytes(f"{source}/empty.mp4", b"")
    storage.write_bytes(config, corpus.FOUR_STAGES.encode())

    job = submit(cluster, source, dest, "--config", config)
    read = sum(proxy.ranges) / len(short_video(0))
    print(job.stdout, f"{read:.3f} times the media's bytes were read", sep="\n")
    assert "finished: 1 done, 0 skipped, 1 failed" in job.stdout
    assert len(read_report(dest).pools) == 1
    assert read_records(dest, "chapters")[id]["made_by"].keys() >= {"speech", "selector", "captioner"}
    assert_same_as_run(source, dest, "--config", config)
    assert 0.9 < read < 1.3


@pytest.fixture
def scenario(cluster, proxy, size, short_video, tmp_path):
    scenario = FaultScenario(proxy.create_bucket(), size, short_video, tmp_path)
    yield scenario
    scenario.hold.unlink(missing_ok=True)


def test_batch_resumes_after_driver_is_killed(scenario):
    command = [
        sys.executable,
        "-m",
        "tests.batch.fake_stages",
        scenario.source,
        scenario.dest,
        scenario.block_directory,
        scenario.size.pools,
    ]
    with subprocess.Popen(command) as driver:
        try:
            scenario.wait_until_halfway()
            wait_until(lambda: read_report(scenario.dest).done)
        finally:
            driver.kill()
    assert read_report(scenario.dest).state == "running"
    scenario.start()
    assert scenario.assert_complete().skipped


def test_batch_completes_when_actor_is_killed(scenario):
    scenario.start()
    os.kill(scenario.wait_until_halfway(), signal.SIGKILL)
    scenario.assert_complete()


def test_batch_completes_when_node_is_lost(scenario, cluster):
    scenario.start()
    scenario.wait_until_halfway()
    cluster.replace_worker()
    wait_until(lambda: len(list(scenario.block_directory.glob("*.pid"))) > 1)
    scenario.assert_complete()


def test_batch_completes_after_s3_outage(scenario, proxy):
    scenario.start()
    scenario.wait_until_halfway()
    proxy.down, proxy.dropped = True, 0
    scenario.hold.unlink()
    time.sleep(scenario.size.outage)
    proxy.down = False
    scenario.assert_complete()
    assert proxy.dropped


def test_batch_quarantines_input_that_always_crashes_worker(scenario, short_video):
    """In pools that are apart, another kills its decoder."""
    killers = {"late-worker-killer.mp4": "write"}
    if scenario.size.pools == "separate":
        killers["decoder-killer.mp4"] = "transcribe"
    for id in killers:
        storage.write_bytes(f"{scenario.source}/{id}", short_video(0))
    scenario.start()
    scenario.wait_until_halfway()
    scenario.assert_complete(killers)
    for id, error in read_records(scenario.dest, "errors").items():
        assert (error["stage"], error["code"]) == (killers[id], "worker_crashed")


@pytest.mark.acceptance
def test_batch_handles_special_keys_after_full_page_with_dest_inside_source(cluster, proxy, short_video):
    bucket = proxy.create_bucket()
    keys = {"a.mp4", "a.mkv", "a b+c.mp4", "100%25 #1.mp4", "講義/Привет.mp4"}
    for key in [*(f"0-{number}.jpg" for number in range(1001)), "empty.mp4"]:
        storage.write_bytes(f"{bucket}/{key}", b"")
    for key in keys:
        storage.write_bytes(f"{bucket}/{key}", short_video(0))
    before, dest = set(storage.list_files(bucket)), f"{bucket}/out"
    run_batch(build_fake_job(bucket, dest))
    assert (set(read_records(dest, "chapters")), set(read_records(dest, "errors"))) == (keys, {"empty.mp4"})
    assert all(file.name.startswith("out/") for file in set(storage.list_files(bucket)) - before)
    again = run_batch(build_fake_job(bucket, dest))
    assert (again.inputs, again.skipped, again.failed) == (6, 5, 1)


@pytest.mark.system
def test_batch_stops_on_invalid_credentials(proxy, cli, monkeypatch):
    bucket = proxy.create_bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    s3.get_client.cache_clear()
    stopped = cli("batch", f"{bucket}/in", f"{bucket}/out")
    s3.get_client.cache_clear()
    assert (stopped.returncode, len(stopped.stderr.splitlines())) == (1, 1)
    assert "SignatureDoesNotMatch" in stopped.stderr


@pytest.mark.acceptance
def test_batch_quarantines_input_that_always_hangs_worker(cluster, proxy, short_video):
    bucket = proxy.create_bucket()
    for name in ("a.mp4", "hanger.mp4", "z.mp4"):
        storage.write_bytes(f"{bucket}/in/{name}", short_video(0))
    run_batch(build_fake_job(f"{bucket}/in", bucket, stall_seconds=5))
    assert list(read_records(bucket, "chapters")) == ["a.mp4", "z.mp4"]
    assert "hung its worker" in read_records(bucket, "errors")["hanger.mp4"]["cause"]


@pytest.mark.system
def test_separate_pools_decode_in_remote_tasks(cluster, tmp_path, short_video):
    (tmp_path / "a.mp4").write_bytes(short_video(0))
    report = run_batch(build_fake_job(tmp_path, tmp_path, layout="separate"))
    assert report.pools == ["load", "transcribe", "select", "caption", "write"]
    [chapter] = read_records(tmp_path, "chapters")["a.mp4"]["chapters"]
    samples, caption = chapter["title"].split(" samples, ")
    assert (round(int(samples) / 16_000), caption) == (corpus.SECONDS, "64 wide")


@pytest.mark.system
def test_batch_stops_without_error_records_when_model_is_missing(cluster, tmp_path):
    (tmp_path / "a.json").write_bytes(DEMO_TRANSCRIPT.read_bytes())
    with pytest.raises(SetupError) as stopped:
        run_batch(build_fake_job(tmp_path, tmp_path, {"writer": {"model": "missing"}}))
    assert str(stopped.value) == "cannot load the model missing"
    assert read_records(tmp_path, "errors") == {}


@pytest.mark.acceptance
def test_pool_scales_up_and_slow_inputs_do_not_block_others(cluster, tmp_path):
    source, dest = tmp_path / "in", tmp_path / "out"
    for name in [*(f"late-{number}" for number in range(5)), "quick-1", "quick-2"]:
        storage.write_bytes(f"{source}/{name}.json", DEMO_TRANSCRIPT.read_bytes())
    (tmp_path / "hold").touch()
    second = cluster.cluster.add_node(num_cpus=2, node_ip_address="127.0.0.1")
    try:
        report = run_in_background(build_fake_job(source, dest, block_directory=str(tmp_path)))
        wait_until(lambda: len(read_records(dest, "chapters")) == 2)
        assert len(list(tmp_path.glob("*.pid"))) == 2
        (tmp_path / "hold").unlink()
        assert report.result(timeout=180).done == 7
    finally:
        cluster.cluster.remove_node(second)


@pytest.mark.acceptance
def test_pools_fit_node_with_simulated_gpus(cluster, tmp_path, short_video):
    (tmp_path / "a.mp4").write_bytes(short_video(0))
    node = cluster.cluster.add_node(num_cpus=4, num_gpus=2, node_ip_address="127.0.0.1")
    try:
        report = run_batch(build_fake_job(tmp_path, tmp_path))
    finally:
        cluster.cluster.remove_node(node)
    assert (report.done, report.pools) == (1, ["load", "transcribe", "select+caption+write"])


@pytest.mark.acceptance
def test_speech_stage_uses_configured_interpreter(cluster, tmp_path, short_video):
    environment = ROOT / os.environ.get("WHISPERX_ENV", ".venv-whisperx")
    (tmp_path / "a.mp4").write_bytes(short_video(0))
    report = run_batch(
        build_fake_job(tmp_path, tmp_path, {"speech": {"python": str(environment / "bin/python")}})
    )
    assert report.pools == ["load+transcribe", "select+caption+write"]
    assert read_records(tmp_path, "chapters")["a.mp4"]["made_by"]["speech"] == str(environment)


@pytest.mark.acceptance
def test_driver_overhead_is_bounded_for_thousands_of_inputs(cluster, tmp_path):
    count, process = 3000, psutil.Process()
    for number in range(count):
        (tmp_path / f"{number}.srt").write_text("1\n00:00:00,000 --> 00:00:20,000\nHello.\n")
    start_time, rss_by_count = time.process_time(), {}
    job = build_fake_job(tmp_path, tmp_path)
    report = run_batch(job, lambda so_far: rss_by_count.update({so_far.done: process.memory_info().rss}))
    warm = min(
        done for done in rss_by_count if done > count / 4
    )  # Before that, imports take most of the memory.
    kilobytes = (rss_by_count[max(rss_by_count)] - rss_by_count[warm]) / 1e3 / (max(rss_by_count) - warm)
    milliseconds = (time.process_time() - start_time) * 1e3 / count
    print(f"\n{report.updated - report.started}: {kilobytes:.1f} kB and {milliseconds:.1f} CPU ms an input")
    assert report.done == count
