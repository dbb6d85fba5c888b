"""Kills this process's descendants when it dies, even by SIGKILL.

Ray's raylet and GCS die with their parent, but its agents then block while they report that to the GCS.
"""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_POLL_SECONDS = 2


@contextmanager
def reap_descendants() -> Iterator[None]:
    """Kill the processes that start during the block when it ends, or when this process dies."""
    command = [sys.executable, "-P", __file__, str(os.getpid())]  # Importing the package would cost memory.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _run_reaper(parent: psutil.Process) -> None:
    """Track the descendants of `parent`, which are orphans once it dies, until it closes the pipe."""
    reaper, descendants = psutil.Process(), set[psutil.Process]()
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        with suppress(psutil.NoSuchProcess):
            descendants = set(
                filter(psutil.Process.is_running, descendants | {*parent.children(recursive=True)})
            )
    for process in descendants - {reaper}:
        with suppress(psutil.Error):  # `kill` checks that the PID was not reused.
            if process.create_time() >= reaper.create_time():
                process.kill()


if __name__ == "__main__":
    _run_reaper(psutil.Process(int(sys.argv[1])))
