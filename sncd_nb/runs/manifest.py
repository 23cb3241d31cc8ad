"""The content of run.json: everything that determines a run's result, and what it was computed with."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.configs import RecipeConfig, config_from_dict, config_to_dict

FORMAT_VERSION = 4
FORMAT_KEY = "sncd_format"

# Field name -> key in run.json, so that renaming a field is no format change.
_KEYS = {
    "namer": "namer",
    "seed": "seed",
    "known_names": "known",
    "novel_names": "names",
    "word_vectors": "vectors",
    "closed": "closed",
    "about": "about",
    "descriptions": "descriptions",
    "vocabulary": "vocabulary",
    "embeddings": "embeddings",
    "stages": "stages",
    "engine_overrides": "engine_overrides",
    "extra": "extra",
    "model_revisions": "models",
    "engine": "engine",
    "intensity_window": "intensity_window",
    "device": "device",
    "precision": "precision",
}
# These keys are known only after the run, so they take no part in deciding whether two runs are the same.
_PROVENANCE_KEYS = {"models", "engine", "intensity_window", "device", "precision"}


@dataclass(frozen=True)
class ImageSetSummary:
    """Identifies a set of input images.

    Attributes:
        images: Number of images.
        content: Fingerprint of their content hashes, and of their paths or labels.
    """

    images: int
    content: str


@dataclass(frozen=True)
class RunManifest:
    """The inputs, settings and provenance of a run.

    Attributes:
        config: The recipe's settings.
        namer: Title of the namer.
        seed: Random seed.
        known_names: Names of the labeled classes, sorted.
        novel_names: Names of the novel classes, sorted.
        labeled: The labeled images.
        unlabeled: The unlabeled images that the run started with.
        word_vectors: Fingerprint of the word vectors, or the name of a sentence model.
        closed: Whether every unlabeled image belongs to a novel class.
        about: The subject that goes into the prompts.
        descriptions: Class name -> the text that is embedded in its place.
        vocabulary: Fingerprint of the user's vocabulary.
        embeddings: Fingerprints of the user's embeddings. Empty if a backbone computes the features.
        stages: Stage name -> qualified name of the class that the user passed for it.
        engine_overrides: The `EngineConfig` fields that the user set.
        extra: Further settings that a benchmark or an audit depends on.
        model_revisions: Pretrained model name -> revision.
        engine: Every field of the `EngineConfig` that the run was fitted with.
        intensity_window: The intensity window of the run's high-bit-depth images, serialized.
        device: Device type that computed the features.
        precision: Precision that they were computed in.
    """

    config: RecipeConfig
    namer: str
    seed: int
    known_names: list[str]
    novel_names: list[str]
    labeled: ImageSetSummary
    unlabeled: ImageSetSummary
    word_vectors: str | None = None
    closed: bool = False
    about: str = ""
    descriptions: dict[str, str] = field(default_factory=dict)
    vocabulary: str | None = None
    embeddings: list[str] = field(default_factory=list)
    stages: dict[str, str] = field(default_factory=dict)
    engine_overrides: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    model_revisions: dict[str, str] = field(default_factory=dict)
    engine: dict[str, Any] = field(default_factory=dict)
    intensity_window: Any = None
    device: str | None = None
    precision: str | None = None

    @property
    def class_names(self) -> list[str]:
        """The known names, then the novel names: the order of class indices."""
        return self.known_names + self.novel_names

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable content of run.json."""
        return {
            FORMAT_KEY: FORMAT_VERSION,
            "recipe": config_to_dict(self.config),
            "labeled": asdict(self.labeled),
            "unlabeled": asdict(self.unlabeled),
            **{key: getattr(self, name) for name, key in _KEYS.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "RunManifest":
        """Build a manifest from the content of a run.json.

        Args:
            stored: The content, in the current format.
        """
        return cls(
            config=config_from_dict(stored["recipe"]),
            labeled=ImageSetSummary(**stored["labeled"]),
            unlabeled=ImageSetSummary(**stored["unlabeled"]),
            **{name: stored[key] for name, key in _KEYS.items() if key in stored},
        )

    def list_differences(self, requested: "RunManifest") -> list[str]:
        """Describe each input or setting that differs. Two runs without a difference give the same result.

        Args:
            requested: The manifest to compare this stored one with.
        """
        stored_inputs = {key: value for key, value in self.to_dict().items() if key not in _PROVENANCE_KEYS}
        requested_inputs = {key: value for key, value in requested.to_dict().items() if key not in _PROVENANCE_KEYS}
        return _list_differences(stored_inputs, requested_inputs, prefix="")


def _list_differences(stored: Mapping[str, Any], requested: Mapping[str, Any], prefix: str) -> list[str]:
    differences = []
    for key in dict.fromkeys([*stored, *requested]):
        stored_value = stored.get(key)
        requested_value = requested.get(key)
        if stored_value == requested_value:
            continue
        if isinstance(stored_value, dict) and isinstance(requested_value, dict):
            differences += _list_differences(stored_value, requested_value, f"{prefix}{key}.")
        elif isinstance(stored_value, list) and isinstance(requested_value, list):
            differences.append(f"{prefix}{key} {_describe_list_change(stored_value, requested_value)}")
        elif key == "content":
            differences.append(f"the {prefix[:-1]} images have changed")
        else:
            differences.append(f"{prefix}{key} was {stored_value} and is now {requested_value}")
    return differences


def _describe_list_change(stored: list[str], requested: list[str]) -> str:
    changes = {"lost": set(stored) - set(requested), "gained": set(requested) - set(stored)}
    descriptions = [f"{verb} {sorted(values)[:5]}" for verb, values in changes.items() if values]
    return " and ".join(descriptions) or "changed order"
