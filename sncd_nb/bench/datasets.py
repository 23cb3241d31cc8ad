"""Splits CIFAR, ImageNet or a user's class directories into labeled, unlabeled and test images."""

import math
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import get_cache_directory
from ..io.images import ImageSet
from ..io.name_lists import read_class_names
from ..io.names import normalize_class_name
from ..io.sources import load_labeled_images
from ..io.word_vectors import read_words

CUSTOM_DATASET = "custom"
CIFAR_SIZES = {"cifar10": (10, 5), "cifar100-20": (100, 20), "cifar100-50": (100, 50)}  # all classes, novel classes
IMAGENET_DATASETS = ("imagenet-a", "imagenet-b", "imagenet-c")
DATASETS = (CUSTOM_DATASET, *CIFAR_SIZES, *IMAGENET_DATASETS)

_TEST_DIRECTORY_NAMES = ("test", "val", "valid", "validation")
_TEST_STRIDE = 5  # one test image for this many images, as in CIFAR


@dataclass(frozen=True)
class Split:
    """The images of a benchmark.

    Attributes:
        labeled: Training images of the known classes.
        unlabeled: Training images of the novel classes, without labels.
        truth: Id of an unlabeled image -> its class name. Only the metrics read it.
        test: Images of the known and the novel classes, with labels.
        novel_names: Names of the novel classes, sorted.
    """

    labeled: ImageSet
    unlabeled: ImageSet
    truth: dict[str, str]
    test: ImageSet
    novel_names: list[str]


@dataclass(frozen=True)
class _Source:
    """A fully labeled data set. `known` and `novel` map a label of its images to the class name."""

    train: ImageSet
    test: ImageSet
    known: dict[str, str]
    novel: dict[str, str]


def _create_source(train: ImageSet, test: ImageSet, novel_labels: Collection[str]) -> _Source:
    known_labels = sorted(set(train.labels or []) - set(novel_labels))
    return _Source(train, test, {label: label for label in known_labels}, {label: label for label in novel_labels})


def _load_class_directories(data: str | Path, *parts: str) -> list[ImageSet]:
    directories = [Path(data).expanduser() / part for part in parts]
    for directory in directories:
        if not directory.is_dir():
            layout = " and ".join(f"{part}/<class>" for part in parts)
            raise InputError(f"There is no directory {directory}. Give --data a directory that holds {layout}.")
    return [load_labeled_images(directory) for directory in directories]


def _draw_novel_labels(labels: list[str], novel_count: int, split_seed: int) -> list[str]:
    from ..data import random_split

    return random_split(labels, novel_count, split_seed)


def _download_cifar(class_count: int) -> list[ImageSet]:
    from filelock import FileLock
    from torchvision import datasets

    dataset_type = getattr(datasets, f"CIFAR{class_count}")
    directory = get_cache_directory() / "datasets"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock"), redirect_stdout(sys.stderr):
            train = dataset_type(directory, train=True, download=True)
            test = dataset_type(directory, train=False)
    except Exception as error:  # urllib, http.client, the checksum and tarfile each raise their own types
        raise InputError(
            f"Could not download CIFAR-{class_count} ({error}). Fetch {dataset_type.url} and save it as "
            f"{directory / dataset_type.filename}, or give --data a directory with train/<class> and test/<class>."
        ) from None
    return [load_labeled_images(train), load_labeled_images(test)]


def _load_cifar(dataset: str, data: str | Path | None, split_seed: int | None) -> _Source:
    class_count, novel_count = CIFAR_SIZES[dataset]
    train, test = _download_cifar(class_count) if data is None else _load_class_directories(data, "train", "test")
    labels = sorted(set(train.labels or []))
    if len(labels) != class_count:
        raise InputError(
            f"{dataset} has {class_count} classes, but {Path(data or '', 'train')} has {len(labels)}. "
            f"For your own classes, use the data set {CUSTOM_DATASET}."
        )
    if split_seed is None:
        return _create_source(train, test, labels[-novel_count:])
    return _create_source(train, test, _draw_novel_labels(labels, novel_count, split_seed))


def read_imagenet_splits() -> dict[str, str]:
    """Return the 118 WordNet ids that are never labeled, each with the letters of the splits in which it is novel."""
    lines = (files("sncd_nb") / "assets" / "imagenet_splits.txt").read_text().splitlines()
    entries = (line.partition(" ") for line in lines if not line.startswith("#"))
    return {wordnet_id: letters for wordnet_id, _, letters in entries}


def _split_words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", normalize_class_name(text).replace("'s", ""))


def select_imagenet_names(words: Collection[str] | None = None) -> dict[str, str]:
    """Give each of the 1,000 WordNet ids a different name: a synonym, or else the first words of its entry.

    Args:
        words: The words that a name may consist of; by default any.
    """
    from timm.data import ImageNetInfo

    ids_by_name: dict[str, str] = {}
    for wordnet_id, entry in ImageNetInfo().label_descriptions(detailed=True, as_dict=True).items():
        usable_words = [word for word in _split_words(entry) if words is None or word in words]
        synonyms = [_split_words(synonym) for synonym in entry.partition(":")[0].split(",")]
        spellings = [*synonyms, usable_words[:8]]
        candidates = [" ".join(spelling) for spelling in spellings if spelling and set(spelling) <= set(usable_words)]
        name = next((candidate for candidate in candidates if candidate not in ids_by_name), None)
        if name is None:
            raise InputError(f"The word vectors have too few words for the class {entry!r}. Give a larger vocabulary.")
        ids_by_name[name] = wordnet_id
    return {wordnet_id: name for name, wordnet_id in ids_by_name.items()}


def _load_imagenet(
    dataset: str, data: str | Path | None, split_seed: int | None, words: str | Path | set[str] | None
) -> _Source:
    if data is None:
        raise InputError(
            "ImageNet cannot be downloaded automatically. Fetch ILSVRC2012 from image-net.org, "
            "and give --data a directory that holds train/<WordNet id> and val/<WordNet id>."
        )
    train, test = _load_class_directories(data, "train", "val")
    names = select_imagenet_names(read_words(words) if isinstance(words, str | Path) else words)
    splits = read_imagenet_splits()
    novel_ids = [wordnet_id for wordnet_id, letters in splits.items() if dataset[-1] in letters]
    if split_seed is not None:
        novel_ids = _draw_novel_labels(list(splits), len(novel_ids), split_seed)
    known = {wordnet_id: name for wordnet_id, name in names.items() if wordnet_id not in splits}
    return _Source(train, test, known, {wordnet_id: names[wordnet_id] for wordnet_id in novel_ids})


def _rank_within_class(labels: Iterable[str]) -> list[int]:
    """Return, for each image, the number of earlier images of its class."""
    counts = Counter[str]()
    ranks = []
    for label in labels:
        ranks.append(counts[label])
        counts[label] += 1
    return ranks


def _hold_out_test_images(images: ImageSet) -> list[ImageSet]:
    """Return the training and the test images. The test images of a class are its 2nd, 7th, 12th and so on."""
    label, count = Counter(images.labels).most_common()[-1]
    if count < 2:
        raise InputError(f"The class {label!r} has one image. It needs at least two: one to train on and one to test.")
    is_test = [rank % _TEST_STRIDE == 1 for rank in _rank_within_class(images.labels or [])]
    train = images.select(index for index in range(len(images)) if not is_test[index])
    test = images.select(index for index in range(len(images)) if is_test[index])
    return [train, test]


def _find_test_directory(data: Any) -> str | None:
    """Return the name of the directory of test images beside `train`, if `data` has that layout."""
    if not isinstance(data, str | Path) or not Path(data, "train").expanduser().is_dir():
        return None
    return next((name for name in _TEST_DIRECTORY_NAMES if Path(data, name).expanduser().is_dir()), None)


def _load_custom(data: Any, novel: Any) -> _Source:
    if data is None or novel is None:
        raise InputError("A custom benchmark needs --data, a directory for each class, and --novel, such as a,b,c.")
    requested_names = read_class_names(novel)
    test_part = _find_test_directory(data)
    if test_part:
        train, test = _load_class_directories(data, "train", test_part)
    else:
        train, test = _hold_out_test_images(load_labeled_images(data))
    labels_by_name = {normalize_class_name(label): label for label in train.labels or []}
    for name in requested_names:
        if normalize_class_name(name) not in labels_by_name:
            choices = ", ".join(sorted(labels_by_name.values())[:30])
            raise InputError(f"--novel lists {name!r}, which is not a class of --data. Its classes include: {choices}.")
    if not 2 <= len(requested_names) < len(labels_by_name):
        raise InputError(
            f"--novel must list at least 2 of the {len(labels_by_name)} classes of --data, and leave at least 1 known; "
            f"got {len(requested_names)}."
        )
    return _create_source(train, test, [labels_by_name[normalize_class_name(name)] for name in requested_names])


def _select_classes(images: ImageSet, names: Mapping[str, str], max_per_class: float, description: str) -> ImageSet:
    """Keep the first images of each label in `names`, and replace the labels with the class names."""
    labels = images.labels or []
    missing_labels = sorted(set(names) - set(labels))
    if missing_labels:
        raise InputError(
            f"The {description} images lack {len(missing_labels)} class(es), such as {missing_labels[0]}. Check --data."
        )
    ranks = _rank_within_class(labels)
    indices = [index for index, label in enumerate(labels) if label in names and ranks[index] < max_per_class]
    return replace(images.select(indices), labels=[names[labels[index]] for index in indices])


def _check_split_options(dataset: str, split_seed: int | None, per_class: int | None, novel: Any) -> None:
    if dataset not in DATASETS:
        raise InputError(f"There is no benchmark {dataset!r}. Choose from: {', '.join(DATASETS)}.")
    if per_class is not None and per_class < 1:
        raise InputError(f"--per-class must be an integer >= 1, got {per_class}.")
    if split_seed is not None and split_seed < 0:
        raise InputError(f"--split-seed must be an integer >= 0, got {split_seed}.")
    if dataset == CUSTOM_DATASET and split_seed is not None:
        raise InputError("--novel sets the novel classes of a custom benchmark. Leave out --split-seed.")
    if dataset != CUSTOM_DATASET and novel is not None:
        raise InputError(f"Only the data set {CUSTOM_DATASET} takes --novel. For {dataset}, use --split-seed.")


def load_split(
    dataset: str,
    data: Any = None,
    split_seed: int | None = None,
    per_class: int | None = None,
    words: str | Path | set[str] | None = None,
    novel: Any = None,
) -> Split:
    """List the images of a benchmark, without decoding them.

    Args:
        dataset: One of `DATASETS`.
        data: The directory of the images. Without it, CIFAR is downloaded. For `custom`, any labeled images.
        split_seed: Draws the novel classes at random, in place of the paper's.
        per_class: Keep this many training images of each class, and a fifth as many test images.
        words: The words that ImageNet's class names may consist of, or a source of word vectors.
        novel: The novel classes of a custom data set: a list, a file or `"a,b,c"`.
    """
    _check_split_options(dataset, split_seed, per_class, novel)
    if dataset == CUSTOM_DATASET:
        source = _load_custom(data, novel)
    elif dataset in IMAGENET_DATASETS:
        source = _load_imagenet(dataset, data, split_seed, words)
    else:
        source = _load_cifar(dataset, data, split_seed)
    max_per_class = per_class or math.inf
    unlabeled = _select_classes(source.train, source.novel, max_per_class, "training")
    return Split(
        labeled=_select_classes(source.train, source.known, max_per_class, "training"),
        unlabeled=replace(unlabeled, labels=None),
        truth=dict(zip(unlabeled.ids, unlabeled.labels or [])),
        test=_select_classes(source.test, source.known | source.novel, max_per_class / _TEST_STRIDE, "test"),
        novel_names=sorted(source.novel.values()),
    )
