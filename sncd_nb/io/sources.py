"""Creating an `ImageSet` from a directory, a zip file, a table, a list, an array, a dataset or embeddings."""

import operator
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from ..base.errors import InputError
from .columns import is_table, select_image_columns
from .embeddings import is_embeddings, read_embeddings
from .formats import IMAGE_SUFFIXES, UnreadableImageError
from .images import ImageSet
from .labels import read_labels, resolve_placeholders
from .listing import Listing, list_directory, list_zip
from .locations import Location, NoPixels
from .names import check_class_names, normalize_class_name
from .rows import TABLE_SUFFIXES, report
from .tables import NAME_TITLES, PATH_TITLES, find_path_column, read_table

_SPLIT_PATTERN = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)([ _-]?(set|data|images))?", re.I)


def _load_path(source: str | os.PathLike, exclude: Sequence[Path]) -> tuple[ImageSet, set[str]]:
    """Return the images in a directory, a zip file or one image file, and the subdirectories."""
    path = Path(source).expanduser().absolute()
    if source == "" or not os.path.exists(path):
        raise InputError(f"There is no directory or image '{source}'. Check the path.")
    root: Path | None
    if path.is_dir():
        root = path
        listing = list_directory(path, exclude)
    elif path.suffix.lower() == ".zip":
        root = None
        listing = list_zip(path)
    else:
        root = path.parent
        listing = Listing()
        if path.is_file():
            listing.add_file(path.name, str(path), partial(path.open, "rb"))
        if not listing.locations:
            raise InputError(f"{source} is not a directory, a .zip file or an image. Unpack other archives.")
    ids = sorted(listing.locations)
    skipped = dict(sorted(listing.skipped.items()))
    if not ids:
        example = "".join(f" Skipped {name}: {reason}." for name, reason in list(skipped.items())[:1])
        raise InputError(f"There are no images in {source}.{example} Give a directory of JPEG, PNG or similar files.")
    return ImageSet(ids, [listing.locations[name] for name in ids], root=root, skipped=skipped), listing.directories


def _find_class_depth(images: ImageSet, source_name: str) -> int:
    """Count the directory levels above the classes: the wrapper of a zip file, and splits such as `train`."""
    paths = [image_id.split("/") for image_id in images.ids]
    has_wrapper = images.root is None and len({parts[0] for parts in paths}) == 1 and max(map(len, paths)) > 2
    depth = 1 if has_wrapper else 0
    directories = sorted({parts[depth] for parts in paths if len(parts) > depth + 1})
    splits = [name for name in directories if _SPLIT_PATTERN.fullmatch(name)]
    is_only_split = len(splits) == len(directories) == 1 and min(map(len, paths)) > depth + 2
    if len(splits) < 2 and not is_only_split:  # `train` alone among other directories is a class.
        return depth
    if splits != directories:
        raise InputError(f"{source_name} has the splits {splits} beside other directories. Give one of the splits.")
    report(
        f"The classes are the directories inside {', '.join(splits)} in {source_name}. Give one split to use it alone."
    )
    return depth + 1


def _load_class_directories(source: str | os.PathLike, exclude: Sequence[Path]) -> ImageSet:
    images, directories = _load_path(source, exclude)
    depth = _find_class_depth(images, str(source))
    misplaced = [image_id for image_id in images.ids if image_id.count("/") <= depth]
    if misplaced:
        raise InputError(
            f"{len(misplaced)} labeled image(s) in {source}, such as {misplaced[0]}, are in no class directory. "
            "Give a directory with one subdirectory for each class, and move every image into one."
        )
    labels = [image_id.split("/")[depth] for image_id in images.ids]
    class_names = set(labels)
    parents = {"/".join(image_id.split("/")[:depth]) for image_id in images.ids}
    for directory in sorted(directories):
        parent, name = posixpath.split(directory)
        if parent in parents and name not in class_names:
            raise InputError(f"The class directory {Path(source, directory)} has no images. Add some, or remove it.")
    check_class_names(sorted(class_names), str(source))
    return replace(images, labels=labels)


def _is_table_file(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and Path(source).suffix.lower() in TABLE_SUFFIXES and not Path(source).expanduser().is_dir()


def _load_listed_files(paths: Sequence[str], table_file: str | os.PathLike) -> ImageSet:
    """Load the files that a table lists. Relative paths start at its directory or at the working directory."""
    table_directory = Path(table_file).expanduser().absolute().parent
    locations = []
    for path in paths:
        spellings = [Path(spelling).expanduser() for spelling in (path, path.strip().replace("\\", "/"))]
        candidates = [base / spelling for base in (table_directory, Path.cwd()) for spelling in spellings]
        files = [file for file in dict.fromkeys(candidates) if os.path.isfile(file)]
        if not files:
            raise InputError(
                f"There is no image file {path}, which {table_file} lists. "
                "Give paths relative to that file or to the working directory."
            )
        if files[0].parent != files[-1].parent and not files[0].samefile(files[-1]):
            raise InputError(f"{path} in {table_file} could be {files[0]} or {files[-1]}. Give absolute paths.")
        locations.append(str(files[0]))
    if not locations:
        raise InputError(f"{table_file} lists no images. Give one row for each image.")
    return ImageSet([path.replace("\\", "/") for path in paths], list(locations))


def _get_location(collection: Any, index: int) -> Location:
    """Locate a listed `Image.open(path)` at its file, since loading it would keep its pixels in the list."""
    item = collection[index] if isinstance(collection, list | tuple) else None
    if isinstance(item, ImageFile.ImageFile) and item.tile and not item.tell():
        file = os.path.abspath(os.fsdecode(item.filename or ""))
        if os.path.splitext(file)[1].lower() in IMAGE_SUFFIXES and os.path.isfile(file):
            return file
    return collection, index


def _load_collection(source: Any) -> ImageSet:
    if is_table(source):
        source, _ = select_image_columns(source, is_labeled=False)
    if isinstance(source, Image.Image):
        source = [source]
    if isinstance(source, Iterator):
        source = list(source)
    if isinstance(source, Mapping) or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise InputError(
            f"Cannot take images from a {type(source).__name__}. "
            "Give a directory, a list of paths or PIL images, an array, or a dataset (not its DataLoader)."
        )
    if not len(source):
        raise InputError("The collection of images is empty. Give at least one image.")
    shape = tuple(getattr(source, "shape", ()))
    is_list = isinstance(source, list | tuple) or len(shape) == 1
    if is_list and all(isinstance(item, str | os.PathLike) for item in source):
        files = [Path(item).expanduser().absolute() for item in source]
        for file in files:
            if not os.path.isfile(file):
                raise InputError(f"There is no image file {file}. Check the list of paths.")
        return ImageSet([Path(item).as_posix() for item in source], [str(file) for file in files])
    if len(shape) == 2 or len(shape) == 3 and (shape[2] <= 4 or shape[0] == 3):
        raise InputError(
            f"An array of shape {shape} may not be a batch of images. Give NHWC or NCHW, or put one image in a list."
        )
    indices = range(len(source))
    images = ImageSet([str(index) for index in indices], [_get_location(source, index) for index in indices])
    with suppress(UnreadableImageError):
        images.open_image(0, 1)  # Items that are not images at all raise `InputError` now.
    return images


def _get_dataset_label(dataset: Any, index: int) -> Any:
    """Return the label of an item of a PyTorch dataset, as a class name if the dataset has `classes`."""
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):  # torch.utils.data.Subset
        return _get_dataset_label(dataset.dataset, int(dataset.indices[index]))
    has_transform = getattr(dataset, "target_transform", None) is not None
    classes = None if has_transform else getattr(dataset, "classes", None)
    if classes is not None and hasattr(dataset, "targets"):
        label = dataset.targets[index]  # This avoids decoding the image.
    else:
        item = dataset[index]
        label = item[1] if isinstance(item, tuple | list) and len(item) > 1 else None
    if classes is None or isinstance(label, str):
        return label
    with suppress(TypeError, LookupError):
        if operator.index(label) >= 0:
            label = classes[operator.index(label)]
    return label[0] if isinstance(label, tuple) else label  # ImageNet lists the synonyms of each class.


def _attach_labels(images: ImageSet, labels: Sequence[Any]) -> ImageSet:
    if len(labels) != len(images):
        raise InputError(f"There are {len(images)} labeled images and {len(labels)} names. Give one name per image.")
    for label in labels:
        if not isinstance(label, str):
            raise InputError(
                f"Labeled images need class names, but one has the label {label!r:.40}. Give {{name: images}}, "
                "(images, names), or a dataset with a `classes` list and no `target_transform`."
            )
    names = [str(label) for label in labels]
    check_class_names(dict.fromkeys(names), "the labeled images")
    return replace(images, labels=names)


def _load_class_mapping(classes: Mapping[Any, Any], exclude: Sequence[Path]) -> ImageSet:
    images = ImageSet([], [])
    labels = []
    for name, members in classes.items():
        try:
            part = load_unlabeled_images(members, exclude)
        except InputError as error:
            raise InputError(f"Class {name!r}: {error}") from None
        images += replace(part, skipped={f"{name}/{path}": reason for path, reason in part.skipped.items()})
        labels += [name] * len(part)
    ids = [
        Path(location).as_posix() if isinstance(location, str) else str(index)
        for index, location in enumerate(images.locations)
    ]
    return _attach_labels(replace(images, ids=ids, white_points=[]), labels)


def load_unlabeled_images(source: Any, exclude: Sequence[Path] = ()) -> ImageSet:
    """List unlabeled images, without decoding them.

    Args:
        source: A directory, a zip file, an image file, a table, a list, an array, a dataset, or embeddings.
        exclude: Subdirectories to leave out.
    """
    if isinstance(source, ImageSet):
        return replace(source, labels=None)
    if is_embeddings(source):
        ids, embeddings = read_embeddings(source)
        return ImageSet(ids, [(NoPixels(), 0)] * len(ids), embeddings=embeddings)
    if _is_table_file(source):
        table = read_table(source, [PATH_TITLES])
        path_index = find_path_column(table.titles, table.source_name)
        if len(table.titles) > 1:
            report(f"{source} holds no embeddings. Reading the image files in its column {table.titles[path_index]!r}.")
        return _load_listed_files(list(dict.fromkeys(filter(None, table.get_column(path_index)))), source)
    if isinstance(source, str | os.PathLike):
        return _load_path(source, exclude)[0]
    return _load_collection(source)


def load_labeled_images(source: Any, exclude: Sequence[Path] = ()) -> ImageSet:
    """List labeled images, without decoding them.

    Args:
        source: Class directories or their zip file, a table or its file, {name: images}, (images, names), or a
            dataset. Embeddings can replace the images, except in a file.
        exclude: Subdirectories to leave out.
    """
    if isinstance(source, ImageSet):
        return source
    if is_embeddings(source) and not isinstance(source, tuple):
        titles = [title for title in getattr(source, "columns", ()) if normalize_class_name(str(title)) in NAME_TITLES]
        if len(titles) != 1:
            raise InputError("Give labeled embeddings as (vectors, names), or as a DataFrame with one column 'label'.")
        source = (source.drop(columns=titles), source[titles[0]])
    elif _is_table_file(source):
        labels = resolve_placeholders(read_labels(source), class_names=["none", "none of these"])
        return _attach_labels(_load_listed_files(list(labels), source), list(labels.values()))
    elif isinstance(source, str | os.PathLike):
        return _load_class_directories(source, exclude)
    elif is_table(source):
        source = select_image_columns(source, is_labeled=True)
    if isinstance(source, Mapping) and source:
        return _load_class_mapping(source, exclude)
    if isinstance(source, tuple) and len(source) == 2:
        return _attach_labels(load_unlabeled_images(source[0], exclude), list(source[1]))
    images = _load_collection(source)
    return _attach_labels(images, [_get_dataset_label(source, index) for index in range(len(images))])


def _check_unambiguous_order(images: ImageSet) -> None:
    """Refuse a directory whose order depends on whether paths are sorted as text, as `Path` or by ImageFolder."""
    orders = [sorted(images.ids), sorted(images.ids, key=lambda path: path.split("/"))]
    if all("/" in path for path in images.ids):
        orders.append(sorted(images.ids, key=lambda path: (path.partition("/")[0], *posixpath.split(path))))
    for paths in zip(*orders):
        if len(set(paths)) > 1:
            first, second = sorted(set(paths))[:2]
            raise InputError(
                f"The embeddings have no paths, and the order of the images in {images.source} is ambiguous: "
                f"sorted() and torchvision's ImageFolder or pathlib disagree on {first!r} and {second!r}. "
                'Save the paths with the rows: np.savez("embeddings.npz", paths=paths, embeddings=embeddings).'
            )


def attach_embeddings(source: Any, *image_sets: ImageSet) -> list[ImageSet]:
    """Give each image its row of the user's embeddings.

    Args:
        source: Anything that `read_embeddings` accepts. Rows without paths cover one set after the other.
        *image_sets: The sets, in the order in which they were loaded.

    Returns:
        The sets with their `embeddings`.
    """

    def check_order() -> None:
        for images in image_sets:
            if images.source is not None:
                _check_unambiguous_order(images)

    pairs = [pair for images in image_sets for pair in zip(images.ids, images.locations)]
    counts = Counter(path for path, _ in pairs)
    ids = [location if counts[path] > 1 and isinstance(location, str) else path for path, location in pairs]
    _, embeddings = read_embeddings(source, ids, check_order)
    parts = np.split(embeddings, np.cumsum([len(images) for images in image_sets]))
    return [replace(images, embeddings=part) for images, part in zip(image_sets, parts)]
