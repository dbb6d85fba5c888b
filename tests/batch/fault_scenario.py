"""A job that can be stopped halfway, for a fault to strike."""

import threading
from concurrent.futures import Future

from chaptering import storage
from chaptering.batch.driver import run_batch
from tests.batch.fake_stages import build_fake_job, list_stage_outputs, read_records
from tests.batch.services import wait_until


def run_in_background(job):
    report = Future()

    def drive():
        try:
            report.set_result(run_batch(job))
        except Exception as error:
            report.set_exception(error)

    threading.Thread(target=drive, daemon=True).start()
    return report


class FaultScenario:
    """Videos, of which the later half wait in the last stage until the fault has struck."""

    def __init__(self, bucket, size, short_video, block_directory):
        self.source, self.dest, self.size, self.block_directory = (
            f"{bucket}/in",
            f"{bucket}/out",
            size,
            block_directory,
        )
        self.ids = {f"{'late' if n % 2 else 'early'}-{n}.mp4": n for n in range(size.videos)}
        for id, number in self.ids.items():
            storage.write_bytes(f"{self.source}/{id}", short_video(number))
        self.hold, self.finished = block_directory / "hold", set()
        self.hold.touch()

    def start(self):
        self.report = run_in_background(
            build_fake_job(
                self.source, self.dest, block_directory=str(self.block_directory), layout=self.size.pools
            )
        )

    def wait_until_halfway(self):
        """Waits for some results and some blocked inputs, and gives the pid of the actor that holds them."""
        wait_until(
            lambda: (
                any(self.block_directory.glob("*.pid")) and any(storage.list_files(f"{self.dest}/chapters"))
            )
        )
        self.finished = list_stage_outputs(self.dest)
        return int(next(self.block_directory.glob("*.pid")).stem)

    def assert_complete(self, failed=()):
        self.hold.unlink(missing_ok=True)
        report = self.report.result(timeout=600)
        assert set(read_records(self.dest, "chapters")) == set(self.ids)
        assert set(read_records(self.dest, "errors")) == set(failed)
        rewritten_outputs = self.finished - list_stage_outputs(self.dest)
        assert not rewritten_outputs, f"finished stages ran again: {rewritten_outputs}"
        assert (report.done + report.skipped, report.failed) == (len(self.ids), len(failed))
        return report
