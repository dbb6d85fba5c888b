"""CPU time of URL reads, manifests, the table, feeds and captions: `python -m benchmarks.publishing`.

No model runs. Stored results are generated, and the server's CPU time is included.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

from chaptering import storage
from chaptering.batch.chapter_text import TextRecord
from chaptering.batch.config import BatchConfig
from chaptering.batch.exports import write_embedded_copy
from chaptering.batch.feed import FEED_EXPORTS, build_episode_inputs, write_feed
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.parquet_export import write_table
from chaptering.batch.plan import build_plan
from chaptering.core.recording import Chapter, Recording, Segment
from chaptering.core.result import Result
from chaptering.datasets.feed import read_feed
from chaptering.datasets.manifest import read_manifest
from chaptering.formats.captions import format_vtt
from chaptering.media.read_chapters import read_embedded_chapters
from chaptering.presets import load_settings
from tests.file_server import FileServer

_WORDS = "the library moved its catalog, and nobody expected that readers would follow it across town".split()  # noqa: SIM905
_MP3_FRAME = b"\xff\xfb\x90\x00" + bytes(413)  # 26 ms of silence at 128 kbit/s.


def measure(label: str, operation: Callable[[], object]) -> None:
    start_time = time.process_time()
    operation()
    print(f"{label}: {time.process_time() - start_time:.2f} CPU s", flush=True)


def generate_sentences(minutes: int) -> list[Segment]:
    rng = random.Random(0)
    return [
        Segment(8 * i, 8 * i + 8, " ".join(rng.choices(_WORDS, k=20)) + ".") for i in range(minutes * 60 // 8)
    ]


def build_uniform_chapters(minutes: int) -> list[Chapter]:
    return [Chapter(6 * minutes * i, 6 * minutes * (i + 1), f"Part {i}") for i in range(10)]


def measure_recording(minutes: int, directory: Path) -> None:
    sentences = generate_sentences(minutes)
    measure(f"captions, {minutes} min", lambda: format_vtt(sentences))
    audio = _MP3_FRAME * int(minutes * 60 * 44100 / 1152)

    def read_url(url: str) -> None:
        with storage.open_read(url) as file:
            while file.read(32768):
                pass

    for supports_ranges in (True, False):
        with FileServer({"/a.mp3": audio}, supports_ranges) as server:
            label = f"URL, {len(audio) / 1e6:.0f} MB, {supports_ranges=}"
            measure(label, lambda server=server: read_url(server.url + "/a.mp3"))
            print(f"  {len(server.requests)} requests")
    (path := directory / "a.mp3").write_bytes(audio)
    recording = Recording("a", str(path), media=str(path), chapters=build_uniform_chapters(minutes))
    measure(f"--embed, {minutes} min", lambda: write_embedded_copy(recording, directory))
    measure(f"--keep-existing, {minutes} min", lambda: read_embedded_chapters(str(directory / "copy.mp3")))


def measure_catalog(episode_count: int, directory: Path) -> None:
    rows = "".join(f"{index}.mp3,en,8,Episode {index},Show\n" for index in range(episode_count * 10))
    (directory / "m.csv").write_text("source,language,chapters,context,show\n" + rows)
    measure(f"manifest, {episode_count * 10} rows", lambda: read_manifest(str(directory / "m.csv")))

    items = (
        f"<item><guid>{index}</guid><description>{' '.join(_WORDS * 20)}</description>"
        f'<enclosure url="https://cdn.test/{index}.mp3"/></item>'
        for index in range(episode_count)
    )
    (path := directory / "show.xml").write_text(f"<rss><channel>{''.join(items)}</channel></rss>")
    job = BatchConfig(str(path), str(directory / "out"), load_settings(), formats=FEED_EXPORTS)
    layout = OutputLayout(job.output_location)
    text = TextRecord.from_recording(Recording("", "", transcript=generate_sentences(60))).model_dump_json()
    for episode in read_feed(str(path)).episodes:
        result = Result(episode.id, episode.enclosure_link, 3600, "en", build_uniform_chapters(60))
        files = {layout.locate_export(episode.id, kind): "" for kind in FEED_EXPORTS}
        files |= {
            layout.locate_result(episode.id): json.dumps(result.to_dict()),
            layout.locate_text(episode.id): text,
        }
        for location, content in files.items():
            Path(location).parent.mkdir(parents=True, exist_ok=True)
            Path(location).write_text(content)

    def update_feed() -> None:
        feed = read_feed(str(path))
        job.inputs = build_episode_inputs(feed, print)
        build_plan(job)
        assert write_feed(feed, job, "https://cdn.test") == episode_count

    measure(f"feed, {episode_count} episodes", update_feed)
    measure(f"table, {episode_count} hours", lambda: write_table(layout, 0))
    measure("  unchanged", lambda: write_table(layout, 0))
    query = f"SELECT id, start FROM '{layout.table}' WHERE text ILIKE '%library moved its catalog%'"
    measure("  search", lambda: duckdb.sql(query).fetchall())


def main() -> None:
    for minutes, episode_count in ((1, 3), (5, 10), (600, 3000)):  # The first round loads the libraries.
        with tempfile.TemporaryDirectory() as directory:
            measure_recording(minutes, Path(directory))
            measure_catalog(episode_count, Path(directory))


if __name__ == "__main__":
    main()
