"""Reads and checks the inputs of `discover`, before PyTorch or any model loads."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..base.configs import FrozenConfig, RecipeConfig
from ..base.errors import InputError
from ..base.files import compute_fingerprint
from ..io.batches import compute_intensity_window, hash_images
from ..io.decoding import UnreadableImageError
from ..io.images import ImageSet
from ..io.name_lists import read_class_descriptions, read_vocabulary
from ..io.names import check_disjoint, normalize_class_name
from ..io.sources import attach_embeddings, load_labeled_images, load_unlabeled_images
from ..io.word_vectors import GLOVE
from .directory import ANNOTATION_FILES, OUTPUT_FILES, check_output_directory, is_run_directory
from .manifest import ImageSetSummary, RunManifest
from .namers import Namer, VisionNamer, WordVectors, has_custom_naming, read_word_vectors
from .request import (
    Request,
    check_request,
    complete_frozen_config,
    select_config,
    select_engine_overrides,
    select_namer,
)
from .stages import CustomStages, get_qualified_name


@dataclass(frozen=True)
class Job:
    """Everything that fitting may depend on. Neither the hidden labels nor a person's annotations are in here.

    Attributes:
        manifest: The settings, the class names and the fingerprints of the inputs.
        labeled: The labeled images, class by class; empty if there are none.
        unlabeled: The unlabeled images, sorted by content hash so that their paths cannot affect a result.
        paths: The ids of the unlabeled images in the order in which they were given.
        namer: The source of class names.
        word_vectors: The user's word vectors, or the paper recipe's default.
        vocabulary: The user's words for suggested names.
        stages: The user's own stages.
        run_directory: Where the outputs go; None keeps them in memory.
        overwrite: Whether other content of `run_directory` may be replaced.
        deadline: The `time.monotonic()` by which training must stop.
        device: The requested device.
    """

    manifest: RunManifest
    labeled: ImageSet
    unlabeled: ImageSet
    paths: list[str]
    namer: Namer
    word_vectors: WordVectors
    vocabulary: list[str] | None
    stages: CustomStages
    run_directory: Path | None
    overwrite: bool
    deadline: float
    device: Any


def require_readable(images: ImageSet, indices: Iterable[int], description: str) -> None:
    """Check that at least one of some images can be decoded.

    Args:
        images: Any image set. One of embeddings alone always passes.
        indices: The sample indices to try.
        description: What they are, for the error message.
    """
    if not images.has_pixels:
        return
    first_failure = ""
    for index in indices:
        try:
            images.open_image(index, 32)
            return
        except UnreadableImageError as error:
            first_failure = first_failure or f" ({images.ids[index]}: {error})"
    raise InputError(f"None of {description} can be read{first_failure}.")


def apply_run_window(images: ImageSet, manifest: RunManifest) -> ImageSet:
    """Scale high-bit-depth images as a run scaled its own.

    Args:
        images: Images to predict, add or display.
        manifest: The run. Formats 1 to 3 have no intensity window, and keep their own scaling.
    """
    if manifest.intensity_window is None:
        return images.with_intensity_window(None)
    return images.with_intensity_window(compute_intensity_window(images, stored=manifest.intensity_window))


def sort_by_hash(images: ImageSet) -> ImageSet:
    """Hash the images and sort them by content.

    Args:
        images: Any image set.
    """
    images = hash_images(images)
    return images.select(np.argsort(images.hashes or [], kind="stable"))


def _sample_each_class(images: ImageSet, max_per_class: int) -> ImageSet:
    """Keep evenly spaced images of each class, with the classes in the order of their names."""
    labels = images.labels or []
    order = sorted(range(len(images)), key=lambda index: normalize_class_name(labels[index]))
    kept_indices = []
    for class_name, members in groupby(order, labels.__getitem__):
        indices = list(members)
        if len(indices) > max_per_class:
            indices = [indices[position * len(indices) // max_per_class] for position in range(max_per_class)]
        require_readable(images, indices, f"the images of the class {class_name!r}")
        kept_indices += indices
    return hash_images(images.select(kept_indices))


def _require_separate_output(image_sets: Iterable[ImageSet], run_directory: Path) -> None:
    roots = [images.root.resolve() for images in image_sets if images.root]
    if not any(run_directory.resolve().is_relative_to(root) for root in roots):
        return
    run_files = {*OUTPUT_FILES, *ANNOTATION_FILES}
    has_other_files = any(path.name not in run_files for path in run_directory.glob("[!.]*"))
    if run_directory.resolve() in roots or (has_other_files and not is_run_directory(run_directory)):
        raise InputError(
            f"{run_directory} is an input directory, which is never written to. Give the run a directory of its own."
        )


def _list_real_paths(images: ImageSet) -> set[str]:
    resolve_directory = cache(os.path.realpath)
    split_paths = (os.path.split(location) for location in images.locations if isinstance(location, str))
    return {os.path.join(resolve_directory(directory), file_name) for directory, file_name in split_paths}


def _require_compatible(labeled: ImageSet, unlabeled: ImageSet) -> None:
    widths = {None if images.embeddings is None else images.embeddings.shape[1] for images in (labeled, unlabeled)}
    if len(widths) > 1 or labeled.has_pixels != unlabeled.has_pixels:
        raise InputError("Give the labeled and the unlabeled set alike: as images, or as embeddings of one length.")
    common_paths = _list_real_paths(labeled) & _list_real_paths(unlabeled)
    if common_paths:
        raise InputError(f"{min(common_paths)} is among both the labeled and the unlabeled images. Keep the two apart.")


def _load_images(request: Request, run_directory: Path | None) -> tuple[ImageSet, ImageSet]:
    """Return the labeled and the unlabeled images, with the user's embeddings if there are any."""
    if request.unlabeled is None and request.embeddings is None:
        raise InputError("There is nothing to cluster. Give the unlabeled images, or their embeddings.")
    excluded = [run_directory] if run_directory else []
    unlabeled = load_unlabeled_images(request.embeddings if request.unlabeled is None else request.unlabeled, excluded)
    labeled = ImageSet([], [], []) if request.labeled is None else load_labeled_images(request.labeled, excluded)
    if request.embeddings is not None and request.unlabeled is not None:
        if labeled:
            labeled, unlabeled = attach_embeddings(request.embeddings, labeled, unlabeled)
        else:
            (unlabeled,) = attach_embeddings(request.embeddings, unlabeled)
    if run_directory:
        _require_separate_output([labeled, unlabeled], run_directory)
    if labeled:
        _require_compatible(labeled, unlabeled)
    if len(set(unlabeled.ids)) < len(unlabeled):
        raise InputError("The same file is listed twice among the unlabeled images. List each once.")
    require_readable(unlabeled, range(len(unlabeled)), "the unlabeled images")
    return labeled, unlabeled


def _fingerprint_word_vectors(word_vectors: WordVectors, is_default: bool) -> str | None:
    if isinstance(word_vectors, np.ndarray):
        word_vectors = compute_fingerprint(word_vectors.tolist())
    return f"default {word_vectors}" if word_vectors and is_default else word_vectors


def _create_manifest(
    request: Request,
    config: RecipeConfig,
    namer: Namer,
    labeled: ImageSet,
    unlabeled: ImageSet,
    word_vectors: WordVectors,
    vocabulary: list[str] | None,
) -> RunManifest:
    stages = request.stages.get_qualified_names()
    if has_custom_naming(type(namer)):
        stages["namer"] = get_qualified_name(namer)
    embeddings = [images.embeddings for images in (labeled, unlabeled) if images.embeddings is not None]
    return RunManifest(
        config=config,
        namer=namer.title,
        seed=namer.seed,
        known_names=namer.known_names,
        novel_names=namer.novel_names,
        labeled=ImageSetSummary(len(labeled), compute_fingerprint([labeled.labels, labeled.hashes])),
        unlabeled=ImageSetSummary(len(unlabeled), compute_fingerprint([unlabeled.ids, unlabeled.hashes])),
        word_vectors=_fingerprint_word_vectors(word_vectors, is_default=not request.vectors),
        closed=bool(request.closed) and not request.is_paper_recipe,
        about=namer.about,
        descriptions=namer.descriptions,
        vocabulary=compute_fingerprint(vocabulary) if vocabulary else None,
        embeddings=[hashlib.sha256(array.tobytes()).hexdigest()[:16] for array in embeddings],
        stages=stages,
        engine_overrides=select_engine_overrides(request.settings),
        intensity_window=compute_intensity_window(labeled, unlabeled),
    )


def create_job(request: Request) -> Job:
    """Read and check a request, with the quick checks first.

    Args:
        request: The arguments of `discover`.
    """
    run_directory = None if request.out is None else Path(request.out).expanduser()
    if run_directory:
        check_output_directory(run_directory, request.overwrite)
    descriptions = {} if request.names is None else read_class_descriptions(request.names)
    vocabulary = None if request.vocabulary is None else read_vocabulary(request.vocabulary)
    labeled, unlabeled = _load_images(request, run_directory)
    namer_type = select_namer(request, unlabeled.has_pixels)
    check_request(request, namer_type, unlabeled.has_pixels)
    known_names = sorted(set(labeled.labels or []), key=normalize_class_name)
    novel_names = sorted(descriptions, key=normalize_class_name)
    check_disjoint(known_names, novel_names)

    config = select_config(request.recipe, request.preset, request.settings, request.device)
    if isinstance(config, FrozenConfig):
        config = complete_frozen_config(config, namer_type)
    default_vectors = GLOVE if request.is_paper_recipe and namer_type.trains_on_word_vectors else None
    word_vectors = read_word_vectors(known_names + novel_names, request.vectors or default_vectors)
    reads_descriptions = issubclass(namer_type, VisionNamer)
    namer = namer_type(
        known_names=known_names,
        novel_names=novel_names,
        word_vectors=word_vectors if request.vectors else None,
        image_text=getattr(config, "image_text", FrozenConfig.image_text),
        device=request.device,
        seed=int(request.seed),
        about=(request.about or "").strip(),
        descriptions={name: text for name, text in descriptions.items() if text and reads_descriptions},
    )
    namer.check_script()

    paths = unlabeled.ids
    labeled = _sample_each_class(labeled, config.per_class if isinstance(config, FrozenConfig) else len(labeled))
    unlabeled = sort_by_hash(unlabeled)
    manifest = _create_manifest(request, config, namer, labeled, unlabeled, word_vectors, vocabulary)
    return Job(
        manifest=manifest,
        labeled=labeled.with_intensity_window(manifest.intensity_window),
        unlabeled=unlabeled.with_intensity_window(manifest.intensity_window),
        paths=paths,
        namer=namer,
        word_vectors=word_vectors,
        vocabulary=vocabulary,
        stages=request.stages,
        run_directory=run_directory,
        overwrite=request.overwrite,
        deadline=math.inf if request.max_minutes is None else request.start_time + 60 * request.max_minutes,
        device=request.device,
    )
