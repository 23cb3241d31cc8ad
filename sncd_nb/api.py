"""`discover` and `audit`, the entry points for a user's own images."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .base.configs import RecipeConfig
from .base.errors import InputError
from .io.truth import read_truth
from .runs.annotations.corrections import read_corrections
from .runs.audit import create_audit_job, fit_audit
from .runs.execution import execute_job, fit_run, reopen_run
from .runs.job import create_job
from .runs.namers import Namer
from .runs.request import Request
from .runs.result import Result
from .runs.stages import CustomStages
from .runs.store import check_overwrite

if TYPE_CHECKING:
    from torch import nn

    from .transductive.types import Clusterer, LabelScorer


def discover(
    labeled: Any = None,
    unlabeled: Any = None,
    names: Any = None,
    out: str | Path | None = None,
    *,
    closed: bool = False,
    about: str | None = None,
    vocabulary: Any = None,
    embeddings: Any = None,
    corrections: Any = None,
    recipe: str | RecipeConfig = "frozen",
    namer: str | type[Namer] | None = None,
    vectors: str | Path | Mapping[str, Any] | None = None,
    backbone: "str | Path | nn.Module | None" = None,
    image_text: str | Path | None = None,
    scorer: "LabelScorer | None" = None,
    clusterer: "Clusterer | None" = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: Any = None,
    truth: Any = None,
    overwrite: bool = False,
    allow_absent_answers: bool = False,
    max_minutes: float | None = None,
) -> Result:
    """Cluster unlabeled images and name the clusters.

    Args:
        labeled: Images of the known classes: class directories, `{name: images}`, `(images, names)`, a table or a
            dataset.
        unlabeled: The images to cluster: a directory, a zip file, a list or table of paths, arrays or a dataset.
        names: The novel class names: a list, a file, `"a,b,c"` or `{name: description}`. Without them, names are
            suggested for each cluster.
        out: The run directory. The same call resumes the run, or opens it once it is finished.
        closed: Every unlabeled image belongs to a novel class, as in the paper.
        about: What the images show, such as `"steel under a microscope"`. It goes into the prompts.
        vocabulary: Where suggested names come from: a list or a file.
        embeddings: Your own features, in place of the backbone's.
        corrections: Answers: a `path,name` file, an edited predictions.csv or `{path: name}`; or a list of these.
        recipe: `"frozen"` for pretrained models, or `"paper"` to train from scratch.
        namer: `"vision"` (the frozen recipe's default), `"words"`, `"paper"` (that recipe's default), or a subclass
            of `sncd_nb.runs.namers.Namer`.
        vectors: Word vectors: a file, a gensim download, a sentence-transformers model or `{name: vector}`.
        backbone: The frozen recipe's image encoder: a timm model's name, hub name or directory, or a module that maps
            (image_count, 3, size, size) floats in [0, 1] to (image_count, feature_dim) features.
        image_text: The frozen recipe's SigLIP or CLIP model: a hub name or a directory.
        scorer: Replaces the zero-shot prior. It maps a `ScorerInput` to (sample_count, class_count) logits.
        clusterer: Replaces the clustering. It maps (unlabeled_count, feature_dim) features to cluster indices.
        preset: The paper recipe's settings; by default `"cifar"` on a GPU and `"cpu"` otherwise.
        settings: Changes to the recipe's settings, such as `{"image_size": 154}`.
        seed: Random seed.
        device: `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"`; by default the fastest available.
        truth: The true names, as `evaluate` takes them. They reach only `metrics` and the accuracy curves.
        overwrite: Replace what `out` holds, except its answers.
        allow_absent_answers: With `overwrite`, proceed although answered images are no longer among the images.
        max_minutes: Stop the paper recipe's training by then.

    Returns:
        The predictions, and the model that made them.

    Raises:
        InputError: If an input cannot be used. The message names it.
        OutOfTime: At `max_minutes`. The same call resumes the training.
    """
    settings = dict(settings or {})
    backbone_module = None
    if isinstance(backbone, str | os.PathLike):
        settings["backbone"] = str(backbone)
    else:
        backbone_module = backbone
    if image_text:
        settings["image_text"] = str(image_text)
    request = Request(
        labeled=labeled,
        unlabeled=unlabeled,
        names=names,
        out=out,
        recipe=recipe,
        namer=namer,
        vectors=vectors,
        preset=preset,
        settings=settings,
        seed=seed,
        overwrite=overwrite,
        max_minutes=max_minutes,
        device=device,
        closed=closed,
        about=about,
        vocabulary=vocabulary,
        embeddings=embeddings,
        stages=CustomStages(backbone_module, scorer, clusterer),
    )
    if request.is_paper_recipe and corrections is not None:
        raise InputError("Only the frozen recipe learns from corrections. Leave out --recipe paper.")
    job = create_job(request)
    if overwrite:
        check_overwrite(job.run_directory, job.unlabeled, allow_absent_answers)
    answers = read_corrections(corrections, job.run_directory, job.unlabeled, job.manifest.class_names)
    true_names = {} if truth is None else read_truth(truth, job.paths)
    return execute_job(job, partial(fit_run, job, answers, true_names), partial(reopen_run, job, answers, true_names))


def audit(
    images: Any,
    labels: Any = None,
    out: str | Path | None = None,
    *,
    about: str | None = None,
    embeddings: Any = None,
    backbone: str | Path | None = None,
    image_text: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: Any = None,
    overwrite: bool = False,
) -> Result:
    """Find wrong labels, duplicates and outliers in a labeled set. No label changes until you answer.

    Args:
        images: Anything that `discover` takes as `labeled`; with `labels`, anything that it takes as `unlabeled`.
        labels: A `path,label` file or table, `{path: label}`, or one label for each image.
        out: The run directory. The same call resumes the audit, or opens it once it is finished.
        about: What the images show, such as `"steel under a microscope"`. It goes into the prompts.
        embeddings: Your own features, in place of the backbone's.
        backbone: A timm model's name, hub name or directory.
        image_text: A SigLIP or CLIP model's hub name or directory.
        settings: Changes to the frozen recipe's settings, such as `{"image_size": 154}`.
        seed: Random seed.
        device: `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"`; by default the fastest available.
        overwrite: Replace what `out` holds, except its answers.

    Returns:
        A result whose names are the given labels, and whose `issues` are the findings.

    Raises:
        InputError: If an input cannot be used. The message names it.
    """
    models = {name: str(model) for name, model in {"backbone": backbone, "image_text": image_text}.items() if model}
    request = Request(
        labeled=None,
        unlabeled=images,
        names=None,
        out=out,
        settings={**(settings or {}), **models},
        seed=seed,
        overwrite=overwrite,
        device=device,
        about=about,
        embeddings=embeddings,
    )
    job, given_labels = create_audit_job(request, labels)
    return execute_job(job, partial(fit_audit, job, given_labels), partial(reopen_run, job, None, {}))
