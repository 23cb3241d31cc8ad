"""The settings of both recipes as frozen dataclasses, and the presets.

Field names are stored in run.json and typed after `--set`, so they do not change.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from enum import StrEnum
from typing import Any, TypeVar

from .errors import InputError


class RecipeName(StrEnum):
    """The values of `--recipe`."""

    FROZEN = "frozen"
    PAPER = "paper"


def _require_range(config: Any, name: str, minimum: float, maximum: float = math.inf) -> None:
    value = getattr(config, name)
    if not minimum <= value <= maximum:
        expected = f">= {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be {expected}, got {value}.")


def _require_positive(config: Any, name: str) -> None:
    value = getattr(config, name)
    if value <= 0:
        raise InputError(f"{name} must be > 0, got {value}.")


@dataclass(frozen=True)
class ScheduleConfig:
    """The optimization schedule of one training stage: linear warm-up, then cosine decay.

    Attributes:
        epochs: Number of epochs.
        batch: Images in a batch.
        lr: Peak learning rate.
        weight_decay: Weight decay.
        warmup: Warm-up epochs.
        final_lr: Learning rate at the end of the decay.
        adam: Use AdamW in place of SGD with momentum 0.9.
        unlabeled_share: Fraction of a batch that is unlabeled; 0 uses their fraction of the data set.
        min_steps: Minimum steps in an epoch; a small data set is traversed several times.
    """

    epochs: int
    batch: int
    lr: float
    weight_decay: float = 0.0
    warmup: int = 0
    final_lr: float = 0.001
    adam: bool = False
    unlabeled_share: float = 0.0
    min_steps: int = 1

    def __post_init__(self) -> None:
        _require_range(self, "epochs", 1)
        _require_range(self, "batch", 1)
        _require_positive(self, "lr")
        _require_range(self, "unlabeled_share", 0, 1)


@dataclass(frozen=True)
class PaperConfig:
    """The paper's method: a ResNet-18 trained from scratch. The defaults are its CIFAR settings.

    Attributes:
        image_size: Side of a large view in pixels. Above 64, the encoder has the ImageNet stem and images stream
            from disk.
        width: Channels of the encoder's first stage.
        small_views: Number of small views of each image.
        small_size: Side of a small view in pixels.
        distortion: Scales every augmentation except the flip. Short schedules need less.
        pretraining: Schedule of supervised pretraining.
        discovery: Schedule of the discovery stage.
        compile: Compile the training step with `torch.compile`.
        heads: Number of clustering heads, and of over-clustering heads.
        overcluster: Clusters of an over-clustering head for each novel class.
        hidden: Hidden width of a head; 0 makes the heads linear.
        projection: Output width of a head's projection.
        temperature: Divides all logits.
        epsilon: Entropy regularization of Sinkhorn.
        sinkhorn_iterations: Iterations of Sinkhorn.
        head_mi: Weight of the head-to-head mutual information term.
        k: Features in a prototype, and anchors for each name.
        alpha: Weight of the mutual information loss in Eq. 5.
        sharpen: Temperature of the softmax on the visual scores; 0 is Eq. 2 as written.
        naming_start: Fraction of training before Algorithm 1 first runs. It runs after every later epoch.
        new_prototypes: Keep prototypes of the novel classes (ablated in Table 4).
        use_m: Use the semantic similarity matrix (ablated in Table 4).
        l2: Use the L2 distance in place of mutual information (Table 5).
    """

    image_size: int = 32
    width: int = 64
    small_views: int = 2
    small_size: int = 18
    distortion: float = 1.0
    pretraining: ScheduleConfig = ScheduleConfig(200, 256, 0.1, 1e-4, warmup=10)
    discovery: ScheduleConfig = ScheduleConfig(500, 512, 0.4, 1.5e-4, warmup=10)
    compile: bool = False
    heads: int = 4
    overcluster: int = 5
    hidden: int = 2048
    projection: int = 256
    temperature: float = 0.1
    epsilon: float = 0.05
    sinkhorn_iterations: int = 3
    head_mi: float = 0.1
    k: int = 16
    alpha: float = 0.1
    sharpen: float = 0.1
    naming_start: float = 0.0
    new_prototypes: bool = True
    use_m: bool = True
    l2: bool = False

    def __post_init__(self) -> None:
        sizes = ("image_size", "width", "small_size", "heads", "overcluster", "projection", "k", "sinkhorn_iterations")
        for name in (*sizes, "temperature", "epsilon"):
            _require_positive(self, name)
        _require_range(self, "distortion", 0, 2)
        _require_range(self, "naming_start", 0, 1)

    @property
    def large_images(self) -> bool:
        """Whether the encoder has the ImageNet stem."""
        return self.image_size > 64


@dataclass(frozen=True)
class FrozenConfig:
    """Pretrained models that are run once and never trained.

    Attributes:
        backbone: A timm model's name, hub name or directory.
        image_text: Hub name or directory of an image-text model that transformers loads.
        image_size: Side of the backbone's input in pixels; 0 selects the default for the namer and the backbone.
        looks: Minimum number of images that the image-text model embeds for each class name.
        per_class: Maximum number of labeled images that are used of each known class.
        lanczos: Resize with the Lanczos filter, which is sharper than bicubic.
        centred: Give DINOv2 the position embeddings of the center of a larger image.
    """

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    image_text: str = "google/siglip-base-patch16-224"
    image_size: int = 0
    looks: int = 10
    per_class: int = 100
    lanczos: bool = True
    centred: bool = True

    def __post_init__(self) -> None:
        if self.image_size:
            _require_range(self, "image_size", 28, 1024)
        _require_range(self, "looks", 1)
        _require_range(self, "per_class", 1)


RecipeConfig = PaperConfig | FrozenConfig

_SMALL_MODEL = PaperConfig(image_size=16, width=16, small_views=0, hidden=256, projection=64, overcluster=3)

PRESETS: dict[str, PaperConfig] = {
    "cifar": PaperConfig(),
    "imagenet": PaperConfig(
        image_size=224,
        small_size=96,
        overcluster=4,
        pretraining=ScheduleConfig(100, 256, 0.1, 1e-4, warmup=10),
        discovery=ScheduleConfig(60, 256, 0.2, 1.5e-4, warmup=5, unlabeled_share=0.5),
    ),
    # CIFAR-10 in 14 PFLOP: 20 minutes at an assumed 12 TFLOP/s on a T4. Lesson 09 has the count.
    "colab": PaperConfig(
        small_views=0,
        pretraining=ScheduleConfig(30, 256, 0.1, 5e-4, warmup=3),
        discovery=ScheduleConfig(32, 512, 0.4, 1.5e-4, warmup=3),
    ),
    "cpu": replace(
        _SMALL_MODEL,
        pretraining=ScheduleConfig(25, 64, 0.1, 5e-4, warmup=2, min_steps=10),
        discovery=ScheduleConfig(25, 128, 0.2, 5e-4, warmup=1, unlabeled_share=0.7, min_steps=10),
    ),
    "demo": replace(
        _SMALL_MODEL,
        width=8,
        distortion=0.3,
        pretraining=ScheduleConfig(5, 64, 0.1, 5e-4, warmup=1),
        discovery=ScheduleConfig(4, 128, 0.2, 5e-4, warmup=1, unlabeled_share=0.5),
    ),
}

Config = TypeVar("Config", bound=Any)


def apply_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Return a copy of a config with some fields changed.

    Args:
        config: Any frozen dataclass of numbers, booleans, strings and such dataclasses.
        overrides: Field name -> value, or the value as text. A dotted name such as `discovery.epochs` reaches into
            a nested config.

    Raises:
        InputError: If a name is unknown or a value has the wrong type or range.
    """
    field_names = [field.name for field in fields(config)]
    for key, value in overrides.items():
        name, _, nested_key = key.partition(".")
        if name not in field_names:
            raise InputError(f"There is no setting {name!r}. Choose from: {', '.join(field_names)}.")
        current_value = getattr(config, name)
        if is_dataclass(current_value):
            if not nested_key and not isinstance(value, dict):
                example = f"{name}.{fields(current_value)[0].name}"
                raise InputError(f"{name} is a group of settings. Set one of them, such as {example}.")
            value = apply_overrides(current_value, {nested_key: value} if nested_key else value)
        elif nested_key:
            raise InputError(f"{name} has no nested setting {nested_key!r}. Set {name} itself.")
        elif isinstance(current_value, int | float):
            value = _parse_number(key, value, type(current_value))
        config = replace(config, **{name: value})
    return config


def _parse_number(key: str, value: Any, expected_type: type) -> Any:
    try:
        number = json.loads(str(value).lower()) if expected_type is bool else expected_type(str(value))
    except ValueError:
        number = None
    if type(number) is not expected_type or not 0 <= number < math.inf:  # type: ignore[operator]
        expected = {bool: "true or false", int: "an integer >= 0", float: "a number >= 0"}[expected_type]
        raise InputError(f"{key} must be {expected}, got {value!r}.")
    return number


def get_recipe_name(config: RecipeConfig) -> RecipeName:
    """Return the recipe that a config belongs to.

    Args:
        config: The settings of either recipe.
    """
    return RecipeName.PAPER if isinstance(config, PaperConfig) else RecipeName.FROZEN


def config_to_dict(config: RecipeConfig) -> dict[str, Any]:
    """Convert a config to JSON-serializable values, with the recipe under `name`.

    Args:
        config: The settings of either recipe.
    """
    return {"name": get_recipe_name(config).value, **asdict(config)}


def config_from_dict(stored: Mapping[str, Any]) -> RecipeConfig:
    """Invert `config_to_dict`.

    Args:
        stored: The recipe's `name` and its settings. Missing settings get their defaults.
    """
    overrides = {key: value for key, value in stored.items() if key != "name"}
    default: RecipeConfig = PaperConfig() if stored["name"] == RecipeName.PAPER else FrozenConfig()
    return apply_overrides(default, overrides)
