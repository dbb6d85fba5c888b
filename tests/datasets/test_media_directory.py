import shutil

from chaptering import storage
from chaptering.datasets.media_directory import read_media_directory
from tests.media.synthetic import generate_silence, write_media


def test_media_directory_applies_the_sidecar_rules(tmp_path):
    media_path = write_media(tmp_path / "a.mp3", generate_silence(40))
    for name in ("a.chapters.mp3", "b.mp3"):
        shutil.copy(media_path, tmp_path / name)
    for name in ("a.chapters.txt", "b_chapters.txt"):
        (tmp_path / name).write_text("0:00 One\n0:20 Two\n")
    for name in ("a.old.srt", "b.en.forced.srt", "b.English.srt", "b.old.srt"):
        (tmp_path / name).write_text(f"1\n00:00:01,000 --> 00:00:04,000\nFrom {name.split('.')[1]}.\n")
    errors = []
    records = [
        fields for _, fields in read_media_directory(list(storage.list_files(str(tmp_path))), errors.append)
    ]
    transcripts = {record["id"]: [cue["text"] for cue in record.get("transcript", ())] for record in records}
    assert (transcripts, errors) == ({"a.mp3": [], "b.mp3": ["From English."]}, [])
