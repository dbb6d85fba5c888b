"""Builds and writes small synthetic datasets."""

import json

from chaptering import storage

TOPICS = ["Baking bread", "Black holes", "Flat tires", "Honeybees", "Roman roads", "Compound interest"]


def build_record(id, duration=90, starts=(0, 30, 60), **extra_fields):
    """Build the record of a talk whose transcript names the current topic every ten seconds."""
    titles = [TOPICS[(sum(id.encode()) + index) % len(TOPICS)] for index in range(len(starts))]
    chapters = [{"start": start, "title": title} for start, title in zip(starts, titles, strict=True)]
    transcript = [
        {"start": time, "end": time + 9, "text": f"{title} is what we talk about in {id} at second {time}."}
        for start, end, title in zip(starts, [*starts[1:], duration], titles, strict=True)
        for time in range(start, end, 10)
    ]
    return {"id": id, "duration": duration, "chapters": chapters, "transcript": transcript} | extra_fields


def format_json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write_json_lines(location, records):
    storage.write_bytes(str(location), format_json_lines(records).encode())
    return str(location)


def write_json_files(root, files):
    for name, content in files.items():
        storage.write_bytes(storage.join(str(root), name), json.dumps(content).encode())
