"""The arguments of `discover`, and the checks and defaults that need no image."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..base.configs import PRESETS, FrozenConfig, PaperConfig, RecipeConfig, RecipeName, apply_overrides
from ..base.errors import InputError
from ..transductive.config import EngineConfig
from .namers import NAMERS, Namer, PaperNamer, VisionNamer, WordsNamer, has_custom_naming
from .stages import NO_CUSTOM_STAGES, CustomStages

_ENGINE_PREFIX = "engine."


@dataclass(frozen=True)
class Request:
    """The arguments of `sncd_nb.discover`, which documents them, as they were given.

    Attributes:
        stages: The `scorer` and `clusterer` arguments, and `backbone` if it is a module.
        start_time: The `time.monotonic()` from which `max_minutes` counts.
    """

    labeled: Any
    unlabeled: Any
    names: Any
    out: str | Path | None = None
    recipe: str | RecipeConfig = RecipeName.FROZEN
    namer: str | type[Namer] | None = None
    vectors: str | Path | Mapping[str, Any] | None = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    overwrite: bool = False
    max_minutes: float | None = None
    device: Any = None
    closed: bool = False
    about: str | None = None
    vocabulary: Any = None
    embeddings: Any = None
    stages: CustomStages = NO_CUSTOM_STAGES
    start_time: float = field(default_factory=time.monotonic)

    @property
    def is_paper_recipe(self) -> bool:
        """Whether the request trains from scratch."""
        return self.recipe == RecipeName.PAPER or isinstance(self.recipe, PaperConfig)


def _require_choice(description: str, value: Any, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"The {description} must be one of {', '.join(choices)}, got {value!r}.")


def _require_trainable(config: PaperConfig) -> None:
    """In bf16, PyTorch's strided convolution of a single pixel has wrong gradients. Stored runs are not checked."""
    min_size = 17 if config.large_images else 5
    sizes = {"image_size": config.image_size}
    if config.small_views:
        sizes["small_size"] = config.small_size
    for name, size in sizes.items():
        if size < min_size:
            raise InputError(f"{name} must be at least {min_size}, or a feature map shrinks to one pixel; got {size}.")


def _select_default_preset(device: Any) -> str:
    from ..trainer.device import select_device

    return "cifar" if select_device(device).type == "cuda" else "cpu"


def select_config(
    recipe: str | RecipeConfig, preset: str | None, settings: Mapping[str, Any], device: Any = None
) -> RecipeConfig:
    """Build the config that a recipe, a preset and changed settings describe.

    Args:
        recipe: A `RecipeName`, or a config to start from.
        preset: A key of `PRESETS`; None selects one for the device. Only the paper recipe takes it.
        settings: Overrides of the config's fields. Those of the engine are left to `select_engine_overrides`.
        device: The requested device.
    """
    if preset is not None and recipe != RecipeName.PAPER:
        raise InputError(f"The preset {preset!r} belongs to the paper recipe. Add --recipe paper, or leave it out.")
    if isinstance(recipe, RecipeConfig):
        config = recipe
    elif recipe == RecipeName.PAPER:
        if preset is None:
            apply_overrides(PaperConfig(), settings)  # reports a bad setting before PyTorch is imported
            preset = _select_default_preset(device)
        _require_choice("preset", preset, PRESETS)
        config = PRESETS[preset]
    else:
        _require_choice("recipe", recipe, RecipeName)
        config = FrozenConfig()
    if isinstance(config, FrozenConfig):
        return apply_overrides(config, {key: settings[key] for key in settings if not key.startswith(_ENGINE_PREFIX)})
    config = apply_overrides(config, settings)
    _require_trainable(config)
    return config


def select_engine_overrides(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Parse and check the settings that start with `engine.`.

    Args:
        settings: All changed settings, as values or as text.

    Returns:
        `EngineConfig` field name -> value.
    """
    overrides = {key.removeprefix(_ENGINE_PREFIX): settings[key] for key in settings if key.startswith(_ENGINE_PREFIX)}
    values = apply_overrides(EngineConfig(), overrides).to_dict()
    return {name: values[name] for name in overrides}


def complete_frozen_config(config: FrozenConfig, namer_type: type[Namer]) -> FrozenConfig:
    """Fill in the default image size, and make the paths of local models absolute.

    Args:
        config: The requested settings.
        namer_type: The namer, which sets the default backbone's image size.
    """
    model_directories: dict[str, Any] = {}
    for name in ("backbone", "image_text"):
        path = Path(getattr(config, name)).expanduser()
        if path.is_dir():
            model_directories[name] = str(path.resolve())
    default_size = namer_type.image_size if config.backbone == FrozenConfig.backbone else Namer.image_size
    return replace(config, image_size=config.image_size or default_size, **model_directories)


def select_namer(request: Request, has_pixels: bool) -> type[Namer]:
    """Return the requested namer, or the best one that the inputs allow.

    Args:
        request: The arguments.
        has_pixels: Whether the unlabeled set holds images, and not only embeddings.
    """
    if isinstance(request.namer, type) and issubclass(request.namer, Namer):
        return request.namer
    if request.namer is not None:
        titles = [title for title in NAMERS if request.is_paper_recipe or title != PaperNamer.title]
        _require_choice("namer of this recipe", request.namer, titles)
        return NAMERS[str(request.namer)]
    if request.is_paper_recipe:
        return PaperNamer
    if has_pixels:
        return VisionNamer
    if request.labeled is not None and request.names is not None and request.stages.scorer is None:
        return WordsNamer
    return Namer


def check_request(request: Request, namer_type: type[Namer], has_pixels: bool) -> None:
    """Refuse options that do not go together.

    Args:
        request: The arguments.
        namer_type: What `select_namer` returned.
        has_pixels: Whether the unlabeled set holds images, and not only embeddings.
    """
    is_paper = request.is_paper_recipe
    is_vision = issubclass(namer_type, VisionNamer)
    requires_labeled_images = is_paper or namer_type.requires_labeled_images
    if not isinstance(request.seed, int | np.integer) or not 0 <= request.seed < 2**31:
        raise InputError(f"The seed must be an integer from 0 to {2**31 - 1}, got {request.seed!r}.")
    if request.max_minutes is not None and not (request.out and is_paper and request.max_minutes >= 0):
        raise InputError("--max-minutes must be a number >= 0, and needs the paper recipe and a run directory.")
    if requires_labeled_images and request.labeled is None:
        raise InputError("Only the frozen recipe with the vision namer works without labeled images. Give --labeled.")
    if (requires_labeled_images or request.closed) and request.names is None:
        raise InputError("--closed, the words namer and the paper recipe need the novel names. Give --names.")
    if request.vectors is not None and not (is_paper or namer_type.reads_word_vectors):
        raise InputError(
            f"The {namer_type.title} namer reads no word vectors. Add --namer words, or leave --vectors out."
        )
    if not isinstance(request.about, str | None):
        raise InputError(f"--about takes a few words, got {request.about!r:.60}.")
    if (request.about or request.vocabulary is not None) and not is_vision:
        raise InputError("Only the vision namer reads --about and --vocabulary. Use it, or leave them out.")
    if is_vision and not has_pixels:
        raise InputError("The vision namer needs images. Give them as --unlabeled, and the vectors as --embeddings.")
    if is_paper and (request.embeddings is not None or not has_pixels):
        raise InputError("The paper recipe trains on images. For embeddings, leave out --recipe paper.")
    _check_stages(request, namer_type, has_pixels)


def _check_stages(request: Request, namer_type: type[Namer], has_pixels: bool) -> None:
    """Refuse a custom stage that the run would not call."""
    stages = request.stages
    stage_names = list(stages.get_qualified_names())
    if stage_names and request.is_paper_recipe:
        raise InputError(
            f"Only the frozen recipe takes your own {stage_names[0]}. To train your own modules, see sncd_nb.training."
        )
    if stages.backbone is not None and (request.embeddings is not None or not has_pixels):
        raise InputError("Embeddings replace the backbone's features. Give either backbone or embeddings.")
    if stages.scorer is not None and (has_custom_naming(namer_type) or issubclass(namer_type, WordsNamer)):
        raise InputError(f"A scorer replaces the namer {namer_type.__name__}. Give either scorer or namer.")
    if (stages.scorer is not None or has_custom_naming(namer_type)) and request.names is None:
        raise InputError("Your own scorer or namer chooses among the novel names. Give names.")
