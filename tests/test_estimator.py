import pickle

import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers.synthetic import COLORS, KNOWN_NAMES, NOVEL_NAMES, encode_color
from sncd_nb import InputError, SNCDClassifier

VECTORS = {name: encode_color(rgb, 2).numpy() for name, rgb in COLORS.items()}
TRUTH = np.array((KNOWN_NAMES + NOVEL_NAMES) * 15)
X = np.stack([VECTORS[name] for name in TRUTH]) + np.random.default_rng(0).normal(0, 0.02, (120, 64))
Y = [-1 if name in NOVEL_NAMES else name for name in TRUTH.tolist()]
EXPECTED_FAILED_CHECKS = {
    # scikit-learn exempts its own semi-supervised estimators from this case by their names.
    "check_classifiers_classes": "it uses -1 as a class, which here marks an unlabeled row",
    "check_methods_subset_invariance": "its tolerance of 1e-7 is below fp32 rounding; see the test of batch size",
    "check_methods_sample_order_invariance": "its tolerance of 1e-9 is below fp32 rounding; see the test of row order",
}


@parametrize_with_checks([SNCDClassifier()], expected_failed_checks=lambda estimator: EXPECTED_FAILED_CHECKS)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y, np.array(Y), np.array(Y, object)], ids=["list", "strings", "objects"])
def test_word_vectors_name_unlabeled_rows(y):
    model = SNCDClassifier(NOVEL_NAMES, vectors=VECTORS).fit(X, y)
    assert model.transduction_.tolist() == TRUTH.tolist()
    assert model.score(X, TRUTH) == 1
    assert model.classes_.tolist() == sorted(set(TRUTH))
    assert ((model.confidence_ > 0) & (model.confidence_ <= 1)).all()


def test_numeric_labels_may_have_gaps_and_any_order():
    known_names = [f"unused {number}" for number in range(41)]
    for number, name in zip([40, 3, 17, 5, 0], KNOWN_NAMES):
        known_names[number] = name
    y = [-1 if name == -1 else known_names.index(name) for name in Y]
    model = SNCDClassifier(["red", "blue", "green"], known_names, VECTORS).fit(X, y)
    assert [(known_names + ["red", "blue", "green"])[label] for label in model.predict(X)] == TRUTH.tolist()


@pytest.mark.parametrize("as_array", [False, True])
def test_text_embeddings_name_rows_without_labels(as_array):
    names = sorted(set(TRUTH), reverse=True)
    text_embeddings = np.stack([VECTORS[name] for name in sorted(names)]) if as_array else VECTORS
    model = SNCDClassifier(names, text_embeddings=text_embeddings).fit(X, np.full(len(X), -1))
    assert model.transduction_.tolist() == TRUTH.tolist()
    assert model.predict(X).tolist() == TRUTH.tolist()


def test_open_estimator_gives_unlabeled_rows_known_classes():
    y = Y[:40] + [-1] * 80
    model = SNCDClassifier(NOVEL_NAMES, text_embeddings=VECTORS, closed=False).fit(X, y)
    assert model.transduction_.tolist() == TRUTH.tolist()


def test_estimator_without_novel_names_propagates_labels():
    y = TRUTH[:8].tolist() + [-1] * 112
    assert SNCDClassifier().fit(X, y).transduction_.tolist() == TRUTH.tolist()


def test_custom_clusterer_gives_clusters():
    model = SNCDClassifier(NOVEL_NAMES, text_embeddings=VECTORS, clusterer=lambda rows: torch.arange(len(rows)) % 5)
    assert np.bincount(model.fit(X, Y).clusters_ + 1).tolist() == [75, 9, 9, 9, 9, 9]


def test_probabilities_do_not_depend_on_batch_size():
    model = SNCDClassifier().fit(X, TRUTH[:8].tolist() + [-1] * 112)
    rows = (X[:10] + X[1:11]) / 2
    expected = np.concatenate([model.predict_proba(row[None]) for row in rows])
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-4)


def test_probabilities_do_not_depend_on_row_order():
    model = SNCDClassifier().fit(X, TRUTH[:8].tolist() + [-1] * 112)
    rows = (X[:10] + X[1:11]) / 2
    np.testing.assert_allclose(model.predict_proba(rows[::-1])[::-1], model.predict_proba(rows), atol=1e-4)


def test_fitted_pipeline_survives_pickling():
    pipeline = make_pipeline(Normalizer(), SNCDClassifier(NOVEL_NAMES, vectors=VECTORS)).fit(X, Y)
    assert pickle.loads(pickle.dumps(pipeline)).score(X, TRUTH) == 1


@pytest.mark.parametrize(
    "options, y, message",
    [
        ({"new_names": NOVEL_NAMES}, TRUTH, "label -1"),
        ({"new_names": NOVEL_NAMES}, [0, -1] * 60, "The label 0 has no name"),
        ({"new_names": NOVEL_NAMES}, [-1] * 120, "Give text_embeddings"),
        ({"new_names": ["red", "Navy"]}, Y, "also the known class"),
        ({"new_names": ["red", "mauve"]}, Y, "no vector, or a zero one, for 'mauve'"),
        ({"new_names": NOVEL_NAMES, "text_embeddings": np.ones((8, 5))}, Y, r"shape \(8, 64\), got \(8, 5\)"),
    ],
)
def test_fit_error_names_cause(options, y, message):
    with pytest.raises(InputError, match=message):
        SNCDClassifier(vectors=VECTORS, **options).fit(X, y)
