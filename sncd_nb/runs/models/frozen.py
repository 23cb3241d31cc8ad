"""The model of the frozen recipe: the transductive engine, addressed by images and class names."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...base.configs import FrozenConfig
from ...base.errors import InputError
from ...encoders.image_encoder import ImageEncoder, ModuleImageEncoder, TimmImageEncoder
from ...encoders.vision_language import VisionLanguageModel
from ...encoders.vocabulary import load_default_vocabulary
from ...io.images import ImageSet
from ...io.predictions import Prediction, create_predictions
from ...metrics import Scores
from ...trainer.checkpoints import select_by_prefix
from ...trainer.device import Device
from ...transductive.assignment import WordGraphScorer
from ...transductive.classifier import TransductiveClassifier
from ...transductive.config import EngineConfig
from ...transductive.types import NO_CLASS, Annotations, ClusterEdit, ClusterOperation, Features, Posterior
from ..manifest import RunManifest
from ..namers import VisionNamer, WordsNamer
from ..sample_annotations import SampleAnnotations
from ..stages import NO_CUSTOM_STAGES, CustomStages
from .base import Model, RunPosterior
from .serialization import decode_strings, encode_strings

ENGINE_PREFIX = "engine."
_WORD_VECTORS_PREFIX = "word_vectors."
_EXCLUDED_LOGIT = -1e4
TOP_CLASS_COUNT = 5
_MIN_NOVEL_COUNT = 3  # fewer novel images in a batch are taken for outliers, unless they are most of it


@dataclass(frozen=True)
class FrozenModelState:
    """What a frozen run stores beside the engine's state.

    Attributes:
        class_names: The name of each of the engine's classes: the manifest's, without aliases.
        sample_hashes: The content hash of each of the engine's samples; "" for a labeled one.
        feature_dim: Width of the backbone's features, or of the user's embeddings.
        block_count: Number of equal blocks that those features consist of.
        vocabulary: Words and their (word_count, embedding_dim) embeddings, unless they are the shipped ones.
        word_vector_sets: The `words` namer's (class_count, dim) vectors.
    """

    class_names: list[str]
    sample_hashes: list[str]
    feature_dim: int
    block_count: int
    vocabulary: tuple[list[str], Tensor] | None = None
    word_vector_sets: Sequence[Tensor] = ()

    def to_tensors(self, classifier: TransductiveClassifier) -> dict[str, Tensor]:
        """Return the content of model.safetensors.

        Args:
            classifier: The fitted engine.
        """
        tensors = {ENGINE_PREFIX + key: tensor for key, tensor in classifier.to_tensors().items()}
        tensors["class_names"] = encode_strings(self.class_names)
        tensors["sample_hashes"] = encode_strings(self.sample_hashes)
        tensors["feature_layout"] = torch.tensor([self.feature_dim, self.block_count])
        if self.vocabulary:
            tensors["vocabulary.words"] = encode_strings(self.vocabulary[0])
            tensors["vocabulary.embeddings"] = self.vocabulary[1].half()
        for index, vectors in enumerate(self.word_vector_sets):
            tensors[f"{_WORD_VECTORS_PREFIX}{index}"] = vectors.clone()
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "FrozenModelState":
        """Invert `to_tensors`, except for the engine.

        Args:
            tensors: The content of model.safetensors.
        """
        feature_dim, block_count = tensors["feature_layout"].tolist()
        vocabulary = None
        if "vocabulary.words" in tensors:
            vocabulary = (decode_strings(tensors["vocabulary.words"]), tensors["vocabulary.embeddings"].float())
        word_vectors = select_by_prefix(tensors, _WORD_VECTORS_PREFIX)
        return cls(
            class_names=decode_strings(tensors["class_names"]),
            sample_hashes=decode_strings(tensors["sample_hashes"]),
            feature_dim=feature_dim,
            block_count=block_count,
            vocabulary=vocabulary,
            word_vector_sets=[word_vectors[key] for key in sorted(word_vectors, key=int)],
        )


def create_image_encoder(manifest: RunManifest, stages: CustomStages, device: Device) -> ImageEncoder:
    """Create a run's backbone, at the recorded revision if there is one. No weights load yet.

    Args:
        manifest: A run of the frozen recipe.
        stages: The user's own stages.
        device: Where it runs.
    """
    config = manifest.config
    assert isinstance(config, FrozenConfig)
    stages.require(manifest.stages, "backbone")
    if "backbone" not in manifest.stages:
        return TimmImageEncoder(config, device, manifest.model_revisions.get(config.backbone))
    assert stages.backbone is not None
    encoder = ModuleImageEncoder(stages.backbone, config, device)
    if manifest.model_revisions and manifest.model_revisions.get(encoder.name) != encoder.revision:
        raise InputError(f"The backbone {encoder.name} has other weights than the one that this run was made with.")
    return encoder


def select_distinct(hashes: Sequence[str], excluded: Sequence[str] = ()) -> list[int]:
    """Return the index of the first image with each content hash, in the order of the hashes.

    Args:
        hashes: The content hash of each image.
        excluded: Hashes to leave out.
    """
    excluded_hashes = set(excluded)
    first_indices = np.unique(hashes, return_index=True)[1].tolist()
    return [index for index in first_indices if hashes[index] not in excluded_hashes]


def _describe_novelty(images: ImageSet, posterior: Posterior) -> list[str]:
    novel_indices = posterior.is_novel.nonzero()[:, 0].tolist()
    if len(novel_indices) < min(_MIN_NOVEL_COUNT, len(images) / 2):
        return []
    examples = ", ".join(images.ids[index] for index in novel_indices[:3])
    return [
        f"{len(novel_indices):,} of {len(images):,} new image(s) look novel: they are unlike the run's images, and "
        f"may be of a class that it has not seen. Examples: {examples}."
    ]


class FrozenModel(Model):
    """A fitted `TransductiveClassifier` and the encoders that feed it. Identical images are one sample.

    Args:
        tensors: The content of model.safetensors.
        manifest: The run's settings.
        device: Where the encoders run.
        stages: The user's own stages, if the run was fitted with any.
    """

    accepts_annotations = True

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        manifest: RunManifest,
        device: Device = None,
        stages: CustomStages = NO_CUSTOM_STAGES,
    ):
        super().__init__(tensors, manifest, device)
        self.stages = stages
        self.state = FrozenModelState.from_tensors(tensors)
        self._annotations = Annotations()
        self._candidate_names = self.state.class_names

    @cached_property
    def _vocabulary(self) -> tuple[list[str], Tensor] | None:
        if self.manifest.namer != VisionNamer.title and self.state.vocabulary is None:
            return None
        return self.state.vocabulary or load_default_vocabulary()

    @cached_property
    def classifier(self) -> TransductiveClassifier:
        """The engine. It is always restored from `tensors`, so a fresh run and a loaded one give equal results."""
        word_vector_sets = self.state.word_vector_sets
        return TransductiveClassifier.from_tensors(
            select_by_prefix(self.tensors, ENGINE_PREFIX),
            EngineConfig.from_dict(self.manifest.engine),
            vocabulary_embeddings=self._vocabulary[1] if self._vocabulary else None,
            scorer=WordGraphScorer(word_vector_sets) if word_vector_sets else self.stages.scorer,
            clusterer=self.stages.clusterer,
            seed=self.manifest.seed,
        )

    @cached_property
    def _sample_indices(self) -> dict[str, int]:
        return {content_hash: index for index, content_hash in enumerate(self.state.sample_hashes)}

    @cached_property
    def _image_encoder(self) -> ImageEncoder:
        return create_image_encoder(self.manifest, self.stages, self.device)

    @cached_property
    def _vision_language_model(self) -> VisionLanguageModel:
        assert isinstance(self.manifest.config, FrozenConfig)
        name = self.manifest.config.image_text
        return VisionLanguageModel(name, self.device, self.manifest.model_revisions.get(name))

    def get_sample_indices(self, hashes: Sequence[str]) -> Tensor:
        """Return the engine's (image_count,) sample index of each image.

        Args:
            hashes: Content hashes of images of the run.
        """
        return torch.tensor([self._sample_indices[content_hash] for content_hash in hashes])

    def extract_features(self, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
        """See `Model.extract_features`."""
        if not self.manifest.embeddings:
            if images.embeddings is not None:
                raise InputError("This run was made from images. Give it images, without embeddings.")
            return self._image_encoder.encode_images(images)
        if images.embeddings is None or images.embeddings.shape[1] != self.state.feature_dim:
            raise InputError(
                f"This run was made from embeddings of {self.state.feature_dim} numbers. "
                "Give those of these images too."
            )
        return torch.from_numpy(images.embeddings), {}

    def _create_engine_features(self, images: ImageSet, features: Tensor) -> Features:
        embed_images = None
        if self._vocabulary and images.has_pixels:
            embed_images = self._vision_language_model.create_index_encoder(images)
        return Features(tuple(features.chunk(self.state.block_count, 1)), embed_images=embed_images)

    def _predict_new_images(self, images: ImageSet, features: Tensor, novel_only: bool = False) -> Posterior:
        engine_features = self._create_engine_features(images, features)
        return self.classifier.predict(engine_features, self._annotations, novel_only=novel_only)

    def _get_class_names(self, class_indices: Tensor) -> list[str]:
        return np.array([*self._candidate_names, ""], object)[class_indices.numpy()].tolist()  # NO_CLASS is -1

    def compute_scores(self, images: ImageSet, features: Tensor) -> Scores:
        """See `Model.compute_scores`. The engine's clusters are not classes, so both scores are those of the names."""
        probabilities = self._predict_new_images(images, features).probabilities
        columns = [self.manifest.class_names.index(name) for name in self.state.class_names]
        logits = torch.full((len(features), len(self.manifest.class_names)), _EXCLUDED_LOGIT)
        logits[:, columns] = probabilities[:, : len(columns)].log().clamp(min=_EXCLUDED_LOGIT)
        return Scores(logits, logits)

    def predict(self, images: ImageSet, features: Tensor, novel_only: bool) -> list[Prediction]:
        """See `Model.predict`. It warns if the images look novel."""
        posterior = self._predict_new_images(images, features, novel_only)
        for note in _describe_novelty(images, posterior):
            warnings.warn(note, stacklevel=3)
        is_known = (posterior.class_indices != NO_CLASS) & (posterior.class_indices < len(self.manifest.known_names))
        return create_predictions(
            images.ids,
            posterior.cluster_indices.masked_fill(is_known, -1).tolist(),
            self._get_class_names(posterior.class_indices),
            posterior.confidence.tolist(),
        )

    def list_novelty_notes(self, images: ImageSet, features: Tensor) -> list[str]:
        """See `Model.list_novelty_notes`."""
        return _describe_novelty(images, self._predict_new_images(images, features))

    def _condition_on(self, annotations: SampleAnnotations, sample_indices: Tensor) -> "FrozenModel":
        """Return a copy that shares the engine and predicts with the annotations."""
        _ = self.classifier  # restored once, for all copies
        model = copy(self)
        all_names = dict.fromkeys([*self.state.class_names, *annotations.class_names.values()])
        model._candidate_names = [name for name in all_names if name]
        class_indices = {name: index for index, name in enumerate(model._candidate_names)} | {"": NO_CLASS}
        annotated_samples = sample_indices[list(annotations.class_names)].tolist()
        model._annotations = Annotations(
            class_indices=dict(
                zip(annotated_samples, map(class_indices.__getitem__, annotations.class_names.values()))
            ),
            class_count=len(model._candidate_names),
            cluster_edits=[
                ClusterEdit(ClusterOperation(edit.kind), sample_indices[edit.sample_indices].unique())
                for edit in annotations.cluster_edits
            ],
        )
        return model

    def _list_posterior_notes(self, posterior: Posterior) -> list[str]:
        if not self.classifier.state.has_text_prior:
            return []
        notes = []
        is_named = posterior.class_indices != NO_CLASS
        mean_confidence = posterior.confidence[is_named & ~posterior.is_annotated].mean()
        if mean_confidence < 0.5:
            notes.append(
                f"The model does not know these names well: about {mean_confidence:.0%} of its predictions may be "
                "right. Answer a few questions, with `sncd review` or in questions.csv, and it learns them from you."
            )
        is_refused = posterior.is_annotated & ~is_named
        if is_refused.any():
            unconditioned_classes = self.classifier.predict().class_indices[is_refused].unique()
            unused_classes = unconditioned_classes[~torch.isin(unconditioned_classes, posterior.class_indices)]
            if len(unused_classes):
                notes.append(
                    "These names have no images, but fit some that you answered with 'none of these': "
                    f"{', '.join(self._get_class_names(unused_classes))}. "
                    "If you listed the names after that, answer those images again."
                )
        return notes

    def compute_posterior(self, annotations: SampleAnnotations, hashes: Sequence[str]) -> RunPosterior:
        """See `Model.compute_posterior`."""
        sample_indices = self.get_sample_indices(hashes)
        model = self._condition_on(annotations, sample_indices)
        classifier = self.classifier
        posterior = classifier.predict(None, model._annotations)
        image_posterior = posterior.select(sample_indices)

        def select_queries(query_count: int) -> list[int]:
            image_indices = dict(zip(sample_indices.flip(0).tolist(), reversed(range(len(hashes)))))
            queries = classifier.select_queries(posterior, query_count).tolist()
            return [image_indices[sample] for sample in queries if sample in image_indices]

        words = self._vocabulary[0] if self._vocabulary else []
        suggestions = classifier.suggest_names(posterior)
        return RunPosterior(
            cluster_indices=image_posterior.cluster_indices.tolist(),
            class_names=model._get_class_names(image_posterior.class_indices),
            confidences=image_posterior.confidence.tolist(),
            candidate_names=model._candidate_names,
            top_class_indices=image_posterior.get_top_classes(TOP_CLASS_COUNT).numpy(),
            typicality=image_posterior.typicality.numpy(),
            features=classifier.state.features[sample_indices].numpy(),
            suggestions={cluster: [words[index] for index in indices] for cluster, indices in suggestions.items()},
            select_queries=select_queries,
            notes=model._list_posterior_notes(posterior),
            model=model,
        )

    def extend(self, images: ImageSet, features: Tensor) -> "FrozenModel":
        """See `Model.extend`."""
        lacks_word_vectors = self.manifest.namer == WordsNamer.title and not self.state.word_vector_sets
        if "namer" in self.manifest.stages or (lacks_word_vectors and "scorer" not in self.manifest.stages):
            raise InputError(
                "This run's namer cannot be called again without the earlier images. "
                "Run discover on all the images, with --overwrite, which keeps your answers."
            )
        self.stages.require(self.manifest.stages, "scorer", "clusterer")
        new_indices = select_distinct(images.hashes or [], excluded=self.state.sample_hashes)
        if not new_indices:
            return self
        new_images = images.select(new_indices)
        classifier = self.classifier.add(self._create_engine_features(new_images, features[new_indices]))
        state = replace(self.state, sample_hashes=self.state.sample_hashes + (new_images.hashes or []))
        return FrozenModel(state.to_tensors(classifier), self.manifest, self.device, self.stages)
