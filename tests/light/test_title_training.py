"""Training of the salience model and the title models."""

from safetensors.torch import load_file, save_file

from chaptering.core.settings import RuntimeSettings
from chaptering.datasets.example import Example
from chaptering.models.light import WEIGHTS_DIRECTORY
from chaptering.models.light.adapters import resolve_weights
from chaptering.models.light.chapter_context import build_chapter_contexts
from chaptering.models.light.salience import Salience
from chaptering.models.light.tokenization import stem_word
from chaptering.training.light import title_adaptation
from chaptering.training.light.salience import train_salience
from chaptering.training.light.title_examples import build_title_examples
from tests.light.speech import ENGLISH, spoken

SALIENCE_PATH = WEIGHTS_DIRECTORY / "salience.safetensors"
TITLES = (
    "Topic #1: Why A Volcano Erupts Lava",
    "Playing Chess With Magnus Carlsen",
    "How To Repay A Mortgage (Part 1)",
)


def build_example(recording_id):
    recording, starts = spoken(ENGLISH)
    return Example(
        id=recording_id,
        show="show",
        duration=recording.duration,
        transcript=[{"start": cue.start, "end": cue.end, "text": cue.text} for cue in recording.transcript],
        chapters=[{"start": start, "title": title} for start, title in zip(starts, TITLES, strict=True)],
    )


def test_build_title_examples_drops_ungrounded_titles():
    pairs = build_title_examples([build_example("a")], Salience.load(SALIENCE_PATH), pairs_per_show=10)
    assert [title for _, title in pairs] == ["why a volcano erupts lava", "how to repay a mortgage"]


def test_train_salience_learns_title_words():
    examples = [build_example(str(index)) for index in range(30)]
    sentences, starts = examples[0].recording.transcript, spoken(ENGLISH)[1]
    probabilities = build_chapter_contexts(sentences, starts, train_salience(examples))[1].probabilities
    assert max(probabilities, key=probabilities.get) in (stem_word("chess"), stem_word("playing"))


def test_salience_loads_weights_of_release_0_1_0(tmp_path):
    expected = load_file(SALIENCE_PATH)
    old_weights = {
        key.replace("embedding_projection", "meaning").replace("class_embedding", "kinds"): tensor
        for key, tensor in expected.items()
    }
    assert "meaning.weight" in old_weights.keys() - expected.keys()
    save_file(old_weights, tmp_path / "old.safetensors", metadata={"version": "2"})
    actual = Salience.load(tmp_path / "old.safetensors").state_dict()
    assert all(actual[key].equal(tensor) for key, tensor in expected.items())


def test_adapt_titles_removes_earlier_adapter_when_titles_are_too_few(tmp_path):
    (tmp_path / "titles").mkdir()
    (stale_path := tmp_path / "titles/adapter_model.safetensors").touch()
    report = title_adaptation.adapt_titles(
        [build_example("a"), build_example("b")], str(tmp_path), RuntimeSettings(), seed=0
    )
    assert report.endswith("keeping the shipped model")
    assert not stale_path.exists()
    (tmp_path / "boundaries.safetensors").touch()
    assert resolve_weights("titles", str(tmp_path)) == WEIGHTS_DIRECTORY / "titles"


def test_adapt_titles_stores_adapter_that_lowers_held_back_loss(tmp_path, monkeypatch):
    monkeypatch.setattr(title_adaptation, "_MIN_TRAINING_TITLES", 2)
    report = title_adaptation.adapt_titles(
        [build_example("a"), build_example("b")], str(tmp_path), RuntimeSettings(), seed=0
    )
    assert report.endswith("using the adapted model"), report
    shipped, adapted = (
        load_file(directory / "titles/adapter_model.safetensors")
        for directory in (WEIGHTS_DIRECTORY, tmp_path)
    )
    assert 0 < max((shipped[name] - adapted[name]).abs().max() for name in shipped) < 1e-3
    assert resolve_weights("titles", str(tmp_path)) == tmp_path / "titles"
