"""Builds a service store with release 0.1.0, and records that release's responses for its jobs."""

import json
import sys
from contextlib import closing
from pathlib import Path

from release_s3 import BUCKET, copy_files, start_s3_server

from tests.media import build
from tests.serving.harness import Llm, eventually, in_process

STORE = f"{BUCKET}/store"
EDITED_CHAPTERS = [{"start": 0, "title": "Pain au levain, édité"}, {"start": 44.5, "title": "Black holes"}]

output_directory = Path(sys.argv[1])
start_s3_server()
media = build.write("talk.webm", build.speech(0, 23.5), audio_options={"b": "8k"})

with closing(Llm()) as llm:
    with in_process(llm.settings, STORE) as client:
        jobs = {"finished": client.submit(media), "edited": client.submit(min_length=20, format="vtt")}
        for job in jobs.values():
            client.done(job)
        client.get(jobs["finished"] + "/embedded").raise_for_status()
        client.put(jobs["edited"] + "/chapters", json={"chapters": EDITED_CHAPTERS}).raise_for_status()
        routes = [job + route for job in jobs.values() for route in ("", "/chapters?format=json")]
        routes += [jobs["finished"] + route for route in ("/transcript?format=json", "/dataset")]
        responses = {route: client.get(route).json() for route in routes}
    # The service stops after the third job is transcribed, while it waits for the writer.
    with llm.held(), in_process(llm.settings, STORE) as client:
        jobs["unfinished"] = client.submit(media, glossary="sourdough")
        eventually(lambda: llm.waiting)

copy_files(STORE, output_directory / "store")
(output_directory / "expected.json").write_text(json.dumps({"jobs": jobs, "responses": responses}, indent=1))
