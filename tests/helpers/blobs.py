"""Gaussian clusters that stand in for the features of pretrained encoders."""

import torch
import torch.nn.functional as F

from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.types import NO_CLASS, Features, LabelSet

CENTERS = torch.eye(6, 32)
LOGIT_SCALE = 12.0


def draw_samples(class_sizes, seed=0):
    """Return unit vectors around the first `CENTERS`, and their classes."""
    classes = torch.arange(len(class_sizes)).repeat_interleave(torch.tensor(class_sizes))
    noise = torch.randn(len(classes), 32, generator=torch.Generator().manual_seed(seed))
    return F.normalize(CENTERS[classes] + 0.08 * noise, dim=1), classes


def draw_gaussians(class_sizes, feature_dim=64):
    """Return samples of unit variance around random centers of unit variance, and their classes."""
    generator = torch.Generator().manual_seed(0)
    classes = torch.arange(len(class_sizes)).repeat_interleave(torch.tensor(class_sizes))
    centers = torch.randn(len(class_sizes), feature_dim, generator=generator)
    return centers[classes] + torch.randn(len(classes), feature_dim, generator=generator), classes


def create_features(vectors):
    """Use the same vectors as visual features and as image-text embeddings."""
    return Features((vectors,), vectors)


def create_label_set(texts=CENTERS, labels=None, closed_set=False):
    """List a class for each of `texts`. The vocabulary holds all of `CENTERS`."""
    return LabelSet(len(texts), labels, texts, LOGIT_SCALE, CENTERS, closed_set)


def fit_blobs(class_sizes, labeled_sizes=(0,), texts=CENTERS, closed_set=False, **stages):
    """Fit to unlabeled and then labeled samples. Return the classifier, and the classes of all samples."""
    unlabeled, classes = draw_samples(class_sizes)
    labeled, labels = draw_samples(labeled_sizes, seed=1)
    label_set = create_label_set(texts, F.pad(labels, (len(classes), 0), value=NO_CLASS), closed_set)
    classifier = TransductiveClassifier(**stages).fit(create_features(torch.cat([unlabeled, labeled])), label_set)
    return classifier, torch.cat([classes, labels])
