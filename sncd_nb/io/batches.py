"""Passes over a whole `ImageSet` in threads, which continue past unreadable images."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from .formats import UnreadableImageError
from .images import HASH_LENGTH, ImageSet
from .intensity import IntensityWindow, fit_intensity_range

MAX_WINDOW_IMAGES = 256  # per sample type

_MAX_THREADS = 8

Item = TypeVar("Item")


def read_batches(
    read: Callable[[int], Item], indices: Sequence[int], batch_size: int, failures: dict[int, str], description: str
) -> Iterator[dict[int, Item]]:
    """Apply a function to images in threads, one batch ahead of the consumer.

    Args:
        read: Reads the image with a given index.
        indices: The images to read.
        batch_size: Number of images per batch, before unreadable ones are left out.
        failures: Receives the reason for each unreadable image, by index.
        description: Label of the progress bar.

    Yields:
        The results of one batch by index, in the order of `indices`. Never an empty batch.
    """

    def read_chunk(chunk: Sequence[int]) -> dict[int, Item]:
        results = {}
        for index in chunk:
            try:
                results[index] = read(index)
            except UnreadableImageError as error:
                failures[index] = str(error)
        return results

    thread_count = min(os.cpu_count() or 1, _MAX_THREADS)
    chunk_size = -(-batch_size // thread_count)
    with (
        ThreadPoolExecutor(thread_count) as pool,
        tqdm(total=len(indices), desc=description, delay=1, disable=None) as progress,
    ):

        def submit_batch(start: int) -> Iterator[dict[int, Item]]:
            batch = indices[start : start + batch_size]
            return pool.map(read_chunk, [batch[i : i + chunk_size] for i in range(0, len(batch), chunk_size)])

        pending = submit_batch(0)
        for start in range(0, len(indices), batch_size):
            chunks = pending
            pending = submit_batch(start + batch_size)
            results = {index: item for chunk in chunks for index, item in chunk.items()}
            if results:
                yield results
            progress.update(min(batch_size, len(indices) - start))


def _inspect_images(images: ImageSet, failures: dict[int, str]) -> dict[int, tuple[str, str]]:
    """Return the content hash and the sample type of each readable image."""
    if images.hashes is not None and images.sample_types is not None:
        return dict(enumerate(zip(images.hashes, images.sample_types)))
    batches = read_batches(images.inspect_image, range(len(images)), 512, failures, "hashing")
    return {index: result for batch in batches for index, result in batch.items()}


def hash_images(images: ImageSet) -> ImageSet:
    """Return a set with its `hashes` and `sample_types`, and with the unreadable images moved to `skipped`.

    Args:
        images: The set.
    """
    failures: dict[int, str] = {}
    results = _inspect_images(images, failures).values()
    hashes = [content_hash for content_hash, _ in results]
    sample_types = [sample_type for _, sample_type in results]
    return replace(images.drop_failed(failures), hashes=hashes, sample_types=sample_types)


def compute_cache_keys(images: ImageSet, failures: dict[int, str]) -> dict[int, str]:
    """Compute keys that identify the decoded pixels: the content hash, and any intensity range that is applied.

    Args:
        images: The set.
        failures: Receives the reason for each unreadable image, by index.

    Returns:
        The key of each readable image, by index.
    """
    keys = {}
    for index, (content_hash, sample_type) in _inspect_images(images, failures).items():
        if sample_type and images.intensity_window is not None:
            keys[index] = f"{content_hash[:HASH_LENGTH]} window={images.intensity_window.get(sample_type)}"
        else:
            keys[index] = content_hash
    return keys


def _sample_values(images: ImageSet) -> list[np.ndarray]:
    def read(index: int) -> np.ndarray:
        return images.read_raster(index).sample_values()

    batches = read_batches(read, range(len(images)), 16, {}, "intensity window")
    return [values for batch in batches for values in batch.values()]


def compute_intensity_window(*image_sets: ImageSet, stored: IntensityWindow | None = None) -> IntensityWindow:
    """Fit one intensity range for each sample type among the scientific images of a run.

    The images that are sampled are chosen by content hash, so names and order do not affect the result.

    Args:
        *image_sets: The images of the run. After `hash_images`, no 8-bit image is read again.
        stored: The window of an existing run. Its ranges are kept, and only other sample types are fitted.

    Returns:
        [low, high] by sample type; empty if all images are 8-bit.
    """
    window = dict(stored or {})
    candidates: dict[str, dict[str, tuple[ImageSet, int]]] = defaultdict(dict)
    for images in image_sets:
        for index, (content_hash, sample_type) in _inspect_images(images, {}).items():
            if sample_type and sample_type not in window:
                candidates[sample_type][content_hash[:HASH_LENGTH]] = (images, index)
    for sample_type, by_hash in sorted(candidates.items()):
        hashes = sorted(by_hash)[:MAX_WINDOW_IMAGES]
        locations = [images.locations[index] for images, index in map(by_hash.__getitem__, hashes)]
        window[sample_type] = fit_intensity_range(_sample_values(ImageSet(hashes, locations)), sample_type)
    return window
