from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sncd_nb.base.errors import InputError
from sncd_nb.data import DEMO_NOVEL_CLASSES, FASHION, fashion, hide_labels, random_split

IMAGE_CLASSES = ["dog", "cat", "lynx", "zebra", "cat", "zebra", "lynx", "dog"]
IMAGES = torch.arange(len(IMAGE_CLASSES))

novel_class_lists = st.lists(st.sampled_from(IMAGE_CLASSES), min_size=1, max_size=3)


@pytest.mark.parametrize(("part", "class_size"), [("train", 500), ("test", 100)])
def test_fashion_returns_balanced_uint8_images(part, class_size):
    images, image_classes = fashion(part)
    assert images.shape == (10 * class_size, 3, 28, 28)
    assert images.dtype == torch.uint8
    assert Counter(image_classes) == dict.fromkeys(FASHION, class_size)


def test_fashion_parts_share_no_image():
    train_images = {image.tobytes() for image in fashion("train")[0][:, 0].numpy()}
    test_images = {image.tobytes() for image in fashion("test")[0][:, 0].numpy()}
    assert train_images.isdisjoint(test_images)


def test_fashion_rejects_unknown_part():
    with pytest.raises(InputError, match="'val'"):
        fashion("val")


def test_demo_novel_classes_are_fashion_classes():
    assert len(set(DEMO_NOVEL_CLASSES) & set(FASHION)) == 3


@given(novel_class_lists)
def test_hide_labels_partitions_the_classes(novel_classes):
    task, _ = hide_labels(IMAGES, IMAGE_CLASSES, novel_classes)
    assert task.novel_classes == sorted(set(novel_classes))
    assert sorted(task.class_names) == sorted(set(IMAGE_CLASSES))
    assert task.known_count + task.novel_count == 4


@given(st.permutations(IMAGE_CLASSES), novel_class_lists)
def test_hide_labels_keeps_every_image_with_its_class(image_classes, novel_classes):
    task, hidden_labels = hide_labels(IMAGES, image_classes, novel_classes)
    assert sorted(task.images.tolist()) == IMAGES.tolist()
    for indices, labels in [(task.labeled_indices, task.labels), (task.unlabeled_indices, hidden_labels)]:
        assert [task.class_names[label] for label in labels] == [image_classes[i] for i in task.images[indices]]


@given(st.permutations(["lynx", "zebra"] * 2))
def test_hide_labels_leaks_no_hidden_label(hidden_classes):
    novel_classes = ["zebra", "lynx"]
    shuffled_classes = [hidden_classes.pop() if name in novel_classes else name for name in IMAGE_CLASSES]
    task, _ = hide_labels(IMAGES, IMAGE_CLASSES, novel_classes)
    shuffled_task, _ = hide_labels(IMAGES, shuffled_classes, novel_classes[::-1])
    assert torch.equal(task.images, shuffled_task.images)
    assert torch.equal(task.labels, shuffled_task.labels)
    assert task.class_names == shuffled_task.class_names


def test_hide_labels_rejects_unknown_class():
    with pytest.raises(InputError, match="'lnyx'.*lynx"):
        hide_labels(IMAGES, IMAGE_CLASSES, ["lnyx"])


def test_random_split_ignores_name_order():
    assert random_split(FASHION, 3, seed=1) == random_split(FASHION[::-1], 3, seed=1)


@pytest.mark.parametrize(
    ("seed", "expected"), [(0, ["coat", "pullover", "shirt"]), (1, ["pullover", "sneaker", "trouser"])]
)
def test_random_split_reproduces_published_splits(seed, expected):
    assert random_split(FASHION, count=3, seed=seed) == expected
