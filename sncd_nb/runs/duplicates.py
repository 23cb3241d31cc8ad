"""Finds exact, resized and recompressed copies of images from their pixels, without a model."""

# As in perceptual hashing, an image is described by the low frequencies of its discrete cosine transform (DCT). The
# coefficients stay real numbers, which separates copies from similar images better than their signs do.

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..io.batches import read_batches
from ..io.images import ImageSet

_THUMBNAIL_SIZE = 32
_FREQUENCY_COUNT = 12  # Per axis.
_SEARCH_FREQUENCY_COUNT = 7  # The all-pairs search uses these frequencies alone.
_MIN_SEARCH_SIMILARITY = 0.9
_MIN_RESIZED_SIMILARITY = 0.95
_MIN_SAME_SIZE_SIMILARITY = 0.985  # Recompression alone changes an image less than resizing does.
_MAX_COLOR_DIFFERENCE = 8.0  # Between mean colors, of 255.
_MAX_LOG_ASPECT_RATIO_DIFFERENCE = 0.1
_MAX_CANDIDATE_COUNT = 16  # Per image, so that thousands of equal frames do not give millions of pairs.
_FLAT_IMAGE_NORM = 2.0  # Appended to each descriptor: a flat image then has a direction too.
_CHUNK_SIZE = 256


@dataclass(frozen=True)
class DuplicatePair:
    """Two images that are copies of each other.

    Attributes:
        first_index: The lower index into the image set.
        second_index: The higher index.
        similarity: Cosine similarity of their descriptors; 1 for equal pixels.
    """

    first_index: int
    second_index: int
    similarity: float


@dataclass(frozen=True)
class _Descriptors:
    indices: np.ndarray  # (image_count,) indices into the image set
    coefficients: np.ndarray  # (image_count, _FREQUENCY_COUNT, _FREQUENCY_COUNT)
    mean_colors: np.ndarray  # (image_count, 3)
    sizes: np.ndarray  # (image_count, 2) width and height as decoded


def _compute_descriptors(images: ImageSet, indices: Sequence[int]) -> _Descriptors:
    def read_thumbnail(index: int) -> tuple[np.ndarray, tuple[int, int]]:
        image = images.open_image(index, 2 * _THUMBNAIL_SIZE).convert("RGB")
        thumbnail = image.resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.BICUBIC)
        return np.asarray(thumbnail), image.size

    frequencies = np.arange(_FREQUENCY_COUNT, dtype=np.float32)
    positions = (np.arange(_THUMBNAIL_SIZE, dtype=np.float32) + 0.5) / _THUMBNAIL_SIZE
    basis = np.cos(np.pi * frequencies[:, None] * positions) / _THUMBNAIL_SIZE
    # Amplitudes in photographs fall as 1 / frequency. Undoing that makes the detail count as much as the layout.
    weights = np.hypot(frequencies[:, None], frequencies)
    readable_indices: list[int] = []
    coefficients = []
    mean_colors = []
    sizes: list[tuple[int, int]] = []
    for batch in read_batches(read_thumbnail, indices, 512, {}, "comparing"):
        pixels = np.stack([thumbnail for thumbnail, _ in batch.values()]).astype(np.float32)
        readable_indices.extend(batch)
        coefficients.extend(basis @ (pixels @ np.array([0.299, 0.587, 0.114], np.float32)) @ basis.T * weights)
        mean_colors.extend(pixels.mean((1, 2)))
        sizes.extend(size for _, size in batch.values())
    return _Descriptors(np.array(readable_indices), np.array(coefficients), np.array(mean_colors), np.array(sizes))


def _to_unit_vectors(coefficients: np.ndarray) -> np.ndarray:
    vectors = coefficients.reshape(len(coefficients), -1).copy()
    vectors[:, 0] = _FLAT_IMAGE_NORM  # The constant term, whose weight is 0.
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _find_candidates(vectors: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each position that has similar vectors before it, with the positions of those."""
    for start in range(0, len(vectors), _CHUNK_SIZE):
        end = start + _CHUNK_SIZE
        similarities = vectors[start:end] @ vectors[:end].T
        similarities[:, start:] = np.tril(similarities[:, start:], -1)
        for offset in np.flatnonzero(similarities.max(1) >= _MIN_SEARCH_SIMILARITY):
            yield start + int(offset), np.flatnonzero(similarities[offset] >= _MIN_SEARCH_SIMILARITY)


def find_duplicates(images: ImageSet, indices: Sequence[int] | None = None) -> list[DuplicatePair]:
    """Find the pairs of images that show the same pixels at any size or compression.

    Cropped, mirrored and rotated copies are not found. Unreadable images are in no pair.

    Args:
        images: The image set.
        indices: The images to compare; by default all.

    Returns:
        The pairs, most similar first. An image is paired with at most 16 earlier ones.
    """
    descriptors = _compute_descriptors(images, range(len(images)) if indices is None else sorted(indices))
    if len(descriptors.indices) < 2:
        return []
    vectors = _to_unit_vectors(descriptors.coefficients)
    search_vectors = _to_unit_vectors(descriptors.coefficients[:, :_SEARCH_FREQUENCY_COUNT, :_SEARCH_FREQUENCY_COUNT])
    log_aspect_ratios = np.log(descriptors.sizes[:, 0] / descriptors.sizes[:, 1])
    pairs = []
    for position, candidates in _find_candidates(search_vectors):
        color_differences = np.abs(descriptors.mean_colors[candidates] - descriptors.mean_colors[position]).max(1)
        shape_differences = np.abs(log_aspect_ratios[candidates] - log_aspect_ratios[position])
        is_compatible = color_differences <= _MAX_COLOR_DIFFERENCE
        is_compatible &= shape_differences <= _MAX_LOG_ASPECT_RATIO_DIFFERENCE
        candidates = candidates[is_compatible]
        similarities = np.minimum(vectors[candidates] @ vectors[position], 1)
        is_same_size = (descriptors.sizes[candidates] == descriptors.sizes[position]).all(1)
        margins = similarities - np.where(is_same_size, _MIN_SAME_SIZE_SIMILARITY, _MIN_RESIZED_SIMILARITY)
        for rank in np.argsort(-margins, kind="stable")[:_MAX_CANDIDATE_COUNT]:
            if margins[rank] >= 0:
                first_index, second_index = descriptors.indices[[candidates[rank], position]].tolist()
                pairs.append(DuplicatePair(first_index, second_index, float(similarities[rank])))
    return sorted(pairs, key=lambda pair: -pair.similarity)


def group_duplicates(pairs: Sequence[DuplicatePair], sample_count: int) -> np.ndarray:
    """Group the images that a chain of pairs connects.

    Args:
        pairs: The result of `find_duplicates`.
        sample_count: Number of images in the image set.

    Returns:
        (sample_count,) group indices. An image without a copy is alone in its group.
    """
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    edges = np.array([(pair.first_index, pair.second_index) for pair in pairs], int).reshape(-1, 2)
    graph = coo_matrix((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(sample_count, sample_count))
    return connected_components(graph, directed=False)[1]
