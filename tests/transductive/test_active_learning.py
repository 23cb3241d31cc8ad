import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, create_features, draw_samples, fit_blobs
from sncd_nb.transductive.active_learning import (
    GaussianProcess,
    ProcessInputs,
    compute_correlation,
    interleave_by_class,
    maximize_coverage,
    select_queries,
)
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.types import NO_CLASS, Annotations

CONFIG = EngineConfig()


def test_process_equals_exact_gaussian_process_posterior():
    features, classes = draw_samples([10, 10])
    inputs = ProcessInputs(features, classes, torch.full((20, 2), 0.3), torch.linspace(0.3, 1, 20))
    indices = torch.tensor([0, 3, 12])
    noise = torch.tensor([0.01, 0.5, 0.1])
    covariance = compute_correlation(inputs, inputs, CONFIG) * inputs.deviations * inputs.deviations[:, None]
    gain = covariance[:, indices] @ torch.linalg.inv(covariance[indices][:, indices] + noise.diag())
    means, explained = GaussianProcess.fit(inputs.select(indices), classes[indices], noise, CONFIG).predict(
        inputs, CONFIG
    )
    torch.testing.assert_close(means, 0.3 + gain @ (F.one_hot(classes[indices]) - 0.3), atol=0.02, rtol=0)
    torch.testing.assert_close(explained, (gain * covariance[:, indices]).sum(1) / covariance.diag(), atol=0.02, rtol=0)


def test_single_annotation_precedes_second_of_another_class():
    assert interleave_by_class(torch.tensor([0] * 1000 + [1]))[:2].tolist() == [0, 1000]


def test_incremental_coverage_equals_plain_greedy_search():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(30, 2, generator=generator)
    similarities = (-torch.cdist(points, points)).exp()
    weights = torch.rand(30, generator=generator)
    coverage = torch.zeros(30)
    for selected in maximize_coverage(similarities, coverage, weights, 6):
        assert selected == (similarities.maximum(coverage) @ weights).argmax()
        coverage = coverage.maximum(similarities[selected])


def test_queries_visit_every_unannotated_class_first_and_never_repeat():
    features, classes = draw_samples([40, 20, 20, 20])
    queries = select_queries(features, torch.ones(100), torch.arange(100) == 0, 200, CONFIG, max_candidate_count=80)
    assert sorted(classes[queries[:3]].tolist()) == [1, 2, 3]
    assert sorted(queries.tolist()) == list(range(1, 100))


def test_isolated_corrections_of_confident_model_change_no_other_sample():
    classifier, classes = fit_blobs([30] * 6)
    classes[[0, 1, 40]] = torch.tensor([1, 1, 5])
    assert classifier.predict(annotations=Annotations({0: 1, 1: 1, 40: 5})).class_indices.equal(classes)


def test_repeated_correction_changes_whole_cluster():
    classifier, classes = fit_blobs([40] * 6)
    posterior = classifier.predict(annotations=Annotations(dict.fromkeys(range(18), 1)))
    assert posterior.class_indices.equal(classes.clamp(min=1))


def test_one_annotation_names_only_its_own_unnamed_cluster():
    classifier, classes = fit_blobs([20] * 4, texts=CENTERS[:0])
    posterior = classifier.predict(annotations=Annotations({0: 0, 20: 1}, class_count=2))
    assert posterior.class_indices.equal(classes.where(classes < 2, NO_CLASS))


def test_renamed_cluster_holds_for_new_samples_and_moves_no_other():
    classifier, classes = fit_blobs([20] * 6)
    annotations = Annotations(dict.fromkeys(range(20), 6), class_count=7)
    assert classifier.predict(annotations=annotations).class_indices.equal(classes.where(classes > 0, 6))
    features, new_classes = draw_samples([3] * 6, seed=2)
    posterior = classifier.predict(create_features(features), annotations)
    assert posterior.class_indices.equal(new_classes.where(new_classes > 0, 6))


def test_annotation_keeps_runner_up_of_distant_samples():
    classifier, classes = fit_blobs([20] * 6, texts=0.2 * CENTERS, closed_set=True)
    before = classifier.predict().get_top_classes(2)
    after = classifier.predict(annotations=Annotations({0: 0})).get_top_classes(2)
    assert (after == before)[classes > 0].float().mean() > 0.95
