"""The slides stage in a batch and in the service."""

import json

import pytest

from chaptering import load_settings, storage
from chaptering.media.audio import read_audio
from chaptering.models.slides.reading import read_slides
from chaptering.storage import s3
from tests.batch.conftest import without_ray  # noqa: F401
from tests.media.synthetic import DEMO
from tests.serving.harness import serve_in_process
from tests.slides.videos import draw_slide, write_video

HEADINGS = ["Binary trees", "Hash tables"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    timeline = [(40, draw_slide(heading, f"What {heading.lower()} are for")) for heading in HEADINGS]
    return write_video(tmp_path_factory.mktemp("slides") / "talk.mp4", timeline)


@pytest.mark.usefixtures("without_ray")
def test_batch_stores_and_reuses_slides(cli, video, tmp_path):
    for flags, counter in [([], "ran"), (["--min-length", 20], "reused")]:
        assert cli("batch", video.parent, tmp_path, *flags).returncode == 0
        assert json.loads((tmp_path / "report.json").read_text())["stages"]["slides"][counter] == 1
        result = json.loads((tmp_path / "chapters/talk.mp4.json").read_text())
        assert [chapter["title"] for chapter in result["chapters"]] == HEADINGS
        assert [slide["heading"] for slide in result["slides"]] == HEADINGS


def test_service_returns_slides(video, tmp_path):
    with serve_in_process(load_settings(), tmp_path / "store") as client:
        job_path = client.submit(video)
        client.wait_for_success(job_path)
        result = client.get(job_path + "/chapters").json()
    assert [chapter["title"] for chapter in result["chapters"]] == HEADINGS
    assert [slide["heading"] for slide in result["slides"]] == HEADINGS


def test_reading_audio_and_slides_transfers_video_once(bucket):
    location, sizes = f"{bucket}/demo.mp4", []
    storage.write_bytes(location, DEMO.read_bytes())
    s3.get_client().meta.events.register(
        "after-call.s3.GetObject", lambda parsed, **_: sizes.append(parsed["ContentLength"])
    )
    assert sum(map(len, read_audio(location, None)))
    assert len(read_slides(location, 257, lambda fraction: None)) == 11
    assert sum(sizes) / DEMO.stat().st_size == pytest.approx(1, abs=0.01)
