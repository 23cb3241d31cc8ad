"""A scikit-learn estimator over the transductive engine, for features that you already have."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from .base.errors import InputError
from .io.name_lists import read_class_names
from .io.names import check_class_names, check_disjoint
from .runs.namers import WordsNamer, read_word_vectors
from .transductive.assignment import WordGraphScorer
from .transductive.classifier import TransductiveClassifier
from .transductive.config import EngineConfig
from .transductive.types import NO_CLASS, Clusterer, Features, LabelScorer, LabelSet


def _split_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels of the labeled rows, and a mask of those rows."""
    if y is None:
        raise InputError("SNCDClassifier requires y to be passed, but the target y is None. Use -1 for no label.")
    values = column_or_1d(y, warn=True)
    is_labeled = np.array([label not in (-1, "-1") for label in values.tolist()], bool)  # NumPy may turn -1 into "-1"
    labels = np.array(values[is_labeled].tolist())
    if len(labels):
        check_classification_targets(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
    return labels, is_labeled


class SNCDClassifier(ClassifierMixin, BaseEstimator):
    """Clusters and names the rows of `X` whose `y` is -1, then classifies any row as a known or a novel class.

    The names come from `scorer` if it is given, otherwise from `text_embeddings`, and otherwise from word vectors.
    Without `new_names` it is an ordinary semi-supervised classifier. Labels are of the kind that `y` holds: names, or
    numbers, where novel name i has the number `len(known_names) + i`.

    Args:
        new_names: Names of the novel classes.
        known_names: Needed if `y` holds numbers and there are novel classes: number i means `known_names[i]`.
        vectors: Word vectors, as `discover` takes them.
        random_state: Seeds the engine.
        text_embeddings: `{name: vector}` for every known and novel class, from the image-text model that computed
            `X`; or a (class_count, n_features) array in the order of `classes_`.
        logit_scale: That model's factor from a cosine to a logit: 100 for CLIP, about 117 for SigLIP.
        closed: Every unlabeled row belongs to a novel class. If False, it may belong to a known class too.
        scorer: Your own `LabelScorer`. Its columns are the known classes in sorted order, then `new_names`.
        clusterer: Your own `Clusterer`.
        config: The engine's constants; None uses the defaults.

    Attributes:
        classes_: (class_count,) the labels, sorted.
        transduction_: (n_samples,) a label for every row of `X`.
        confidence_: (n_samples,) the probability that it is correct.
        clusters_: (n_samples,) the cluster of each unlabeled row; -1 for a labeled one.
    """

    def __init__(
        self,
        new_names: Sequence[str] = (),
        known_names: Sequence[str] | None = None,
        vectors: str | Path | Mapping[str, Any] | None = None,
        random_state: Any = 0,
        *,
        text_embeddings: Any = None,
        logit_scale: float = 100.0,
        closed: bool = True,
        scorer: LabelScorer | None = None,
        clusterer: Clusterer | None = None,
        config: EngineConfig | None = None,
    ):
        self.new_names = new_names
        self.known_names = known_names
        self.vectors = vectors
        self.random_state = random_state
        self.text_embeddings = text_embeddings
        self.logit_scale = logit_scale
        self.closed = closed
        self.scorer = scorer
        self.clusterer = clusterer
        self.config = config

    def _list_classes(self, known_labels: list[Any], novel_names: list[str]) -> tuple[list[str], list[Any]]:
        """Return the name and the label of each of the engine's classes."""
        if all(isinstance(label, str) for label in known_labels) and (known_labels or self.known_names is None):
            return known_labels + novel_names, known_labels + novel_names
        if self.known_names is None and not novel_names:
            return [str(label) for label in known_labels], known_labels
        numbered_names = [] if self.known_names is None else list(self.known_names)
        for label in known_labels:
            if label not in range(len(numbered_names)):
                raise InputError(
                    f"The label {label!r} has no name. Put names in y, or give known_names for its numbers."
                )
        if numbered_names:
            check_class_names(numbered_names, "known_names")
        known_names = [numbered_names[int(label)] for label in known_labels]
        novel_labels = range(len(numbered_names), len(numbered_names) + len(novel_names))
        return known_names + novel_names, [*known_labels, *novel_labels]

    def _read_text_embeddings(self, class_names: list[str]) -> Tensor | None:
        if self.text_embeddings is None:
            return None
        if isinstance(self.text_embeddings, Mapping):
            embeddings = np.asarray(read_word_vectors(class_names, self.text_embeddings))
        else:
            embeddings = check_array(self.text_embeddings, dtype=np.float32, input_name="text_embeddings")
        expected_shape = (len(class_names), self.n_features_in_)
        if embeddings.shape != expected_shape:
            raise InputError(f"text_embeddings must have the shape {expected_shape}, got {embeddings.shape}.")
        if not isinstance(self.text_embeddings, Mapping):
            embeddings = embeddings[np.argsort(self._class_order)]
        return F.normalize(torch.tensor(embeddings), dim=1)

    def _select_scorer(self, known_names: list[str], novel_names: list[str]) -> LabelScorer | None:
        if self.scorer is not None or self.text_embeddings is not None or not novel_names:
            return self.scorer
        if not known_names:
            raise InputError("Word vectors need labeled rows, and every label in y is -1. Give text_embeddings.")
        namer = WordsNamer(known_names, novel_names, read_word_vectors(known_names + novel_names, self.vectors))
        namer.check_script()
        return WordGraphScorer(namer.word_vector_sets)

    def _create_features(self, rows: np.ndarray) -> Features:
        features = torch.from_numpy(rows.copy())  # the input may be read-only, or have negative strides
        if self.text_embeddings is None:
            return Features((features,))
        return Features((features,), image_embeddings=F.normalize(features, dim=1))

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the engine on labeled and unlabeled rows.

        Args:
            X: (n_samples, n_features) features.
            y: (n_samples,) names or numbers of known classes, and -1 for unlabeled rows.
        """
        labels, is_labeled = _split_labels(y)
        rows = validate_data(self, X, dtype=np.float32)
        check_consistent_length(rows, is_labeled)
        novel_names = read_class_names(self.new_names) if len(self.new_names) else []
        if novel_names and is_labeled.all():
            raise InputError("new_names needs unlabeled rows. Give those the label -1 in y.")
        if not novel_names and not is_labeled.any():
            raise InputError("There is no class: every label in y is -1, and new_names is empty.")
        known_labels, known_indices = np.unique(labels, return_inverse=True)
        class_names, class_labels = self._list_classes(known_labels.tolist(), novel_names)
        known_names = class_names[: len(known_labels)]
        check_disjoint(known_names, novel_names)
        self.classes_, self._class_order = np.unique(class_labels, return_index=True)

        class_indices = np.full(len(rows), NO_CLASS)
        class_indices[is_labeled] = known_indices
        label_set = LabelSet(
            class_count=len(class_names),
            labels=torch.from_numpy(class_indices).long(),
            text_embeddings=self._read_text_embeddings(class_names),
            logit_scale=self.logit_scale,
            closed_set=self.closed and bool(novel_names),
        )
        seed = check_random_state(self.random_state).randint(2**30)
        scorer = self._select_scorer(known_names, novel_names)
        self.classifier_ = TransductiveClassifier(self.config or EngineConfig(), scorer, self.clusterer, seed)
        posterior = self.classifier_.fit(self._create_features(rows), label_set).predict()

        is_rejected = posterior.class_indices == NO_CLASS
        predicted_indices = posterior.class_indices.where(~is_rejected, posterior.probabilities.argmax(1))
        self.transduction_ = np.array(class_labels)[predicted_indices.numpy()]
        self.confidence_ = posterior.confidence.where(~is_rejected, 1 - posterior.confidence).double().numpy()
        self.clusters_ = posterior.cluster_indices.numpy()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probability of each of `classes_`, given that the clusters are named correctly.

        Args:
            X: (n_samples, n_features) features.

        Returns:
            (n_samples, class_count) probabilities.
        """
        check_is_fitted(self)
        features = self._create_features(validate_data(self, X, dtype=np.float32, reset=False))
        probabilities = self.classifier_.predict(features).probabilities.double()
        return F.normalize(probabilities, p=1, dim=1).numpy()[:, self._class_order]

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows as known or novel classes.

        Args:
            X: (n_samples, n_features) features.

        Returns:
            (n_samples,) labels.
        """
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]
