"""The posterior of the true classes under label noise."""

import pytest
import torch
import torch.nn.functional as F

from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.label_quality import ERROR_THRESHOLD, find_isolated_samples, fit_label_noise

CLASS_COUNT = 6
TRUE_CLASSES = torch.arange(CLASS_COUNT).repeat_interleave(40)
FLIPPED_INDICES = torch.arange(0, len(TRUE_CLASSES), 10)
NO_PRIOR = torch.zeros(len(TRUE_CLASSES), CLASS_COUNT)


def fit_blobs(labels, prior_logits=NO_PRIOR):
    noise = torch.randn(len(TRUE_CLASSES), 32, generator=torch.Generator().manual_seed(0))
    features = F.normalize(F.one_hot(TRUE_CLASSES, 32) + 0.12 * noise, dim=1)
    return fit_label_noise(features, prior_logits, labels, EngineConfig())


def find_wrong_labels(labels, prior_logits=NO_PRIOR):
    confidence = fit_blobs(labels, prior_logits).compute_posterior(labels).gather(1, labels[:, None])[:, 0]
    return (1 - confidence > ERROR_THRESHOLD).nonzero()[:, 0].tolist()


def flip_labels(offsets):
    labels = TRUE_CLASSES.clone()
    labels[FLIPPED_INDICES] = (labels[FLIPPED_INDICES] + offsets) % CLASS_COUNT
    return labels


@pytest.mark.parametrize("offsets", [1, 1 + torch.arange(24) % 5], ids=["systematic", "uniform"])
def test_exactly_the_flipped_labels_are_found(offsets):
    assert find_wrong_labels(flip_labels(offsets)) == FLIPPED_INDICES.tolist()


def test_correct_labels_are_not_reported():
    assert find_wrong_labels(TRUE_CLASSES) == []


def test_misleading_prior_does_not_change_findings():
    prior_logits = 10.0 * F.one_hot((TRUE_CLASSES + 2) % CLASS_COUNT)
    assert find_wrong_labels(flip_labels(1), prior_logits) == FLIPPED_INDICES.tolist()


def test_noise_rate_is_estimated():
    assert float(fit_blobs(flip_labels(1)).noise_rate) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("low", "high", "outlier"), [(0.02, 0.04, 0.2), (0.1, 0.6, 0.9)], ids=["compact", "diverse"])
def test_only_the_distant_sample_is_isolated(low, high, outlier):
    distances = torch.cat([torch.linspace(low, high, 50), torch.tensor([outlier])])
    assert find_isolated_samples(distances).nonzero()[:, 0].tolist() == [50]
