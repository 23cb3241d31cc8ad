from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from helpers.blobs import draw_samples
from sncd_nb.transductive.baselines import classify_by_gaussian_mixture, classify_by_label_propagation
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.kernels import KernelRidge, compute_kernel
from sncd_nb.transductive.propagation import (
    compute_sinkhorn_offsets,
    estimate_logit_bias,
    estimate_size_prior,
    fit_mixture,
    run_mean_field,
)

CONFIG = EngineConfig()


def create_noisy_logits(classes):
    logits = F.one_hot(classes).float() + 0.7 * torch.randn(len(classes), 3, generator=torch.Generator().manual_seed(0))
    assert (logits.argmax(1) == classes).float().mean() < 0.85
    return logits


def classify_without_labels(features, logits, config):
    ridge = KernelRidge.fit(features, config)
    labels = torch.full((len(features),), -1)
    return run_mean_field(logits, torch.zeros(3), features, ridge, labels, torch.ones(3), config)[0].argmax(1)


@pytest.mark.parametrize("index", [0, 7])
def test_leave_one_out_regression_equals_fit_without_sample(index):
    features, classes = draw_samples([5, 5, 5])
    targets = F.one_hot(classes).float()
    others = torch.arange(15) != index
    kernel = compute_kernel(features, features[others], CONFIG.kernel_gamma)
    expected = kernel[index] @ torch.linalg.solve(kernel[others] + torch.eye(14), targets[others])
    predicted = KernelRidge.fit(features, CONFIG).predict_leave_one_out(targets)[index]
    torch.testing.assert_close(predicted, expected, atol=5e-3, rtol=0)


def test_leave_one_out_mixture_equals_fit_without_sample():
    features, classes = draw_samples([5, 5, 5])
    soft_labels = create_noisy_logits(classes).softmax(1)
    means = soft_labels[1:].T @ features[1:] / (soft_labels[1:].sum(0)[:, None] + CONFIG.mixture_prior_count)
    expected = means @ features[0] - means.square().sum(1) / 2
    torch.testing.assert_close(fit_mixture(features, soft_labels, CONFIG).score(features, soft_labels)[0], expected)


def test_bias_is_fraction_of_mean_logit():
    bias = estimate_logit_bias(torch.tensor([[5.0, 5.0, 0.0, 0.0, -2.0]]), CONFIG)
    torch.testing.assert_close(bias, CONFIG.bias_weight * torch.tensor([5.0, 5.0, 0.0, 0.0, -2.0]))


def test_bias_of_single_outstanding_class_is_clipped():
    assert estimate_logit_bias(torch.tensor([[10.0, 0.0, 0.0]]), CONFIG)[0] <= CONFIG.decisive_margin


def test_sinkhorn_offsets_balance_by_strength():
    logits = torch.randn(400, 2, generator=torch.Generator().manual_seed(0)) + torch.tensor([2.0, 0.0])
    shares = [
        (logits + compute_sinkhorn_offsets(logits, strength, 50)).softmax(1)[:, 0].mean() for strength in (0, 0.5, 1)
    ]
    assert shares[0] > shares[1] > shares[2] == pytest.approx(0.5, abs=1e-3)


def test_mean_field_corrects_noisy_prior():
    features, classes = draw_samples([40, 40, 40])
    assert classify_without_labels(features, create_noisy_logits(classes), CONFIG).equal(classes)


def test_size_offsets_keep_class_that_only_prior_separates():
    features, _ = draw_samples([24, 16])
    classes = torch.tensor([0] * 18 + [1] * 6 + [2] * 16)  # classes 0 and 1 share one cluster
    logits = 4 * F.one_hot(classes).float()
    without_offsets = classify_without_labels(features, logits, replace(CONFIG, trusted_confidence=0.999))
    assert (without_offsets != 1).all()
    assert classify_without_labels(features, logits, CONFIG).equal(classes)


def test_size_prior_of_uncertain_logits_has_no_strength():
    logits = 0.5 * F.one_hot(torch.arange(30) % 3).float()
    assert not estimate_size_prior(logits, torch.zeros(3), CONFIG).strengths.any()


def test_size_prior_of_name_without_samples_has_no_strength():
    logits = torch.tensor([[4.0, 0, 3], [0, 4, 0]]).repeat(100, 1)
    size_prior = estimate_size_prior(logits, torch.zeros(3), CONFIG)
    assert size_prior.sizes[2] > 10
    assert (size_prior.strengths > 0).tolist() == [True, True, False]


@pytest.mark.parametrize("classify", [classify_by_gaussian_mixture, classify_by_label_propagation])
def test_baseline_corrects_noisy_prior(classify):
    features, classes = draw_samples([40, 40, 40])
    assert (classify(features, create_noisy_logits(classes)).argmax(1) == classes).float().mean() > 0.9
