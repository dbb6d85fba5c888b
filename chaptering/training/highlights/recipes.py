"""Defines recipes: a model's architecture and training hyperparameters."""

import yaml
from pydantic import Field

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.options import StrictModel
from chaptering.core.text_encoding import normalize_text
from chaptering.models.highlights.config import Design


class Recipe(StrictModel):
    design: Design = Design()
    epochs: int = Field(default=15, ge=1)
    batch_size: int = Field(default=8, ge=1)  # Videos.
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=1, ge=0)
    noise: float = Field(default=2, ge=0)  # The std of the noise added to standardized features.
    relative: bool = True  # Standardize the target scores within each video.
    boundary_epochs: int = Field(default=1, ge=0)


def _build_appendix_recipe(
    blocks: int, levels: tuple[float, float, float], width: int | None = None
) -> Recipe:
    """Build a recipe with the appendix's network and level weights. It specifies no optimizer."""
    design = Design(
        width=width, blocks=blocks, heads=8, regressor=(1024, 512, 256), levels=levels, stride=1, smoothing=0
    )
    return Recipe(design=design, batch_size=1, learning_rate=5e-5)


PRESETS = {
    "small": Recipe(),
    "summe": _build_appendix_recipe(1, (1.3, 0.4, 1.3)),
    "summe-reduced": _build_appendix_recipe(1, (1.3, 0.4, 1.3), 512),
    "tvsum": _build_appendix_recipe(2, (0.75, 1.5, 0.75)),
    "tvsum-reduced": _build_appendix_recipe(2, (0.75, 1.5, 0.75), 640),
}


def load_recipe(name: str) -> Recipe:
    """Load the preset or the YAML file called `name`."""
    if name in PRESETS:
        return PRESETS[name]
    if not storage.stat(name):
        raise UsageError(f"no recipe is named {name!r}; pass a YAML file or one of {', '.join(PRESETS)}")
    try:
        return Recipe.parse(yaml.safe_load(normalize_text(storage.read_text(name))))
    except (yaml.YAMLError, UsageError) as error:
        raise UsageError(f"{name}: {' '.join(str(error).split())}") from None
