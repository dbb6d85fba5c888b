"""Names of the empty files in `stages/settled/`, from which a resume is planned by listing alone.

A name is `<id fingerprint>-<input and settings fingerprint>` and a suffix. The suffix is `.failed`, or
`.done` followed by `.<model>_<revision>` for each model used. Release 0.1.0 wrote no suffix.
"""

from chaptering.execution.revisions import Revisions
from chaptering.execution.stage_outputs import compute_fingerprint

FAILED_SUFFIX = ".failed"
_DONE_SUFFIX = ".done"
_HASH_LENGTH = 8


def hash_revisions(revisions: Revisions) -> Revisions:
    """Shorten the known `revisions` and their model names, so that they fit in a file name."""
    return {
        compute_fingerprint(name)[:_HASH_LENGTH]: compute_fingerprint(revision)[:_HASH_LENGTH]
        for name, revision in revisions.items()
        if revision
    }


def format_done_marker(stem: str, revisions: Revisions) -> str:
    tags = (f".{name}_{revision}" for name, revision in sorted(hash_revisions(revisions).items()))
    return stem + _DONE_SUFFIX + "".join(tags)


def parse_revision_hashes(marker: str) -> Revisions:
    return {tag[:_HASH_LENGTH]: tag[-_HASH_LENGTH:] for tag in marker.split(".")[2:]}
