import pytest
import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, create_features, create_label_set, draw_samples, fit_blobs
from sncd_nb.transductive.calibration import compute_calibration_error, fit_logistic_regression
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.types import Annotations


def test_logistic_regression_recovers_weights():
    generator = torch.Generator().manual_seed(0)
    signals = F.pad(torch.randn(20_000, 2, generator=generator), (0, 1), value=1)
    targets = torch.rand(20_000, generator=generator) < (signals @ torch.tensor([2.0, -1.0, 0.5])).sigmoid()
    assert fit_logistic_regression(signals, targets, torch.ones(20_000)) == pytest.approx((2, -1, 0.5), abs=0.1)


def test_calibration_error_is_weighted_gap_of_bins():
    error = compute_calibration_error(torch.tensor([0.95, 0.95, 0.25, 0.25]), torch.tensor([True, False, False, False]))
    assert error == pytest.approx((0.45 + 0.25) / 2)


def test_confidence_is_high_only_for_informative_names():
    assert fit_blobs([30] * 6)[0].predict().confidence.min() > 0.9
    assert fit_blobs([30] * 6, texts=0.02 * CENTERS, closed_set=True)[0].predict().confidence.mean() < 0.5


def test_one_sample_for_each_class_is_named_with_confidence():
    posterior = fit_blobs([1] * 6)[0].predict()
    assert posterior.class_indices.tolist() == list(range(6))
    assert posterior.confidence.min() > 0.8


def test_class_that_absorbs_similar_class_is_uncertain_and_queried():
    features, classes = draw_samples([80, 0, 40, 40, 40])
    texts = CENTERS[:5].clone()
    texts[1] = 0.8 * CENTERS[0]
    classifier = TransductiveClassifier().fit(create_features(features), create_label_set(texts))
    posterior = classifier.predict()
    assert posterior.confidence[classes == 0].mean() < 0.9 < posterior.confidence[classes > 0].mean()
    assert classes[classifier.select_queries(posterior, 1)] == 0


def test_confirmations_raise_confidence_of_their_class():
    classifier, classes = fit_blobs([30] * 3, texts=0.05 * CENTERS[:3], closed_set=True)
    before = classifier.predict().confidence
    after = classifier.predict(annotations=Annotations(dict.fromkeys(range(3), 0))).confidence
    assert after[classes == 0].mean() > before[classes == 0].mean() + 0.2
