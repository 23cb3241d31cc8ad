import subprocess
import sys
from dataclasses import fields

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load, save

from helpers.blobs import CENTERS, create_features, create_label_set, draw_samples, fit_blobs
from sncd_nb.base.errors import InputError
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.state import FusedRun
from sncd_nb.transductive.types import NO_CLASS, NO_CLUSTER, Annotations, Features, LabelSet


def reload_classifier(classifier):
    tensors = load(save(classifier.to_tensors()))
    return TransductiveClassifier.from_tensors(tensors, classifier.config, vocabulary_embeddings=CENTERS)


@pytest.mark.parametrize("class_sizes", [[60], [60, 3, 2], [200, 200, 1, 1], [1], [1, 1]])
def test_skewed_classes_get_their_names(class_sizes):
    classifier, classes = fit_blobs(class_sizes)
    assert classifier.predict().class_indices.equal(classes)


def test_posterior_is_consistent():
    classifier = fit_blobs([20, 30, 10], labeled_sizes=[5])[0]
    posterior = classifier.predict(annotations=Annotations({1: 6, 2: NO_CLASS}, class_count=7))
    is_named = posterior.class_indices != NO_CLASS
    torch.testing.assert_close(posterior.probabilities.sum(1), torch.ones(65))
    assert posterior.get_top_classes(1)[is_named, 0].equal(posterior.class_indices[is_named])
    assert posterior.is_annotated.nonzero()[:, 0].tolist() == [1, 2, 60, 61, 62, 63, 64]
    assert (posterior.confidence[posterior.is_annotated] == 1).all()
    assert (posterior.cluster_indices[20:50] == 0).all()
    assert (posterior.cluster_indices[60:] == NO_CLUSTER).all()


def test_samples_of_minor_class_are_least_typical():
    classifier, classes = fit_blobs([40, 10, 50], clusterer=lambda features: torch.arange(len(features)) // 50)
    assert (classes[classifier.predict().typicality.argsort()[:10]] == 1).all()


def test_new_samples_get_class_and_cluster_of_similar_fitted_samples():
    classifier = fit_blobs([30, 20, 10])[0]
    features, classes = draw_samples([4, 4, 4], seed=2)
    posterior = classifier.predict(create_features(features))
    assert posterior.class_indices.equal(classes)
    assert posterior.cluster_indices.equal(classes)


@pytest.mark.parametrize("closed_set", [False, True])
def test_new_sample_can_have_known_class_unless_novel_only(closed_set):
    classifier = fit_blobs([0, 20, 20], labeled_sizes=[20], closed_set=closed_set)[0]
    features = create_features(draw_samples([5], seed=2)[0])
    assert (classifier.predict(features).class_indices == 0).all()
    assert (classifier.predict(features, novel_only=True).class_indices != 0).all()


@pytest.mark.parametrize("texts", [CENTERS, CENTERS[:0]])
def test_stored_state_gives_same_posterior(texts):
    classifier = fit_blobs([20, 20, 20], texts=texts)[0]
    annotations = Annotations({0: 1}, class_count=6)
    for features in (None, create_features(draw_samples([2, 2, 2, 2], seed=2)[0])):
        expected = classifier.predict(features, annotations)
        restored = reload_classifier(classifier).predict(features, annotations)
        for column in fields(expected):
            torch.testing.assert_close(getattr(restored, column.name), getattr(expected, column.name))


def test_adding_samples_equals_one_fit():
    features = draw_samples([30, 30, 30])[0]
    first = TransductiveClassifier().fit(create_features(features[:50]), create_label_set())
    added = reload_classifier(first).add(create_features(features[50:]))
    expected = TransductiveClassifier().fit(create_features(features), create_label_set())
    torch.testing.assert_close(added.predict().probabilities, expected.predict().probabilities)


def test_custom_scorer_decides_classes_of_fitted_new_and_added_samples():
    classes = torch.arange(40) // 20
    classifier = fit_blobs([20, 20], closed_set=True, scorer=lambda inputs: 5 * F.one_hot(3 + classes, 6))[0]
    features = create_features(draw_samples([2, 2], seed=2)[0])
    assert classifier.predict().class_indices.equal(3 + classes)
    assert classifier.predict(features).class_indices.tolist() == [3, 3, 4, 4]
    assert reload_classifier(classifier).add(features).predict().class_indices[40:].tolist() == [3, 3, 4, 4]


def test_custom_clusterer_gives_clusters():
    classifier = fit_blobs([20, 20], clusterer=lambda features: torch.arange(len(features)) % 4)[0]
    assert classifier.predict().cluster_indices.equal(torch.arange(40) % 4)


@pytest.mark.parametrize(
    "stages, message",
    [
        ({"scorer": lambda inputs: torch.zeros(3, 6)}, r"scorer must return shape \(20, 6\), got \(3, 6\)"),
        ({"scorer": lambda inputs: torch.full((20, 6), torch.nan)}, "scorer must return finite values"),
        ({"clusterer": lambda features: torch.zeros(3)}, r"clusterer must return shape \(20,\)"),
    ],
)
def test_invalid_stage_output_is_refused(stages, message):
    with pytest.raises(InputError, match=message):
        fit_blobs([20], **stages)


@pytest.mark.parametrize("labels", [torch.tensor([0, 1]), torch.tensor([0, 1, 2])])
def test_invalid_labels_are_refused(labels):
    with pytest.raises(InputError, match="labels must"):
        TransductiveClassifier().fit(Features((torch.eye(3),)), LabelSet(2, labels))


def test_clusters_get_suggestions_from_vocabulary():
    classifier = fit_blobs([30, 20], texts=CENTERS[:0])[0]
    assert classifier.suggest_names(classifier.predict(), 1) == {0: [0], 1: [1]}


def test_migrated_state_keeps_predictions_and_extends_them():
    features, classes = draw_samples([20, 20, 20])
    fused = FusedRun(
        features=features,
        scores=8.0 * F.one_hot(2 - classes),
        confidence=torch.linspace(0.5, 0.9, 60),
        is_rejected=torch.arange(60) == 0,
        cluster_indices=2 * classes,
        block_means=(torch.zeros(32),),
        block_weights=torch.ones(1),
        projection=torch.eye(32),
    )
    config = TransductiveClassifier().config
    classifier = reload_classifier(TransductiveClassifier.from_fused(fused, LabelSet(3), config))
    posterior = classifier.predict()
    assert posterior.class_indices.equal((2 - classes).masked_fill(fused.is_rejected, NO_CLASS))
    assert posterior.confidence.equal(fused.confidence)
    assert posterior.cluster_indices.equal(fused.cluster_indices)
    new_features = Features((draw_samples([1, 1, 1], seed=2)[0],))
    assert classifier.predict(new_features).class_indices.tolist() == [2, 1, 0]
    assert classifier.add(new_features).predict().class_indices[60:].tolist() == [2, 1, 0]


@pytest.mark.slow
def test_small_fit_imports_neither_faiss_nor_scikit_learn():
    script = (
        "import sys, torch\n"
        "from sncd_nb.transductive.classifier import Features, LabelSet, TransductiveClassifier\n"
        "TransductiveClassifier().fit(Features((torch.randn(50, 8),)), LabelSet(0)).predict()\n"
        "assert not {'faiss', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
