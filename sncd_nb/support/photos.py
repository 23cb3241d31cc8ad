"""The images of Part II: six shipped photographs, and a labeled dataset of a few hundred images."""

import os
import random
from collections import defaultdict
from collections.abc import Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path, PurePosixPath
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from matplotlib.figure import Figure
from PIL import Image

from ..base.errors import InputError
from ..base.files import get_cache_directory, write_atomically
from ..base.plots import create_figure
from ..data import ASSETS, fashion
from ..io.images import ImageSet
from ..io.sources import load_labeled_images, load_unlabeled_images

CLOTHING_URL = (
    "https://github.com/alexeygrigorev/clothing-dataset-small/archive/36364be1969242c019705255cd87aed00c73a939.zip"
)
IMAGES_PER_CLASS = 50
MIN_CLASS_COUNT = 6
MAX_CLASS_COUNT = 10

_DOWNLOAD_TIMEOUT_SECONDS = 10  # for each network operation, not for the whole download
_STANDARD_SPELLINGS = {"longsleeve": "long sleeve top", "outwear": "outerwear", "tshirt": "t-shirt"}


def load_shipped_photos() -> ImageSet:
    """Return the six shipped photographs: a cat, coffee, galaxies, a retina, a rocket and stained tissue."""
    return load_unlabeled_images(ASSETS / "photos")


def plot_captioned_images(images: ImageSet, captions: Sequence[str]) -> Figure:
    """Plot images in rows of three, each above its caption.

    Args:
        images: The images.
        captions: One text for each image; it may have several lines.
    """
    line_count = max(len(caption.splitlines()) for caption in captions)
    figure, axes = create_figure(len(captions), 2.3, 1.9 + 0.19 * line_count, column_count=3)
    for index, (ax, caption) in enumerate(zip(axes, captions)):
        ax.imshow(images.open_image(index, 224))
        ax.set(xticks=[], yticks=[], xlabel=caption)
    return figure


def download_clothing_photos() -> Path:
    """Download the clothing dataset (Grigorev 2020, CC0), unless it is in the cache.

    Returns:
        A zip file with the class directories of its training split.
    """
    path = get_cache_directory() / "course" / "clothing.zip"
    if path.exists():
        return path
    with urlopen(CLOTHING_URL, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
        content = BytesIO(response.read())
    with ZipFile(content) as source, write_atomically(path) as temporary_path, ZipFile(temporary_path, "w") as target:
        for name in source.namelist():
            if PurePosixPath(name).match("train/*/*.jpg"):
                target.writestr("/".join(name.split("/")[-2:]), source.read(name))
    return path


def _select_classes(images: ImageSet, source_name: str) -> dict[str, ImageSet]:
    indices_by_class = defaultdict(list)
    for index, label in enumerate(images.labels or []):
        indices_by_class[_STANDARD_SPELLINGS.get(label, label)].append(index)
    class_names = sorted(name for name, indices in indices_by_class.items() if len(indices) >= IMAGES_PER_CLASS)
    if len(class_names) < MIN_CLASS_COUNT:
        raise InputError(
            f"{source_name} must hold at least {MIN_CLASS_COUNT} class directories of {IMAGES_PER_CLASS} images or "
            f"more, got {len(class_names)}."
        )
    # A random sample, because consecutive files are often near-duplicates.
    return {
        name: images.select(random.Random(0).sample(indices_by_class[name], IMAGES_PER_CLASS))
        for name in class_names[:MAX_CLASS_COUNT]
    }


def _load_fashion_sample() -> dict[str, ImageSet]:
    images_by_class = defaultdict(list)
    for image, class_name in zip(*fashion("test")):
        images_by_class[class_name].append(Image.fromarray(image[0].numpy()))
    return _select_classes(load_labeled_images(images_by_class), "The Fashion-MNIST sample")


def load_course_images() -> tuple[dict[str, ImageSet], str]:
    """Load `IMAGES_PER_CLASS` images of each of up to `MAX_CLASS_COUNT` classes.

    The environment variable `SNCD_PHOTOS` selects the source: a directory of class directories, or `fashion` for the
    shipped Fashion-MNIST sample. If it is unset, the clothing dataset is downloaded; if that fails, the sample is used.

    Returns:
        The images of each class, in alphabetical order of the classes, and a description of the source.
    """
    source = os.environ.get("SNCD_PHOTOS")
    if source == "fashion":
        return _load_fashion_sample(), "the shipped Fashion-MNIST sample"
    if source:
        directory = Path(source).expanduser()
        if not directory.exists():
            raise InputError(f"SNCD_PHOTOS must be an existing directory or 'fashion', got {source!r}.")
        images = load_labeled_images(directory)
        return _select_classes(images, f"SNCD_PHOTOS={source}"), f"the directory {directory.name!r}"
    try:
        path = download_clothing_photos()
    except (OSError, HTTPException, BadZipFile) as error:
        return _load_fashion_sample(), f"the shipped Fashion-MNIST sample, because the download failed ({error})"
    return _select_classes(load_labeled_images(path), str(path)), "the clothing dataset (Grigorev 2020)"
