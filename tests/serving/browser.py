"""Helpers for tests that drive the review page."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.serving.harness import wait_until

CHAPTERS = [(0, "One"), (60, "Two"), (120, "Three"), (180, "Four")]


def put_chapters(client, job_path, chapters):
    body = {"chapters": [{"start": start, "title": title} for start, title in chapters]}
    client.put(job_path + "/chapters", json=body).raise_for_status()


def open_review(page, client, job_path):
    page.goto(f"{client.url}/#{job_path[-40:]}")
    expect(page.locator("#rows li").first).to_be_visible()


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def rename_chapter(page, number, title):
    field = page.get_by_label(f"Title of chapter {number}", exact=True)
    field.click()  # Unlike `fill`, this waits until the list is unlocked.
    field.fill(title)
    field.press("Enter")


def get_visible_titles(page):
    return page.locator("#rows .title").evaluate_all("fields => fields.map(field => field.value)")


def wait_for_titles(page, titles):
    wait_until(lambda: get_visible_titles(page) == titles)


def get_saved_chapters(page, client):
    """Wait until the page has saved, and return the stored starts and titles."""
    expect(page.locator("#saved")).to_have_text("Saved")
    job = client.get("/v1/jobs/" + page.url[-40:]).json()
    return [(chapter["start"], chapter["title"]) for chapter in job["result"]["chapters"]]


def download_export(page, label, directory):
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def drop_file(page, name, text):
    files = page.evaluate_handle(
        "([name, text]) => { d = new DataTransfer(); d.items.add(new File([text], name)); return d }",
        [name, text],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})


@contextmanager
def disconnect(page, pattern="**/v1/**"):
    """Fail the requests of `page` that match `pattern`, as a stopped service does."""
    page.route(pattern, lambda route: route.abort())
    yield
    page.unroute(pattern)
