"""Playable previews of media that browsers cannot decode."""

import pytest

from chaptering.media.preview import is_browser_playable, write_preview
from chaptering.media.probe import probe_media
from tests.media import synthetic
from tests.serving.harness import assert_error_response, wait_until
from tests.serving.unplayable_media import DURATION_SECONDS, UNPLAYABLE_FILES, write_unplayable_media


@pytest.mark.parametrize("name", UNPLAYABLE_FILES)
def test_preview_is_small_and_playable(tmp_path, name):
    source, preview = str(write_unplayable_media(tmp_path, name)), str(tmp_path / "preview.mp4")
    write_preview(source, preview, None, lambda fraction: None)
    assert (is_browser_playable(source), is_browser_playable(preview)) == (False, True)
    info = probe_media(preview)
    assert info.duration == pytest.approx(DURATION_SECONDS, abs=0.2)
    assert info.width == (640 if probe_media(source).has_video else None)
    assert abs(synthetic.decode_audio(preview)).max() > 0.1


def test_preview_route_leaves_job_unchanged(client, tmp_path, monkeypatch):
    monkeypatch.setattr("chaptering.stages.transcribe.TranscribeStage.should_run", lambda *_: False)
    job = client.wait_for_end(job_path := client.submit(write_unplayable_media(tmp_path, "mpeg4.avi")))
    assert not any(client.get(job_path + "/capabilities").json().values())
    assert_error_response(client.get(job_path + "/preview"), 404, "no preview")
    wait_until(lambda: client.post(job_path + "/preview").json()["is_ready"])
    (path := tmp_path / "preview.mp4").write_bytes(client.get(job_path + "/preview").content)
    assert is_browser_playable(str(path))
    assert client.get(job_path).json() == job
