"""Connection to a Ray cluster, or startup of a local one. Only the Ray runners import this."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chaptering.execution.ray_internals import LOOPBACK_INIT_OPTIONS, silence_progress_logger

_SUPPRESSED_LOG_PATTERNS = (
    "Failed to query Ray Train Controller",  # Every second, without a dashboard.
    "has constructor arguments in",
    "Progress bars disabled",
    "Set ray log level",
    "Generated new authentication token",
)
# Ray reads these when it is imported. The first makes a local cluster bind to 127.0.0.1.
LOCAL_CLUSTER_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DEDUP_LOGS_SKIP_REGEX": "|".join(_SUPPRESSED_LOG_PATTERNS),
}


@contextmanager
def open_ray_session(**local_options: Any) -> Iterator[None]:
    """Connect to the cluster at `RAY_ADDRESS`, which `ray job submit` sets, or start a private one.

    Enter this before importing Ray. `local_options` are passed to `ray.init` for a private cluster.
    """
    address = os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ.update(LOCAL_CLUSTER_ENVIRONMENT)
    import ray

    if ray.is_initialized():
        yield
        return
    if address:
        ray.init(address=address)
    else:
        defaults = {"include_dashboard": False, "logging_level": logging.WARNING}
        if sys.platform == "darwin":  # Ray counts Apple's GPU, but the runners take every GPU for CUDA.
            defaults["num_gpus"] = 0
        with _filter_stderr():
            ray.init(address="local", **LOOPBACK_INIT_OPTIONS, **defaults | local_options)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _filter_stderr() -> Iterator[None]:
    """Drop suppressed lines that Ray's C++ core writes in this process, which its own filter never sees."""
    original_descriptor = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as buffer:
        os.dup2(buffer.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_descriptor, 2)
            os.close(original_descriptor)
            buffer.seek(0)
            for line in buffer:
                if not any(pattern in line for pattern in _SUPPRESSED_LOG_PATTERNS):
                    sys.stderr.write(line)


def configure_ray_data() -> None:
    """Configure Ray Data for long, quiet jobs. Call this first, because a dataset copies the context."""
    from ray.data import DataContext

    context = DataContext.get_current()
    context.execution_no_progress_timeout_s = -1  # A long recording, or a wait for a GPU, may take hours.
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.WARNING)
    silence_progress_logger()
