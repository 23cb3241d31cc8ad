"""The options of one benchmark run, and the checks and defaults that need no image."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from ..base.configs import FrozenConfig, PaperConfig, RecipeConfig, RecipeName, apply_overrides
from ..base.errors import InputError
from ..base.launcher import get_launcher_world_size
from ..runs.namers import NAMERS, Namer, PaperNamer, VisionNamer
from ..runs.request import select_config
from .methods import (
    ADAPTER_CONFIG,
    ADAPTER_FEATURES_CONFIG,
    CLUSTERING_METHODS,
    ZERO_SHOT_LEARNING_METHODS,
    Method,
    Track,
)

_ADAPTER_FEATURE_SETTINGS = ("backbone", "image_size")


def _get_code_name(code: Any) -> str:
    if isinstance(code, partial):
        return _get_code_name(code.func)
    return getattr(code, "__name__", type(code).__name__)


def _is_subclass(value: Any, base_types: Any) -> bool:
    if isinstance(value, partial):
        return _is_subclass(value.func, base_types)
    return isinstance(value, type) and issubclass(value, base_types)


@dataclass(frozen=True)
class BenchmarkOptions:
    """The keywords of `run_benchmark`.

    Attributes:
        data: The directory of the images. Without it, CIFAR is downloaded. The data set `custom` also takes whatever
            `discover` takes as `labeled`, such as `(images, names)` or a torchvision dataset.
        novel: The novel classes of the data set `custom`: a list, a file or `"a,b,c"`.
        split_seed: Draws the novel classes of CIFAR or ImageNet at random, in place of the paper's.
        per_class: Use the first training images of each class, and a fifth as many test images.
        method: A `Method`, or your own `Learner` class. A subclass of a baseline keeps that baseline's constructor;
            anything else is called like `Sncd`, with `(pretrained, word_vectors, config)`.
        recipe: `"frozen"` for a pretrained backbone, or `"paper"` to train the whole encoder.
        preset: The paper recipe's settings, as for `discover`; `"imagenet"` by default on ImageNet.
        settings: Changes to the method's settings, such as `{"discovery.epochs": 100}`.
        vectors: Word vectors, as for `discover`; GloVe 300d by default for the methods that train on them.
        backbone: Your own module from (image_count, 3, size, size) floats in [0, 1] to (image_count, feature_dim)
            features. The frozen recipe only runs it; the paper recipe trains a copy in place of the ResNet-18.
        callbacks: Called with the learner after each epoch of discovery, as in `training.fit`.
        namer: For the method `sncd`: a namer's title or a subclass of `Namer`, as for `discover`.
        scorer: For `sncd` with the frozen recipe: your own prior, as for `discover`.
        clusterer: For `sncd` with the frozen recipe: your own clustering, as for `discover`.
        code_version: Identifies your own code in the record, in place of a fingerprint of its bytecode and weights.
        trained: A finished run of the paper recipe, whose clusters `namer` names without any training.
        seed: Random seed.
        device: `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"`; by default the fastest available.
        max_minutes: Stop the paper recipe's training by then, with `OutOfTime`.
        overwrite: Replace what the run directory holds.
        results: A results file to add the record to.
        tsne: Also record what the paper's Figures 1 and 4 show, from the test images.
    """

    data: Any = None
    novel: Any = None
    split_seed: int | None = None
    per_class: int | None = None
    method: str | Callable[..., Any] = Method.SNCD
    recipe: str = RecipeName.FROZEN
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    vectors: str | Path | Mapping[str, Any] | None = None
    backbone: Any = None
    callbacks: Sequence[Callable[[Any], Any]] = ()
    namer: str | type[Namer] | None = None
    scorer: Any = None
    clusterer: Any = None
    code_version: str | None = None
    trained: str | Path | None = None
    seed: int = 0
    device: Any = None
    max_minutes: float | None = None
    overwrite: bool = False
    results: str | Path | None = None
    tsne: bool = False

    @property
    def method_name(self) -> str:
        """The name of the built-in method or of the user's learner."""
        return str(self.method) if isinstance(self.method, str) else _get_code_name(self.method)

    @property
    def is_paper_recipe(self) -> bool:
        """Whether the whole encoder is trained."""
        return self.recipe == RecipeName.PAPER

    @property
    def uses_adapter(self) -> bool:
        """Whether a learner trains an adapter on frozen features."""
        return not self.is_paper_recipe and self.method not in (Method.SNCD, Method.ZERO_SHOT)

    @property
    def uses_discover(self) -> bool:
        """Whether the run is one of `discover`, with its predictions and its stored model."""
        if self.method != Method.SNCD or self.trained:
            return False
        return not self.is_paper_recipe or (self.backbone is None and not self.callbacks)

    @property
    def is_clustering_method(self) -> bool:
        """Whether the method clusters without naming."""
        if isinstance(self.method, str):
            return self.method in CLUSTERING_METHODS
        from ..baselines import TwoHeadLearner
        from ..training import Sncd, Uno

        return _is_subclass(self.method, (TwoHeadLearner, Uno)) and not _is_subclass(self.method, Sncd)

    @property
    def is_zero_shot_learning_method(self) -> bool:
        """Whether the method learns a map between names and features from the labeled images alone."""
        if isinstance(self.method, str):
            return self.method in ZERO_SHOT_LEARNING_METHODS
        from ..zero_shot import ZeroShotLearner

        return _is_subclass(self.method, ZeroShotLearner)

    @property
    def trains_on_word_vectors(self) -> bool:
        """Whether a learner needs a vector for each class name."""
        is_trained = self.uses_adapter or (self.is_paper_recipe and not self.trained)
        return is_trained and not self.is_clustering_method

    @property
    def namer_type(self) -> type[Namer] | None:
        """The namer of the method `sncd`, with its default; None for any other method or an unknown title."""
        if self.method != Method.SNCD:
            return None
        if self.namer is None:
            return PaperNamer if self.is_paper_recipe else VisionNamer
        return self.namer if isinstance(self.namer, type) else NAMERS.get(self.namer)

    @property
    def track(self) -> Track:
        """What the run knows before it starts."""
        if self.method == Method.ZERO_SHOT or _is_subclass(self.namer_type, VisionNamer):
            return Track.IMAGE_TEXT_MODEL
        if not self.is_paper_recipe:
            return Track.PRETRAINED_BACKBONE
        return Track.FROM_SCRATCH if self.backbone is None else Track.OWN_BACKBONE

    @property
    def custom_code(self) -> dict[str, Any]:
        """Stage name -> the user's own class, function or module, for everything that can affect the scores."""
        stages = {"backbone": self.backbone, "scorer": self.scorer, "clusterer": self.clusterer}
        if not isinstance(self.method, str):
            stages["learner"] = self.method
        if isinstance(self.namer, type) and self.namer not in NAMERS.values():
            stages["namer"] = self.namer
        return {name: code for name, code in stages.items() if code is not None}

    def describe_custom_code(self) -> dict[str, Any]:
        """Return the record's `stages` and `code`: the names and the fingerprint of `custom_code`, if there is any."""
        if not self.custom_code:
            return {}
        from .fingerprint import compute_code_fingerprint

        names = {name: _get_code_name(code) for name, code in self.custom_code.items()}
        return {"stages": names, "code": self.code_version or compute_code_fingerprint(self.custom_code)}

    def accepts_setting(self, key: str) -> bool:
        """Return whether the method has a setting.

        Args:
            key: A key of `settings`.
        """
        if self.method == Method.ZERO_SHOT:
            names = ["image_text"]
        elif self.is_paper_recipe:
            names = [item.name for item in fields(PaperConfig)]
        elif self.uses_adapter:
            names = [*_ADAPTER_FEATURE_SETTINGS, *(item.name for item in fields(PaperConfig))]
        else:
            names = ["engine", *(item.name for item in fields(FrozenConfig))]
        return key.partition(".")[0] in names


def select_configs(options: BenchmarkOptions) -> tuple[RecipeConfig, FrozenConfig | None]:
    """Return the method's config and, if it trains an adapter, the config of the frozen features.

    Args:
        options: The recipe, the preset and the changed settings.
    """
    if not options.uses_adapter:
        return select_config(options.recipe, options.preset, options.settings, options.device), None
    feature_settings = {key: value for key, value in options.settings.items() if key in _ADAPTER_FEATURE_SETTINGS}
    adapter_settings = {key: value for key, value in options.settings.items() if key not in feature_settings}
    features_config = select_config(ADAPTER_FEATURES_CONFIG, options.preset, feature_settings)
    assert isinstance(features_config, FrozenConfig)
    return apply_overrides(ADAPTER_CONFIG, adapter_settings), features_config


def _check_method(options: BenchmarkOptions) -> None:
    if options.method not in list(Method) and not callable(options.method):
        raise InputError(f"There is no method {options.method!r}. Choose from: {', '.join(Method)}.")
    if hasattr(options.method, "compute_losses") and not isinstance(options.method, type):
        raise InputError(f"Give the class {options.method_name}, not an instance: each seed creates its own learner.")
    if options.recipe not in list(RecipeName):
        raise InputError(f"The recipe must be frozen or paper, got {options.recipe!r}.")
    if options.is_paper_recipe and options.method == Method.SNCD_ADAPTER:
        raise InputError("sncd-adapter runs on frozen features. From scratch, the paper's method is --method sncd.")
    if options.is_paper_recipe and options.method == Method.ZERO_SHOT:
        raise InputError("zero-shot uses a pretrained image-text model and trains nothing. Leave out --recipe paper.")


def _check_stages(options: BenchmarkOptions) -> None:
    """Refuse whatever the method would ignore."""
    method = options.method_name
    if options.namer is not None and options.method != Method.SNCD:
        raise InputError(f"Only the method sncd has a choice of namer, not {method}. Leave out --namer.")
    if options.method == Method.SNCD and not _is_subclass(options.namer_type, Namer):
        raise InputError(f"The namer must be one of {', '.join(NAMERS)}, or a Namer subclass; got {options.namer!r}.")
    is_engine_run = options.method == Method.SNCD and not options.is_paper_recipe
    for name in ("scorer", "clusterer"):
        if name in options.custom_code and not is_engine_run:
            raise InputError(f"Only the method sncd with the frozen recipe takes your own {name}.")
    if options.vectors is not None and (options.is_clustering_method or options.method == Method.ZERO_SHOT):
        raise InputError(f"{method} reads no word vectors. Leave out --vectors.")
    if options.backbone is not None and not hasattr(options.backbone, "state_dict"):
        raise InputError("backbone must be a torch.nn.Module. Select a timm model with settings={'backbone': NAME}.")
    if options.backbone is not None and (options.method == Method.ZERO_SHOT or options.trained):
        raise InputError("zero-shot and --trained use no backbone of yours. Leave out backbone.")
    if not options.uses_discover and not options.trained and options.namer_type not in (None, PaperNamer):
        raise InputError("With the paper recipe, your own backbone or callbacks need the default namer.")
    if options.method == Method.ZERO_SHOT and not all(map(options.accepts_setting, options.settings)):
        raise InputError(f"The only setting of zero-shot is image_text, got {', '.join(options.settings)}.")


def check_options(options: BenchmarkOptions) -> None:
    """Refuse options that do not go together.

    Args:
        options: As the user gave them.
    """
    _check_method(options)
    _check_stages(options)
    if options.max_minutes is not None and not (options.is_paper_recipe and options.max_minutes >= 0):
        raise InputError("--max-minutes must be a number >= 0, and needs --recipe paper.")
    if options.trained and (not options.is_paper_recipe or options.namer_type in (None, PaperNamer)):
        raise InputError("--trained names a run's clusters again. It needs --recipe paper and --namer words or vision.")
    is_distributable = options.is_paper_recipe and not options.is_zero_shot_learning_method and not options.trained
    if get_launcher_world_size() > 1 and not is_distributable:
        raise InputError("Only training from scratch runs in several processes. Start this run without the launcher.")
