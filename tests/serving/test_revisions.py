"""The history of a job's chapters, and reruns that keep edits."""

import random
from contextlib import ExitStack

import pytest

from chaptering.core.recording import Highlights, Span
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.transcribe import TranscribeStage
from tests.serving.harness import assert_error_response, serve_in_process, wait_until


def get_titles(job):
    return {chapter["start"]: chapter["title"] for chapter in job["result"]["chapters"]}


def put_titles(client, job_path, titles, revision=None):
    chapters = [{"start": start, "title": title} for start, title in sorted(titles.items())]
    return client.put(job_path + "/chapters", json={"chapters": chapters, "revision": revision})


def rerun(client, job_path, **fields):
    response = client.post(job_path + "/rerun", json=fields)
    assert response.status_code == 202, response.text
    return client.wait_for_success(job_path)


@pytest.fixture
def job_path(client):
    client.wait_for_success(job_path := client.submit(starts=[0, 60, 120, 180]))
    return job_path


@pytest.mark.parametrize("chapter_count", [3, 4, 8])
def test_rerun_keeps_renamed_moved_and_deleted_chapters(client, job_path, chapter_count):
    titles = get_titles(client.get(job_path).json())
    edited_titles = {60: "Renamed", 135: titles[120]}
    assert put_titles(client, job_path, {0: titles[0]} | edited_titles).ok
    for _ in range(2):
        job = rerun(client, job_path, chapters=chapter_count)
        assert edited_titles.items() <= get_titles(job).items()
        assert (len(get_titles(job)), job["edited"], job["edited_starts"]) == (chapter_count, True, [60, 135])
        assert all(abs(start - removed) >= 10 for start in get_titles(job) for removed in (120, 180))


def test_rerun_exceeds_count_rather_than_drop_edits(client, job_path):
    put_titles(client, job_path, titles := {0: "A", 50: "B", 100: "C"})
    assert get_titles(rerun(client, job_path, chapters=1)) == titles
    assert get_titles(rerun(client, job_path, starts=[0, 45, 50]))[50] == "B"
    job = rerun(client, job_path, chapters=1, keep_edits=False)
    assert (len(get_titles(job)), job["edited"]) == (1, False)


def test_rerun_is_rejected_for_stale_revision(client, job_path):
    revision = client.get(job_path).json()["revision"]
    job = put_titles(client, job_path, {0: "Mine"}, revision).json()
    response = client.post(job_path + "/rerun", json={"chapters": 5, "revision": revision})
    assert (response.status_code, response.json()["code"]) == (409, "revision_conflict")
    assert client.get(job_path).json() == job


def test_history_supports_undo_redo_and_restore(client, job_path):
    versions = [get_titles(client.get(job_path).json()), {0: "Mine"}]
    assert_error_response(client.post(job_path + "/undo"), 409, "no change to undo")
    put_titles(client, job_path, versions[1])
    versions.append(get_titles(rerun(client, job_path, chapters=5)))
    for route, index in [("undo", 1), ("undo", 0), ("redo", 1), ("redo", 2)]:
        job = client.post(f"{job_path}/{route}").json()
        assert (get_titles(job), job["edited"]) == (versions[index], index > 0)
        assert (job["can_undo"], job["can_redo"]) == (index > 0, index < 2)

    newest = client.get(job_path + "/revisions", params={"limit": 4}).json()
    oldest = client.get(job_path + "/revisions", params={"before": newest["next_before"]}).json()
    assert [revision["kind"] for revision in newest["revisions"]] == ["redo", "redo", "undo", "undo"]
    assert ([*map(get_titles, oldest["revisions"])], oldest["next_before"]) == (versions[::-1], None)
    restore_path = f"{job_path}/revisions/{oldest['revisions'][-1]['revision']}/restore"
    assert_error_response(client.post(restore_path, json={"revision": 0}), 409, "elsewhere")
    assert get_titles(client.post(restore_path).json()) == versions[0]
    assert get_titles(client.post(job_path + "/undo").json()) == versions[2]
    assert_error_response(client.post(job_path + "/revisions/0/restore"), 404, "no revision 0")


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_highlights_neither_block_nor_invalidate_edits(client, video_job_path, monkeypatch, is_cancelled):
    def select_highlights(stage, recording, on_progress):
        wait_until(lambda: release)
        recording.highlights = Highlights([Span(10, 11, 1)], [], [], [], [], [])

    release = []
    monkeypatch.setattr(HighlightStage, "process", select_highlights)
    revision = client.get(video_job_path).json()["revision"]
    assert client.post(video_job_path + "/highlights").ok
    revision = put_titles(client, video_job_path, {0: "During"}, revision).json()["revision"]
    if is_cancelled:
        assert client.post(video_job_path + "/cancel").ok
    release.append(True)
    assert get_titles(client.wait_for_end(video_job_path)) == {0: "During"}
    assert put_titles(client, video_job_path, {0: "After"}, revision).ok


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_clients_lose_no_acknowledged_edit(llm, tmp_path, seed):
    """Two clients act on stale copies, without waiting for reruns, while the service restarts."""
    rng, expected_titles, acknowledged_versions, statuses = random.Random(seed), {}, [], set()
    with ExitStack() as stack:
        client = stack.enter_context(serve_in_process(llm.settings, tmp_path))
        copies = [client.wait_for_success(job_path := client.submit())] * 2
        for step in range(50):
            job = copies[client_index := rng.randrange(2)]
            action = rng.choices(["edit", "rerun", "reload", "restart"], [10, 4, 6, 1])[0]
            if action == "edit":
                start = rng.choice([*get_titles(job), rng.randrange(250)])
                response = put_titles(
                    client, job_path, get_titles(job) | {start: f"Edit {step}"}, job["revision"]
                )
                statuses.add(response.status_code)
                if response.ok:
                    copies[client_index], expected_titles[start] = response.json(), f"Edit {step}"
                    acknowledged_versions.append(get_titles(response.json()))
            elif action == "rerun":  # A client of release 0.1.0 sends no revision.
                fields = {"chapters": rng.randint(1, 12)} | rng.choice([{}, {"revision": job["revision"]}])
                statuses.add(client.post(job_path + "/rerun", json=fields).status_code)
            elif action == "reload":
                copies[client_index] = client.wait_for_success(job_path)
            else:
                stack.close()
                client = stack.enter_context(serve_in_process(llm.settings, tmp_path))
            assert expected_titles.items() <= get_titles(client.get(job_path).json()).items()

        assert expected_titles.items() <= get_titles(client.wait_for_success(job_path)).items()
        revisions = client.get(job_path + "/revisions", params={"limit": 100}).json()["revisions"]
    assert statuses == {200, 202, 409}
    assert [
        get_titles(entry) for entry in revisions[::-1] if entry["kind"] == "edit"
    ] == acknowledged_versions


def test_replaced_transcript_is_checked_and_keeps_edits(client, video_job_path, monkeypatch):
    def put_transcript(name, text):
        return client.put(video_job_path + "/transcript", params={"name": name}, data=text)

    monkeypatch.setattr(TranscribeStage, "_find_mismatch", lambda *_: None)
    job = put_titles(client, video_job_path, {0: "Mine"}).json()
    assert_error_response(put_transcript("talk.exe", "x"), 422, "extensions")
    assert_error_response(put_transcript("talk.json", "{"), 422, "transcript")
    assert client.get(video_job_path).json() == job
    assert put_transcript("talk.srt", "1\n00:00:01,000 --> 00:04:00,000\nNew words.\n").status_code == 202
    assert get_titles(client.wait_for_success(video_job_path))[0] == "Mine"
    assert "New words." in client.get(video_job_path + "/transcript").text
