"""Ground truth in any accepted form, matched to the images of a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from .labels import read_labels
from .paths import find_suspect_keys, match_paths, normalize_path
from .rows import report


def _read_true_labels(truth: Any, paths: Sequence[str]) -> dict[str, str]:
    is_path = isinstance(truth, str | os.PathLike)
    is_image_source = is_path and (Path(truth).expanduser().is_dir() or Path(truth).suffix.lower() == ".zip")
    if is_image_source or hasattr(truth, "column_names"):
        from .sources import load_labeled_images  # It imports Pillow, which a table does not need.

        images = load_labeled_images(truth)
        return read_labels(dict(zip(images.ids, images.labels or [])))
    if is_path or hasattr(truth, "items"):
        return read_labels(truth)
    if not hasattr(truth, "__len__") or getattr(truth, "ndim", 1) != 1:
        raise InputError(f"truth must be class directories, a table or one name per image, got {truth!r:.40}.")
    if len(truth) != len(paths):
        raise InputError(f"There are {len(paths)} images and {len(truth)} true names. Give one name per image.")
    return read_labels(dict(zip(paths, truth)))


def read_truth(truth: Any, paths: Sequence[str]) -> dict[str, str]:
    """Read the true class name of each image that has one.

    Args:
        truth: Class directories or their zip file, a Hugging Face dataset, anything that `read_labels`
            accepts, or one name for each of `paths`.
        paths: The ids of the images.

    Returns:
        The true name by image id.
    """
    labels = _read_true_labels(truth, paths)
    matches = match_paths(paths, labels)
    if not matches:
        raise InputError(
            f"No path of the truth, such as {next(iter(labels), None)}, is among the images, such as {paths[0]}. "
            "Check that they describe the same images."
        )
    suspects = [key for key in find_suspect_keys(paths, matches) if labels[key] not in normalize_path(key).split("/")]
    if suspects:
        report(
            f"{len(suspects)} path(s) of the truth, such as {suspects[0]}, match an image only by their suffix. "
            "Check that they are the same files."
        )
    return {paths[index]: labels[key] for index, key in matches.items()}
