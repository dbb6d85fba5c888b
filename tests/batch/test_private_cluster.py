import subprocess
import sys

import pytest

from tests.batch.fake_stages import read_records
from tests.media.synthetic import DEMO_TRANSCRIPT


@pytest.mark.system
def test_batch_starts_private_cluster_and_prints_only_report(tmp_path, chat_server):
    (tmp_path / "talk.json").write_bytes(DEMO_TRANSCRIPT.read_bytes())
    writer = ["--llm", "any", "--llm-url", chat_server().url]
    command = [sys.executable, "-m", "chaptering", "batch", ".", "out", *writer]
    first = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "constructor arguments" not in first.stderr
    assert "Set ray log level" not in first.stderr
    assert (first.returncode, first.stdout.splitlines()[0]) == (
        0,
        "finished: 1 done, 0 skipped, 0 failed, of 1",
    )
    assert len(read_records(tmp_path / "out", "chapters")["talk.json"]["chapters"]) == 3
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (again.stdout, again.stderr) == ("finished: 0 done, 1 skipped, 0 failed, of 1\n", "")
