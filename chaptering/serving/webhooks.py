"""Delivers the events in the store's outbox, by the Standard Webhooks specification, at least once.

An ingress claims an event by postponing its next attempt with a conditional write, and deletes it
only after a 2xx response. Any ingress repeats an attempt that was interrupted.
"""

import asyncio
import logging
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version

import httpx2

from chaptering import storage
from chaptering.core.redaction import strip_secrets
from chaptering.serving.background import log_errors
from chaptering.serving.config import ServiceConfig, create_webhook_signer
from chaptering.serving.metrics import Metrics
from chaptering.serving.store import JobStore, translate_store_errors
from chaptering.serving.webhook_event import Delivery
from chaptering.serving.workers import run_in_thread
from chaptering.storage.base import Entry

log = logging.getLogger(__name__)

# The specification's schedule: ten attempts in about three days.
RETRY_DELAYS_SECONDS = (5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
TIMEOUT_SECONDS = 15.0
POLL_SECONDS = 2.0
_MAX_CONCURRENT_ATTEMPTS = 32


class WebhookSender:
    def __init__(self, config: ServiceConfig, store: JobStore, metrics: Metrics) -> None:
        self._config = config
        self._store = store
        self._metrics = metrics
        self._signer = create_webhook_signer() if config.allow_callbacks else None
        self._next_attempt_times: dict[Entry, float] = {}  # Saves reading each waiting event at every poll.
        self._active_names: set[str] = set()
        self._wake_event = asyncio.Event()

    def wake(self) -> None:
        self._wake_event.set()

    async def run(self) -> None:
        """Deliver events until cancelled. Without allowed prefixes, stored events stay in the outbox."""
        if not self._signer:
            return
        headers = {"User-Agent": f"chaptering/{version('chaptering')}", "Content-Type": "application/json"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, follow_redirects=False) as client,
            asyncio.TaskGroup() as attempts,
        ):
            while True:
                self._wake_event.clear()
                async with log_errors("reading the webhook outbox"):
                    for entry in await self._list_due_entries():
                        self._active_names.add(entry.name)
                        attempts.create_task(self._attempt_delivery(client, entry))
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._wake_event.wait()

    async def _list_due_entries(self) -> list[Entry]:
        entries = await run_in_thread(self._store.list_deliveries)
        self._metrics.pending_webhooks.set(len(entries))
        self._next_attempt_times = {entry: self._next_attempt_times.get(entry, 0) for entry in entries}
        due_entries = [
            entry
            for entry, next_attempt_time in self._next_attempt_times.items()
            if next_attempt_time <= time.time() and entry.name not in self._active_names
        ]
        return due_entries[: _MAX_CONCURRENT_ATTEMPTS - len(self._active_names)]

    async def _attempt_delivery(self, client: httpx2.AsyncClient, entry: Entry) -> None:
        async with log_errors("delivering a webhook"):
            if delivery := await self._claim_delivery(entry):
                await self._record_outcome(entry, delivery, await self._send(client, delivery))
            self.wake()
        self._active_names.discard(entry.name)

    async def _claim_delivery(self, entry: Entry) -> Delivery | None:
        if not (content := await run_in_thread(self._store.read_if_exists, entry.location)):
            return None
        delivery = Delivery.model_validate_json(content)
        if delivery.next_attempt_time > time.time():
            self._next_attempt_times[entry] = delivery.next_attempt_time
            return None
        delivery.next_attempt_time = time.time() + TIMEOUT_SECONDS + POLL_SECONDS
        return delivery if await run_in_thread(self._write_if_unchanged, entry, delivery) else None

    async def _send(self, client: httpx2.AsyncClient, delivery: Delivery) -> int | str:
        """Return the status code of the response, or the reason that there is none."""
        assert self._signer
        if not self._config.is_callback_allowed(delivery.url):  # The prefixes may differ after a restart.
            return "the URL is outside the allowed prefixes"
        now = datetime.now(UTC)
        headers = {
            "webhook-id": delivery.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(delivery.id, now, delivery.body),
        }
        request = httpx2.Request(
            "POST", delivery.url, content=delivery.body, headers={**client.headers, **headers}
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await client.send(request, stream=True)
                await response.aclose()
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            return type(error).__name__
        return response.status_code

    async def _record_outcome(self, entry: Entry, delivery: Delivery, status: int | str) -> None:
        if isinstance(status, int) and 200 <= status < 300:
            outcome = "delivered"
        else:
            is_last_attempt = status == 410 or delivery.attempt_count >= len(RETRY_DELAYS_SECONDS)
            outcome = "abandoned" if is_last_attempt else "retried"
            log.warning("webhook %s to %s: %s; %s", delivery.id, strip_secrets(delivery.url), status, outcome)
        if outcome != "retried":
            await run_in_thread(storage.delete, entry.location)
        elif current_entry := await run_in_thread(storage.stat, entry.location):  # The job may be deleted.
            delay_seconds = RETRY_DELAYS_SECONDS[delivery.attempt_count] * random.uniform(0.8, 1.2)
            delivery.attempt_count += 1
            delivery.next_attempt_time = time.time() + delay_seconds
            await run_in_thread(self._write_if_unchanged, current_entry, delivery)
        self._metrics.webhook_attempts.labels(outcome).inc()

    @translate_store_errors()
    def _write_if_unchanged(self, entry: Entry, delivery: Delivery) -> bool:
        with self._store.lock(entry.name):
            return storage.write_if_unchanged(
                entry.location, delivery.model_dump_json().encode(), entry.version
            )
