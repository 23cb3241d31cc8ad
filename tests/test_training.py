from copy import deepcopy
from dataclasses import replace
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from helpers.training import (
    SHORT_SCHEDULE,
    TINY_CONFIG,
    assert_finite_and_normalized,
    assert_identical,
    create_task,
    create_untrained_model,
    create_word_vectors,
    train_both_stages,
)
from plain_step import PlainSncd, split_parameters
from sncd_nb.base.configs import ScheduleConfig, apply_overrides
from sncd_nb.base.errors import InputError
from sncd_nb.encoder import encode_images
from sncd_nb.trainer.augmentation import MultiCrop
from sncd_nb.trainer.batches import Batch, BatchLoader
from sncd_nb.trainer.device import seeded
from sncd_nb.training import Sncd, Supervised, compute_learning_rate, fit, pretrain, train

TASK = create_task()
WORD_VECTORS = create_word_vectors(TASK)


@cache
def _train_reference(precision):
    return train_both_stages(TASK)


@pytest.fixture
def reference(each_precision):
    return _train_reference(each_precision)


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param((6, 4, 12), id="fewer images than clusters"),
        pytest.param((5, 4, 3), id="one image over a full batch"),
        pytest.param((0, 6, 3), id="no labeled images"),
        pytest.param((6, 0, 3), id="no unlabeled images"),
        pytest.param((1, 1, 1), id="known classes without images"),
    ],
)
def test_train_accepts_degenerate_sizes(sizes, each_precision, fake_device):
    task = create_task(*sizes)
    initial = create_untrained_model()
    learner = train(initial, task, create_word_vectors(task), TINY_CONFIG)
    assert_finite_and_normalized(learner, task)
    assert not torch.equal(next(learner.encoder.parameters()).cpu(), next(initial.encoder.parameters()))


@pytest.mark.parametrize("image_size", [8, 16], ids=["zero variance in the encoder", "zero variance in the heads"])
def test_train_stays_bounded_on_identical_images(image_size, each_precision):
    task = replace(TASK, images=torch.zeros_like(TASK.images))
    learner = train_both_stages(task, replace(TINY_CONFIG, image_size=image_size))
    assert_finite_and_normalized(learner, task)
    assert max(parameter.abs().max() for parameter in learner.parameters()) < 1e3


def test_fit_equals_plain_pytorch_loop(monkeypatch):
    monkeypatch.setenv("SNCD_PRECISION", "fp32")
    task = create_task(unlabeled_count=0)
    augmentation = MultiCrop(TINY_CONFIG, pretraining=True)
    actual = Supervised(nn.Flatten(), 3 * 8 * 8, 3)
    expected = deepcopy(actual)
    fit(actual, task, augmentation, SHORT_SCHEDULE, device="cpu")
    optimizer = torch.optim.SGD(expected.parameters(), momentum=0.9, weight_decay=SHORT_SCHEDULE.weight_decay)
    loader = BatchLoader(task, SHORT_SCHEDULE, "cpu")
    for epoch in range(SHORT_SCHEDULE.epochs):
        with seeded(0, epoch):
            for step, (images, labels, indices) in enumerate(loader):
                optimizer.param_groups[0]["lr"] = compute_learning_rate(SHORT_SCHEDULE, epoch + step / len(loader))
                expected(Batch(augmentation(images), labels, indices))["loss"].backward()
                optimizer.step()
                optimizer.zero_grad()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_name_probabilities_mask_missing_prototypes_but_not_zero_scores():
    learner = Sncd(create_untrained_model(), WORD_VECTORS, TINY_CONFIG)
    learner.prototypes.memory[:, 0, :3] = torch.eye(3)
    features = -torch.eye(learner.feature_dim)[:1]  # scores -1, 0 and 0 for the known classes
    expected = (learner.M[1:3].mean(0) / 0.1).softmax(0)
    torch.testing.assert_close(learner.compute_name_probabilities(features)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "overrides",
    [{"l2": True}, {"use_m": False}, {"new_prototypes": False}, {"sharpen": 0}, {"alpha": 0}, {"head_mi": 0}],
    ids=str,
)
def test_ablation_changes_weights(overrides, reference):
    learner = train_both_stages(TASK, apply_overrides(TINY_CONFIG, overrides))
    assert_finite_and_normalized(learner, TASK)
    assert not torch.equal(learner.head.directions, reference.head.directions)


def test_learning_rate_warms_up_then_decays():
    schedule = ScheduleConfig(10, 8, 0.4, warmup=2, final_lr=0.0)
    rates = [compute_learning_rate(schedule, epoch) for epoch in (0, 1, 2, 6, 10)]
    assert rates == pytest.approx([0, 0.2, 0.4, 0.2, 0])


def test_learning_rate_never_exceeds_peak():
    assert compute_learning_rate(ScheduleConfig(10, 8, 1e-4, final_lr=1e-3), 9) == pytest.approx(1e-4)


def test_training_preserves_global_random_state():
    state = torch.get_rng_state()
    train_both_stages(TASK)
    assert torch.equal(state, torch.get_rng_state())


def test_seed_changes_weights(reference):
    learner = train(pretrain(TASK, TINY_CONFIG), TASK, WORD_VECTORS, TINY_CONFIG, seed=1)
    assert not torch.equal(learner.head.directions, reference.head.directions)


def test_callback_does_not_affect_weights(reference):
    def draw_and_evaluate(learner):
        scores = learner.predict_scores(encode_images(learner.encoder, TASK.images))
        return {"noise": scores.cluster_scores.max().item() + torch.rand(()).item()}

    learner = train(pretrain(TASK, TINY_CONFIG), TASK, WORD_VECTORS, TINY_CONFIG, callbacks=[draw_and_evaluate])
    assert_identical(learner, reference)


def test_callbacks_see_current_epoch_and_earlier_metrics():
    rows = []
    callbacks = [
        lambda learner: {"epoch": len(learner.history)},
        lambda learner: rows.append(dict(learner.history[-1])),
    ]
    learner = pretrain(TASK, TINY_CONFIG, callbacks=callbacks)
    assert rows == learner.history
    assert [row["epoch"] for row in rows] == [1, 2]


def test_train_uses_custom_learner():
    class OffsetSncd(Sncd):
        def compute_losses(self, features, batch):
            losses = super().compute_losses(features, batch)
            return losses | {"loss": losses["loss"] + 100, "offset": features.new_full((), 100)}

    learner = train(create_untrained_model(), TASK, WORD_VECTORS, TINY_CONFIG, learner_factory=OffsetSncd)
    assert learner.history[-1]["offset"] == 100
    assert learner.history[-1]["loss"] > 100


def test_both_stages_train_custom_backbone(fake_device):
    backbone = nn.Sequential(nn.Conv2d(3, 7, 3), nn.BatchNorm2d(7), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    initial_weight = backbone[0].weight.detach().clone()
    learner = train(pretrain(TASK, TINY_CONFIG, encoder=backbone), TASK, WORD_VECTORS, TINY_CONFIG)
    assert learner.feature_dim == 7
    assert not torch.equal(learner.encoder.backbone[0].weight.cpu(), initial_weight)
    assert_finite_and_normalized(learner, TASK)


def test_pretrain_rejects_backbone_without_pooling():
    with pytest.raises(InputError, match=r"got shape \(2, 7, 6, 6\)"):
        pretrain(TASK, TINY_CONFIG, encoder=nn.Conv2d(3, 7, 3))


@pytest.mark.parametrize("has_novel_prototypes", [False, True])
def test_sncd_step_equals_plain_step(has_novel_prototypes):
    config = replace(TINY_CONFIG, width=64)
    with seeded(0):
        learner = Sncd(create_untrained_model(config), WORD_VECTORS, config)
        learner.prototypes.memory.uniform_()
        if has_novel_prototypes:
            learner.prototypes.new.uniform_()
        plain = PlainSncd(learner)
        views = [view.double() for view in MultiCrop(config)(TASK.images)]
    # In fp32, rounding flips a few ReLUs, which changes gradients by percents. Both encoders therefore run in fp64.
    for encoder in (learner.encoder, plain.encoder):
        encoder.double().register_forward_hook(lambda module, inputs, features: features.float())
    actual_loss = learner(Batch(views, TASK.labels, torch.arange(15)))["loss"]
    expected_loss = plain([*views[0], *views[1]], F.pad(TASK.labels, (0, 6), value=-1))
    actual_loss.backward()
    expected_loss.backward()
    assert actual_loss.item() == pytest.approx(expected_loss.item(), rel=1e-5)
    gradients = split_parameters(learner, lambda parameter: parameter.grad)
    for gradient, parameter in zip(gradients, plain.parameters(), strict=True):
        assert (gradient - parameter.grad).norm() < 1e-4 * parameter.grad.norm()
    torch.testing.assert_close(learner.prototypes.memory, plain.memory, atol=1e-4, rtol=0)
