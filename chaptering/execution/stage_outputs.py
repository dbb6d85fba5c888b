"""How a stage's output is fingerprinted and serialized."""

import hashlib
import json
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from chaptering.core.options import Options
from chaptering.core.recording import Recording
from chaptering.core.redaction import strip_secrets
from chaptering.execution.revisions import Revisions
from chaptering.stages.base import Stage

# Increment this when the form or meaning of stored outputs changes. That expires all older outputs.
_SCHEMA_VERSION = 1
# Fields that release 0.1.0 did not store.
_LEGACY_DEFAULTS: dict[str, Any] = {"transcript_origin": None, "title_tag": None, "usage": None}


def compute_fingerprint(*parts: Any) -> str:
    """Return a 32-digit hexadecimal hash of `parts`, which must be JSON-serializable."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def compute_stage_fingerprint(stage: Stage, options: Options) -> str:
    """Return the fingerprint of the settings and `options` that determine the output of `stage`."""
    return compute_fingerprint(_SCHEMA_VERSION, stage.name, stage.get_fingerprint_inputs(options))


def dump_stage_output(stage: Stage, recording: Recording, revisions: Revisions) -> dict[str, Any]:
    """Return the JSON object that stores the fields of `recording` that `stage` has set."""
    source = strip_secrets(recording.source)
    header = {"schema_version": _SCHEMA_VERSION, "source": source, "model_revisions": revisions}
    adapters = _get_type_adapters(stage.output_fields)
    return header | {
        name: adapter.dump_python(getattr(recording, name))
        for name, adapter in adapters.items()
        if name != "usage" or recording.usage
    }


def parse_stage_output(stage: Stage, content: bytes) -> tuple[dict[str, Any], Revisions | None] | None:
    """Return the recording fields and the model revisions in `content`, or None if it is corrupt.

    The revisions are None in an output of release 0.1.0.
    """
    adapters = _get_type_adapters(stage.output_fields)
    try:
        record = _LEGACY_DEFAULTS | json.loads(content)
        fields = {name: adapter.validate_python(record[name]) for name, adapter in adapters.items()}
    except (ValueError, KeyError, TypeError):
        return None
    return fields, record.get("model_revisions")


@cache
def _get_type_adapters(output_fields: tuple[str, ...]) -> dict[str, TypeAdapter[Any]]:
    type_hints = get_type_hints(Recording)
    return {name: TypeAdapter(type_hints[name]) for name in (*output_fields, "fallbacks", "usage")}
