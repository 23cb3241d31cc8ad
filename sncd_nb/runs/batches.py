"""The images of a run that has several batches: unique paths for new ones, and finding the files again."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from ..base.errors import InputError
from ..io.decoding import UnreadableImageError
from ..io.images import ImageSet
from ..io.sources import load_unlabeled_images
from .export import ExportRow
from .record import ImageBatch, RunRecord

_VERIFIED_IMAGE_COUNT = 20  # of a moved batch, compared by content


def _split_paths(record: RunRecord) -> list[dict[str, int]]:
    """Return, for each batch, path relative to its source -> sample index."""
    batch_paths = []
    start = 0
    for batch in record.batches:
        indices = range(start, start + batch.image_count)
        batch_paths.append({record.images.paths[index].removeprefix(batch.prefix): index for index in indices})
        start += batch.image_count
    return batch_paths


def _has_same_content(images: ImageSet, position: int, content_hash: str) -> bool:
    try:
        return content_hash in ("", images.compute_hash(position))
    except UnreadableImageError:
        return False


def relocate_batches(record: RunRecord, images: ImageSet) -> RunRecord:
    """Return the record with the source of `images` for each batch that has moved there, or `record` if none has.

    Args:
        record: The run.
        images: They must hold the whole batch, or part of it if its recorded source is gone.
    """
    source = images.source and images.source.resolve()
    if source is None or not images.has_pixels or all(batch.source == source for batch in record.batches):
        return record
    batches = []
    for batch, indices in zip(record.batches, _split_paths(record)):
        hashes = [
            (position, record.images.hashes[indices[path]])
            for position, path in enumerate(images.ids)
            if path in indices
        ]
        min_count = batch.image_count if batch.source and batch.source.exists() else 1
        has_moved = (
            batch.source != source
            and len(hashes) >= min_count
            and all(_has_same_content(images, *entry) for entry in hashes[:_VERIFIED_IMAGE_COUNT])
        )
        batches.append(replace(batch, source=source) if has_moved else batch)
    return record if batches == list(record.batches) else replace(record, batches=batches)


def select_new_images(record: RunRecord, images: ImageSet) -> ImageSet:
    """Return the images that no batch has under the same path, so that adding a directory again adds only new files.

    Args:
        record: The run.
        images: Images with their hashes.
    """
    existing_images = set(zip(record.images.paths, record.images.hashes))
    prefixes = {batch.prefix for batch in record.batches}
    return images.select(
        index
        for index, (path, content_hash) in enumerate(zip(images.ids, images.hashes or []))
        if not any((prefix + path, content_hash) in existing_images for prefix in prefixes)
    )


def create_batch(record: RunRecord, images: ImageSet) -> ImageBatch:
    """Describe new images. If one of their paths is taken, all get the name of their directory as a prefix.

    Args:
        record: The run.
        images: The new images.
    """
    source = images.source and images.source.resolve()
    directory_name = source.name if source else f"batch {len(record.batches) + 1}"
    prefix = next((batch.prefix for batch in reversed(record.batches) if source and batch.source == source), "")
    attempts = count(1)
    while any(prefix + path in record.images.index_by_path for path in images.ids):
        attempt = next(attempts)
        prefix = f"{directory_name}/" if attempt == 1 else f"{directory_name} ({attempt})/"
    return ImageBatch(len(images), source, prefix)


def add_prefix(images: ImageSet, prefix: str) -> ImageSet:
    """Return images under the paths that they have in the run.

    Args:
        images: The images of one batch.
        prefix: `ImageBatch.prefix`.
    """
    skipped = {prefix + path: reason for path, reason in images.skipped.items()}
    return replace(images, ids=[prefix + path for path in images.ids], skipped=skipped)


class RunImages:
    """Finds the files of a run's images. Any of them may be gone.

    Args:
        record: The run.
        run_directory: Its directory, whose files are never taken for images.
        given_images: Batch index -> its images, for batches that are in memory or have moved.
        intensity_window: The run's intensity window.

    Attributes:
        index: The run's paths and hashes.
        batches: Its batches, with the sources of `given_images`.
        images: The images that were found, under their paths in the run, or None if there are none.
    """

    def __init__(
        self,
        record: RunRecord,
        run_directory: Path | None,
        given_images: Mapping[int, ImageSet],
        intensity_window: Any,
    ):
        self.index = record.images
        self.batches = []
        self._missing_paths = set(record.images.paths)
        image_sets = []
        batch_paths = _split_paths(record)
        for batch_index, batch in enumerate(record.batches):
            paths = set(batch_paths[batch_index])
            images = given_images.get(batch_index) or _list_images(batch, run_directory)
            self.batches.append(replace(batch, source=images.source.resolve()) if images and images.source else batch)
            for later_batch, later_paths in list(zip(record.batches, batch_paths))[batch_index + 1 :]:
                if later_batch.source and later_batch.source == self.batches[-1].source:
                    paths -= later_paths.keys()  # the directory was reused, and these files were replaced
            if images and images.has_pixels:
                images = images.select(index for index, path in enumerate(images.ids) if path in paths)
                images = add_prefix(images, batch.prefix)
            if images and images.has_pixels:
                image_sets.append(images)
                self._missing_paths -= set(images.ids)
        self.images = None
        if image_sets:
            self.images = sum(image_sets[1:], image_sets[0]).with_intensity_window(intensity_window)
        self._position_by_path = {
            path: position for position, path in enumerate(self.images.ids if self.images else ())
        }

    def open_image(self, sample_index: int, size: int) -> Image.Image:
        """Decode an image of the run.

        Args:
            sample_index: The image.
            size: The minimum side that is needed, in pixels.

        Raises:
            UnreadableImageError: If its file is gone, or no longer has the content that the run saw.
        """
        position = self._position_by_path.get(self.index.paths[sample_index])
        if self.images is None or position is None:
            raise UnreadableImageError("the file is gone")
        if self.index.hashes[sample_index] not in ("", self.images.compute_hash(position)):
            raise UnreadableImageError("the file has changed")
        return self.images.open_image(position, size)

    def drop_missing_images(self, rows: Sequence[ExportRow]) -> list[ExportRow]:
        """Return the rows to export, without those whose files are gone, and warn about those.

        Args:
            rows: One for each image of the run.
        """
        if self._missing_paths:
            warnings.warn(
                f"{len(self._missing_paths):,} image(s), such as {min(self._missing_paths)}, are not exported: "
                "their files are gone. If their directory has moved, give it to `sncd add`, and export again.",
                stacklevel=1,
            )
        return [row for row in rows if row.path not in self._missing_paths]


def _list_images(batch: ImageBatch, run_directory: Path | None) -> ImageSet | None:
    if batch.source is None:
        return None
    try:
        return load_unlabeled_images(batch.source, [run_directory] if run_directory else [])
    except InputError:
        return None
