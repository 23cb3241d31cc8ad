"""The user's own embedding of each image."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from .embedding_tables import has_embeddings, is_vector, read_embedding_file, read_embedding_frame, stack_vectors
from .names import normalize_class_name
from .paths import match_paths, to_image_id
from .rows import TABLE_SUFFIXES, report
from .tables import PATH_TITLES

MAX_ARCHIVE_BYTES = 8 * 10**9  # of a .npz file, after decompression


def is_embeddings(source: Any) -> bool:
    """Return whether an argument for images holds vectors instead.

    Args:
        source: A value of any type.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if os.path.isdir(path):
            return False
        return path.suffix.lower() in (".npy", ".npz") or path.suffix.lower() in TABLE_SUFFIXES and has_embeddings(path)
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return has_embeddings(source)
    if isinstance(source, Mapping | list | tuple) or hasattr(source, "iloc"):
        return is_vector(next(iter(source.values() if isinstance(source, Mapping) else source), None))
    return getattr(source, "ndim", 0) == 2 and "uint8" not in str(source.dtype)


def _read_archive(path: Path) -> tuple[Sequence[Any] | None, Any]:
    with np.load(path) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > MAX_ARCHIVE_BYTES:
            raise ValueError(f"it unpacks to over the limit of {MAX_ARCHIVE_BYTES // 10**9} GB")
        arrays = dict(archive)
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if not matrices:
        return list(arrays), list(arrays.values())
    texts = [key for key, array in arrays.items() if array.dtype.kind in "US"]
    texts = [key for key in texts if normalize_class_name(key).removesuffix("s") in PATH_TITLES] or texts
    if len(matrices) > 1 or len(texts) > 1:
        raise InputError(f"{path} holds {', '.join(arrays)}. Keep one array of vectors and one of paths.")
    return arrays[texts[0]].astype(str).tolist() if texts else None, matrices[0]


def _read_rows(source: Any) -> tuple[Sequence[Any] | None, Any]:
    """Return the path of each row, if the rows have paths, and their vectors."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in (".txt", *TABLE_SUFFIXES):
            return read_embedding_file(path)
        if path.suffix.lower() == ".npy":
            return None, np.load(path, mmap_mode="r")  # A damaged header then cannot allocate memory.
        if path.suffix.lower() == ".npz":
            return _read_archive(path)
        raise InputError(f"Cannot read embeddings from {path}. Give a .npy, .npz or .csv file.")
    if hasattr(source, "columns"):
        return read_embedding_frame(source)
    if hasattr(source, "to_frame"):
        return read_embedding_frame(source.to_frame("embedding"))
    if isinstance(source, Mapping):
        return list(source), list(source.values())
    return None, source


def _convert_to_array(value: Any) -> np.ndarray:
    if isinstance(value, list | tuple) and value and np.ndim(value[0]):
        return stack_vectors([_convert_to_array(row).ravel() for row in value])
    return np.array(value.detach().cpu().float().numpy() if hasattr(value, "detach") else value, np.float32)


def _match_rows(paths: list[str], ids: Sequence[str]) -> list[int] | None:
    """Return the row of each image, or `None` if the images are in memory and so have no paths to match."""
    matches = match_paths(ids, paths)
    if not matches and all(image_id.isdigit() for image_id in ids):
        report("The images have no paths, so the rows of the embeddings are matched to them by order.")
        return None
    missing = [image_id for index, image_id in enumerate(ids) if index not in matches]
    if missing:
        raise InputError(f"{len(missing):,} image(s) have no embedding, such as {missing[0]}. Add the missing rows.")
    row_indices = {path: index for index, path in enumerate(paths)}
    return [row_indices[matches[index]] for index in range(len(ids))]


def read_embeddings(
    source: Any, ids: Sequence[str] | None = None, check_order: Callable[[], None] = lambda: None
) -> tuple[list[str], np.ndarray]:
    """Read and validate embeddings.

    Args:
        source: An array, a tensor, a DataFrame, {path: vector}, or a .npy, .npz, .csv or .xlsx file.
        ids: The images whose rows are returned. By default all rows are, identified by path or else by position.
        check_order: Called before rows without paths are matched to `ids` by order. It may raise `InputError`.

    Returns:
        The image ids, and their (image_count, feature_dim) float32 embeddings.
    """
    try:
        keys, values = _read_rows(source)
        vectors = _convert_to_array(values)
    except InputError:
        raise
    except Exception as error:  # NumPy raises many types of exception for a damaged file.
        location = f" in {source}" if isinstance(source, str | os.PathLike) else ""
        is_pickle = "pickle" in str(error) or "Python objects" in str(error)
        cause = "they hold Python objects, which are not loaded" if is_pickle else error
        raise InputError(f"Cannot read the embeddings{location}: {cause}. Give one row of numbers per image.") from None
    if vectors.ndim != 2 or not vectors.size or keys is not None and len(keys) != len(vectors):
        raise InputError(f"The embeddings have the shape {vectors.shape}. Give one row of numbers per image.")
    paths = [] if keys is None else [to_image_id(key) for key in keys]
    for path, count in Counter(paths).most_common(1):
        if count > 1:
            raise InputError(
                f"{path} has more than one embedding. Keep one. If that is not a path, "
                "call the column of paths 'path', or remove the columns of text to match rows by order."
            )
    if ids is None:
        ids = paths or [str(index) for index in range(len(vectors))]
    else:
        row_indices = _match_rows(paths, ids) if paths else None
        if row_indices is not None:
            vectors = vectors[row_indices]
        elif len(vectors) != len(ids):
            raise InputError(f"There are {len(ids):,} images and {len(vectors):,} embeddings. Give one row per image.")
        else:
            check_order()
    defects = {"holds NaN or infinity": ~np.isfinite(vectors).all(axis=1), "is all zeros": ~vectors.any(axis=1)}
    for defect, mask in defects.items():
        if mask.any():
            raise InputError(
                f"The embedding of image {ids[int(mask.argmax())]} {defect}. Compute it again, or omit it."
            )
    return list(ids), vectors
