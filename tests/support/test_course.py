from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from sncd_nb.base.configs import PaperConfig
from sncd_nb.base.errors import InputError
from sncd_nb.data import DEMO_NOVEL_CLASSES, FASHION
from sncd_nb.support import course


@pytest.fixture(scope="module")
def task():
    return course.create_fashion_task()[0]


def test_compute_features_needs_no_training_and_ignores_precision(task, monkeypatch):
    monkeypatch.setattr(course, "pretrain", None)
    features = {}
    for precision in ("fp32", "bf16"):
        monkeypatch.setenv("SNCD_PRECISION", precision)
        features[precision] = course.compute_features(task)[1]
    assert features["fp32"].shape == (1500, 64)
    assert torch.equal(features["fp32"], features["bf16"])


def test_compute_view_features_leaves_random_state_unchanged(task):
    random_state = torch.get_rng_state()
    assert course.compute_view_features(task).shape == (2, 1500, 64)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_load_pretrained_trains_for_any_other_task_or_config(task, monkeypatch):
    trained_model = torch.nn.Identity()
    monkeypatch.setattr(course, "pretrain", lambda task, config: trained_model)
    assert course.load_pretrained(course.create_fashion_task(["bag"])[0]) is trained_model
    assert course.load_pretrained(replace(task, labels=task.labels.flip(0))) is trained_model
    assert course.load_pretrained(task, PaperConfig()) is trained_model


def test_name_vectors_suggest_spelling_for_unknown_word():
    with pytest.raises(InputError, match="course's word list.*lnyx.*lynx"):
        course.name_vectors(["lion", "lnyx"])


def test_name_vectors_look_up_tshirt_as_one_hyphenated_token(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("t 1 0\nshirt 0 1\nt-shirt 3 4\n")
    assert course.name_vectors(["tshirt"], path).tolist() == [[3, 4]]


def test_stored_glove_similarity_equals_measurement(shared_data):
    names = [*FASHION[::-1], "lynx", "t shirt"]
    expected = course.load_name_similarity(names, shared_data / "glove.6B.50d.subset.txt.gz")
    assert_close(course.load_name_similarity(names, "glove"), expected, atol=1e-5, rtol=0)


def test_stored_glove_similarity_rejects_unknown_name():
    with pytest.raises(InputError, match="'skirt'.*glove-wiki-gigaword-50"):
        course.load_name_similarity(["dress", "skirt"], "glove")


def test_write_fashion_directories_separates_known_and_novel_classes(tmp_path, monkeypatch):
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path))
    known_directory, novel_directory = course.write_fashion_directories()
    assert sorted(path.name for path in novel_directory.iterdir()) == DEMO_NOVEL_CLASSES
    assert len(list(known_directory.glob("*/*.png"))) == 7 * 20
    assert len(list(novel_directory.glob("*/*.png"))) == 3 * 50
