"""`sncd export`: copies the named images into class directories that data loaders read."""

import os
import re
import shutil
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ..base.errors import InputError
from ..base.files import write_text
from ..io.decoding import UnreadableImageError
from ..io.images import ImageSet
from ..io.listing import EXPORT_MARKER
from ..io.names import normalize_class_name
from ..io.paths import match_paths
from ..io.tables import FORMULA_PATTERN, write_table
from .duplicates import find_duplicates, group_duplicates
from .splitting import assign_splits, parse_split

METADATA_FILE = "metadata.csv"
_METADATA_COLUMNS = ("file_name", "label", "class_index", "confidence", "label_source", "cluster", "path", "revision")
_STAGING_DIRECTORY = ".sncd-export-staging"
# torchvision's ImageFolder ignores every other file, so other formats are converted to PNG.
_LOADABLE_SUFFIXES = {".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"}
# Hugging Face takes a path with one of these lower-case words for a split, and drops the other files.
_SPLIT_KEYWORD_PATTERN = re.compile(
    r"(?<![^-._ 0-9])(train|training|validation|valid|dev|val|test|testing|eval|evaluation)(?![^-._ 0-9])"
)
_FORBIDDEN_CHARACTER_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')
_WINDOWS_DEVICE_PATTERN = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_MAX_STEM_BYTES = 200
_FULL_SIZE = 10**6
_CHUNK_SIZE = 64


@dataclass(frozen=True)
class ExportRow:
    """One image of a run.

    Attributes:
        path: The image's path, as in predictions.csv.
        cluster: Its cluster.
        name: Its class name; "" if it has none.
        confidence: Probability that the name is right.
        annotated: Whether a person gave the name.
        content_hash: Hash of the image that the run saw; "" if unknown.
        revision: The row's stamp, by which an import of metadata.csv finds the edited labels; "" outside a run.
        is_given: Whether the name is the label that an audited data set came with.
    """

    path: str
    cluster: int
    name: str
    confidence: float
    annotated: bool
    content_hash: str = ""
    revision: str = ""
    is_given: bool = False


class LabelSource(StrEnum):
    """The `label_source` column of metadata.csv."""

    PERSON = "person"
    MODEL = "model"
    DATASET = "dataset"


@dataclass(frozen=True)
class _Copy:
    row: ExportRow
    image_index: int
    split_name: str  # "" without a split
    class_directory: str
    file_name: str
    is_converted: bool


class _FileNamer:
    """Gives portable file names that differ from each other by more than case and Unicode form."""

    def __init__(self) -> None:
        self._used_names = {METADATA_FILE}
        self._copy_counts: dict[str, int] = defaultdict(lambda: 1)

    def create_name(self, requested_stem: str, suffix: str = "") -> str:
        stem = _FORBIDDEN_CHARACTER_PATTERN.sub("_", unicodedata.normalize("NFC", requested_stem))
        stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip(" .") or "_"
        stem = _WINDOWS_DEVICE_PATTERN.sub(r"\1_", stem)
        stem = _SPLIT_KEYWORD_PATTERN.sub(lambda match: match[0].capitalize(), stem)
        if stem.startswith("__"):  # Hugging Face ignores such directories.
            stem = "_" + stem.lstrip("_")
        name = stem + suffix
        key = name.casefold()
        while name.casefold() in self._used_names:
            self._copy_counts[key] += 1
            name = f"{stem} ({self._copy_counts[key]}){suffix}"
        self._used_names.add(name.casefold())
        return name


def _find_image_indices(rows: Sequence[ExportRow], images: ImageSet) -> list[int]:
    index_by_path = {path: index for index, path in match_paths(images.ids, [row.path for row in rows]).items()}
    for row in rows:
        if row.path not in index_by_path:
            raise InputError(f"{row.path} is not among the images. Give the directory that the predictions are for.")
    return [index_by_path[row.path] for row in rows]


def _name_class_directories(rows: Sequence[ExportRow]) -> dict[str, str]:
    """Map each class name to its directory. Spellings of one name share a directory."""
    namer = _FileNamer()
    directory_by_key: dict[str, str] = {}
    directories = {}
    for name in dict.fromkeys(row.name for row in rows):
        key = normalize_class_name(name)
        if key not in directory_by_key:
            directory_by_key[key] = namer.create_name(name)
            if directory_by_key[key] != unicodedata.normalize("NFC", name):
                warnings.warn(
                    f"The class {name!r} is in the directory {directory_by_key[key]!r}, because a file system or a "
                    f"data loader would misread its name. {METADATA_FILE} has the name itself.",
                    stacklevel=2,
                )
        directories[name] = directory_by_key[key]
    return directories


def _plan_copies(
    rows: Sequence[ExportRow], images: ImageSet, image_indices: list[int], fractions: dict[str, float], seed: int
) -> list[_Copy]:
    directories = _name_class_directories(rows)
    split_names = [""] * len(rows)
    if fractions:
        groups = group_duplicates(find_duplicates(images, image_indices), len(images))[image_indices]
        split_names = assign_splits([directories[row.name] for row in rows], groups.tolist(), fractions, seed)
    namers: dict[str, _FileNamer] = defaultdict(_FileNamer)
    copies = []
    for row, image_index, split_name in zip(rows, image_indices, split_names):
        suffix = images.get_suffix(image_index) or ""
        stem = row.path.replace("\\", "/").removesuffix(suffix).strip("/").replace("/", "_")
        is_converted = suffix.lower() not in _LOADABLE_SUFFIXES
        file_name = namers[directories[row.name]].create_name(stem, ".png" if is_converted else suffix)
        copies.append(_Copy(row, image_index, split_name, directories[row.name], file_name, is_converted))
    return copies


def _copy_image(copy: _Copy, images: ImageSet, directory: Path) -> None:
    target_path = os.path.join(directory, copy.split_name, copy.class_directory, copy.file_name)
    if copy.row.content_hash and copy.row.content_hash != images.compute_hash(copy.image_index):
        raise InputError(
            f"{copy.row.path} has changed since the run named it. Run `sncd discover` with --overwrite, then export."
        )
    source_path = images.locations[copy.image_index]
    if not copy.is_converted and isinstance(source_path, str):
        with open(source_path, "rb", buffering=0) as source, open(target_path, "wb") as target:
            shutil.copyfileobj(source, target)
            source_status = os.fstat(source.fileno())
        os.utime(target_path, ns=(source_status.st_atime_ns, source_status.st_mtime_ns))
        return
    content = None if copy.is_converted else images.read_content(copy.image_index)
    if content is None:
        images.open_image(copy.image_index, _FULL_SIZE).save(target_path)
    else:
        Path(target_path).write_bytes(content)


def _copy_images(copies: Sequence[_Copy], images: ImageSet, directory: Path) -> None:
    def copy_chunk(start: int) -> None:
        for copy in copies[start : start + _CHUNK_SIZE]:
            try:
                _copy_image(copy, images, directory)
            except UnreadableImageError as error:
                raise InputError(f"Cannot export {copy.row.path}: {error}.") from None

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as executor:
        list(executor.map(copy_chunk, range(0, len(copies), _CHUNK_SIZE)))


def _write_metadata(copies: Sequence[_Copy], class_directories: Sequence[str], directory: Path) -> None:
    class_indices = {name: index for index, name in enumerate(class_directories)}
    table: list[Sequence[object]] = [_METADATA_COLUMNS]
    for copy in copies:
        row = copy.row
        file_name = f"{copy.class_directory}/{copy.file_name}"
        if FORMULA_PATTERN.match(file_name):  # The apostrophe that would escape it would break the path.
            file_name = f"./{file_name}"
        source = LabelSource.DATASET if row.is_given else LabelSource.MODEL
        if row.annotated:
            source = LabelSource.PERSON
        class_index = class_indices[copy.class_directory]
        confidence = f"{row.confidence:.4f}"
        table.append((file_name, row.name, class_index, confidence, source, row.cluster, row.path, row.revision))
    write_table(directory / METADATA_FILE, table)


def _write_split_directory(copies: Sequence[_Copy], class_directories: Sequence[str], directory: Path) -> None:
    """Create the metadata and a directory for every class, so that class indices agree across the splits."""
    for class_directory in class_directories:
        (directory / class_directory).mkdir(parents=True)
    _write_metadata(copies, class_directories, directory)
    absent_classes = sorted(set(class_directories) - {copy.class_directory for copy in copies})
    if absent_classes:
        warnings.warn(
            f"{len(absent_classes)} class(es), such as {absent_classes[0]!r}, have too few distinct images to appear "
            f"in {directory.name}/. Their directories are empty there: give ImageFolder allow_empty=True.",
            stacklevel=2,
        )


@contextmanager
def _stage_export(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory, whose content moves into `output_directory` if the block ends without an error."""
    staging_directory = output_directory / _STAGING_DIRECTORY
    created_path = staging_directory if output_directory.exists() else output_directory
    try:
        shutil.rmtree(staging_directory, ignore_errors=True)  # A killed export may have left it.
        staging_directory.mkdir(parents=True)
        yield staging_directory
        write_text(output_directory / EXPORT_MARKER, "Made by sncd export. Delete this file to let a run read it.\n")
        for path in list(staging_directory.iterdir()):
            path.rename(output_directory / path.name)
        created_path = staging_directory
    except OSError as error:
        raise InputError(f"Cannot write the export to {output_directory}: {error}.") from None
    finally:
        shutil.rmtree(created_path, ignore_errors=True)


def export_images(
    rows: Sequence[ExportRow],
    images: ImageSet,
    output_directory: Path,
    min_confidence: float = 0.0,
    split: Mapping[str, float] | Sequence[float] | str | None = None,
    seed: int = 0,
) -> int:
    """Copy each named image to `output_directory/[split/]class/`, and write metadata.csv beside the classes.

    Args:
        rows: The images of a run. Those without a name are left out.
        images: The image set that the rows refer to.
        output_directory: A new or empty directory. After an error it is as it was.
        min_confidence: Images with a lower confidence are left out.
        split: Fractions for train and test, or for train, validation and test; see `parse_split`. Duplicates and
            near-duplicates are in the same split.
        seed: Seed of the split.

    Returns:
        The number of copied images.
    """
    if not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must be from 0 to 1, got {min_confidence}.")
    fractions = {} if split is None else parse_split(split)
    if not images.has_pixels:
        raise InputError(
            "Embeddings hold no images to copy. Give the directory of the images that they were made from."
        )
    if output_directory.is_file() or any(output_directory.glob("[!.]*")):
        raise InputError(f"{output_directory} is not empty. Give a new directory, or delete this one.")
    selected_rows = [row for row in rows if row.name and row.confidence >= min_confidence]
    if not selected_rows:
        raise InputError(
            f"No image has a name and a confidence of at least {min_confidence:g}. "
            "Name the clusters with `sncd review`, or lower min_confidence."
        )
    copies = _plan_copies(selected_rows, images, _find_image_indices(selected_rows, images), fractions, seed)
    class_directories = sorted({copy.class_directory for copy in copies})
    with _stage_export(output_directory) as staging_directory:
        for split_name in fractions or [""]:
            split_copies = [copy for copy in copies if copy.split_name == split_name]
            _write_split_directory(split_copies, class_directories, staging_directory / split_name)
        _copy_images(copies, images, staging_directory)
    return len(copies)
