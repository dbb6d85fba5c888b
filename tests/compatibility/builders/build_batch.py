"""Builds a batch source and destination with release 0.1.0 and its default models. Every stage runs."""

import sys
from pathlib import Path

from release_s3 import run_batch_command

from chaptering.media.frames import read_frames
from tests.media import build

output_directory = Path(sys.argv[1])
source = output_directory / "source"
source.mkdir()
frames = [(time - 29, image) for time, image in read_frames(str(build.DEMO), range(29, 59), 96)]
build.write(source / "talk.webm", build.speech(28.4, 58.4), frames, frame_rate=1, audio_options={"b": "12k"})
build.write(source / "silent.mp4", None, frames[:20], frame_rate=1)
(source / "transcript.json").write_bytes(build.DEMO_TRANSCRIPT.read_bytes())
(source / "empty.mp4").touch()
assert run_batch_command(output_directory, "--format", "vtt", "--highlights") == 1  # empty.mp4 fails.
