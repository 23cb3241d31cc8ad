"""Eq. 5: one loop that fits on a screen."""

# CELL imports
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sncd_nb.base.configs import PaperConfig, ScheduleConfig
from sncd_nb.clustering import ClusterHeads, compute_unified_targets, concatenate_logits, swapped_prediction
from sncd_nb.data import Task
from sncd_nb.encoder import CosineHead, ResNet18, get_device
from sncd_nb.metrics import Scores
from sncd_nb.mutual_information import compute_head_mi_loss, compute_l2_loss, mi_loss
from sncd_nb.prototypes import Prototypes, compute_visual_scores, sample_per_class
from sncd_nb.pseudo_labels import pseudo_labels
from sncd_nb.similarity import semantic_scores, similarity_matrix
from sncd_nb.trainer.augmentation import MultiCrop
from sncd_nb.trainer.backbone import BackboneAdapter
from sncd_nb.trainer.batches import Augmentation, Batch, BatchLoader, RawBatch, extract_features
from sncd_nb.trainer.checkpoints import NO_CHECKPOINTS, Checkpointer, History
from sncd_nb.trainer.device import Device, full_precision, move_model, seeded
from sncd_nb.trainer.distributed import all_gather
from sncd_nb.trainer.loop import Callback, Trainer


# CELL learner
class Learner(nn.Module):
    """What the loop trains: an encoder, and a loss on its features.

    Args:
        encoder: Maps (image_count, ...) inputs to (image_count, feature_dim) features.
        feature_dim: Length of a feature.
    """

    def __init__(self, encoder: nn.Module, feature_dim: int):
        super().__init__()
        self.encoder = encoder
        self.feature_dim = feature_dim
        self.history: History = []

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Encode every view and return `compute_losses` of the features.

        Args:
            batch: Views of one size go through the encoder together.
        """
        features = [self.encoder(views.flatten(0, 1)).unflatten(0, views.shape[:2]) for views in batch.views]
        return self.compute_losses(all_gather(torch.cat(features).float(), dim=1), batch)

    def compute_losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return the scalar `loss`, which is minimized, and any other scalars to log.

        Args:
            features: (view_count, batch_size, feature_dim), the large views first.
            batch: Its first `len(batch.labels)` samples are labeled.
        """
        raise NotImplementedError

    def update_state(self, task: Task, progress: float) -> None:
        """Update whatever depends on the whole dataset. Called before the first epoch and after each epoch.

        Args:
            task: The training data.
            progress: Fraction of the epochs that are complete.
        """

    def restore_state(self, task: Task, progress: float) -> None:
        """Recompute whatever a checkpoint does not hold. Called when training resumes.

        Args:
            task: The training data.
            progress: Fraction of the epochs that are complete.
        """

    def compute_scores(self, features: Tensor) -> Scores:
        """Return the cluster probabilities g and, if the method names clusters, the name probabilities p.

        Args:
            features: (image_count, feature_dim).
        """
        raise NotImplementedError

    @torch.no_grad()
    def predict_scores(self, features: Tensor) -> Scores:
        """Run `compute_scores` in evaluation mode, in chunks, and return the result on the CPU.

        Args:
            features: (image_count, feature_dim) on any device.
        """
        was_training = self.training
        self.eval()
        chunks = [self.compute_scores(chunk.to(get_device(self))) for chunk in features.split(1024)]
        self.train(was_training)
        cluster_scores = torch.cat([chunk.cluster_scores for chunk in chunks]).cpu()
        name_scores = [chunk.name_scores for chunk in chunks if chunk.name_scores is not None]
        return Scores(cluster_scores, torch.cat(name_scores).cpu() if name_scores else None)


# CELL supervised
class Supervised(Learner):
    """Pretraining: cross-entropy on the labeled images.

    Args:
        encoder: The encoder to train.
        feature_dim: Length of its features.
        known_count: Number of known classes.
        temperature: Divides the cosine logits.
    """

    def __init__(self, encoder: nn.Module, feature_dim: int, known_count: int, temperature: float = 0.1):
        super().__init__(encoder, feature_dim)
        self.head = CosineHead(feature_dim, known_count)
        self.temperature = temperature

    def compute_losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """See `Learner.compute_losses`."""
        logits = self.head(features[0]) / self.temperature
        return {
            "loss": F.cross_entropy(logits, batch.labels),
            "accuracy": (logits.argmax(1) == batch.labels).float().mean(),
        }


# CELL schedule
def compute_learning_rate(schedule: ScheduleConfig, epoch: float) -> float:
    """Linear warm-up, then cosine decay.

    Args:
        schedule: Gives the peak and final rates, and the lengths of warm-up and training.
        epoch: Number of completed epochs, with a fractional part.
    """
    if epoch < schedule.warmup:
        peak_weight = epoch / schedule.warmup
    else:
        peak_weight = (1 + math.cos(math.pi * (epoch - schedule.warmup) / (schedule.epochs - schedule.warmup))) / 2
    return peak_weight * schedule.lr + (1 - peak_weight) * min(schedule.final_lr, schedule.lr)


def create_optimizer(learner: Learner, schedule: ScheduleConfig) -> torch.optim.Optimizer:
    """SGD with momentum, as in the paper, or AdamW.

    Args:
        learner: All its parameters are optimized.
        schedule: Selects the optimizer and its weight decay.
    """
    parameters = list(learner.parameters())
    if schedule.adam:
        return torch.optim.AdamW(parameters, schedule.lr, weight_decay=schedule.weight_decay, fused=True)
    return torch.optim.SGD(parameters, schedule.lr, momentum=0.9, weight_decay=schedule.weight_decay, fused=True)


# CELL fit
def fit(
    learner: Learner,
    task: Task,
    augmentation: Augmentation,
    schedule: ScheduleConfig,
    *,
    seed: int = 0,
    stage: str = "training",
    checkpointer: Checkpointer = NO_CHECKPOINTS,
    callbacks: Sequence[Callback] = (),
    device: Device = None,
    compile: bool = False,
) -> None:
    """Train a learner in place, resuming from its checkpoint if there is one.

    Args:
        learner: Each epoch appends a row to `learner.history`.
        task: The training data.
        augmentation: Turns a batch of images into views.
        schedule: Epochs, batch size and optimizer settings.
        seed: Determines the batches and the views.
        stage: Names the checkpoint and the progress bar.
        checkpointer: Where to save, and when to stop.
        callbacks: Called with the learner after each epoch. The metrics that they return are logged.
        device: Where to train; a GPU by default, if there is one.
        compile: Compile the step and, on a GPU, replay it as one CUDA graph.
    """
    loader = BatchLoader(task, schedule, device)
    move_model(learner, loader.device)
    trainer = Trainer(learner, create_optimizer(learner, schedule), loader, augmentation, compile)

    @trainer.wrap_step
    def run_step(batch: RawBatch) -> None:
        loss = trainer.compute_loss(batch)
        trainer.backward(loss)
        trainer.update_parameters()

    for epoch in trainer.iterate_epochs(stage, checkpointer, callbacks):
        with seeded(seed, epoch, device=loader.device):
            if epoch == 0:
                learner.update_state(loader.task, 0.0)
            for step, batch in enumerate(loader):
                trainer.set_learning_rate(compute_learning_rate(schedule, epoch + step / len(loader)))
                run_step(batch)
            learner.update_state(loader.task, (epoch + 1) / schedule.epochs)


# CELL pretrain
def pretrain(
    task: Task,
    config: PaperConfig,
    *,
    seed: int = 0,
    encoder: nn.Module | None = None,
    **fit_options: Any,
) -> Supervised:
    """Stage 1: train an encoder and the labeled head on the labeled images.

    Args:
        task: Its unlabeled images are not used.
        config: Gives the architecture, the augmentation and the schedule `pretraining`.
        seed: Determines the initial weights, the batches and the views.
        encoder: Your own backbone, from images in [0, 1] to (image_count, feature_dim) features. It is trained in
            place. The default is a new ResNet-18.
        **fit_options: `checkpointer`, `callbacks` and `device`, as for `fit`.
    """
    with seeded(seed):
        network = ResNet18(config) if encoder is None else BackboneAdapter(encoder, config.image_size)
        learner = Supervised(network, network.feature_dim, task.known_count, config.temperature)
    labeled_task = replace(task, images=task.images[: len(task.labels)])
    augmentation = MultiCrop(config, pretraining=True)
    fit_options |= {"seed": seed, "stage": "pretraining", "compile": config.compile}
    fit(learner, labeled_task, augmentation, config.pretraining, **fit_options)
    return learner


# CELL uno
class Uno(Learner):
    """The clustering branch alone: the labeled head, and clustering and over-clustering heads under one loss.

    Args:
        pretrained: Its encoder and labeled head are shared, not copied, and trained further.
        novel_count: Number of clusters.
        config: Sizes of the heads, and Sinkhorn's settings.
    """

    head_loss: Tensor  # (head_count,) moving average of each clustering head's training loss

    def __init__(self, pretrained: Supervised, novel_count: int, config: PaperConfig):
        super().__init__(pretrained.encoder, pretrained.feature_dim)
        self.config = config
        self.head = pretrained.head
        self.known_count = len(pretrained.head.directions)
        head_sizes = (config.heads, config.hidden, config.projection)
        self.clusters = ClusterHeads(self.feature_dim, novel_count, *head_sizes)
        self.overclusters = ClusterHeads(self.feature_dim, novel_count * config.overcluster, *head_sizes)
        self.register_buffer("head_loss", torch.zeros(config.heads))

    def _compute_head_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        config = self.config
        targets = compute_unified_targets(
            logits[:2], labels, self.known_count, config.epsilon, config.sinkhorn_iterations
        )
        return swapped_prediction(logits, targets, config.temperature)

    def compute_cluster_loss(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Swapped prediction, averaged over the clustering and over-clustering heads.

        Args:
            features: (view_count, batch_size, feature_dim), the two large views first.
            labels: (labeled_count,) classes of the first samples.

        Returns:
            The loss, and the clustering heads' logits (view_count, head_count, batch_size, class_count).
        """
        known_logits = self.head(features)
        logits = concatenate_logits(known_logits, self.clusters(features))
        overcluster_logits = concatenate_logits(known_logits, self.overclusters(features))
        head_losses = self._compute_head_losses(logits, labels)
        overcluster_losses = self._compute_head_losses(overcluster_logits, labels)
        self.head_loss.lerp_(head_losses.detach(), 0.02)
        return (head_losses.mean() + overcluster_losses.mean()) / 2, logits

    def compute_losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """See `Learner.compute_losses`."""
        loss, _ = self.compute_cluster_loss(features, batch.labels)
        return {"loss": loss}

    def compute_scores(self, features: Tensor) -> Scores:
        """See `Learner.compute_scores`. The head with the lowest training loss answers, which needs no labels."""
        logits = concatenate_logits(self.head(features), self.clusters(features))[self.head_loss.argmin()]
        return Scores((logits / self.config.temperature).softmax(-1), None)


# CELL sncd
class Sncd(Uno):
    """The paper's model: the clustering branch, the classification branch, and the two links between them.

    Args:
        pretrained: Its encoder and labeled head are shared, not copied, and trained further.
        word_vectors: (class_count, word_dim), the known classes first.
        config: The settings of lessons 04 to 08.
    """

    M: Tensor  # (class_count, class_count) similarity of the class names

    def __init__(self, pretrained: Supervised, word_vectors: Tensor, config: PaperConfig):
        novel_count = len(word_vectors) - len(pretrained.head.directions)
        super().__init__(pretrained, novel_count, config)
        self.prototypes = Prototypes(self.known_count, novel_count, self.feature_dim, config.k)
        self.register_buffer("M", similarity_matrix(word_vectors) if config.use_m else torch.eye(len(word_vectors)))

    def compute_name_probabilities(self, features: Tensor) -> Tensor:
        """Eq. 1 and 2: p, of shape (..., class_count).

        Args:
            features: (..., feature_dim).
        """
        prototypes = self.prototypes()
        visual_scores = compute_visual_scores(features, prototypes)
        if self.config.sharpen:  # a class without a prototype must get no weight in the softmax over s
            visual_scores = visual_scores.masked_fill(~prototypes.any(1), -1e4)
        return semantic_scores(visual_scores, self.M, self.config.sharpen)

    def compute_losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Eq. 5 and its three terms. See `Learner.compute_losses`."""
        config = self.config
        labeled_count = len(batch.labels)
        cluster_loss, logits = self.compute_cluster_loss(features, batch.labels)
        with full_precision(features):
            logits = logits[:2] / config.temperature  # the large views
            head_mi = compute_head_mi_loss(
                logits[..., :labeled_count, : self.known_count].softmax(-1),
                logits[..., labeled_count:, self.known_count :].softmax(-1),
            )
            g = logits.softmax(-1)
            p = self.compute_name_probabilities(features[:2])[:, None]
            mi = compute_l2_loss(g, p) if config.l2 else mi_loss(g, p)  # Eq. 3 and 4
        self.prototypes.update_known(features[0, :labeled_count], batch.labels)
        loss = cluster_loss + config.head_mi * head_mi + config.alpha * mi  # Eq. 5
        return {"loss": loss, "cluster": cluster_loss, "head_mi": head_mi, "mi": mi}

    def update_state(self, task: Task, progress: float) -> None:
        """Initialize the known prototypes, or run Algorithm 1. See `Learner.update_state`."""
        config = self.config
        if progress == 0:
            indices = sample_per_class(task.labels, config.k)
            features = extract_features(self.encoder, task.images, indices)
            self.prototypes.update_known(features.to(self.M.device), task.labels[indices].to(self.M.device))
        elif config.new_prototypes and progress >= config.naming_start:
            features = extract_features(self.encoder, task.images, task.unlabeled_indices)
            scores = self.predict_scores(features)
            assert scores.name_scores is not None
            g = scores.cluster_scores[:, self.known_count :]
            p = F.normalize(scores.name_scores[:, self.known_count :], p=1, dim=1)  # given that the class is novel
            self.prototypes.update_novel(features, pseudo_labels(g, p, config.k))

    def compute_scores(self, features: Tensor) -> Scores:
        """See `Learner.compute_scores`."""
        return Scores(super().compute_scores(features).cluster_scores, self.compute_name_probabilities(features))


# CELL train
def train(
    pretrained: Supervised,
    task: Task,
    word_vectors: Tensor,
    config: PaperConfig,
    *,
    seed: int = 0,
    learner_factory: Callable[[Supervised, Tensor, PaperConfig], Any] = Sncd,
    augmentation: Augmentation | None = None,
    **fit_options: Any,
) -> Sncd:
    """Stage 2: minimize Eq. 5 on all the images, starting from a copy of a pretrained model.

    Args:
        pretrained: The result of `pretrain`. It is not modified.
        task: The labeled and unlabeled images.
        word_vectors: (class_count, word_dim), in the order of `task.class_names`.
        config: Gives the heads, the loss weights and the schedule `discovery`.
        seed: Determines the heads' initial weights, the batches and the views.
        learner_factory: `Sncd`, or your own learner with the same constructor.
        augmentation: `MultiCrop(config)` by default.
        **fit_options: `checkpointer`, `callbacks` and `device`, as for `fit`.
    """
    with seeded(seed):
        learner = learner_factory(deepcopy(pretrained), word_vectors, config)
    fit_options |= {"seed": seed, "stage": "discovery", "compile": config.compile}
    fit(learner, task, augmentation or MultiCrop(config), config.discovery, **fit_options)
    return learner
