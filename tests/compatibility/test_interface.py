"""Every name that release 0.1.0's docs show still exists. Names may be added."""

import json
import pkgutil
import re
import runpy
from importlib.util import find_spec

import pytest

import chaptering
from chaptering.formats.transcripts import read_transcript
from chaptering.stages import build_stages
from tests.compatibility import interface
from tests.compatibility.helpers import FIXTURES, read_fixture_json
from tests.conftest import ROOT
from tests.serving.harness import serve_in_process

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray.serve")

COMMAND_APPS = {
    "chaptering": "chaptering.cli:app",
    "highlights": "chaptering.training.highlights.__main__:app",
    "light": "chaptering.training.light.__main__:app",
}
KEY_MODELS = {
    "settings": "chaptering:Settings",
    "options": "chaptering:Options",
    "recipe": "chaptering.training.highlights.recipes:Recipe",
    "serve": "chaptering.serving.app:Arguments",
}
RENAMED_OPERATIONS = {
    "chapter_now": "create_chapters",
    "is_alive": "check_liveness",
    "is_ready": "check_readiness",
}
TRANSCRIPT_PATH = FIXTURES / "batch/source/transcript.json"


def read_release_lines(name):
    lines = (FIXTURES / f"interface/{name}.txt").read_text().splitlines()
    assert lines
    return lines


def apply_upgrade_step(line):
    """Apply the one exception, from CHANGELOG.md: an operation ID loses its path and method."""
    route, separator, operation_id = line.partition(" operation=")
    if not separator:
        return line
    method, path = route.split()
    name = operation_id.removesuffix(re.sub(r"\W", "_", f"{path}_{method.lower()}"))
    return route + separator + RENAMED_OPERATIONS.get(name, name)


def assert_includes_release(name, lines):
    missing_lines = sorted(set(map(apply_upgrade_step, read_release_lines(name))) - set(lines))
    assert not missing_lines, "release 0.1.0 had:\n" + "\n".join(missing_lines)


@pytest.fixture
def writer_config(chat_server, tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text(json.dumps({"extends": "light", "writer": chat_server().writer()}))
    return path


def test_python_names_include_release():
    assert_includes_release("python", interface.describe_python())


@pytest.mark.parametrize("name", COMMAND_APPS)
def test_commands_and_flags_include_release(name):
    app = pkgutil.resolve_name(COMMAND_APPS[name])
    assert_includes_release(f"commands-{name}", interface.describe_commands(name, app))


@pytest.mark.parametrize("name", KEY_MODELS)
def test_settings_keys_and_values_include_release(name):
    schema = pkgutil.resolve_name(KEY_MODELS[name]).model_json_schema()
    assert_includes_release(f"keys-{name}", interface.describe_schema(name, schema))


def test_routes_fields_and_metrics_include_release(writer_config, tmp_path):
    with serve_in_process(chaptering.load_settings(config=str(writer_config)), tmp_path / "store") as client:
        assert_includes_release("service", interface.describe_service(client))
        job_path = client.submit()
        assert [name for name, _ in client.events(job_path)][-1] == "done"
        chapters = [{"start": 0, "title": "Too few for YouTube"}]
        client.put(job_path + "/chapters", json={"chapters": chapters}).raise_for_status()
        assert "Chaptering-Warnings" in client.get(job_path + "/chapters?format=youtube").headers


def test_evaluate_json_keys_include_release(cli):
    dataset = FIXTURES / "interface/dataset.jsonl"
    process = cli("evaluate", dataset, "--predictions", dataset, "--boundaries-only", "--json")
    assert_includes_release("evaluate", interface.describe_json("evaluate", json.loads(process.stdout)))


def test_export_accepts_release_format_names(cli):
    for name in read_release_lines("formats"):
        process = cli("export", FIXTURES / "outputs/result.json", "--format", name)
        assert process.returncode == 0 and process.stdout, (name, process.stderr)


def test_deployment_names_include_release():
    deployment_names = {stage.deployment for stage in build_stages(chaptering.load_settings())}
    assert deployment_names >= {"media", "speech", "chaptering", "captions"}


def test_lexicon_module_exists():
    assert find_spec("chaptering.training.light.lexicon")


@pytest.mark.parametrize("script", ["chapter_corpus.py", "finetune.py"])
def test_job_script_runs(script, monkeypatch):
    monkeypatch.setattr("sys.argv", [script, "--help"])
    with pytest.raises(SystemExit) as system_exit:
        runpy.run_path(str(ROOT / "jobs" / script), run_name="__main__")
    assert not system_exit.value.code


def test_documented_chapter_call(writer_config):
    result = chaptering.chapter(TRANSCRIPT_PATH, model="light", config=writer_config, chapters=3)

    assert len(result.chapters) == 3 and all(chapter.title for chapter in result.chapters)
    assert (result.chapters[0].start, result.chapters[-1].end) == (0, 257.4)
    with pytest.raises(chaptering.InputError):
        chaptering.chapter(FIXTURES / "batch/source/empty.mp4", config=writer_config)
    with pytest.raises(chaptering.UsageError):
        chaptering.chapter(TRANSCRIPT_PATH, chapters=0)


def test_documented_pipeline_loop(writer_config):
    pipeline = chaptering.Pipeline(chaptering.load_settings("light", str(writer_config)))
    paths = [str(TRANSCRIPT_PATH), str(FIXTURES / "batch/source/empty.mp4")]
    finished, failed = pipeline.run(chaptering.Recording(id=path, source=path) for path in paths)

    assert finished.failure is None
    result = json.loads(pipeline.result(finished).to_json())
    assert result.keys() >= read_fixture_json("outputs/result.json").keys()
    assert (failed.failure.stage, failed.failure.transient) == ("load", False) and failed.failure.cause


def test_documented_read_transcript_call():
    transcript = read_transcript(str(TRANSCRIPT_PATH))
    assert (transcript.duration, transcript.language) == (257.4, "en")
    assert transcript.segments[0].text.startswith("Sourdough bread")
