"""Model revisions, which detect a model that was replaced under the same name."""

from chaptering.engines.model_files import get_model_revision
from chaptering.stages.base import Stage

Revisions = dict[str, str | None]  # By model name. None where the model is not in the local cache.


def resolve_revisions(stage: Stage) -> Revisions:
    """Return the revision that each model of `stage` has on this host."""
    if stage.engine == "openai":  # A server's model is unrelated to a cached model of the same name.
        return dict.fromkeys(stage.list_unpinned_models())
    return {name: get_model_revision(name) for name in stage.list_unpinned_models()}


def is_outdated(recorded: Revisions, current: Revisions) -> bool:
    """Return whether a model's revision changed. An unknown revision on either side is no change."""
    return any(revision and current.get(name) not in (None, revision) for name, revision in recorded.items())
