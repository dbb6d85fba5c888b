"""Locate the light models' weights, of which an adapter directory replaces those that it holds."""

from hashlib import sha256
from pathlib import Path

from chaptering import storage
from chaptering.core.errors import SetupError
from chaptering.engines.registry import cache_per_process
from chaptering.models.light import WEIGHTS_DIRECTORY

BOUNDARIES_FILE = "boundaries.safetensors"
TITLES_DIRECTORY = "titles"
TITLE_FILES = (f"{TITLES_DIRECTORY}/adapter_config.json", f"{TITLES_DIRECTORY}/adapter_model.safetensors")
ADAPTER_FILES = (BOUNDARIES_FILE, *TITLE_FILES)


def list_adapter_files(adapter: str) -> list[str]:
    """Return those of `ADAPTER_FILES` that the directory or S3 prefix `adapter` holds."""
    return [name for name in ADAPTER_FILES if storage.stat(storage.join(adapter, name))]


def compute_adapter_digest(adapter: str) -> str:
    """Hash the weights in `adapter`, which training may replace under the same name."""
    contents = (storage.read_bytes(storage.join(adapter, name)) for name in list_adapter_files(adapter))
    return sha256(b"".join(contents)).hexdigest()


def resolve_weights(name: str, adapter: str | None) -> Path:
    """Return the local path of the file or directory `name`: in `adapter` if it is there, else as shipped."""
    path = adapter and _fetch_adapter(adapter) / name
    is_present = path and (path.is_file() or any(path.glob("*")))  # A deletion can leave an empty directory.
    return path if path and is_present else WEIGHTS_DIRECTORY / name


@cache_per_process
def _fetch_adapter(adapter: str) -> Path:
    if not (names := list_adapter_files(adapter)):
        raise SetupError(
            f"adapter={adapter!r} holds no weights of the light models, such as {BOUNDARIES_FILE}"
        )
    return storage.fetch_files(adapter, names)
