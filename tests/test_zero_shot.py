import math
from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from helpers.feature_task import KNOWN_COUNT, create_feature_task
from sncd_nb.bench.methods import ZERO_SHOT_LEARNING_METHODS
from sncd_nb.encoder import encode_images
from sncd_nb.metrics import evaluate_task_aware
from sncd_nb.trainer.device import seeded
from sncd_nb.zero_shot import (
    ZERO_SHOT_METHODS,
    ZERO_SHOT_SCHEDULE,
    CeGzsl,
    compute_supervised_contrastive_loss,
    train_zero_shot,
)

SHORT_SCHEDULE = replace(ZERO_SHOT_SCHEDULE, batch=32, min_steps=80)


@pytest.fixture(scope="module")
def problem():
    return create_feature_task()


def test_benchmark_offers_every_zero_shot_method():
    assert tuple(ZERO_SHOT_METHODS) == ZERO_SHOT_LEARNING_METHODS


@pytest.mark.parametrize("method", ZERO_SHOT_METHODS)
def test_train_zero_shot_names_novel_classes_without_their_images(problem, method, each_precision, fake_device):
    task = problem.task
    pretrained = deepcopy(problem.pretrained).to(fake_device)
    masked_task = replace(task, images=task.images.index_fill(0, task.unlabeled_indices, math.nan))
    learner = train_zero_shot(method, pretrained, masked_task, problem.word_vectors, schedule=SHORT_SCHEDULE)
    scores = learner.predict_scores(encode_images(pretrained.encoder, task.images, task.unlabeled_indices))
    assert evaluate_task_aware(scores, problem.hidden_labels, KNOWN_COUNT)["naming"] > 0.9


def test_supervised_contrastive_loss_excludes_each_sample_itself():
    embeddings = torch.tensor([[1.0, 0], [0, 1], [0, 1]])
    loss = compute_supervised_contrastive_loss(embeddings, torch.tensor([0, 0, 1]))
    assert loss.item() == pytest.approx((math.log(2) + math.log(1 + math.exp(10))) / 3)


def test_ce_gzsl_synthetic_features_train_only_the_generator(problem):
    labels = torch.arange(4).repeat(2)
    with seeded(0):
        learner = CeGzsl(problem.pretrained, problem.word_vectors)
        real, *synthetic_batches = torch.randn(3, 8, learner.feature_dim)
    weights = [*learner.embedding.parameters(), *learner.projection.parameters(), *learner.name_embedding.parameters()]
    gradients = []
    for synthetic in synthetic_batches:
        loss = learner.compute_auxiliary_loss(real, synthetic.requires_grad_(), labels)
        gradients.append(torch.autograd.grad(loss, [synthetic, *weights]))
    assert all(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(gradients[0][1:], gradients[1][1:])
