import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaptering.batch.watchdog import CrashCounter, CrashLimitError, Watchdog
from chaptering.core.errors import SetupError
from chaptering.execution.retry import CRASHES_BEFORE_ISOLATION, MAX_CRASHES


def test_watchdog_isolates_only_calls_with_earlier_crashes():
    crash_counter, running, company = CrashCounter(), set(), {}
    watchdog, together = Watchdog(crash_counter.add), threading.Barrier(3, timeout=30)
    for suspect in ("suspect 1", "suspect 2"):
        crash_counter.add(suspect, CRASHES_BEFORE_ISOLATION)

    def call(name, wait=lambda: time.sleep(0.02)):
        with watchdog.monitor_call(name, 600):
            running.add(name)
            wait()
            company[name] = running - {name}
            running.remove(name)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda name: call(name, together.wait), "abc"))
        list(threads.map(call, ["a", "suspect 1", "b", "suspect 2", "c", "d"]))
    assert company.pop("suspect 1") == company.pop("suspect 2") == set()
    assert not any("suspect" in name for others in company.values() for name in others)
    assert crash_counter.add("a", 0) == 0


def test_watchdog_rejects_call_at_crash_limit():
    crash_counter = CrashCounter()
    crash_counter.add("deadly", MAX_CRASHES)
    with (
        pytest.raises(CrashLimitError, match="4 times"),
        Watchdog(crash_counter.add).monitor_call("deadly", 600),
    ):
        pytest.fail("it ran")


def test_watchdog_restarts_worker_on_model_failure_up_to_limit(monkeypatch):
    monkeypatch.setattr(os, "_exit", sys.exit)
    crash_counter = CrashCounter()
    with Watchdog(crash_counter.add).restart_on_setup_error("write"):
        pass
    for stage, outcome in [
        ("select", SetupError),
        *[("write", SystemExit)] * MAX_CRASHES,
        ("write", SetupError),
    ]:
        with pytest.raises(outcome), Watchdog(crash_counter.add).restart_on_setup_error(stage):
            raise SetupError("the engine has stopped")


def test_watchdog_terminates_hung_process_that_holds_gil():
    program = """
import re, time
from chaptering.batch.watchdog import CrashCounter, Watchdog
watchdog = Watchdog(CrashCounter().add)
with watchdog.monitor_call("brief", 0.5):
    pass
time.sleep(0.7)
print("idle is no hang", flush=True)
with watchdog.monitor_call("hangs", 0.2):
    re.match("(a*)*b", "a" * 100)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (1, "idle is no hang\n")
    assert "in match" in ended.stderr
