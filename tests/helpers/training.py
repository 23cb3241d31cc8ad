"""A task and a configuration on which both training stages take a fraction of a second."""

import math
import threading

import torch

from sncd_nb.base.configs import PaperConfig, ScheduleConfig
from sncd_nb.data import Task
from sncd_nb.encoder import ResNet18, encode_images
from sncd_nb.trainer.device import seeded
from sncd_nb.training import Supervised, pretrain, train

SHORT_SCHEDULE = ScheduleConfig(2, 8, 0.05, 1e-4, warmup=1)
TINY_CONFIG = PaperConfig(
    image_size=8,
    width=4,
    small_size=6,
    pretraining=SHORT_SCHEDULE,
    discovery=SHORT_SCHEDULE,
    heads=3,
    overcluster=2,
    hidden=8,
    projection=4,
)


def create_task(labeled_count=9, unlabeled_count=6, novel_count=3):
    """Random 8 x 8 images of three known classes."""
    with seeded(0):
        images = torch.randint(256, (labeled_count + unlabeled_count, 3, 8, 8), dtype=torch.uint8)
    novel_classes = [f"novel {index}" for index in range(novel_count)]
    return Task(images, torch.arange(labeled_count) % 3, list("abc"), novel_classes)


def create_word_vectors(task):
    with seeded(1):
        return torch.randn(len(task.class_names), 5)


def create_untrained_model(config=TINY_CONFIG, known_count=3):
    with seeded(0):
        encoder = ResNet18(config)
        return Supervised(encoder, encoder.feature_dim, known_count)


def train_both_stages(task, config=TINY_CONFIG, **options):
    return train(pretrain(task, config, **options), task, create_word_vectors(task), config, **options)


def get_losses(learner):
    return [row["loss"] for row in learner.history]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert get_losses(actual) == get_losses(expected)


def assert_finite_and_normalized(learner, task):
    assert all(math.isfinite(value) for row in learner.history for value in row.values())
    assert all(tensor.isfinite().all() for tensor in learner.state_dict().values())
    scores = learner.predict_scores(encode_images(learner.encoder, task.images))
    for probabilities in (scores.cluster_scores, scores.name_scores):
        torch.testing.assert_close(probabilities.sum(1), torch.ones(len(task.images)))


class StreamedImages:
    """Images that are not a tensor, and that only a worker thread may read."""

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, indices):
        if isinstance(indices, slice):
            return StreamedImages(self.images[indices])
        assert threading.current_thread() is not threading.main_thread()
        return self.images[indices]
