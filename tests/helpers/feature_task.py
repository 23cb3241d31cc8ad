"""Twenty classes whose mean features are a linear function of their word vectors. The last three are novel."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from sncd_nb.base.configs import apply_overrides
from sncd_nb.baselines import pretrain_adapter
from sncd_nb.bench.methods import ADAPTER_CONFIG
from sncd_nb.data import Task, hide_labels
from sncd_nb.trainer.device import seeded
from sncd_nb.training import Supervised

KNOWN_COUNT = 17
FEATURE_CONFIG = apply_overrides(
    ADAPTER_CONFIG, {"width": 16, "pretraining.epochs": 1, "discovery.epochs": 2, "discovery.batch": 64}
)


@dataclass(frozen=True)
class FeatureTask:
    pretrained: Supervised
    task: Task
    hidden_labels: torch.Tensor
    word_vectors: torch.Tensor


def create_feature_task():
    with seeded(0):
        word_vectors = F.normalize(torch.randn(20, 6), dim=1)
        word_vectors[KNOWN_COUNT:] = torch.eye(6)[:3]
        labels = torch.arange(20).repeat(20)
        features = (word_vectors @ torch.randn(6, 24))[labels] + 0.15 * torch.randn(400, 24)
    task, hidden_labels = hide_labels(features, [f"{label:02}" for label in labels], ["17", "18", "19"])
    pretrained, task = pretrain_adapter(task, FEATURE_CONFIG, device="cpu")
    return FeatureTask(pretrained, task, hidden_labels, word_vectors)
