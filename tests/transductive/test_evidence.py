import torch
import torch.nn.functional as F

from helpers.blobs import CENTERS, draw_samples, fit_blobs
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.evidence import estimate_class_presence
from sncd_nb.transductive.neighbors import build_graph
from sncd_nb.transductive.types import NO_CLASS, Features, LabelSet


def test_presence_separates_present_from_absent_known_class():
    labeled, labels = draw_samples([20, 20], seed=1)
    features = torch.cat([labeled, draw_samples([30, 0, 30])[0]])
    config = EngineConfig()
    presence = estimate_class_presence(F.pad(labels, (0, 60), value=NO_CLASS), build_graph(features, config), 3, config)
    assert presence[0] > 0.7
    assert presence[1] < 0.2
    assert presence[2] == 1


def test_labels_teach_meaningless_names():
    texts = CENTERS * (torch.arange(6) > 1)[:, None]
    classifier, classes = fit_blobs([20, 0, 20, 20, 20, 20], labeled_sizes=[8, 8], texts=texts)
    assert classifier.predict().class_indices.equal(classes)


def test_absent_known_class_does_not_take_class_that_its_name_fits_better():
    texts = torch.stack([CENTERS[1], F.normalize(CENTERS[1] + CENTERS[5], dim=0), CENTERS[2]])
    classifier, classes = fit_blobs([0, 30, 30], labeled_sizes=[30], texts=texts)
    assert classifier.state.estimates.scores.argmax(1)[:60].equal(classes[:60])


def test_closed_set_excludes_known_classes():
    classifier = fit_blobs([20, 20, 20], labeled_sizes=[8], closed_set=True)[0]
    assert (classifier.predict().class_indices[:60] > 0).all()


def test_labels_without_prior_name_only_their_own_classes():
    features, classes = draw_samples([30, 30, 30])
    labels = classes.where((classes < 2) & (torch.arange(90) % 30 < 5), NO_CLASS)
    posterior = TransductiveClassifier().fit(Features((features,)), LabelSet(2, labels)).predict()
    assert posterior.class_indices.equal(classes.where(classes < 2, NO_CLASS))
