import pytest
import torch

from helpers.blobs import create_label_set, draw_samples
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.types import Features, LabelSet


def create_lazy_features(visual_features, embeddings):
    requested_indices = []

    def embed_images(indices):
        requested_indices.extend(indices.tolist())
        return embeddings[indices]

    return Features((visual_features,), embed_images=embed_images), requested_indices


@pytest.mark.parametrize("class_sizes", [[100] * 5, [1200, 600, 100, 20]])
def test_separable_set_is_named_from_few_embeddings(class_sizes):
    embeddings, classes = draw_samples(class_sizes)
    features, requested_indices = create_lazy_features(embeddings, embeddings)
    assert TransductiveClassifier().fit(features, create_label_set()).predict().class_indices.equal(classes)
    assert len(set(requested_indices)) == len(requested_indices) <= 250


@pytest.mark.parametrize("class_size", [100, 400])
def test_classes_that_only_embeddings_separate_are_embedded(class_size):
    embeddings, classes = draw_samples([class_size] * 4)
    visual_features = draw_samples([2 * class_size, 0, class_size, class_size], seed=1)[0]
    features, requested_indices = create_lazy_features(visual_features, embeddings)
    posterior = TransductiveClassifier().fit(features, create_label_set()).predict()
    fractions = classes[requested_indices].bincount() / class_size
    assert fractions[:2].min() > 0.9
    assert fractions[2:].max() < 0.8
    assert (posterior.class_indices == classes).float().mean() > 0.98


def test_new_samples_of_large_fit_are_embedded_only_if_novel():
    embeddings = draw_samples([800, 800])[0]
    classifier = TransductiveClassifier().fit(create_lazy_features(embeddings, embeddings)[0], create_label_set())
    new_embeddings, classes = draw_samples([20, 20, 5], seed=1)
    features, requested_indices = create_lazy_features(new_embeddings, new_embeddings)
    assert classifier.predict(features).class_indices.equal(classes)
    assert set(range(40, 45)) <= set(requested_indices)
    assert len(requested_indices) < 15


def test_further_names_reuse_first_batch_of_embeddings():
    embeddings = draw_samples([800, 800])[0]
    embedded = []
    for class_count in (20, 25):
        features, requested_indices = create_lazy_features(embeddings, embeddings)
        texts = torch.eye(class_count, embeddings.shape[1])
        TransductiveClassifier().fit(features, LabelSet(class_count, text_embeddings=texts, logit_scale=30))
        embedded.append(set(requested_indices))
    assert len(embedded[0] & embedded[1]) >= 200


def test_fitted_posterior_needs_no_embedding():
    embeddings = draw_samples([200, 200])[0]
    features, requested_indices = create_lazy_features(embeddings, embeddings)
    classifier = TransductiveClassifier().fit(features, create_label_set())
    assert torch.tensor(sorted(requested_indices)).equal(classifier.state.embedded_indices.sort().values)
    requested_indices.clear()
    classifier.select_queries(classifier.predict(), 3)
    assert not requested_indices
