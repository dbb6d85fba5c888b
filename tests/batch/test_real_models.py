"""Real models on Ray, at full size. BATCH_VIDEOS and BATCH_TRANSCRIPTS make it smaller."""

import os

import pytest

from chaptering import storage
from chaptering.batch.report import read_report
from chaptering.media import MEDIA_SUFFIXES
from chaptering.storage import s3
from tests.batch import corpus
from tests.batch.fake_stages import read_records
from tests.batch.job_submission import assert_same_as_run, run_timed, submit

pytestmark = pytest.mark.acceptance

VIDEOS = int(os.environ.get("BATCH_VIDEOS", 30))
TRANSCRIPTS = int(os.environ.get("BATCH_TRANSCRIPTS", 500))


def warm_seconds(finishes):
    """From the first tenth to the last."""
    return max(finishes) - sorted(finishes)[len(finishes) // 10]


def test_light_batch_throughput_matches_run_on_real_transcripts(proxy, shared_data_directory, request):
    bucket = proxy.create_bucket()
    source, dest = f"{bucket}/in", f"{bucket}/out"
    ids = corpus.upload_transcripts(shared_data_directory, source, TRANSCRIPTS)
    results, in_process = run_timed(source, ids)
    job = submit(request.getfixturevalue("cluster"), source, dest)  # Only now, so that `run` had the cores.
    print(job.stdout)
    assert f"finished: {TRANSCRIPTS} done" in job.stdout

    where = s3.parse_s3_uri(f"{dest}/chapters/")
    stored = s3.get_client().list_objects_v2(Bucket=where["Bucket"], Prefix=where["Key"])["Contents"]
    on_ray = [item["LastModified"].timestamp() for item in stored]
    print(f"once warm: {warm_seconds(on_ray):.0f} s on Ray, {warm_seconds(in_process):.0f} s in `run`")
    assert read_records(dest, "chapters") == results
    assert warm_seconds(in_process) / warm_seconds(on_ray) >= 0.85


def test_light_batch_processes_real_media_directory(cluster, shared_data_directory, tmp_path):
    source, dest, config = (str(tmp_path / name) for name in ("in", "out", "settings.yaml"))
    for name in ("auto-editor-example.mp4", "reading-de.mp3", "sonnet1-librivox.mp3"):
        storage.write_bytes(f"{source}/{name}", (shared_data_directory / "samples/media" / name).read_bytes())
    storage.write_bytes(config, b"runtime: {precision: fp32}")
    assert "finished: 3 done" in submit(cluster, source, dest, "--config", config).stdout
    assert_same_as_run(source, dest, "--config", config)


def test_batch_runs_four_stages_in_separate_pools(cluster, proxy, shared_data_directory, tmp_path):
    bucket = proxy.create_bucket()
    source, dest, config = f"{bucket}/in", f"{bucket}/out", f"{bucket}/settings.yaml"
    samples = (
        path for path in (shared_data_directory / "samples/media").iterdir() if path.suffix in MEDIA_SUFFIXES
    )
    media = {f"{n}.mp4": corpus.short_video(tmp_path / f"{n}.mp4", n, seconds=28) for n in range(VIDEOS)}
    media |= {path.name: path.read_bytes() for path in samples}
    for name, content in media.items():
        storage.write_bytes(f"{source}/{name}", content)
    storage.write_bytes(config, corpus.FOUR_STAGES.encode())

    job = submit(cluster, source, dest, "--config", config, "--pools", "separate")
    read = sum(proxy.ranges) / sum(map(len, media.values()))
    print(job.stdout, f"{read:.3f} times the media's bytes were read", sep="\n")
    assert f"finished: {len(media)} done, 0 skipped, 0 failed" in job.stdout
    assert len(read_report(dest).pools) == 5
    assert_same_as_run(source, dest, "--config", config)
    assert 0.9 < read < 1.3
