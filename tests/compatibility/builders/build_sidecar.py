"""Builds a batch destination with release 0.1.0, for a recording that has a sidecar transcript."""

import json
import sys
from pathlib import Path

from release_s3 import run_batch_command

from tests.media import build

output_directory = Path(sys.argv[1])
source = output_directory / "source"
source.mkdir()
build.write(source / "talk.opus", build.speech(0, 23.5), audio_options={"b": "8k"})
(source / "talk.json").write_text(json.dumps({"language": "en", "transcript": build.sentences()[:4]}))
assert run_batch_command(output_directory) == 0
