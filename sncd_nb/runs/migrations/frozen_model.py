"""Converts the model.safetensors of a frozen run of format 3 to the state of today's engine."""

# Format 3 stored the fused features and the final logits of the distinct unlabeled images, sorted by content hash, and
# then those of the labeled images. It did not store the backbone's own features.

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...transductive.classifier import TransductiveClassifier
from ...transductive.config import EngineConfig
from ...transductive.state import FusedRun
from ...transductive.types import NO_CLASS, LabelSet
from ..manifest import RunManifest
from ..models.frozen import FrozenModelState
from ..models.serialization import decode_strings

FORMAT_3_KEY = "listed"  # the index of each of the engine's classes among the manifest's names


def migrate_frozen_model(
    stored: Mapping[str, Tensor], manifest: RunManifest, hashes: Sequence[str]
) -> tuple[dict[str, Tensor], RunManifest]:
    """Convert the stored state.

    Args:
        stored: The content of model.safetensors.
        manifest: The run's settings.
        hashes: The content hash of every unlabeled image of the run.

    Returns:
        The tensors of a `FrozenModel`, and the manifest with the engine's settings.
    """
    block_weights = stored["lengths"]
    has_image_embeddings = "seen" in stored
    vocabulary = None
    if "words" in stored:
        vocabulary = (decode_strings(stored["words"]), stored["word_vectors"].float())
    state = FrozenModelState(
        class_names=[manifest.class_names[index] for index in stored[FORMAT_3_KEY].tolist()],
        sample_hashes=sorted(set(hashes)) + [""] * len(stored["labels"]),
        feature_dim=int(stored["width"]),
        block_count=len(block_weights) - has_image_embeddings,
        vocabulary=vocabulary,
    )
    fused = FusedRun(
        features=stored["x"].float(),
        scores=stored["scores"],
        confidence=stored["chance"],
        is_rejected=(stored["misfit"] > 0) & ~stored["closed"],
        cluster_indices=torch.cat([stored["groups"], torch.full_like(stored["labels"], -1)]),
        block_means=tuple(stored[f"mean.{index}"] for index in range(len(block_weights))),
        block_weights=block_weights,
        projection=stored["axes"],
        embedded_indices=stored.get("seen"),
        image_embeddings=stored["looks"].float() if has_image_embeddings else None,
    )
    label_set = LabelSet(
        class_count=len(state.class_names),
        labels=torch.cat([torch.full_like(stored["groups"], NO_CLASS), stored["labels"]]),
        closed_set=bool(stored["closed"]),
    )
    if has_image_embeddings and state.class_names:
        label_set = replace(label_set, text_embeddings=stored["texts"], logit_scale=float(stored["scale"]))
    engine_config = EngineConfig()
    classifier = TransductiveClassifier.from_fused(fused, label_set, engine_config)
    return state.to_tensors(classifier), replace(manifest, engine=engine_config.to_dict())
