import pytest
import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, create_features, create_label_set, draw_samples, fit_blobs
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.open_set import detect_novel_samples, suggest_names
from sncd_nb.transductive.types import NO_CLASS, Annotations


@pytest.mark.parametrize("listed_count", [1, 3])
def test_only_unlisted_class_is_rejected(listed_count):
    classifier, classes = fit_blobs([40] * listed_count + [20], texts=CENTERS[:listed_count])
    assert classifier.predict().class_indices.equal(classes.where(classes < listed_count, NO_CLASS))


def test_closed_set_rejects_nothing():
    assert (fit_blobs([40] * 4, texts=CENTERS[:3], closed_set=True)[0].predict().class_indices != NO_CLASS).all()


@pytest.mark.parametrize("vague_count", [1, 3])
def test_name_that_always_loses_to_narrower_word_is_kept(vague_count):
    texts = CENTERS[:3].clone()
    texts[:vague_count] *= 0.65
    classifier, classes = fit_blobs([40] * 3, texts=texts)
    assert classifier.predict().class_indices.equal(classes)


def fit_with_outliers():
    features, classes = draw_samples([80] * 3)
    outliers = F.normalize(F.pad(torch.eye(6), (26, 0)) + 0.05, dim=1)
    classifier = TransductiveClassifier().fit(
        create_features(torch.cat([features, outliers])), create_label_set(CENTERS[:3])
    )
    return classifier, F.pad(classes, (0, 6), value=NO_CLASS)


def test_isolated_outliers_are_rejected():
    classifier, classes = fit_with_outliers()
    assert classifier.predict().class_indices.equal(classes)


def test_annotated_outlier_does_not_name_other_outliers():
    classifier, classes = fit_with_outliers()
    classes[240] = 3
    assert classifier.predict(annotations=Annotations({240: 3}, 4)).class_indices.equal(classes)


def test_new_samples_of_unseen_class_are_novel_and_rejected():
    classifier = fit_blobs([20] * 3, texts=CENTERS[:3])[0]
    features, classes = draw_samples([6] * 4, seed=2)
    posterior = classifier.predict(create_features(features))
    assert posterior.is_novel.equal(classes == 3)
    assert posterior.class_indices.equal(classes.where(classes < 3, NO_CLASS))


def test_ordinary_batches_are_rarely_marked_novel():
    batches = torch.randn(400, 230, generator=torch.Generator().manual_seed(0))
    assert sum(detect_novel_samples(batch[:30], batch[30:]).any() for batch in batches) / 400 < 0.08


def test_suggestions_are_words_nearest_to_cluster_mean():
    embeddings = torch.tensor([[0.7, 0.6, 0, 0], [0, 0.6, 0.65, 0], [0.1, 0, 0, 0.9], [0, 0, 1, 0]])
    assert suggest_names(embeddings, torch.tensor([0, 0, 2, -1]), torch.eye(4), 2) == {0: [1, 0], 2: [3, 0]}
