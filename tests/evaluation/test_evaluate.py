"""Tests the evaluate command and its report."""

import json
import re
from html import escape

import pytest

from chaptering.core.errors import ModelError, TransientError
from chaptering.engines.llm.base import GenerationResult
from chaptering.stages.writers import llm, prompter
from tests.datasets.records import build_record, write_json_files, write_json_lines
from tests.evaluation.cases import requires_java

RECORDS = [
    build_record("short", 100, (0, 10, 60), source="talks"),
    build_record("medium", 900, (0, 100, 700), source="talks"),
    build_record("long", 3600, (0, 1000, 1200, 3000), source="news"),
    build_record("unsourced", 1800, (0, 300)),
]


@pytest.fixture
def dataset(tmp_path):
    return write_json_lines(tmp_path / "data/set.jsonl", RECORDS)


@pytest.fixture
def run_evaluate(cli, dataset):
    def run_command(*options, status=0):
        process = cli("evaluate", dataset, "--json", *options)
        assert process.returncode == status, process.stderr
        return json.loads(process.stdout)

    return run_command


@pytest.fixture
def install_fake_llm(monkeypatch):
    """Return a function that installs a fake model, and returns the options that select it."""

    def install_model(complete_prompt):
        class FakeModel:
            max_context_tokens, is_adapter = None, False

            def count_tokens(self, texts):
                return [1] * len(texts)

            def generate(self, request):
                return GenerationResult(complete_prompt(request.message), False)

        for module in (llm, prompter):
            monkeypatch.setattr(module, "load_language_model", lambda *_: FakeModel())
        return "--llm", "scripted"

    return install_model


def test_evaluate_counts_missing_prediction_and_scores_zero(run_evaluate, tmp_path):
    predictions = write_json_lines(
        tmp_path / "p.jsonl", [RECORDS[0] | {"fallbacks": ["a", "b"]}, *RECORDS[2:]]
    )
    summary = run_evaluate("--predictions", predictions, "--boundaries-only")
    assert (summary["f1"], summary["tiou"]) == pytest.approx((75, 75))
    assert (summary["missing"], summary["fallbacks"], summary["recordings_with_fallbacks"]) == (1, 2, 1)
    assert (summary["soda"], summary["cider"], summary["count_error"]) == (None, None, 0.75)
    assert summary["median_count_error"] == 0
    assert summary["intervals"]["f1"] == [25, 100]
    assert summary["gain"]["f1"] == pytest.approx(75 - summary["baseline"]["f1"])
    by_duration = {name: group["f1"] for name, group in summary["by_duration"].items()}
    assert by_duration == {"under 15 min": 100, "15-30 min": 0, "30-60 min": 100, "over 60 min": 100}
    by_source = {name: group["f1"] for name, group in summary["by_source"].items()}
    assert by_source == {"news": 100, "talks": 50, "unknown": 100}


def test_evaluate_reads_predictions_from_s3_batch_destination(run_evaluate, bucket):
    write_json_files(
        bucket,
        {f"chapters/{fields['id']}.mp4.json": fields | {"id": f"{fields['id']}.mp4"} for fields in RECORDS},
    )
    assert run_evaluate("--predictions", bucket, "--boundaries-only")["f1"] == 100


def test_evaluate_reports_invalid_prediction_and_scores_zero(cli, dataset, tmp_path):
    predictions = write_json_lines(tmp_path / "p.jsonl", [*RECORDS[:3], {"id": "unsourced", "chapters": 3}])
    process = cli("evaluate", dataset, "--predictions", predictions, "--boundaries-only")
    assert process.returncode == 1 and f"{predictions}:4: chapters" in process.stderr
    assert re.search(r"^F1 +75\.0 \[25\.0, 100\.0\] +\d", process.stdout, re.MULTILINE)


def test_evaluate_fails_on_unusable_completions_unless_raw(run_evaluate, install_fake_llm):
    llm_options = install_fake_llm(lambda message: "I would rather not.")
    repaired = run_evaluate(*llm_options, "--boundaries-only", status=1)
    raw = run_evaluate(*llm_options, "--boundaries-only", "--raw")
    assert (repaired["recordings"], repaired["missing"], repaired["errors"], repaired["f1"]) == (4, 4, 4, 0)
    assert (raw["missing"], raw["fallbacks"], raw["f1"]) == (4, 0, 0)


def test_evaluate_saves_unrepaired_predictions_when_raw(run_evaluate, install_fake_llm, tmp_path):
    llm_options, saved_path = (
        install_fake_llm(lambda message: "00:00:12 - Same\n00:00:13 - Same"),
        tmp_path / "p.jsonl",
    )
    summary = run_evaluate(*llm_options, "--boundaries-only", "--raw", "--save", saved_path)
    first = json.loads(saved_path.read_text().splitlines()[0])
    assert [(chapter["start"], chapter["title"]) for chapter in first["chapters"]] == [
        (12, "Same"),
        (13, "Same"),
    ]
    assert run_evaluate("--predictions", saved_path, "--boundaries-only") == summary


def test_evaluate_continues_on_model_error_and_aborts_on_transient_error(
    cli, dataset, run_evaluate, install_fake_llm
):
    def install_failing_llm(error):
        def complete_prompt(message):
            if " in long " in message:
                raise error("no answer")
            return "00:00:00 - One\n00:00:50 - Two"

        return *install_fake_llm(complete_prompt), "--boundaries-only"

    summary = run_evaluate(*install_failing_llm(ModelError), status=1)
    assert (summary["missing"], summary["errors"]) == (1, 1)
    process = cli("evaluate", dataset, *install_failing_llm(TransientError))
    assert (process.returncode, process.stdout) == (1, "")


@requires_java
@pytest.mark.system
def test_evaluate_scores_titles_with_true_starts(run_evaluate, install_fake_llm):
    def complete_prompt(message):
        lines = dict(re.findall(r"(\d\d:\d\d:\d\d): (.*) is what", message))
        requested_times = re.search("exactly these times: (.*)[.]", message)[1].split(", ")
        return "\n".join(f"{time} - {lines[time]}" for time in requested_times)

    summary = run_evaluate(*install_fake_llm(complete_prompt), "--true-starts")
    for metric in ("f1", "tiou", "soda", "meteor", "rouge_l", "bleu_1", "unique_titles"):
        assert summary[metric] == pytest.approx(100), metric
    assert summary["cider"] > 400 and summary["by_source"]["news"]["intervals"]["cider"]


def test_evaluate_scores_only_boundaries_without_java(cli, dataset, monkeypatch):
    monkeypatch.setenv("PATH", "")
    process = cli("evaluate", dataset, "--predictions", dataset, "--json")
    assert json.loads(process.stdout)["f1"] == 100 and "install default-jre-headless" in process.stderr
    process = cli("evaluate", dataset, "--true-starts")
    assert process.returncode == 1 and "install default-jre-headless" in process.stderr


def test_report_sorts_by_ascending_score_and_escapes_titles(run_evaluate, tmp_path):
    title = '<script>alert("x")</script>'
    changed_record = RECORDS[0] | {"chapters": [{"start": 0, "title": title}, {"start": 60, "title": "End"}]}
    predictions = write_json_lines(tmp_path / "p.jsonl", [changed_record, *RECORDS[2:]])
    run_evaluate("--predictions", predictions, "--boundaries-only", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r"<h3>(\w+)", page)[:2] == ["medium", "short"]
    assert "<script" not in page and escape(title).replace("&quot;", "&#34;") in page
    assert 'style="left:60.00%;width:40.00%" title="00:01:00 End"' in page
    assert re.findall(r"<title>([-+]\d+: \d+)", page)[:3] == ["-3: 1", "-1: 1", "+0: 2"]


@pytest.mark.parametrize(
    "options",
    [
        ["--predictions", "p.jsonl", "--raw"],
        ["--true-starts", "--boundaries-only"],
        ["--report", "set.jsonl"],
        ["--save", "set.jsonl"],
    ],
)
def test_evaluate_rejects_invalid_options(cli, dataset, options, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path / "data")
    assert cli("evaluate", dataset, *options).returncode == 2


def test_uniform_baseline_matches_known_scores_on_validation_set(cli, shared_data_directory, tmp_path):
    empty_predictions = write_json_lines(tmp_path / "p.jsonl", [])
    process = cli(
        "evaluate",
        shared_data_directory / "chapters/validation",
        "--predictions",
        empty_predictions,
        "--boundaries-only",
        "--json",
    )
    baseline = json.loads(process.stdout)["baseline"]
    assert (round(baseline["f1"], 1), round(baseline["tiou"], 1)) == (18.6, 54.9)
    assert baseline["median_count_error"] == 3


def test_evaluate_prints_scores_when_saving_fails(run_evaluate, install_fake_llm, tmp_path):

    def block_directory(_prompt):
        (tmp_path / "file").touch()
        return "00:00:00 - One\n00:00:50 - Two"

    llm_options = install_fake_llm(block_directory)
    assert (
        run_evaluate(*llm_options, "--boundaries-only", "--save", tmp_path / "file/p.jsonl", status=1)[
            "missing"
        ]
        == 0
    )
