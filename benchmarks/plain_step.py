"""The paper's training step in plain PyTorch: the baseline of `training_speed.py`.

It uses per-image PIL transforms in loader workers, torchvision's ResNet-18, Python loops over views and heads, a
(batch, cluster, name) tensor for the mutual information, and fp32. It shares no arithmetic with the package, so the
tests also use it as an independent reference for the loss and its gradients.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision import models, transforms

from sncd_nb.base.configs import PaperConfig
from sncd_nb.training import Sncd

FEATURE_DIM = 512


def _create_view_transform(crop: object, jitter_probability: float, effect_probability: float) -> transforms.Compose:
    return transforms.Compose(
        [
            crop,
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], jitter_probability),
            transforms.RandomSolarize(128, effect_probability),
            transforms.RandomEqualize(effect_probability),
            transforms.ToTensor(),
        ]
    )


class ViewsDataset(torch.utils.data.Dataset):
    """Each item is the list of an image's views and its label, which is -1 for an unlabeled image.

    Args:
        images: (image_count, 3, height, width) uint8, the labeled images first.
        labels: (labeled_count,).
        config: Gives the sizes and the number of views.
    """

    def __init__(self, images: Tensor, labels: Tensor, config: PaperConfig):
        self.images = images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = labels.tolist() + [-1] * (len(images) - len(labels))
        size = config.image_size
        large_crop = transforms.RandomChoice(
            [transforms.RandomCrop(size, padding=size // 8), transforms.RandomResizedCrop(size, (0.5, 1))]
        )
        small_crop = transforms.RandomResizedCrop(config.small_size, (0.3, 0.8))
        large_view = _create_view_transform(large_crop, 0.6, 0.1)
        small_view = _create_view_transform(small_crop, 0.8, 0.2)
        self.transforms = [large_view] * 2 + [small_view] * config.small_views

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[list[Tensor], int]:
        image = Image.fromarray(self.images[index])
        return [transform(image) for transform in self.transforms], self.labels[index]


def _compute_cosines(left: Tensor, right: Tensor) -> Tensor:
    return F.normalize(left, dim=1) @ F.normalize(right, dim=1).T


@torch.no_grad()
def _run_sinkhorn(scores: Tensor, config: PaperConfig) -> Tensor:
    plan = torch.exp(scores / config.epsilon)
    for _ in range(config.sinkhorn_iterations):
        plan = plan / plan.sum(0, keepdim=True)
        plan = plan / plan.sum(1, keepdim=True)
    return plan


def _compute_mi_loss(g: Tensor, p: Tensor) -> Tensor:
    joint = (g[:, :, None] * p[:, None, :]).mean(0).clamp(min=1e-14)
    return -(joint * (joint.log() - joint.sum(1, keepdim=True).log() - joint.sum(0, keepdim=True).log())).sum()


class _ClusterHead(nn.Module):
    def __init__(self, cluster_count: int, config: PaperConfig):
        super().__init__()
        self.prototypes = nn.Parameter(torch.randn(cluster_count, config.projection))
        self.mlp = nn.Sequential(
            nn.Linear(FEATURE_DIM, config.hidden, bias=False),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(inplace=True),
            nn.Linear(config.hidden, config.projection, bias=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        return _compute_cosines(self.mlp(features), self.prototypes)


class PlainSncd(nn.Module):
    """The paper's model, written with loops.

    Args:
        learner: Its weights and prototypes are copied. Its encoder must have the full width of 64.
    """

    def __init__(self, learner: Sncd):
        super().__init__()
        config = learner.config
        self.config = config
        self.encoder = models.resnet18()
        self.encoder.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        self.encoder.maxpool = nn.Identity()
        self.encoder.fc = nn.Identity()
        self.labeled_head = nn.Linear(FEATURE_DIM, learner.known_count, bias=False)
        novel_count = len(learner.M) - learner.known_count
        overcluster_count = novel_count * config.overcluster
        self.clusters = nn.ModuleList(_ClusterHead(novel_count, config) for _ in range(config.heads))
        self.overclusters = nn.ModuleList(_ClusterHead(overcluster_count, config) for _ in range(config.heads))
        self.register_buffer("M", learner.M.clone())
        self.register_buffer("memory", learner.prototypes.memory.clone())
        self.register_buffer("novel_prototypes", learner.prototypes.new.clone())
        for parameter, source in zip(self.parameters(), split_parameters(learner, Tensor.detach), strict=True):
            parameter.data.copy_(source)

    def _compute_cluster_loss(self, logits_by_view: tuple[Tensor, ...], labels: Tensor) -> Tensor:
        known_count = len(self.memory)
        is_labeled = labels >= 0
        losses = []
        for large_view in range(2):
            logits = logits_by_view[large_view]
            target = torch.zeros_like(logits)
            target[is_labeled, :known_count] = F.one_hot(labels[is_labeled], known_count).float()
            target[~is_labeled, known_count:] = _run_sinkhorn(logits[~is_labeled, known_count:], self.config)
            for other_view, other_logits in enumerate(logits_by_view):
                if other_view != large_view:
                    losses.append(F.cross_entropy(other_logits / self.config.temperature, target))
        return torch.stack(losses).mean()

    def _compute_name_probabilities(self, features: Tensor) -> Tensor:
        prototypes = torch.cat([self.memory.sum(1), self.novel_prototypes])
        scores = _compute_cosines(features, prototypes).masked_fill(prototypes.norm(dim=1) == 0, -torch.inf)
        return ((scores / self.config.sharpen).softmax(1) @ self.M / self.config.sharpen).softmax(1)

    def forward(self, views: list[Tensor], labels: Tensor) -> Tensor:
        """Return Eq. 5, and update the memory of the known prototypes.

        Args:
            views: One (batch_size, 3, size, size) tensor for each view, the two large views first.
            labels: (batch_size,) with -1 for unlabeled images.
        """
        config = self.config
        known_count = len(self.memory)
        is_labeled = labels >= 0
        # Views of one size are encoded together, as in SwAV, so that batch norm has the package's statistics.
        features = torch.cat([self.encoder((torch.cat(group) - 0.5) * 4) for group in (views[:2], views[2:]) if group])
        known_logits = _compute_cosines(features, self.labeled_head.weight)
        logits_by_head = [
            torch.cat([known_logits, head(features)], 1).split(len(labels))
            for head in [*self.clusters, *self.overclusters]
        ]
        loss = torch.stack([self._compute_cluster_loss(logits, labels) for logits in logits_by_head]).mean()
        features_by_view = features.split(len(labels))
        for large_view in range(2):
            p = self._compute_name_probabilities(features_by_view[large_view])
            for logits_by_view in logits_by_head[: config.heads]:
                logits = logits_by_view[large_view] / config.temperature
                known = logits[is_labeled, :known_count].softmax(1)
                novel = logits[~is_labeled, known_count:].softmax(1)
                pair_count = min(len(known), len(novel))
                head_mi = _compute_mi_loss(known[:pair_count], novel[:pair_count])
                mi = _compute_mi_loss(logits.softmax(1), p)
                loss = loss + (config.head_mi * head_mi + config.alpha * mi) / (2 * config.heads)
        for label in range(known_count):
            latest = F.normalize(features_by_view[0][labels == label].detach(), dim=1)
            self.memory[label] = torch.cat([latest, self.memory[label]])[: config.k]
        return loss


def split_parameters(learner: Sncd, select: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Split the learner's batched heads into tensors in the order of `PlainSncd.parameters()`.

    Args:
        learner: The package's model.
        select: Returns a parameter's value or its gradient.
    """
    tensors = [select(parameter) for parameter in [*learner.encoder.parameters(), learner.head.directions]]
    for heads in (learner.clusters, learner.overclusters):
        for index in range(heads.head_count):
            tensors.append(select(heads.prototypes)[index])
            tensors += [select(parameter).chunk(heads.head_count)[index] for parameter in heads.expand.parameters()]
            tensors.append(select(heads.project)[index].T)
    return tensors


def run_step(model: PlainSncd, optimizer: torch.optim.Optimizer, views: list[Tensor], labels: Tensor) -> float:
    """Take one optimizer step and return the loss.

    Args:
        model: On the training device.
        optimizer: Its optimizer.
        views: A batch of `ViewsDataset`.
        labels: That batch's labels.
    """
    device = model.M.device
    loss = model([view.to(device) for view in views], labels.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
