"""Adapting the light models to a back catalog."""

import json
from itertools import permutations

import pytest

from chaptering import SetupError, load_settings
from chaptering.datasets.example import Example
from chaptering.models.light.adapters import BOUNDARIES_FILE
from chaptering.models.light.boundaries import find_starts
from chaptering.models.light.granularity import Granularity
from chaptering.stages.writers.light import LightWriter
from chaptering.training.light.adaptation import adapt_weights
from tests.light.speech import ENGLISH, spoken

SETTINGS = load_settings("light")


def build_episodes(get_starts):
    """Return an episode for each order of the topics, with the chapter starts that `get_starts` gives."""
    episodes = []
    for index, topics in enumerate(permutations(ENGLISH)):
        recording, _ = spoken(topics)
        cues = [{"start": cue.start, "end": cue.end, "text": cue.text} for cue in recording.transcript]
        chapters = [{"start": start, "title": ""} for start in get_starts(recording)]
        episodes.append(
            Example(id=str(index), duration=recording.duration, transcript=cues, chapters=chapters)
        )
    return episodes


def get_half_topic_starts(recording):
    return [sentence.start for sentence in recording.transcript[::4]]


def get_fingerprint(adapter):
    settings = SETTINGS.with_overrides(writer={"adapter": adapter})
    return LightWriter(settings.writer, settings).get_fingerprint_inputs()


def test_granularity_fit_recovers_show_density():
    durations = [600, 1200, 2400, 4800, 9600] * 4
    granularity = Granularity.fit(durations, [duration // 300 for duration in durations])
    assert granularity.estimate_count(3600) == pytest.approx(12, rel=0.05)
    assert Granularity.fit([900] * 5, [4] * 5).estimate_count(900) == pytest.approx(4)


def test_adapt_weights_learns_style_and_keeps_shipped_model_without_gain(tmp_path):
    *episodes, new_episode = build_episodes(get_half_topic_starts)
    report = adapt_weights(episodes, str(tmp_path), SETTINGS, seed=0)
    assert "using the adapted model" in report[0]
    expected = [chapter.start for chapter in new_episode.chapters]
    assert find_starts(new_episode.recording, SETTINGS.runtime, str(tmp_path)) == pytest.approx(
        expected, abs=0.01
    )
    assert get_fingerprint(str(tmp_path)) != get_fingerprint(None)

    episodes = build_episodes(lambda recording: find_starts(recording, SETTINGS.runtime))
    assert "keeping the shipped model" in adapt_weights(episodes, str(tmp_path), SETTINGS, seed=0)[0]
    assert not (tmp_path / BOUNDARIES_FILE).exists()


@pytest.mark.parametrize(("content", "cause"), [(None, "holds no weights"), (b"text", "not the weights")])
def test_find_starts_rejects_invalid_adapter(tmp_path, content, cause):
    if content:
        (tmp_path / BOUNDARIES_FILE).write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        find_starts(spoken(ENGLISH)[0], SETTINGS.runtime, str(tmp_path))


@pytest.mark.system
def test_train_command_writes_settings_that_evaluate_uses(cli, tmp_path):
    dataset = tmp_path / "episodes.jsonl"
    dataset.write_text(
        "\n".join(episode.model_dump_json() for episode in build_episodes(get_half_topic_starts))
    )
    process = cli("train", dataset, "--model", "light", "--output", tmp_path / "style")
    assert process.returncode == 0 and "using the adapted model" in process.stderr
    (tmp_path / "style").rename(tmp_path / "moved")
    config = tmp_path / "moved/settings.yaml"
    assert (
        json.loads(cli("evaluate", dataset, "--config", config, "--boundaries-only", "--json").stdout)["f1"]
        > 90
    )
