"""The real command with real models: the default preset, 32 clients, and a 2 GB upload."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaptering import Pipeline
from chaptering.media.probe import probe_media
from chaptering.presets import load_settings
from tests.media import synthetic
from tests.serving.harness import TRANSCRIPT, Client, upload_silence

pytestmark = pytest.mark.acceptance

CLIENT_COUNT, EXCESS_CLIENT_COUNT = 32, 16


def build_excerpt(index):
    """Return one minute of the demo's transcript. Each `index` below 32 gives a different one."""
    first_start = TRANSCRIPT["transcript"][index]["start"]
    cues = [cue for cue in TRANSCRIPT["transcript"] if 0 <= cue["start"] - first_start < 55]
    return {
        "duration": 60,
        "transcript": [{"start": round(cue["start"] - first_start, 2), "text": cue["text"]} for cue in cues],
    }


def measure_call(function, *arguments):
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def format_latencies(results):
    seconds = [seconds for _, seconds in results]
    p99_seconds = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    return f"median {statistics.median(seconds):.2f} s, 99th percentile {p99_seconds:.2f} s"


def test_default_preset_matches_pipeline_and_cuts_reel(start_command, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("runtime: {precision: fp32}")
    service = start_command("--config", config, "--store", tmp_path / "store")
    expected = Pipeline(load_settings(config=str(config))).chapter(synthetic.DEMO).to_dict()
    client = service.create_client()
    job_path = client.submit(synthetic.DEMO)
    assert client.wait_for_success(job_path)["result"] == expected | {"source": "demo.mp4"}

    reel_job = client.submit(
        synthetic.write_demo_clip(tmp_path / "clip.mp4", 30, 60), highlights='{"length": 10}'
    )
    spans = client.wait_for_success(reel_job)["highlights"]
    (reel := tmp_path / "reel.mp4").write_bytes(client.get(reel_job + "/reel").content)
    assert probe_media(str(reel)).duration == pytest.approx(
        sum(span["end"] - span["start"] for span in spans), abs=0.5
    )


def test_service_batches_32_clients_and_rejects_excess(start_command, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("{extends: small, writer: {max_new_tokens: 64}}")
    url = (
        start_command("--config", config, "--max-direct", CLIENT_COUNT, "--store", tmp_path / "store")
        .create_client()
        .url
    )

    def request_chapters(index):
        with Client(url) as client:
            return client.post("/v1/chapters", json=build_excerpt(index % CLIENT_COUNT), timeout=600)

    def get_error_code(response):
        return None if response.ok else response.json()["code"]

    expected_codes = {None, "model_error"}  # The untuned model often gives no usable response.
    assert get_error_code(request_chapters(0)) in expected_codes  # The model loads.
    sequential_results = [measure_call(request_chapters, index) for index in range(1, CLIENT_COUNT, 8)]
    with ThreadPoolExecutor(CLIENT_COUNT + EXCESS_CLIENT_COUNT) as pool:
        start_time = time.perf_counter()
        concurrent_results = [
            pool.submit(measure_call, request_chapters, index) for index in range(CLIENT_COUNT)
        ]
        time.sleep(2)
        excess_results = list(
            pool.map(lambda index: measure_call(request_chapters, index), range(EXCESS_CLIENT_COUNT))
        )
        concurrent_results = [request.result() for request in concurrent_results]
        concurrent_throughput = CLIENT_COUNT / (time.perf_counter() - start_time)

    sequential_throughput = len(sequential_results) / sum(seconds for _, seconds in sequential_results)
    speedup = concurrent_throughput / sequential_throughput
    print(f"1 client: {60 * sequential_throughput:.1f} per minute, {format_latencies(sequential_results)}")
    print(f"32 clients: {60 * concurrent_throughput:.1f} per minute, {format_latencies(concurrent_results)}")
    print(f"{speedup:.2f} times the throughput; rejections: {format_latencies(excess_results)}")
    assert {
        get_error_code(response) for response, _ in sequential_results + concurrent_results
    } <= expected_codes
    assert {(response.status_code, response.headers["Retry-After"]) for response, _ in excess_results} == {
        (429, "5")
    }
    assert max(seconds for _, seconds in excess_results) < 1
    assert concurrent_throughput >= 2 * sequential_throughput


def test_upload_of_2_gb_adds_under_200_mb_of_memory(start_command, llm, tmp_path):
    service = start_command(*llm.flags, "--store", tmp_path / "store")
    client = service.create_client()
    (job_path, added_mb), seconds = measure_call(upload_silence, client, service, 2000)
    print(f"A 2 GB upload took {seconds:.1f} s and added {added_mb:.0f} MB")
    assert client.get(job_path).json()["duration"] == pytest.approx(2e9 / 192000, abs=0.1)
    assert client.delete(job_path).ok
    assert added_mb < 200
