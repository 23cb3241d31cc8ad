"""Trains or loads a benchmark's method, and wraps it as a function from images to scores."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ..base.configs import FrozenConfig, PaperConfig
from ..base.errors import InputError
from ..baselines import Adapter, NeighborViews, pretrain_adapter, train_baseline
from ..data import class_ids
from ..encoders.image_encoder import ImageEncoder, ModuleImageEncoder, TimmImageEncoder
from ..io.batches import read_batches
from ..io.images import ImageSet
from ..metrics import Scores
from ..runs.job import Job
from ..runs.models.base import Model
from ..runs.models.paper import ImageReader, PaperModel, assign_cluster_names, create_task, read_pixels
from ..runs.namers import ClusteredImages, VisionNamer, compute_word_vector_sets
from ..trainer.augmentation import MultiCrop
from ..trainer.batches import Augmentation, extract_features
from ..trainer.checkpoints import NO_CHECKPOINTS, Checkpointer
from ..training import Learner, Sncd, pretrain, train
from ..zero_shot import train_zero_shot
from .methods import CLUSTERING_METHODS, Method
from .options import BenchmarkOptions

# Returns the logits of the readable images, and those images.
Predictor = Callable[[ImageSet], tuple[Scores, ImageSet]]


def create_model_predictor(model: Model) -> Predictor:
    """Wrap the fitted model of a `discover` run.

    Args:
        model: Of either recipe.
    """

    def predict(images: ImageSet) -> tuple[Scores, ImageSet]:
        features, failures = model.extract_features(images)
        images = images.drop_failed(failures)
        return model.compute_scores(images, features), images

    return predict


def rename_clusters(model: Model, job: Job) -> Predictor:
    """Name the clusters of a trained model with another namer.

    Args:
        model: From a finished run of the paper recipe.
        job: The same images, and the namer.
    """
    features, failures = model.extract_features(job.unlabeled)
    labeled_features, labeled_failures = model.extract_features(job.labeled)
    images = job.unlabeled.drop_failed(failures)
    known_names = job.manifest.known_names
    clustered = ClusteredImages(
        images=images,
        features=features,
        cluster_indices=model.compute_scores(images, features).cluster_scores[:, len(known_names) :].argmax(1),
        labeled_features=labeled_features,
        labels=class_ids(job.labeled.drop_failed(labeled_failures).labels or [], known_names),
    )
    tensors = model.tensors | assign_cluster_names(job.namer, clustered)
    return create_model_predictor(PaperModel(tensors, model.manifest, job.device))


def _drop_unreadable(images: ImageSet) -> ImageSet:
    failures: dict[int, str] = {}
    for _ in read_batches(partial(images.open_image, size=32), range(len(images)), 256, failures, "reading"):
        pass
    return images.drop_failed(failures)


def create_zero_shot_predictor(job: Job) -> Predictor:
    """Classify each image on its own with the image-text model, using the prompts of `discover`.

    Args:
        job: Its namer is a `VisionNamer`.
    """
    namer = job.namer
    assert isinstance(namer, VisionNamer)

    def predict(images: ImageSet) -> tuple[Scores, ImageSet]:
        images = _drop_unreadable(images)
        logits = namer.model.compute_logits(namer.model.encode_images(images), namer.text_embeddings)
        return Scores(logits, logits), images

    return predict


def _encode_first_block(encoder: ImageEncoder, images: ImageSet) -> tuple[Tensor, dict[int, str]]:
    """For DINOv2, the first block is the class token."""
    features, failures = encoder.encode_images(images)
    return features.chunk(encoder.block_count, 1)[0], failures


def _create_image_reader(
    options: BenchmarkOptions, config: PaperConfig, features_config: FrozenConfig | None
) -> ImageReader:
    if features_config is None:
        return partial(read_pixels, config=config)
    if options.backbone is None:
        return partial(_encode_first_block, TimmImageEncoder(features_config, options.device))
    return partial(_encode_first_block, ModuleImageEncoder(options.backbone, features_config, options.device))


def train_learner(
    options: BenchmarkOptions, job: Job, features_config: FrozenConfig | None, checkpointer: Checkpointer
) -> Predictor:
    """Run both training stages of a learner: of a whole encoder, or of an adapter on frozen features.

    Args:
        options: The method, and the user's backbone and callbacks.
        job: The images, the word vectors, the seed and the `PaperConfig`.
        features_config: The frozen backbone; None trains on pixels.
        checkpointer: Where a whole encoder's training keeps its state, and when it must stop.
    """
    config = job.manifest.config
    assert isinstance(config, PaperConfig)
    if options.method in CLUSTERING_METHODS and options.method != Method.UNO_V2:
        config = replace(config, small_views=0)
    word_vectors = Tensor()
    if not options.is_clustering_method:
        word_vectors = compute_word_vector_sets(job.manifest.class_names, job.word_vectors, job.device)[0][0]
    read_images = _create_image_reader(options, config, features_config)
    task, _, _ = create_task(job, read_images)

    fit_options: dict[str, Any] = {"seed": job.manifest.seed, "device": job.device}
    augmentation: Augmentation
    if features_config is None:
        backbone = deepcopy(options.backbone)
        pretrained = pretrain(task, config, encoder=backbone, checkpointer=checkpointer, **fit_options)
        augmentation = MultiCrop(config)
    else:
        checkpointer = NO_CHECKPOINTS  # an adapter trains in seconds
        pretrained, task = pretrain_adapter(task, config, **fit_options)
        augmentation = NeighborViews(task, config.small_views, job.device)

    method: Any = options.method
    fit_options["callbacks"] = options.callbacks
    learner: Learner
    if options.is_zero_shot_learning_method:
        learner = train_zero_shot(method, pretrained, task, word_vectors, **fit_options)
    elif options.is_clustering_method:
        learner = train_baseline(
            method, pretrained, task, augmentation, config, checkpointer=checkpointer, **fit_options
        )
    else:
        fit_options |= {"augmentation": augmentation, "checkpointer": checkpointer}
        learner_factory = Sncd if isinstance(method, str) else method
        learner = train(pretrained, task, word_vectors, config, learner_factory=learner_factory, **fit_options)
    encoder = pretrained.encoder if options.is_zero_shot_learning_method else learner.encoder

    def predict(images: ImageSet) -> tuple[Scores, ImageSet]:
        inputs, failures = read_images(images)
        if isinstance(pretrained.encoder, Adapter):
            inputs = pretrained.encoder.reduce_features(inputs[:])
        scores = learner.predict_scores(extract_features(encoder, inputs))
        _check_scores(scores, len(task.class_names), options.method_name)
        logits = scores.cluster_scores.clamp(min=1e-38).log()
        return Scores(logits, scores.name_scores), images.drop_failed(failures)

    return predict


def _check_scores(scores: Scores, class_count: int, method_name: str) -> None:
    """The logarithm of anything but probabilities, or a missing column, would silently give wrong accuracies."""
    shape = tuple(scores.cluster_scores.shape)
    has_name_columns = scores.name_scores is None or scores.name_scores.shape[1] == class_count
    if shape[1] < class_count or not has_name_columns or not (scores.cluster_scores >= 0).all():
        raise InputError(
            f"{method_name}.compute_scores must return probabilities with {class_count} columns: the known classes, "
            f"then the novel ones. Its cluster_scores have shape {shape} and minimum {scores.cluster_scores.min():.3g}."
        )
