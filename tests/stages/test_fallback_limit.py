"""A result that is mostly fallback is a failure. Lesser fallbacks are listed in the result."""

import pytest

from chaptering import ErrorCode, Options, Pipeline, Recording, load_settings
from chaptering.core.recording import Segment
from tests.chat_server import respond_with_thirds

DURATION_SECONDS = 1200
STARTS = (0, 300, 600, 900)
TITLES = ("Bread", "Stars", "Tires", "Bees")


@pytest.fixture
def write_chapters(chat_server):
    def write(script, speech_seconds=DURATION_SECONDS, window_tokens=15_000, **options):
        transcript = [Segment(start, None, f"Sentence {start:04}.") for start in range(0, speech_seconds, 10)]
        recording = Recording("a", "a", Options(**options), duration=DURATION_SECONDS, transcript=transcript)
        settings = load_settings().with_overrides(
            writer=chat_server(script).writer(window_tokens=window_tokens)
        )
        [recording] = Pipeline(settings).run([recording])
        return recording

    return write


def assert_model_failure(recording, expected_cause):
    assert recording.chapters is None
    failure = recording.failure
    assert (failure.stage, failure.code, failure.transient) == ("write", ErrorCode.MODEL_ERROR, False)
    assert expected_cause in failure.cause


def respond_once(response):
    responses = iter([response])
    return lambda prompt: next(responses, "")


def test_most_windows_without_a_response_fail(write_chapters):
    recording = write_chapters(respond_once("0:00 - Bread\n2:00 - Stars"), window_tokens=200)
    assert_model_failure(recording, "of 1200 seconds")


def test_one_window_without_a_response_is_a_fallback(write_chapters):
    recording = write_chapters(
        lambda prompt: "" if "0000." in prompt else respond_with_thirds(prompt), window_tokens=200
    )
    [fallback] = recording.fallbacks
    assert "uniform split was used" in fallback
    assert recording.chapters[0].title.startswith("Sentence 0000.")


@pytest.mark.parametrize(
    ("options", "minority_response", "half_response", "expected_cause"),
    [
        ({"starts": STARTS}, "0:00 - A", "0:00 - A\n5:00 - B", "3 of 4 titles"),
        ({"titles": TITLES}, "0:00 - Bread\n5:00 - Stars", "5:00 - Stars\n9:00 - Bees", "2 of 3 start times"),
        (
            {"summaries": True},
            "0:00 - A\nSummary: One.\n5:00 - B\n9:00 - C\n12:00 - D",
            "0:00 - A\nSummary: One.\n5:00 - B\nSummary: Two.\n9:00 - C\n12:00 - D",
            "3 of 4 summaries",
        ),
    ],
)
def test_more_than_half_missing_fails(
    write_chapters, options, minority_response, half_response, expected_cause
):
    assert_model_failure(write_chapters(respond_once(minority_response), **options), expected_cause)
    recording = write_chapters(respond_once(half_response), **options)
    assert len(recording.chapters) == 4 and recording.fallbacks


def test_chapters_without_content_do_not_count_against_the_model(write_chapters):
    recording = write_chapters(respond_once("0:00 - A"), speech_seconds=300, starts=STARTS)
    assert (len(recording.chapters), len(recording.fallbacks)) == (4, 3)
