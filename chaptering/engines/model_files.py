"""Resolves model names to local files. The network is used only for a model that is not cached."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from chaptering.core.errors import SetupError

# Files are requested by name, because some hub mirrors serve no file listings.
_VOCABULARY_FILES = (
    *("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"),
    *("vocab.json", "vocab.txt"),
)
_OPTIONAL_FILES = (
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *("normalizer.json", "chat_template.jinja", "chat_template.json", "generation_config.json"),
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
)
_WEIGHT_FILES = (  # In transformers' order of preference.
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_HASHED_BLOCK_COUNT = 256
_HASHED_BLOCK_BYTES = 16_384


def resolve_model_file(name: str, filename: str, revision: str | None = None) -> str:
    """Return the local path of `filename` in the hub repository `name`, downloading it if necessary."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with translate_load_errors(name):
        path = try_to_load_from_cache(name, filename, revision=revision)
        return path if isinstance(path, str) else hf_hub_download(name, filename, revision=revision)


def resolve_model_directory(
    name: str, revision: str | None = None, with_weights: bool = True, with_code: bool = False
) -> Path:
    """Return a local directory with the configuration and tokenizer of the model `name`.

    `name` is a directory or a hub repository. `with_weights` adds the weights, and `with_code` adds
    the repository's Python modules.
    """
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    directory = Path(resolve_model_file(name, "config.json", revision)).parent
    with translate_load_errors(name):
        if not any((directory / filename).is_file() for filename in _VOCABULARY_FILES):
            # The vocabulary comes last, so that an interrupted download is resumed.
            for filename in (*_OPTIONAL_FILES, *_VOCABULARY_FILES):
                _download_if_present(name, filename, revision)
        if with_code and not any(directory.glob("*.py")):
            snapshot_download(name, revision=revision, allow_patterns="*.py")
        if with_weights:
            _download_weights(name, revision, directory)
    return directory


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Raise a `SetupError` for a missing, unreachable or invalid file of the model `name`."""
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SetupError(f"cannot load the model {name}: {reason}") from error


def _download_weights(name: str, revision: str | None, directory: Path) -> None:
    cached_files = (filename for filename in _WEIGHT_FILES if (directory / filename).is_file())
    remote_files = (filename for filename in _WEIGHT_FILES if _download_if_present(name, filename, revision))
    filename = next(cached_files, "") or next(remote_files, "")
    if filename.endswith(".index.json"):
        for shard in sorted(set(json.loads((directory / filename).read_bytes())["weight_map"].values())):
            resolve_model_file(name, shard, revision)


def _download_if_present(name: str, filename: str, revision: str | None) -> bool:
    from huggingface_hub import errors, hf_hub_download

    try:
        hf_hub_download(name, filename, revision=revision)
    except errors.LocalEntryNotFoundError as error:
        # This also wraps a mirror's 404, which lacks the hub's X-Error-Code header.
        if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
            return False
        raise
    except errors.EntryNotFoundError:
        return False
    return True


def get_model_revision(name: str) -> str | None:
    """Return the revision that loading the model `name` resolves to, without a network request.

    For a hub repository this is the commit that `main` points to in the local cache, or None if the
    model is not cached. For a local directory it is a digest of the files at its top level.
    """
    if Path(name).is_dir():
        return _hash_model_directory(Path(name))
    from huggingface_hub import constants

    reference = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "refs", "main")
    return reference.read_text().strip() if reference.is_file() else None


def _hash_model_directory(directory: Path) -> str:
    """Hash each file's name, size and evenly spaced blocks, so that a copy has the same digest."""
    digest = sha256()
    for path in sorted(directory.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            size = path.stat().st_size
            digest.update(f"{path.name}\0{size}\0".encode(errors="surrogateescape"))
            with path.open("rb") as file:
                for offset in range(0, size, max(size // _HASHED_BLOCK_COUNT, _HASHED_BLOCK_BYTES)):
                    file.seek(offset)
                    digest.update(file.read(_HASHED_BLOCK_BYTES))
    return digest.hexdigest()
