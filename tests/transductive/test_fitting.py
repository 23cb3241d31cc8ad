import pytest
import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, create_features, draw_gaussians, fit_blobs
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.fitting import estimate_limited_bias
from sncd_nb.transductive.propagation import estimate_logit_bias
from sncd_nb.transductive.types import NO_CLASS, LabelSet


@pytest.mark.parametrize("closed_set", [False, True])
@pytest.mark.parametrize("sample_count", [5, 10, 30])
def test_single_class_keeps_its_name_beside_similar_spare_name(sample_count, closed_set):
    texts = CENTERS.clone()
    texts[1] = F.normalize(CENTERS[0] + 0.6 * CENTERS[1], dim=0)
    classifier, classes = fit_blobs([sample_count], texts=texts, closed_set=closed_set)
    assert classifier.predict().class_indices.equal(classes)


def test_mean_logits_of_single_class_are_not_removed_as_bias():
    logits = torch.tensor([12.0, 7.0, 0.0, -1.0, -5.0]).expand(10, -1)
    assert estimate_limited_bias(logits, EngineConfig()).abs().max() < 0.2


@pytest.mark.parametrize("class_count", [1, 2, 10])
def test_bias_of_equal_classes_is_not_limited(class_count):
    logits = 10 * torch.eye(class_count) + torch.linspace(0, 1, class_count)
    config = EngineConfig()
    assert estimate_limited_bias(logits, config).equal(estimate_logit_bias(logits, config))


def draw_imprecise_task(class_sizes):
    """Return unit vectors, their classes, and text embeddings whose zero-shot accuracy is far from perfect."""
    vectors, classes = draw_gaussians(class_sizes)
    vectors = F.normalize(vectors, dim=1)
    centers = F.normalize(F.one_hot(classes).float().T @ vectors, dim=1)
    noise = torch.randn(centers.shape, generator=torch.Generator().manual_seed(1))
    return vectors, classes, F.normalize(centers + 0.35 * noise, dim=1)


def test_4000_labeled_samples_name_known_classes_better_than_zero_shot():
    vectors, classes, texts = draw_imprecise_task([220] * 20 + [20] * 5)
    is_known = classes < 20
    labels = classes.where(is_known & (torch.arange(len(classes)) % 220 < 200), NO_CLASS)
    posterior = TransductiveClassifier().fit(create_features(vectors), LabelSet(25, labels, texts, 20.0)).predict()
    is_scored = is_known & (labels == NO_CLASS)
    zero_shot_accuracy = ((vectors @ texts.T).argmax(1) == classes)[is_scored].float().mean()
    assert (posterior.class_indices == classes)[is_scored].float().mean() > zero_shot_accuracy + 0.1


def test_absent_known_classes_cost_under_one_and_a_half_points_against_closed_set():
    vectors, classes, texts = draw_imprecise_task([10] * 10 + [40] * 10)
    labels = classes.where(classes < 10, NO_CLASS)
    accuracies = {}
    for closed_set in (False, True):
        label_set = LabelSet(20, labels, texts, 20.0, closed_set=closed_set)
        posterior = TransductiveClassifier().fit(create_features(vectors), label_set).predict()
        accuracies[closed_set] = (posterior.class_indices == classes)[classes >= 10].float().mean()
    assert accuracies[False] > accuracies[True] - 0.015
