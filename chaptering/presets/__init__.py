"""Loads settings from the presets in this directory and from users' YAML files."""

import io
from pathlib import Path
from typing import Any

import yaml

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.settings import Settings
from chaptering.core.text_encoding import normalize_text

_PRESET_DIRECTORY = Path(__file__).parent
DEFAULT_PRESET = "light"


def load_settings(preset: str | None = None, config: str | None = None) -> Settings:
    """Load `preset`, overridden by the YAML file `config`, which may name a preset in `extends`."""
    overrides = _read_settings_file(config) if config else {}
    extends = overrides.pop("extends", None)
    name = str(preset or extends or DEFAULT_PRESET).lower()
    preset_names = sorted(path.stem for path in _PRESET_DIRECTORY.glob("*.yaml"))
    if name not in preset_names:
        raise UsageError(f"no preset is named {name!r}; choose from {', '.join(preset_names)}")
    settings = Settings.parse({"name": name} | _read_settings_file(str(_PRESET_DIRECTORY / f"{name}.yaml")))
    try:
        return settings.with_overrides(**overrides)
    except UsageError as error:
        raise UsageError(f"{config}: {error}") from None


def _read_settings_file(location: str) -> dict[str, Any]:
    try:
        # Errors from a stream do not quote the line, which may contain credentials.
        values = yaml.safe_load(io.StringIO(normalize_text(storage.read_text(location)))) or {}
    except InputError as error:
        raise UsageError(str(error)) from None
    except yaml.YAMLError as error:
        raise UsageError(f"{location}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise UsageError(f"{location}: expected settings as `name: value` lines")
    for section in values.values():
        # `./adapter` is relative to the file, so that a trained adapter's directory can be moved.
        if isinstance(section, dict) and str(section.get("adapter")).split("/")[0] == ".":
            absolute_location = storage.resolve_path(location)
            section["adapter"] = absolute_location.rpartition("/")[0] + section["adapter"][1:]
    # A section whose lines are all commented out reads as None.
    return {str(key): value for key, value in values.items() if value is not None}
