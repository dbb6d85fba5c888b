"""The review page in headless Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from chaptering.core.recording import ChapterMarker, Highlights, Span
from chaptering.datasets.chapter_dataset import read_dataset
from chaptering.formats.chapters import read_chapters
from chaptering.media.probe import probe_media
from chaptering.stages.base import Progress
from chaptering.stages.highlight import HighlightStage
from chaptering.stages.transcribe import TranscribeStage
from chaptering.stages.writers.light import LightWriter
from tests.media import synthetic
from tests.serving.browser import (
    CHAPTERS,
    click_button,
    disconnect,
    download_export,
    drop_file,
    get_saved_chapters,
    open_review,
    put_chapters,
    rename_chapter,
    wait_for_titles,
)
from tests.serving.harness import TIMEOUT_SECONDS, TRANSCRIPT, build_long_transcript, wait_until
from tests.serving.unplayable_media import write_unplayable_media

pytestmark = pytest.mark.system

MARKUP = "<img src=x onerror=alert(1)>"
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[ONLY_LOOPBACK])


@pytest.fixture
def page(browser):
    """Yield a page that fails the test on any script error or Content Security Policy violation."""
    errors = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], has_touch=True) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        context.on("weberror", lambda error: errors.append(error.error))
        context.on(
            "console",
            lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        )
        yield page
    assert errors == []


@pytest.fixture
def job_path(client):
    """Return a job without media that has `CHAPTERS`."""
    client.wait_for_success(job_path := client.submit())
    put_chapters(client, job_path, CHAPTERS)
    return job_path


@pytest.fixture(autouse=True)
def skip_transcript_check(monkeypatch):
    """The check loads the speech model, and has its own tests."""
    monkeypatch.setattr(TranscribeStage, "_find_mismatch", lambda *_: None)


def test_page_uploads_edits_and_exports(page, client, llm, tmp_path):
    page.goto(client.url)
    expect(page.locator("#drop")).to_be_visible()
    with llm.block_requests():
        page.set_input_files("#file", [synthetic.DEMO_TRANSCRIPT, synthetic.DEMO])
        expect(page.locator("#stage")).to_have_text("Writing chapters")
    expect(page.locator("#rows li")).to_have_count(3)
    expect(page.locator("#blocks img").first).to_have_js_property("naturalWidth", 320)

    page.get_by_label("Title of chapter 1").fill("Bread")
    page.get_by_label("Title of chapter 2").fill("Black holes")
    width = page.locator("#timeline").bounding_box()["width"]
    drag_target = {"x": width * 45 / TRANSCRIPT["duration"], "y": 60}
    page.get_by_role("slider").first.drag_to(
        page.locator("#timeline"), target_position=drag_target, force=True
    )
    page.get_by_label("Delete chapter 3").click()
    bees_cue = next(cue for cue in TRANSCRIPT["transcript"] if cue["start"] > 124)
    page.locator("#lines").get_by_text(bees_cue["text"]).click()
    expect(page.locator("#video")).to_have_js_property("currentTime", bees_cue["start"])
    page.get_by_role("button", name="Add", exact=True).click()
    page.keyboard.type("Bees\n")
    black_holes_cue = next(cue for cue in TRANSCRIPT["transcript"] if cue["start"] > 44)
    edits = [(0, "Bread"), (black_holes_cue["start"], "Black holes"), (bees_cue["start"], "Bees")]
    assert get_saved_chapters(page, client) == edits

    page.reload()
    page.get_by_role("button", name="Copy for YouTube").click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "0:00 Bread\n0:44 Black holes\n2:04 Bees\n"
    for label in ("WebVTT", "Media with chapters embedded"):
        chapters = read_chapters(str(download_export(page, label, tmp_path))).chapters
        assert [(chapter.start, chapter.title) for chapter in chapters] == edits

    page.get_by_role("button", name="More", exact=True).click()
    expect(page.locator("#rows li")).to_have_count(4)
    page.reload()
    assert set(edits) < set(get_saved_chapters(page, client))
    click_button(page, "Undo")
    expect(page.locator("#rows li")).to_have_count(3)
    assert get_saved_chapters(page, client) == edits

    page.locator("#brand").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Edited ones as a data set").click()
    download.value.save_as(tmp_path / "edited.jsonl")
    [example] = read_dataset(str(tmp_path / "edited.jsonl"))
    assert [(chapter.start, chapter.title) for chapter in example.chapters] == edits


def test_page_supports_keyboard_at_phone_width(page, client, video_job_path):
    def tab_to(label):
        for _ in range(60):
            page.keyboard.press("Tab")
            if re.match(label, page.evaluate("document.activeElement.ariaLabel ?? ''")):
                return
        pytest.fail(f"no tab stop is named {label}")

    page.set_viewport_size({"width": 320, "height": 640})
    open_review(page, client, video_job_path)
    tab_to("Start of Part 1")
    for key in ("Shift+ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    tab_to("Start of chapter 3")
    page.keyboard.type("3:01")
    page.keyboard.press("Tab")
    page.keyboard.type("Saving\n")
    for key in ("ArrowRight", "c"):
        page.keyboard.press(key)
    page.keyboard.type("Added\n")
    assert [(start, title[:6]) for start, title in get_saved_chapters(page, client)] == [
        (0, "Part 0"),
        (94, "Part 1"),
        (99, "Added"),
        (181, "Saving"),
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_page_renders_markup_in_user_input_as_text(page, client, tmp_path):
    transcript = {"duration": 60, "transcript": [{"start": 0, "end": 5, "text": f"Say {MARKUP} aloud."}]}
    (path := tmp_path / f"{MARKUP}.json").write_text(json.dumps(transcript))
    client.wait_for_success(job_path := client.submit(path))
    chapter = {"start": 0} | dict.fromkeys(("title", "summary", "url", "image"), MARKUP)
    client.put(job_path + "/chapters", json={"chapters": [chapter]})
    open_review(page, client, job_path)
    for selector in ("#name", "#cover-title", "#blocks", ".summary", "#lines h3", "#lines button"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    expect(page.locator("img[src=x], [src*=onerror], [href*=onerror]")).to_have_count(0)

    rename_chapter(page, 1, "Renamed")
    assert get_saved_chapters(page, client) == [(0, "Renamed")]
    assert client.get(job_path).json()["result"]["chapters"] == [chapter | {"end": 60, "title": "Renamed"}]


def test_page_handles_login_invalid_file_cancel_and_delete(page, start_service, llm):
    page.goto(start_service(api_key="right").url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#login-error")).to_have_text("That is not the key.")
    page.get_by_label("API key").fill("right")
    page.keyboard.press("Enter")
    expect(page.locator("#drop")).to_be_visible()
    page.get_by_text("Options").click()
    page.get_by_label("Spoken language").fill("English")
    drop_file(page, "notes.mp4", "plain words")
    expect(page.locator("#error")).to_contain_text("such as en for English")
    page.get_by_label("Spoken language").fill("")
    drop_file(page, "notes.mp4", "plain words")
    expect(page.locator("#error")).to_have_text("notes.mp4: not an audio or video file")

    with llm.block_requests() as semaphore:
        drop_file(page, "long.json", json.dumps(build_long_transcript(hours=3)))
        semaphore.release()
        expect(page.locator("#partial-chapters li")).to_have_count(3)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#stage")).to_have_text("Cancelled.")
    page.context.new_page().goto(page.url.partition("#")[0])
    page.evaluate("localStorage.clear()")  # The list comes from the service.
    page.context.pages[1].reload()
    expect(page.context.pages[1].locator("#recordings li")).to_contain_text(["cancelled"])
    page.get_by_role("button", name="Try again").click()
    page.get_by_role("button", name="Export").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this recording").click()
    expect(page.locator("#drop")).to_be_visible()
    page.go_back()
    expect(page.locator("#error")).to_have_text("That recording was deleted.")


def test_two_tabs_follow_merge_and_resolve_conflicts(page, client, job_path):
    other = page.context.new_page()
    for tab in (page, other):
        open_review(tab, client, job_path)
    rename_chapter(other, 1, "Followed")
    wait_for_titles(page, ["Followed", "Two", "Three", "Four"])

    for choice, expected in [("Keep mine", "Mine"), ("Keep theirs", "Theirs")]:
        with disconnect(page):
            rename_chapter(page, 2, f"Mine {choice}")
            rename_chapter(page, 3, f"Only mine {choice}")
            rename_chapter(other, 2, f"Theirs {choice}")
            rename_chapter(other, 4, f"Only theirs {choice}")
            get_saved_chapters(other, client)
        expect(page.locator("#conflict span")).to_have_text([f"1:00 Mine {choice}", f"1:00 Theirs {choice}"])
        click_button(page, choice)
        titles = ["Followed", f"{expected} {choice}", f"Only mine {choice}", f"Only theirs {choice}"]
        assert [title for _, title in get_saved_chapters(page, client)] == titles
        wait_for_titles(other, titles)

    # A move and a rename of one chapter merge, and the copy matches the screen.
    page.get_by_label("Title of chapter 2").fill("Merged")
    put_chapters(client, job_path, zip([0, 70, 120, 180], titles, strict=True))
    page.bring_to_front()
    click_button(page, "Copy for YouTube")
    expect(page.locator("#toast")).to_contain_text("Copied")
    assert "1:10 Merged\n" in page.evaluate("navigator.clipboard.readText()")
    expect(page.get_by_label("Start of chapter 2")).to_have_value("1:10")


def test_page_keeps_edits_through_outage_and_reload(page, client, video_job_path):
    put_chapters(client, video_job_path, CHAPTERS)
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size({"width": 375, "height": 640})
    open_review(page, client, video_job_path)
    expect(page.locator("#video")).not_to_have_js_property("videoWidth", 0)
    with disconnect(page):
        page.get_by_label("Delete chapter 4").click()
        page.evaluate("document.getElementById('video').load()")
        expect(page.locator("#offline-edits")).to_be_in_viewport()
        expect(page.locator("#cover-note")).to_have_text("Waiting for the service…")
        expect(page.locator("#rows img.failed")).not_to_have_count(0)
        click_button(page, "Copy for YouTube")
        expect(page.locator("#error")).to_contain_text("cannot be reached")
    assert get_saved_chapters(page, client) == CHAPTERS[:3]
    expect(page.locator("#offline:visible, #error:visible, #rows img.failed")).to_have_count(0)
    expect(page.locator("#video")).to_have_js_property("videoWidth", probe_media(str(synthetic.DEMO)).width)

    with disconnect(page, "**/chapters"):
        rename_chapter(page, 1, "Unsaved")
        expect(page.locator("#saved")).to_have_text("Not saved")
        page.reload()
        wait_for_titles(page, ["Unsaved", "Two", "Three"])
    assert get_saved_chapters(page, client)[0] == (0, "Unsaved")


def test_page_accepts_edits_during_highlights(page, client, video_job_path, monkeypatch):
    def select_highlights(stage, recording, on_progress):
        wait_until(lambda: client.get(video_job_path).json()["edited"])
        recording.highlights = Highlights([Span(10, 11, 1)], [], [], [], [], [])

    monkeypatch.setattr(HighlightStage, "process", select_highlights)
    open_review(page, client, video_job_path)
    client.post(video_job_path + "/highlights").raise_for_status()
    rename_chapter(page, 1, "Kept")
    with page.expect_download() as download:
        click_button(page, "Highlight reel")
    assert download.value.suggested_filename == "demo.highlights.mp4"
    assert get_saved_chapters(page, client)[0] == (0, "Kept")


def test_page_ignores_unintended_edits(page, client, job_path):
    open_review(page, client, job_path)
    title = page.get_by_label("Title of chapter 1")
    for keys in (["End", *["Backspace"] * 3, "Enter"], ["x", "Escape"]):
        for key in keys:
            title.press(key)
        expect(title).to_have_value("One")

    box, session = page.get_by_role("slider").first.bounding_box(), page.context.new_cdp_session(page)
    for kind, offset in [("touchStart", 10), ("touchMove", 40), ("touchMove", 90), ("touchEnd", None)]:
        points = [{"x": box["x"] + offset, "y": box["y"] + 20}] if offset else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.get_by_label("Delete chapter 2").dblclick()
    page.get_by_label("Start of chapter 2").fill("2.30")
    page.keyboard.press("Enter")
    assert get_saved_chapters(page, client) == [(0, "One"), (150, "Three"), (180, "Four")]
    assert len(client.get(job_path + "/revisions").json()["revisions"]) == 4

    page.locator("#lines button").nth(5).click()
    click_button(page, "Add")
    for shortcut, count in [("Control+z", 3), ("Control+Shift+z", 4)]:
        page.keyboard.press(shortcut)
        expect(page.locator("#rows li")).to_have_count(count)
    click_button(page, "Earlier versions")
    page.locator("#choices button").nth(-2).click()
    wait_for_titles(page, [title for _, title in CHAPTERS])


def test_page_offers_suggestions_and_search(page, client, job_path, monkeypatch):
    monkeypatch.setattr(LightWriter, "suggest_titles", lambda *_: ["Two", "Another"])
    monkeypatch.setattr(
        LightWriter, "generate_markers", lambda *_: [ChapterMarker(61, ""), ChapterMarker(90, "")]
    )
    open_review(page, client, job_path)
    page.get_by_label("Other titles for chapter 2").click()
    expect(page.locator("#choices strong")).to_have_text(["Another"])
    click_button(page, "Another")
    click_button(page, "Suggested starts")
    expect(page.locator("#choices strong")).to_have_text(["1:30"])
    page.locator("#choices button").click()
    page.keyboard.type("Added\n")
    assert get_saved_chapters(page, client)[1:3] == [(60, "Another"), (90, "Added")]

    matches = [cue for cue in TRANSCRIPT["transcript"] if "queen" in cue["text"].lower()]
    page.get_by_label("Search the transcript").fill("QUEEN")
    expect(page.locator("#lines button:not([hidden]) span")).to_have_text([cue["text"] for cue in matches])
    page.keyboard.press("Enter")
    expect(page.locator("#lines .current")).to_contain_text(matches[0]["text"])


def test_page_plays_preview_and_accepts_late_subtitles_on_s3(
    page, start_service, bucket, tmp_path, monkeypatch
):
    def transcribe(stage, recording, on_progress):
        if not recording.transcript:
            wait_until(
                lambda: on_progress(Progress(recording.id, "transcribe", 0.5))
            )  # Until it is cancelled.
        recording.transcript_origin = "supplied"

    monkeypatch.setattr(TranscribeStage, "process", transcribe)
    page.goto((client := start_service(bucket + "/store")).url)
    expect(page.locator("#drop")).to_be_visible()
    page.set_input_files("#file", write_unplayable_media(tmp_path, "mpeg4.avi"))
    expect(page.locator("#stage")).to_have_text("Transcribing")
    drop_file(page, "late.srt", "1\n00:00:00,100 --> 00:00:01,900\nDropped later.\n")
    expect(page.locator("#lines")).to_contain_text("Dropped later.")
    expect(page.locator("#video")).to_have_js_property("videoWidth", 640)
    expect(page.locator("#embedded")).to_have_js_property("hidden", True)
    rename_chapter(page, 1, "On S3")
    assert get_saved_chapters(page, client) == [(0, "On S3")]


def test_page_submits_several_recordings_and_exports_later_edits(page, client, tmp_path):
    page.goto(client.url)
    expect(page.locator("#drop")).to_be_visible()
    content = synthetic.DEMO_TRANSCRIPT.read_bytes()
    page.set_input_files(
        "#file", [{"name": name, "mimeType": "", "buffer": content} for name in ("a.json", "b.json")]
    )
    expect(page.locator("#recordings strong")).to_have_text(["b.json", "a.json"])
    expect(page.locator("#recordings span")).to_have_text(["4:17 · 3 chapters"] * 2)
    put_chapters(
        client, "/v1/jobs/" + page.locator("#recordings a").first.get_attribute("href")[1:], CHAPTERS
    )
    with page.expect_download() as download:
        click_button(page, "Edited ones as a data set")
    download.value.save_as(path := tmp_path / "edited.jsonl")
    assert [len(example.chapters) for example in read_dataset(str(path))] == [4]


def test_page_recovers_from_lost_response_without_conflict(page, client, job_path):
    def drop_response(route):
        route.fetch()
        put_chapters(client, job_path, [(0, "First"), (60, "Theirs"), *CHAPTERS[2:]])
        route.abort()

    open_review(page, client, job_path)
    with disconnect(page):
        for title in ("First", "Second"):
            rename_chapter(page, 1, title)
        page.route("**/chapters", drop_response, times=1)
        wait_until(lambda: page.locator("#saved").is_visible() and "Theirs" in client.get(job_path).text)
    assert get_saved_chapters(page, client)[:2] == [(0, "Second"), (60, "Theirs")]
