"""Builds a result file with release 0.1.0, and records the Matroska chapter UIDs that it embeds."""

import json
import sys
from pathlib import Path

import av
from chaptering.media.embed import embed_chapters

from chaptering import Chapter, Result
from chaptering.formats.chapters import read_chapters
from chaptering.media.probe import probe
from tests.media import build

output_directory = Path(sys.argv[1])
chapters = [Chapter(0.0, 12.5, "L'été à Zürich", "One sentence."), Chapter(12.5, 30.0, "Black holes")]
made_by = {"chaptering": "0.1.0", "preset": "light", "writer": "served"}
result = Result("talk.webm", "videos/talk.webm", 30.0, "en", chapters, made_by, ["a fallback"])
(output_directory / "result.json").write_text(result.to_json() + "\n", encoding="utf-8")
media = build.write(output_directory / "silence.webm", build.silence(30), audio_options={"b": "6k"})
media_info = probe(str(media))
parsed = read_chapters(str(output_directory / "result.json"), media_info.duration, media_info)
embed_chapters(str(media), parsed.chapters, "embedded.webm")
with av.open("embedded.webm") as container:
    uids = [chapter["id"] for chapter in container.chapters()]
(output_directory / "chapter_uids.json").write_text(json.dumps(uids))
