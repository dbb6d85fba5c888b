"""Records release 0.1.0's stage fingerprints for each preset and for changed settings and options."""

import json
import sys
from pathlib import Path

from chaptering.batch.job import Job

from chaptering import Options, load_settings

OPTION_SETS = {
    "default": {},
    "count": {"chapters": 6, "min_length": 30},
    "speech": {"language": "de", "audio_track": 1, "glossary": ["Ray", "Zürich"]},
    "llm": {"summaries": True, "title_language": "French", "style": "Use questions."},
    "highlights": {"highlights": {}},
    "reel": {"highlights": {"length": 60, "spread": True}},
}
SETTINGS_OVERRIDES = {
    "server": {"writer": {"engine": "openai", "model": "served", "url": "http://127.0.0.1:9/v1"}},
    "whisperx": {"speech": {"engine": "whisperx", "model": "large-v2", "use_subtitles": False}},
    "frames": {"frames": {"strategy": "every", "seconds": 5}, "captioner": {"question": "What is shown?"}},
    "precision": {"runtime": {"precision": "fp32"}, "repair": False},
    "prompt": {"writer": {"prompt": {"inputs": "speech", "end_times": True, "titles": False}}},
}


def build_case(preset, overrides, options):
    job = Job("source", "destination", load_settings(preset).changed(**overrides), Options.parse(options))
    return {"preset": preset, "settings": overrides, "options": options, "fingerprints": job.recipes}


cases = {}
for preset in ("light", "small", "chapter-llama"):
    for name, options in OPTION_SETS.items():
        cases[f"{preset}-{name}"] = build_case(preset, {}, options)
    for name, overrides in SETTINGS_OVERRIDES.items():
        cases[f"{preset}-{name}"] = build_case(preset, overrides, {})
Path(sys.argv[1], "stages.json").write_text(json.dumps(cases, indent=1) + "\n")
