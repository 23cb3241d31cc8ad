import json
from collections import Counter
from urllib.error import URLError

import numpy as np
import pytest
import torchvision

from helpers.benchmarks import CLASS_NAMES, write_imagenet_directory
from helpers.synthetic import write_class_directories
from sncd_nb.base.errors import InputError
from sncd_nb.bench.datasets import load_split, read_imagenet_splits, select_imagenet_names
from sncd_nb.data import random_split


def test_paper_split_labels_the_first_classes(data):
    split = load_split("cifar10", data)
    assert sorted(set(split.labeled.labels)) == CLASS_NAMES[:5]
    assert split.novel_names == CLASS_NAMES[5:]
    assert Counter(split.test.labels) == dict.fromkeys(CLASS_NAMES, 3)


def test_labels_of_unlabeled_images_are_only_in_truth(data):
    split = load_split("cifar10", data)
    assert split.unlabeled.labels is None
    assert split.truth == {path: path.split("/")[0] for path in split.unlabeled.ids}


def test_split_seed_draws_the_novel_classes(data):
    assert load_split("cifar10", data, split_seed=0).novel_names == random_split(CLASS_NAMES, 5, 0) != CLASS_NAMES[5:]


def test_per_class_keeps_first_images_and_a_fifth_as_many_test_images(data):
    split = load_split("cifar10", data, per_class=6)
    all_ids = load_split("cifar10", data).unlabeled.ids
    assert split.unlabeled.ids == [path for index, path in enumerate(all_ids) if index % 12 < 6]
    assert Counter(split.labeled.labels) == dict.fromkeys(CLASS_NAMES[:5], 6)
    assert Counter(split.test.labels) == dict.fromkeys(CLASS_NAMES, 2)


def test_custom_split_holds_out_disjoint_test_images(tmp_path):
    write_class_directories(tmp_path / "images", {"red": 10, "green": 2, "blue": 5})
    split = load_split("custom", tmp_path / "images", novel="Red,green")
    assert split.novel_names == ["green", "red"]
    assert Counter(split.test.labels) == {"red": 2, "green": 1, "blue": 1}
    assert len({*split.labeled.ids, *split.unlabeled.ids, *split.test.ids}) == 17
    assert (len(split.labeled), len(split.unlabeled)) == (4, 9)


@pytest.mark.parametrize("test_part", ["test", "val"])
def test_custom_split_uses_existing_test_directory(data, tmp_path, test_part):
    (tmp_path / "train").symlink_to(data / "train")
    (tmp_path / test_part).symlink_to(data / "test")
    split = load_split("custom", tmp_path, novel=["blue", "green"])
    assert (len(split.labeled), len(split.unlabeled), len(split.test)) == (96, 24, 30)


def test_custom_split_refuses_class_with_one_image(tmp_path):
    write_class_directories(tmp_path / "images", {"red": 3, "green": 1, "blue": 3})
    with pytest.raises(InputError, match="'green' has one image"):
        load_split("custom", tmp_path / "images", novel="red,blue")


class FakeCifar:
    url = "the-archive-address"
    filename = "cifar.tar.gz"
    classes = CLASS_NAMES

    def __init__(self, root, train, download=False):
        self.targets = [index % 10 for index in reversed(range(40 if train else 20))]

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return np.full((4, 4, 3), self.targets[index], np.uint8), self.targets[index]


def test_download_keeps_images_with_their_classes(monkeypatch):
    monkeypatch.setattr(torchvision.datasets, "CIFAR10", FakeCifar)
    split = load_split("cifar10", per_class=3)
    shown_classes = [CLASS_NAMES[split.unlabeled.open_image(index, 4).getpixel((0, 0))[0]] for index in range(15)]
    assert shown_classes == list(split.truth.values())
    assert (len(split.labeled), len(split.test)) == (15, 10)


@pytest.mark.parametrize("error", [URLError("no network"), RuntimeError("File not found or corrupted."), EOFError()])
def test_failed_download_names_address_and_destination(monkeypatch, error):
    class FailingCifar(FakeCifar):
        def __init__(self, *arguments, **options):
            raise error

    monkeypatch.setattr(torchvision.datasets, "CIFAR10", FailingCifar)
    with pytest.raises(InputError, match=r"Fetch the-archive-address and save it as .*datasets.cifar\.tar\.gz"):
        load_split("cifar10")


@pytest.mark.parametrize(
    "dataset, options, message",
    [
        ("mnist", {}, "Choose from: custom, cifar10"),
        ("cifar100-20", {}, "has 100 classes, but .* has 10"),
        ("cifar10", {"per_class": 0}, ">= 1, got 0"),
        ("cifar10", {"split_seed": -1}, ">= 0, got -1"),
        ("cifar10", {"novel": "blue,green"}, "Only the data set custom"),
        ("imagenet-a", {}, "There is no directory .*val"),
        ("imagenet-a", {"data": None}, "train/<WordNet id>"),
        ("custom", {}, "needs --data.* and --novel"),
        ("custom", {"novel": "blue,purple"}, "'purple', which is not a class.*black, blue"),
        ("custom", {"novel": ["blue"]}, "at least 2"),
        ("custom", {"novel": CLASS_NAMES}, "at least 1 known"),
        ("custom", {"novel": "blue,green", "split_seed": 0}, "Leave out --split-seed"),
    ],
)
def test_load_split_refuses_bad_input(data, dataset, options, message):
    with pytest.raises(InputError, match=message):
        load_split(dataset, **{"data": data} | options)


def test_class_without_test_images_is_refused(data, tmp_path):
    (tmp_path / "train").symlink_to(data / "train")
    write_class_directories(tmp_path / "test", dict.fromkeys(CLASS_NAMES[1:], 1))
    with pytest.raises(InputError, match=f"test images lack 1 class.*{CLASS_NAMES[0]}"):
        load_split("cifar10", tmp_path)


def test_imagenet_splits_equal_the_published_ones(shared_data):
    published = json.loads((shared_data / "imagenet_splits.json").read_text())
    splits = read_imagenet_splits()
    assert list(splits) == published["not_labeled"]
    for letter, expected in published["novel"].items():
        assert [wordnet_id for wordnet_id in splits if letter.lower() in splits[wordnet_id]] == expected


def list_words(names):
    return set(" ".join(names.values()).split())


def test_imagenet_names_are_distinct():
    names = select_imagenet_names()
    assert len(set(names.values())) == 1000
    assert names["n02115913"] == "dhole"


def test_imagenet_names_use_only_given_words():
    words = list_words(select_imagenet_names()) - {"dhole"}
    names = select_imagenet_names(words)
    assert "dog" in names["n02115913"].split()
    assert list_words(names) <= words
    assert select_imagenet_names(list_words(names)) == names  # `--trained` relies on this


def test_imagenet_omits_classes_that_are_neither_known_nor_novel(tmp_path):
    names = select_imagenet_names()
    splits = read_imagenet_splits()
    data = write_imagenet_directory(tmp_path / "imagenet")
    paper = load_split("imagenet-b", data)
    random = load_split("imagenet-b", data, split_seed=1)
    assert paper.novel_names == sorted(names[wordnet_id] for wordnet_id in splits if "b" in splits[wordnet_id])
    assert paper.novel_names != random.novel_names
    assert set(random.novel_names) < {names[wordnet_id] for wordnet_id in splits}
    assert random.labeled.ids == paper.labeled.ids
    assert (len(paper.labeled), len(random.novel_names), len(paper.test)) == (882, 30, 912)
