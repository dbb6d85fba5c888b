"""SIGINT and SIGTERM for the commands that do their work in this process."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on either signal, then exit with status 128 + its number after cleanup.

    A normal exit would join the worker threads, which may be blocked in a request.
    """
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    previous_handlers = {
        number: signal.signal(number, raise_interrupt)
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    except KeyboardInterrupt:
        if not received_signals:
            raise
        with suppress(OSError, KeyboardInterrupt):
            sys.stdout.flush()
            atexit._run_exitfuncs()  # Engines stop their subprocesses in these.
        os._exit(128 + received_signals[0])
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
