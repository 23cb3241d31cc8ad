"""The frozen recipe: from a job to the transductive engine, and back to a model that can be stored."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ...base.configs import FrozenConfig, apply_overrides
from ...data import class_ids
from ...encoders.image_encoder import ImageEncoder
from ...encoders.vocabulary import encode_vocabulary, find_synonyms
from ...io.images import ImageSet
from ...io.names import find_plural_pairs
from ...trainer.device import select_device, select_precision
from ...transductive.assignment import ClusterNameScorer, WordGraphScorer
from ...transductive.classifier import TransductiveClassifier
from ...transductive.config import EngineConfig
from ...transductive.types import NO_CLASS, Features, LabelScorer, LabelSet, ScorerInput
from ..job import Job
from ..namers import ClusteredImages, Namer, VisionNamer, WordsNamer, has_custom_naming
from .base import FitOutput
from .frozen import FrozenModel, FrozenModelState, create_image_encoder, select_distinct
from .outputs import complete_fit_output


def _find_class_aliases(namer: Namer) -> dict[str, str]:
    """Map each novel name that is a plural or synonym of another name to that name. Described names stay apart."""
    pairs = find_plural_pairs(namer.class_names)
    if isinstance(namer, VisionNamer):
        pairs += find_synonyms(namer.model, namer.class_names)
    aliases = {}
    for name, alias in pairs:
        if alias in namer.known_names:
            name, alias = alias, name
        if alias not in namer.known_names and namer.descriptions.keys().isdisjoint([name, alias]):
            aliases[alias] = name
    return aliases


def _extract_features(images: ImageSet, encoder: ImageEncoder | None) -> tuple[Tensor, ImageSet]:
    """Return the features of the readable images, and those images. Without an encoder, they are the user's own."""
    if not images:
        return torch.empty(0), images
    if encoder is None:
        return torch.from_numpy(images.embeddings), images
    features, failures = encoder.encode_images(images)
    return features, images.drop_failed(failures)


def _create_scorer(namer: Namer, unlabeled: ImageSet, features: Features) -> LabelScorer | None:
    """Return the scorer that stands for a namer; None selects the engine's zero-shot scorer."""
    if not has_custom_naming(type(namer)):
        return WordGraphScorer(namer.word_vector_sets) if isinstance(namer, WordsNamer) else None

    def name_clusters(scorer_input: ScorerInput, cluster_indices: Tensor) -> tuple[Tensor, Tensor] | None:
        is_labeled = scorer_input.labels != NO_CLASS
        class_tokens = features.visual_blocks[0]
        clustered = ClusteredImages(
            images=unlabeled,
            features=class_tokens[~is_labeled],
            cluster_indices=cluster_indices,
            labeled_features=class_tokens[is_labeled],
            labels=scorer_input.labels[is_labeled],
        )
        return namer.name_clusters(clustered)

    return ClusterNameScorer(name_clusters)


def fit_frozen_model(job: Job, audited_labels: Mapping[str, str] | None = None) -> FitOutput:
    """Embed the images and the names with pretrained models, and fit the transductive engine.

    Args:
        job: The inputs.
        audited_labels: For an audit, path -> known class name of every image in `job.unlabeled`.
    """
    manifest = job.manifest
    config = manifest.config
    assert isinstance(config, FrozenConfig)
    aliases = _find_class_aliases(job.namer)
    namer = job.namer.drop_names(aliases)
    encoder = None if manifest.embeddings else create_image_encoder(manifest, job.stages, job.device)
    model_revisions = {model.name: model.revision for model in namer.prepare()}
    if encoder is not None:
        model_revisions[encoder.name] = encoder.revision

    unlabeled_features, unlabeled = _extract_features(job.unlabeled, encoder)
    labeled_features, labeled = _extract_features(job.labeled, encoder)
    distinct_indices = select_distinct(unlabeled.hashes or [])
    distinct_images = unlabeled.select(distinct_indices)
    state = FrozenModelState(
        class_names=namer.class_names,
        sample_hashes=[""] * len(labeled) + (distinct_images.hashes or []),
        feature_dim=unlabeled_features.shape[1],
        block_count=encoder.block_count if encoder else 1,
        word_vector_sets=namer.word_vector_sets if isinstance(namer, WordsNamer) else (),
    )
    sample_features = torch.cat([labeled_features, unlabeled_features[distinct_indices]])
    features = Features(tuple(sample_features.chunk(state.block_count, 1)))
    known_labels = class_ids(labeled.labels or [], namer.known_names)
    dataset_labels = torch.full((len(distinct_images),), NO_CLASS)
    if audited_labels is not None:
        dataset_labels = class_ids([audited_labels[path] for path in distinct_images.ids], namer.known_names)
    labels = torch.cat([known_labels, dataset_labels])
    label_set = LabelSet(class_count=len(namer.class_names), labels=labels, closed_set=manifest.closed)

    device = select_device(job.device)
    if isinstance(namer, VisionNamer):
        embed_images = namer.model.create_index_encoder(labeled + distinct_images)
        if device.type == "cpu":
            features = replace(features, embed_images=embed_images)
        else:  # a GPU embeds every image sooner than the engine decides which ones it needs
            features = replace(features, image_embeddings=embed_images(torch.arange(len(labels))))
        words, word_embeddings = encode_vocabulary(namer.model, job.vocabulary)
        if job.vocabulary or config.image_text != FrozenConfig.image_text:
            state = replace(state, vocabulary=(words, word_embeddings))
        label_set = replace(label_set, vocabulary_embeddings=word_embeddings)
        if namer.class_names:
            label_set = replace(label_set, text_embeddings=namer.text_embeddings, logit_scale=namer.model.logit_scale)

    engine_config = apply_overrides(EngineConfig(embeddings_per_class=config.looks), manifest.engine_overrides)
    scorer = job.stages.scorer or _create_scorer(namer, distinct_images, features)
    classifier = TransductiveClassifier(engine_config, scorer, job.stages.clusterer, manifest.seed)
    classifier.fit(features, label_set)

    manifest = replace(
        manifest,
        model_revisions=model_revisions,
        engine=engine_config.to_dict(),
        device=device.type,
        precision=getattr(encoder, "precision", select_precision(device).value),
    )
    model = FrozenModel(state.to_tensors(classifier), manifest, job.device, job.stages)
    notes = [
        f"{alias!r} and {name!r} mean the same, so both are called {name!r}. To keep them apart, describe each."
        for alias, name in aliases.items()
    ]
    return complete_fit_output(FitOutput(model, unlabeled, {}, notes=notes), job, labeled, unlabeled_features)
