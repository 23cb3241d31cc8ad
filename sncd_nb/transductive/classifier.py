"""The transductive classifier, which `discover` and `SNCDClassifier` both wrap."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base.errors import InputError
from .active_learning import select_queries
from .assignment import score_zero_shot
from .clusters import cluster_by_modularity, merge_clusters_by_class
from .config import EngineConfig
from .fitting import complete_embeddings, fit_class_model, fuse_samples
from .fusion import FeatureProjection, normalize_block
from .imputation import NO_EMBEDDINGS, PartialEmbeddings
from .inference import estimate_classes
from .neighbors import Neighbors, build_graph, diffuse, find_neighbors, smooth_features
from .new_samples import estimate_new_samples, project_samples
from .open_set import compute_neighbor_distances, find_outliers, suggest_names
from .posterior import fit_annotations, summarize_fitted_samples, summarize_new_samples, update_beliefs
from .state import Estimates, FittedState, FusedRun, Samples, flatten_state, restore_state
from .types import (
    NO_ANNOTATIONS,
    NO_CLASS,
    NO_CLUSTER,
    Annotations,
    Clusterer,
    Features,
    LabelScorer,
    LabelSet,
    Posterior,
    ScorerInput,
)


def _check_stage_output(output: Tensor, expected_shape: tuple[int, ...], stage: str) -> Tensor:
    output = torch.as_tensor(output).detach().cpu()
    if output.shape != expected_shape:
        raise InputError(f"The {stage} must return shape {expected_shape}, got {tuple(output.shape)}.")
    if not output.isfinite().all():
        raise InputError(f"The {stage} must return finite values, got NaN or infinity.")
    return output


def _fill_labels(label_set: LabelSet, sample_count: int) -> LabelSet:
    labels = torch.full((sample_count,), NO_CLASS) if label_set.labels is None else label_set.labels.long()
    if labels.shape != (sample_count,):
        raise InputError(f"labels must have shape ({sample_count},), got {tuple(labels.shape)}.")
    if labels.min() < NO_CLASS or labels.max() >= label_set.class_count:
        raise InputError(f"labels must be {NO_CLASS} or a class index below class_count={label_set.class_count}.")
    return replace(label_set, labels=labels)


class TransductiveClassifier:
    """Clusters and names unlabeled samples jointly, and then learns from annotations.

    Args:
        config: The constants; `EngineConfig()` by default.
        scorer: The source of prior logits; zero-shot classification by default. New samples in `predict` take a
            custom scorer's logits from their fitted neighbors.
        clusterer: The partition of the unlabeled samples; by default `cluster_by_modularity`, whose clusters are
            then merged by predicted class. A custom clusterer's result stays as it is.
        seed: Seed of the random choices.
    """

    state: FittedState

    def __init__(
        self,
        config: EngineConfig | None = None,
        scorer: LabelScorer | None = None,
        clusterer: Clusterer | None = None,
        seed: int = 0,
    ) -> None:
        self.config = config or EngineConfig()
        self.scorer = scorer
        self.clusterer = clusterer
        self.seed = seed

    def fit(self, features: Features, labels: LabelSet) -> Self:
        """Fit to labeled and unlabeled samples.

        Args:
            features: The samples, at least one.
            labels: The classes, and the label of each sample.
        """
        if len(features) == 0:
            raise InputError("features must hold at least one sample, got 0.")
        label_set = _fill_labels(labels, len(features))
        visual_blocks = tuple(normalize_block(block) for block in features.visual_blocks)
        samples = fuse_samples(visual_blocks, features, NO_EMBEDDINGS, label_set, self.config, self.seed)
        return self._fit_samples(samples, label_set)

    def _fit_samples(self, samples: Samples, label_set: LabelSet, fixed_scores: Tensor | None = None) -> Self:
        config = self.config
        features = samples.features
        labels = label_set.labels
        assert labels is not None
        neighbors = build_graph(features, config)
        diffused = diffuse(features, neighbors, config)
        embeddings = complete_embeddings(smooth_features(features, diffused), samples.embeddings, config)
        clusters = self._find_clusters(features, neighbors, labels)
        logits = self._score(
            ScorerInput(features, samples.visual_blocks, embeddings, label_set, labels, clusters, config, self.seed)
        )
        model, scored = fit_class_model(
            features, diffused, neighbors, embeddings, logits, label_set, config, fixed_scores
        )
        estimates = self._merge_clusters(estimate_classes(scored, clusters, model, label_set, config))
        distances = compute_neighbor_distances(samples.primary_block, samples.primary_block, neighbors, config)

        has_text_prior = self.scorer is None and model.has_prior
        samples = replace(samples, features=features.half())
        self.state = FittedState(samples, label_set, logits, has_text_prior, model, estimates, distances)
        return self

    def _score(self, inputs: ScorerInput) -> Tensor:
        logits = score_zero_shot(inputs) if self.scorer is None else self.scorer(inputs)
        return _check_stage_output(logits, (len(inputs.features), inputs.label_set.class_count), "scorer").float()

    def _merge_clusters(self, estimates: Estimates) -> Estimates:
        is_clustered = estimates.cluster_indices != NO_CLUSTER
        if self.clusterer is not None or not is_clustered.any():
            return estimates
        columns = (estimates.cluster_indices, estimates.class_indices, estimates.confidence)
        clusters, class_indices, confidence = (column[is_clustered] for column in columns)
        merged = merge_clusters_by_class(clusters, class_indices, confidence, self.config)
        return replace(estimates, cluster_indices=estimates.cluster_indices.masked_scatter(is_clustered, merged))

    def _find_clusters(self, features: Tensor, neighbors: Neighbors, labels: Tensor) -> Tensor:
        is_unlabeled = labels == NO_CLASS
        clusters = torch.full_like(labels, NO_CLUSTER)
        if not is_unlabeled.any():
            return clusters
        if self.clusterer is not None:
            found = self.clusterer(features[is_unlabeled])
            found = _check_stage_output(found, (int(is_unlabeled.sum()),), "clusterer")
        elif is_unlabeled.all():
            found = cluster_by_modularity(features, self.config, neighbors)
        else:
            found = cluster_by_modularity(features[is_unlabeled], self.config)
        return clusters.masked_scatter(is_unlabeled, found.unique(return_inverse=True)[1])

    def predict(
        self, features: Features | None = None, annotations: Annotations = NO_ANNOTATIONS, *, novel_only: bool = False
    ) -> Posterior:
        """Compute the posterior of the fitted samples, or of new ones.

        Args:
            features: New samples. By default the fitted samples, for which no encoder is needed.
            annotations: Annotations of the fitted samples.
            novel_only: Whether the new samples cannot belong to a known class.
        """
        state = self.state
        class_count = max(state.class_count, annotations.class_count)
        indices, annotated_classes = annotations.to_tensors()
        # Outliers share a cluster only because they are unlike all else, so one says nothing about the others.
        annotated_clusters = state.estimates.cluster_indices[indices[~find_outliers(state.neighbor_distances)[indices]]]
        process = None
        if len(indices) > 0:
            process = fit_annotations(state.estimates, indices, annotated_classes, class_count, self.config)
        beliefs = update_beliefs(state.estimates, process, annotated_clusters, class_count, self.config)
        fitted = summarize_fitted_samples(state, beliefs, annotations, self.config)
        if features is None:
            return fitted
        if len(features) == 0:
            return fitted.select(slice(0))
        excluded_count = state.known_count if novel_only else 0
        samples = estimate_new_samples(state, features, excluded_count, self.config)
        beliefs = update_beliefs(
            samples.estimates, process, annotated_clusters, class_count, self.config, excluded_count
        )
        return summarize_new_samples(state, samples, beliefs, fitted)

    def select_queries(self, posterior: Posterior, query_count: int) -> Tensor:
        """Return the indices of the fitted samples whose annotation helps most, best first.

        Args:
            posterior: The current posterior of all fitted samples.
            query_count: Maximum number of samples.
        """
        features = self.state.estimates.smoothed_features.float()
        return select_queries(features, posterior.uncertainty, posterior.is_annotated, query_count, self.config)

    def suggest_names(self, posterior: Posterior, count: int = 5) -> dict[int, list[int]]:
        """Return vocabulary indices, best first, for each cluster that has an embedded sample.

        Args:
            posterior: The current posterior of all fitted samples.
            count: Maximum number of suggestions for each cluster.
        """
        embeddings = self.state.samples.embeddings
        vocabulary = self.state.label_set.vocabulary_embeddings
        if vocabulary is None or len(embeddings.indices) == 0:
            return {}
        return suggest_names(embeddings.values, posterior.cluster_indices[embeddings.indices], vocabulary, count)

    def add(self, features: Features) -> "TransductiveClassifier":
        """Return a classifier that is fitted to the stored samples and to further unlabeled ones.

        Args:
            features: The new samples, whose indices follow those of the stored ones.
        """
        state = self.state
        stored = state.samples
        label_set = replace(state.label_set, labels=F.pad(state.labels, (0, len(features)), value=NO_CLASS))
        if stored.visual_blocks:
            pairs = zip(stored.visual_blocks, features.visual_blocks, strict=True)
            blocks = tuple(torch.cat([old, normalize_block(new)]) for old, new in pairs)
            samples = fuse_samples(blocks, features, stored.embeddings, label_set, self.config, self.seed)
        else:  # A migrated run lacks the encoders' features, so its projection cannot be fitted again.
            added = project_samples(stored, features)
            embeddings = stored.embeddings.extend(
                state.sample_count + added.embeddings.indices, added.embeddings.values
            )
            samples = Samples((), embeddings, stored.projection, torch.cat([stored.features.float(), added.features]))
        scorer = self.scorer
        if scorer is None and state.model.has_prior and not state.has_text_prior:
            scorer = self._extend_scorer_logits
        return TransductiveClassifier(self.config, scorer, self.clusterer, self.seed)._fit_samples(samples, label_set)

    def _extend_scorer_logits(self, inputs: ScorerInput) -> Tensor:
        """Stand in for a loaded run's custom scorer: new samples average their neighbors' logits."""
        stored, added = inputs.features.tensor_split([self.state.sample_count])
        neighbors = find_neighbors(stored, self.config.neighbor_count, added)
        return torch.cat([self.state.scorer_logits, neighbors.average(self.state.scorer_logits)])

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the fitted state for safetensors. The config and the vocabulary are the caller's to store."""
        return flatten_state(self.state)

    @classmethod
    def from_tensors(
        cls,
        tensors: Mapping[str, Tensor],
        config: EngineConfig,
        *,
        vocabulary_embeddings: Tensor | None = None,
        scorer: LabelScorer | None = None,
        clusterer: Clusterer | None = None,
        seed: int = 0,
    ) -> Self:
        """Restore a fitted classifier.

        Args:
            tensors: Result of `to_tensors`.
            config: The config of the fit.
            vocabulary_embeddings: The vocabulary of the fit, which `suggest_names` and `add` need.
            scorer: The scorer for `add`.
            clusterer: The clusterer for `add`.
            seed: Seed for `add`.
        """
        classifier = cls(config, scorer, clusterer, seed)
        state = restore_state(tensors)
        classifier.state = replace(
            state, label_set=replace(state.label_set, vocabulary_embeddings=vocabulary_embeddings)
        )
        return classifier

    @classmethod
    def from_fused(cls, fused: FusedRun, label_set: LabelSet, config: EngineConfig) -> Self:
        """Create a classifier that keeps the given predictions, and extends them to new samples and annotations.

        Args:
            fused: The features and predictions.
            label_set: The classes and labels.
            config: The constants.
        """
        embeddings = NO_EMBEDDINGS
        if fused.embedded_indices is not None and fused.image_embeddings is not None:
            embeddings = PartialEmbeddings(fused.embedded_indices, fused.image_embeddings.half())
        projection = FeatureProjection(tuple(fused.block_means), fused.block_weights, fused.projection)
        samples = Samples((), embeddings, projection, fused.features.float())
        label_set = _fill_labels(label_set, len(samples.features))
        scores = fused.scores.float()
        best = F.pad(scores, (1, 0), value=-torch.inf).argmax(1) - 1
        class_indices = best.masked_fill(fused.is_rejected, NO_CLASS)
        classifier = cls(config, clusterer=lambda _: fused.cluster_indices[label_set.labels == NO_CLASS])
        if len(embeddings.indices) == 0 or label_set.text_embeddings is None:
            # The scores already hold the neighbors' agreement, so only their decision is a prior.
            decisions = F.one_hot(class_indices + 1, label_set.class_count + 1)[:, 1:]
            classifier.scorer = lambda _: config.propagation_weight * decisions
        state = classifier._fit_samples(samples, label_set, scores).state
        smoothed = state.estimates.smoothed_features
        estimates = Estimates(smoothed, scores, class_indices, fused.confidence.float(), fused.cluster_indices)
        migrated = cls(config)
        migrated.state = replace(state, estimates=estimates)
        return migrated
