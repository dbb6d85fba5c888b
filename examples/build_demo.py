"""Builds demo.mp4, with its reference chapters and sentences, from demo-script.yaml.

pip install piper-tts && python -m examples.build_demo
"""

import json
from pathlib import Path

import yaml

from examples.narrate import Slide, load_piper_voice, write_narrated_video

EXAMPLES_DIRECTORY = Path(__file__).parent


def main() -> None:
    slides: list[Slide] = []
    titles = {}
    for chapter in yaml.safe_load((EXAMPLES_DIRECTORY / "demo-script.yaml").read_text()):
        titles[len(slides)] = chapter["title"]
        slides += [Slide(**slide, color=chapter["colour"]) for slide in chapter["slides"]]
    narration = write_narrated_video(slides, EXAMPLES_DIRECTORY / "demo.mp4", load_piper_voice())

    starts = {round(narration.slide_starts[slide_index]): title for slide_index, title in titles.items()}
    lines = [f"{start // 60}:{start % 60:02} {title}\n" for start, title in starts.items()]
    (EXAMPLES_DIRECTORY / "demo-chapters.txt").write_text("".join(lines))
    transcript = {"duration": narration.duration, "language": "en", "transcript": narration.sentences}
    (EXAMPLES_DIRECTORY / "demo-transcript.json").write_text(json.dumps(transcript, indent=1) + "\n")


if __name__ == "__main__":
    main()
