"""The stages of the frozen recipe that a user can replace with their own code."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from ..base.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from ..transductive.types import Clusterer, LabelScorer


def get_qualified_name(stage: Any) -> str:
    """Return the name under which run.json records a user's stage.

    Args:
        stage: A function, a class or an instance.
    """
    return getattr(stage, "__qualname__", type(stage).__qualname__)


@dataclass(frozen=True)
class CustomStages:
    """A user's own stages. Code is never stored with a run, so `load` takes them again where they are needed.

    Attributes:
        backbone: Maps (image_count, 3, size, size) floats in [0, 1] to (image_count, feature_dim) features.
        scorer: Maps a `ScorerInput` to (sample_count, class_count) prior logits.
        clusterer: Maps (unlabeled_count, feature_dim) features to (unlabeled_count,) cluster indices.
    """

    backbone: "nn.Module | None" = None
    scorer: "LabelScorer | None" = None
    clusterer: "Clusterer | None" = None

    def __post_init__(self) -> None:
        for name in self.get_qualified_names():
            if not callable(getattr(self, name)):
                raise InputError(f"{name} must be callable, got {getattr(self, name)!r:.60}.")

    def get_qualified_names(self) -> dict[str, str]:
        """Return stage name -> qualified name, for the stages that are given."""
        stages = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: get_qualified_name(stage) for name, stage in stages.items() if stage is not None}

    def require(self, recorded_stages: Mapping[str, str], *stage_names: str) -> None:
        """Check that the stages which a run was fitted with are given again.

        Args:
            recorded_stages: `RunManifest.stages`.
            *stage_names: The stages that the next operation calls.
        """
        for name in stage_names:
            if name in recorded_stages and getattr(self, name) is None:
                raise InputError(
                    f"This run used your own {name}, {recorded_stages[name]}, and code is not stored with a run. "
                    f"Open it in Python with load(run, {name}=...)."
                )


NO_CUSTOM_STAGES = CustomStages()
