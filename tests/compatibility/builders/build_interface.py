"""Records release 0.1.0's Python names, flags, settings keys, routes, metrics and JSON keys."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

from chaptering import Options, Settings, load_settings
from chaptering.cli import app
from chaptering.formats.chapters import FORMATS
from chaptering.serving.app import Arguments
from chaptering.training.highlights.__main__ import app as highlights_app
from chaptering.training.highlights.recipes import Recipe
from chaptering.training.light.__main__ import app as light_app
from tests.serving.harness import in_process

interface = runpy.run_path(str(Path(__file__).parents[1] / "interface.py"))
output_directory = Path(sys.argv[1])


def write_lines(name, lines):
    (output_directory / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))))


write_lines("python", interface["describe_python"]())
for name, program in {"chaptering": app, "highlights": highlights_app, "light": light_app}.items():
    write_lines(f"commands-{name}", interface["describe_commands"](name, program))
for name, model in {"settings": Settings, "options": Options, "recipe": Recipe, "serve": Arguments}.items():
    write_lines(f"keys-{name}", interface["describe_schema"](name, model.model_json_schema()))
write_lines("formats", FORMATS)
with in_process(load_settings(), "store") as client:
    write_lines("service", interface["describe_service"](client))

# The data set is its own prediction.
dataset = output_directory / "dataset.jsonl"
record = {
    "id": "e1",
    "duration": 600,
    "source": "podcasts",
    "show": "Insects",
    "chapters": [{"start": 0, "title": "Welcome"}, {"start": 245, "title": "Bees"}],
    "transcript": [{"start": 0.4, "end": 2.1, "text": "Hello."}],
    "in_sentences": True,
}
dataset.write_text(json.dumps(record) + "\n")
command = ["evaluate", dataset, "--predictions", dataset, "--boundaries-only", "--json"]
scores = json.loads(subprocess.check_output([sys.executable, "-m", "chaptering", *command]))
for group in ("by_duration", "by_source"):
    scores[group] = dict.fromkeys(scores[group])  # Each group repeats the top-level keys.
write_lines("evaluate", interface["describe_json"]("evaluate", scores))
