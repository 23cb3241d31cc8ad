"""`ImageSet`: images from any source, read on demand."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..base.errors import InputError
from .decoding import decode_image, render_image
from .formats import open_image_file, translate_decoder_errors
from .intensity import (
    IntensityWindow,
    Raster,
    apply_intensity_window,
    convert_to_raster,
    detect_sample_type,
    get_image_sample_type,
    read_raster,
)
from .listing import ZipMembers
from .locations import Location, NoPixels, fetch_item
from .white_point import WhitePoint

HASH_LENGTH = 32

_PER_IMAGE_FIELDS = ("ids", "locations", "labels", "hashes", "sample_types", "white_points")


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_LENGTH]


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """An ordered set of images. Its methods are thread-safe, and raise `UnreadableImageError` for a bad image.

    Attributes:
        ids: The path of each image as the user knows it, or its position in a collection.
        locations: Where each image is stored.
        labels: The class name of each image, in a labeled set.
        root: The directory that `ids` are relative to, if there is one.
        skipped: The reason for each file that was left out, by path.
        hashes: The content hash of each image, after `hash_images`.
        embeddings: (image_count, feature_dim) embeddings that the user supplied.
        sample_types: The key of each image in an intensity window, after `hash_images`; `""` for an 8-bit image.
        intensity_window: Maps scientific images to 8 bits. `None` selects the conversion of run formats 1 to 3.
        white_points: For each image, the white point of the set that it was loaded with.
    """

    ids: list[str]
    locations: list[Location]
    labels: list[str] | None = None
    root: Path | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    hashes: list[str] | None = None
    embeddings: np.ndarray | None = None
    sample_types: list[str] | None = None
    intensity_window: IntensityWindow | None = field(default_factory=dict)
    white_points: list[WhitePoint] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.white_points:
            self.white_points.extend([WhitePoint(self.locations)] * len(self))

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, other: "ImageSet") -> "ImageSet":
        """Concatenate two sets. Labels, hashes and embeddings are kept if every image has them."""
        image_count = len(self) + len(other)
        fields: dict[str, Any] = {}
        for name in _PER_IMAGE_FIELDS:
            values = (getattr(self, name) or []) + (getattr(other, name) or [])
            if len(values) == image_count:
                fields[name] = values
        parts = [part for part in (self, other) if len(part)]
        embeddings = [part.embeddings for part in parts if part.embeddings is not None]
        widths = {array.shape[1] for array in embeddings}
        if len(widths) > 1:
            raise InputError(f"Some embeddings have {min(widths)} dimensions and others {max(widths)}. Use one model.")
        if embeddings and len(embeddings) == len(parts):
            fields["embeddings"] = np.concatenate(embeddings)
        if any(part.intensity_window is None for part in parts):
            fields["intensity_window"] = None
        else:
            fields["intensity_window"] = (other.intensity_window or {}) | (self.intensity_window or {})
        return ImageSet(**fields, skipped=self.skipped | other.skipped)

    def __repr__(self) -> str:
        return f"ImageSet({len(self)} images, {len(set(self.labels or []))} classes, {len(self.skipped)} skipped)"

    @property
    def has_pixels(self) -> bool:
        """False if the images are known only by their embeddings."""
        return not any(isinstance(location[0], NoPixels) for location in self.locations[:1] + self.locations[-1:])

    @property
    def source(self) -> Path | None:
        """The directory or zip file that holds the images, if there is one."""
        collection = self.locations[0][0] if self.locations else None
        return self.root or (collection.path if isinstance(collection, ZipMembers) else None)

    def get_suffix(self, index: int) -> str | None:
        """Return the suffix, which may be empty, of an image that is a file or a zip member; otherwise `None`.

        Args:
            index: Index of the image.
        """
        location = self.locations[index]
        if isinstance(location, str) or isinstance(location[0], ZipMembers):
            return os.path.splitext(self.ids[index])[1]
        return None

    def read_content(self, index: int) -> bytes | None:
        """Return the encoded bytes of a zip member or a dataset's file; `None` for any other image.

        Args:
            index: Index of the image.
        """
        item = fetch_item(self.locations[index])
        return item if isinstance(item, bytes) else None

    def read_raster(self, index: int) -> Raster:
        """Decode a scientific image at full precision.

        Args:
            index: Index of an image whose sample type is not empty.
        """
        item = fetch_item(self.locations[index])
        if isinstance(item, Image.Image):
            return convert_to_raster(item)
        with open_image_file(item) as file:
            return read_raster(file)

    def open_image(self, index: int, size: int) -> Image.Image:
        """Decode an image to RGB, as a viewer shows it.

        Args:
            index: Index of the image.
            size: A large image may be reduced, but not below this many pixels on either side.
        """
        item = fetch_item(self.locations[index])
        window = self.intensity_window
        quantize = self.white_points[index].quantize
        if isinstance(item, Image.Image):
            with translate_decoder_errors():
                sample_type = get_image_sample_type(item)
                if sample_type and window is not None:
                    item = apply_intensity_window(convert_to_raster(item), sample_type, window)
                return render_image(item, quantize)
        with open_image_file(item) as file:
            sample_type = self.sample_types[index] if self.sample_types else detect_sample_type(file)
            if sample_type and window is not None:
                return render_image(apply_intensity_window(read_raster(file), sample_type, window), quantize, size)
            return decode_image(file, quantize, size)

    def inspect_image(self, index: int) -> tuple[str, str]:
        """Compute the content hash and the sample type of an image, in one read.

        Args:
            index: Index of the image.
        """
        if self.embeddings is not None and not self.has_pixels:
            return _hash_bytes(self.embeddings[index].tobytes()), ""
        item = fetch_item(self.locations[index])
        white_point = self.white_points[index]
        if isinstance(item, Image.Image):
            with translate_decoder_errors():
                sample_type = get_image_sample_type(item)
                image = render_image(item, white_point.quantize)
                if sample_type and image.getbbox() is None and np.ptp(np.asarray(item)) > 0:
                    image = item  # Negative samples render as black, which would give all such images one hash.
            return _hash_bytes(repr(image.size).encode() + image.tobytes()), sample_type
        with open_image_file(item, buffering=0) as file:
            digest = hashlib.sha256()
            for chunk in iter(lambda: file.read(2**16), b""):  # `file_digest` is slower for small files.
                digest.update(chunk)
            sample_type = detect_sample_type(file)
            suffix = white_point.get_hash_suffix(file) if sample_type else ""
            return digest.hexdigest()[:HASH_LENGTH] + suffix, sample_type

    def compute_hash(self, index: int) -> str:
        """Compute the hash that identifies an image in runs and annotations, whatever its name or date.

        Args:
            index: Index of the image.
        """
        return self.inspect_image(index)[0]

    def select(self, indices: Iterable[int]) -> "ImageSet":
        """Return a subset.

        Args:
            indices: The images to keep, in their new order.
        """
        indices = [int(index) for index in indices]
        fields: dict[str, Any] = {}
        for name in _PER_IMAGE_FIELDS:
            values = getattr(self, name)
            if values is not None:
                fields[name] = [values[index] for index in indices]
        return replace(self, **fields, embeddings=None if self.embeddings is None else self.embeddings[indices])

    def drop_failed(self, failures: Mapping[int, str]) -> "ImageSet":
        """Return the set with the unreadable images moved to `skipped`.

        Args:
            failures: The reason for each unreadable image, by index.
        """
        skipped = self.skipped | {self.ids[index]: reason for index, reason in failures.items()}
        return replace(self.select(index for index in range(len(self)) if index not in failures), skipped=skipped)

    def with_intensity_window(self, window: IntensityWindow | None) -> "ImageSet":
        """Return the set with the intensity window of a run.

        Args:
            window: The result of `compute_intensity_window`, or `None` for a run of format 1 to 3.
        """
        return replace(self, intensity_window=window)
