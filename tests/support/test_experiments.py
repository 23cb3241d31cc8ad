import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from helpers.fake_encoders import install_fake_encoders
from sncd_nb import InputError
from sncd_nb.io.images import ImageSet
from sncd_nb.support.experiments import EncodedDataset, compare_methods, load_encoded_dataset


@pytest.fixture
def dataset():
    """Ten classes of 50, whose embeddings are one-hot labels and whose visual feature is the sample index."""
    labels = torch.arange(10).repeat_interleave(50)
    ids = [str(index) for index in range(500)]
    blocks = (torch.arange(500)[:, None],)
    embeddings = F.one_hot(labels).float()
    return EncodedDataset(ImageSet(ids, ids), list("abcdefghij"), labels, blocks, embeddings, torch.eye(10), 100.0)


def test_even_draw_has_equal_classes_without_repeats(dataset):
    draw = dataset.draw_even(0)
    assert draw.labels.bincount().tolist() == [30] * 10
    assert len(set(draw.images.ids)) == 300


def test_long_tailed_draw_has_geometric_sizes_and_absent_classes(dataset):
    sizes = dataset.draw_long_tailed(0).labels.bincount(minlength=10)
    assert sorted(sizes.tolist()) == [0, 0, 4, 6, 8, 11, 15, 21, 29, 40]


def test_draw_depends_only_on_seed(dataset):
    assert dataset.draw_long_tailed(1).images.ids == dataset.draw_long_tailed(1).images.ids
    assert dataset.draw_long_tailed(1).images.ids != dataset.draw_long_tailed(2).images.ids


def test_draw_and_shuffle_keep_fields_aligned(dataset):
    draw = dataset.draw_even(0).shuffle_classes(0)
    indices = draw.visual_blocks[0][:, 0]
    assert draw.class_names != dataset.class_names
    assert draw.images.ids == [str(index) for index in indices.tolist()]
    assert torch.equal(draw.logits.argmax(1), draw.labels)
    assert [draw.class_names[label] for label in draw.labels] == [dataset.class_names[i // 50] for i in indices]


def test_draw_larger_than_class_is_rejected(dataset):
    with pytest.raises(InputError, match="must be at most 50, got 51"):
        dataset.draw_even(0, class_size=51)


def test_comparison_pairs_the_draws():
    scores = pd.DataFrame({"baseline": [0.1, 0.5, 0.9], "method": [0.11, 0.52, 0.93]})
    table = compare_methods(scores, "baseline")
    assert table.loc["method"].tolist() == [52.0, "+2.0 ± 2.5"]  # t(0.975, 2) / sqrt(3) = 2.48


def test_loading_prints_source_and_aligns_labels(monkeypatch, tmp_path, capsys):
    install_fake_encoders(monkeypatch)
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path))
    monkeypatch.setenv("SNCD_PHOTOS", "fashion")
    dataset = load_encoded_dataset()
    assert "500 images of 10 classes from the shipped Fashion-MNIST sample" in capsys.readouterr().out
    assert dataset.logits.shape == (500, 10)
    assert dataset.images.labels[::50][-2:] == ["tshirt", "trouser"]
    assert [dataset.class_names[label] for label in dataset.labels[::50][-2:]] == ["t-shirt", "trouser"]
