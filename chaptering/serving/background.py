"""Error handling for the loops that run beside the HTTP server."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaptering.core.errors import ChapteringError
from chaptering.serving.store import NoSuchJobError

log = logging.getLogger(__name__)


class LeaseLostError(Exception):
    """Another ingress owns the job, or it was cancelled."""


@asynccontextmanager
async def log_errors(operation_name: str) -> AsyncIterator[None]:
    """Log and suppress errors, so that a background loop retries on its next iteration."""
    try:
        yield
    except (LeaseLostError, NoSuchJobError):
        pass
    except Exception as error:
        log.warning("%s: %s", operation_name, error, exc_info=not isinstance(error, ChapteringError))
