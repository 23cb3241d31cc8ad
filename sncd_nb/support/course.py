"""The task, encoder and word vectors that the lessons share, so that each lesson runs on its own."""

import csv
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ..base.configs import PRESETS, PaperConfig
from ..base.errors import InputError
from ..base.files import get_cache_directory, write_atomically
from ..data import ASSETS, DEMO_NOVEL_CLASSES, Task, fashion, hide_labels
from ..encoder import ResNet18, encode_images
from ..io.word_vectors import embed_class_names
from ..similarity import similarity_matrix
from ..trainer.augmentation import MultiCrop
from ..trainer.checkpoints import load_tensors
from ..trainer.device import seeded
from ..training import Supervised, pretrain

WORD_VECTORS_PATH = ASSETS / "words.txt"
GLOVE_SIMILARITY_PATH = ASSETS / "glove_similarity.csv"
ENCODER_PATH = ASSETS / "encoder.safetensors"

_STANDARD_SPELLINGS = {"tshirt": "t-shirt"}


def create_fashion_task(novel_classes: Sequence[str] = DEMO_NOVEL_CLASSES) -> tuple[Task, Tensor]:
    """Create a task from the shipped Fashion-MNIST training images.

    Args:
        novel_classes: The classes whose labels are hidden.

    Returns:
        The task, and the (unlabeled_count,) hidden labels, for evaluation only.
    """
    images, image_classes = fashion("train")
    return hide_labels(images, image_classes, novel_classes)


def name_vectors(names: Sequence[str], source: str | Path | None = None) -> Tensor:
    """Look up the word vector of each class name.

    Args:
        names: Class names. A name of several words gets the mean of their vectors.
        source: None for the few dozen all-mpnet-base-v2 vectors that ship with the package. Otherwise a word-vector
            file, or the name of a download such as `glove-wiki-gigaword-300`; there `tshirt` is read as `t-shirt`.

    Returns:
        (name_count, word_dim) vectors.
    """
    if source is not None:
        spellings = [_STANDARD_SPELLINGS.get(name, name) for name in names]
        return torch.from_numpy(embed_class_names(spellings, source))
    try:
        return torch.from_numpy(embed_class_names(names, WORD_VECTORS_PATH))
    except InputError as error:
        raise InputError(str(error).replace(str(WORD_VECTORS_PATH), "The course's word list")) from None


def _read_glove_similarity(names: Sequence[str]) -> Tensor:
    with GLOVE_SIMILARITY_PATH.open(encoding="utf-8", newline="") as file:
        row_by_name = {row["name"]: row for row in csv.DictReader(file)}
    for name in names:
        if name not in row_by_name:
            raise InputError(
                f"No GloVe similarity is stored for {name!r}. Choose from: {', '.join(row_by_name)}; "
                "or download all words with the source 'glove-wiki-gigaword-50'."
            )
    return torch.tensor([[float(row_by_name[name][other]) for other in names] for name in names])


def load_name_similarity(names: Sequence[str], source: str | Path = "mpnet") -> Tensor:
    """Load the paper's matrix M for a choice of word vectors.

    Args:
        names: Class names.
        source: `mpnet` for the shipped vectors; `glove` for the stored cosines of GloVe 6B 50d between the lessons'
            class names; or a file or download, as for `name_vectors`. The first two need no network.

    Returns:
        (name_count, name_count) cosine similarities.
    """
    if source == "glove":
        return _read_glove_similarity(names)
    return similarity_matrix(name_vectors(names, None if source == "mpnet" else source))


def load_pretrained(task: Task, config: PaperConfig = PRESETS["demo"]) -> Supervised:
    """Load the shipped encoder if `task` and `config` are the course's; otherwise pretrain one.

    Args:
        task: Supplies the labeled images.
        config: Architecture and pretraining schedule.

    Returns:
        The encoder with its labeled head, on the CPU and in evaluation mode.
    """
    course_task, _ = create_fashion_task()
    is_course_task = task.labels.equal(course_task.labels) and task.images[:].equal(course_task.images[:])
    if config != PRESETS["demo"] or not is_course_task:
        return pretrain(task, config).cpu().eval()
    with seeded(0):  # leaves the caller's random state unchanged
        encoder = ResNet18(config)
        model = Supervised(encoder, encoder.feature_dim, task.known_count)
    weights, history = load_tensors(ENCODER_PATH)
    model.load_state_dict(weights)
    model.history = history
    return model.eval()


def compute_features(task: Task, config: PaperConfig = PRESETS["demo"]) -> tuple[Tensor, Tensor]:
    """Encode all images of a task with the encoder of `load_pretrained`.

    Args:
        task: Supplies the images.
        config: Architecture and pretraining schedule.

    Returns:
        (labeled_count, feature_dim) and (unlabeled_count, feature_dim) features.
    """
    features = encode_images(load_pretrained(task, config).encoder, task.images)
    return features[task.labeled_indices], features[task.unlabeled_indices]


def compute_view_features(task: Task, config: PaperConfig = PRESETS["demo"]) -> Tensor:
    """Encode two large random views of each unlabeled image; every call draws the same views.

    Args:
        task: Supplies the images.
        config: Architecture, pretraining schedule and augmentation strength.

    Returns:
        (2, unlabeled_count, feature_dim) features.
    """
    encoder = load_pretrained(task, config).encoder
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        large_views = MultiCrop(config)(task.images[task.unlabeled_indices])[0]
    return torch.stack([encode_images(encoder, view) for view in large_views])


def write_fashion_directories() -> tuple[Path, Path]:
    """Write test images into the cache as class directories of PNG files, unless they are there.

    Returns:
        The directory of the known classes (20 images each) and that of the novel classes (50 each).
    """
    root_directory = get_cache_directory() / "course" / "folders"
    known_directory = root_directory / "known"
    novel_directory = root_directory / "new"
    images, image_classes = fashion("test")
    for class_name in set(image_classes):
        is_novel = class_name in DEMO_NOVEL_CLASSES
        class_directory = (novel_directory if is_novel else known_directory) / class_name
        image_count = 50 if is_novel else 20
        indices = [index for index, name in enumerate(image_classes) if name == class_name]
        for index in indices[:image_count]:
            path = class_directory / f"{index}.png"
            if not path.exists():
                with write_atomically(path) as temporary_path:
                    Image.fromarray(images[index, 0].numpy()).save(temporary_path)
    return known_directory, novel_directory
