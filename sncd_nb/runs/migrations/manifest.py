"""Converts the run.json of formats 1 to 3."""

from copy import deepcopy
from typing import Any

from ...base.configs import FrozenConfig, RecipeName
from ..manifest import FORMAT_KEY

_BENCHMARK_KEYS = ("method", "test", "tsne")


def migrate_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a run.json to the current format.

    Args:
        stored: The content, in any format up to the current one. It is not modified.
    """
    version = stored[FORMAT_KEY]
    if version >= 4:
        return stored
    migrated = deepcopy(stored)
    recipe = migrated["recipe"]
    if version == 1 and recipe["name"] == RecipeName.FROZEN:
        recipe |= {"lanczos": False, "centred": False}
    if version <= 2 and recipe["name"] == RecipeName.FROZEN:
        recipe |= {"image_text": FrozenConfig.image_text, "looks": FrozenConfig.looks}
    migrated["extra"] = {key: migrated.pop(key) for key in _BENCHMARK_KEYS if key in migrated}
    if recipe["name"] == "adapter":  # a benchmark's adapter on frozen features
        migrated["extra"] |= {"backbone": recipe.pop("backbone"), "image_size": recipe.pop("image_size")}
        recipe["name"] = RecipeName.PAPER
    return migrated
