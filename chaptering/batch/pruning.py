"""Deletion of the results and error records whose input no longer exists."""

import json
from itertools import chain

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.inputs import is_included
from chaptering.batch.output_layout import OutputLayout, get_file_name
from chaptering.batch.parquet_export import map_with_retry
from chaptering.batch.plan import Plan
from chaptering.batch.provenance import read_provenance
from chaptering.core.errors import InputError
from chaptering.core.redaction import strip_secrets
from chaptering.execution.stage_outputs import compute_fingerprint


def find_deleted_inputs(job: BatchConfig, plan: Plan) -> list[str]:
    """Return the ids that came from the SOURCE of `job`, match its `include`, and whose file is gone.

    Another SOURCE may only be unmounted, so its ids are never returned.
    """
    layout = OutputLayout(job.output_location)
    # Where an id has both records, the result's source decides.
    locations = {name: layout / f"errors/{name}.json" for name in plan.unlisted_errors}
    locations |= {name: layout / f"chapters/{name}.json" for name in plan.unlisted_results}

    def get_id_if_deleted(name: str) -> str | None:
        try:
            record = json.loads(storage.read_bytes(locations[name]))
            id, source = str(record["id"]), str(record["source"])
            if get_file_name(id) != name or not is_included(job, id):
                return None
            is_from_source = source == storage.join(job.source, id)
            if not is_from_source and (provenance := read_provenance(layout, id)):
                is_from_source = provenance.batch_source == strip_secrets(job.source)
            return id if is_from_source and not storage.stat(source) else None
        except (InputError, ValueError, KeyError, TypeError):  # Not a batch record, or not verifiable.
            return None

    ids = chain.from_iterable(map_with_retry(get_id_if_deleted, list(locations), job.retry_timeout_seconds))
    return [id for id in ids if id is not None]


def prune_deleted_inputs(job: BatchConfig, plan: Plan) -> int:
    """Delete the files of deleted inputs, remove them from `plan`, and return the number of inputs.

    Stage outputs are kept, so an input that is restored unchanged is not transcribed again.
    """
    layout, ids = OutputLayout(job.output_location), find_deleted_inputs(job, plan)
    markers: dict[str, list[str]] = {compute_fingerprint(id): [] for id in ids}
    for file in storage.list_files(layout.locate_marker()) if ids else ():
        markers.get(file.name.partition("-")[0], []).append(file.location)

    def delete_files(id: str) -> None:
        derived_files = [
            layout.locate_derived_file(id, kind) for kind in plan.derived_kinds.get(get_file_name(id), ())
        ]
        records = [
            layout.locate_error(id),
            layout.locate_result(id),
            layout.locate_provenance(id),
            layout.locate_text(id),
        ]
        for location in [*markers[compute_fingerprint(id)], *derived_files, *records]:
            storage.delete(location)

    list(map_with_retry(delete_files, ids, job.retry_timeout_seconds))
    pruned_names = set(map(get_file_name, ids))
    for names in (plan.unlisted_results, plan.unlisted_errors, plan.other_errors):
        names[:] = [name for name in names if name not in pruned_names]
    return len(ids)
