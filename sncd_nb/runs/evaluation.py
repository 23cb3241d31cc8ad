"""`sncd evaluate`: aligns predictions with the truth, and applies the metrics of lesson 02."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import metrics
from ..base.errors import InputError
from ..io.labels import resolve_placeholders
from ..io.names import normalize_class_name
from ..io.predictions import Prediction, read_predictions
from ..io.truth import read_truth
from .annotations.image_index import ImageIndex
from .annotations.replay import replay_log
from .directory import is_run_directory, read_manifest
from .store import RunStore


def table_to_predictions(table: Any) -> list[Prediction]:
    """Return the rows of a DataFrame. A missing name is the empty name.

    Args:
        table: A table with the columns of predictions.csv.
    """
    if not set(Prediction._fields) <= set(getattr(table, "columns", ())):
        raise InputError(f"Give predictions as a file, a result, or a table with {', '.join(Prediction._fields)}.")
    return read_predictions(table)


def compute_metrics(
    rows: Iterable[Prediction], truth: Mapping[str, str], known_names: Iterable[str] = ()
) -> dict[str, Any]:
    """Score the predictions that have a true name.

    Args:
        rows: The predictions. A name in cluster -1 is a known class.
        truth: Path -> true name.
        known_names: Further known classes. No cluster is matched to a known class.

    Returns:
        The content of metrics.json.
    """
    rows = list(rows)
    known_names = list(known_names)
    truth = resolve_placeholders(truth, {*known_names, *(row.name for row in rows)})
    scored_rows = [row for row in rows if row.path in truth]
    if not scored_rows:
        raise InputError("None of the images that were named has a true name. Check that the truth describes them.")
    true_names = np.array([normalize_class_name(truth[row.path]) for row in scored_rows])
    predicted_names = np.array([normalize_class_name(row.name) for row in scored_rows])
    class_names, labels = np.unique([true_names, predicted_names], return_inverse=True)
    true_labels, predicted_labels = labels.reshape(2, -1)
    cluster_numbers = np.array([row.cluster for row in scored_rows])
    clusters = np.unique(cluster_numbers, return_inverse=True)[1]

    known_classes = list({*map(normalize_class_name, known_names), *predicted_names[cluster_numbers < 0]} - {""})
    is_predicted_known = np.isin(predicted_names, known_classes)
    is_novel = ~is_predicted_known & ~np.isin(true_names, known_classes)
    # Each predicted known class counts as a cluster of its own.
    partition = np.where(is_predicted_known, -1 - predicted_labels, clusters)
    scores = metrics.compute_metrics(true_labels, partition, predicted_labels)
    if not is_novel.all():  # only novel clusters are matched, and only to classes that are not known
        counts = metrics.count_matrix(clusters[is_novel], true_labels[is_novel], clusters.max() + 1, len(class_names))
        matched_labels = np.where(is_novel, metrics.match(counts)[clusters], -1)
        assigned_labels = np.where(is_predicted_known, predicted_labels, matched_labels)
        scores["clustering"] = metrics.compute_naming_accuracy(true_labels, assigned_labels)
    missed_names = set(true_names) - {*predicted_names, ""}
    return {
        "split": f"the {len(scored_rows):,} of {len(rows):,} images that have a true name",
        "protocol": "task-aware" if is_novel.all() else "task-agnostic",
        "head": "the name and cluster columns of the predictions",
        **scores,
        "unnamed": float(np.mean(predicted_names == "")),
        "never_predicted": sorted(
            {truth[row.path] for row, name in zip(scored_rows, true_names) if name in missed_names}
        ),
    }


def _read_known_names(run_directory: Path) -> list[str]:
    """Return the known classes of a run, under their current names."""
    manifest = read_manifest(run_directory)
    classes = replay_log(RunStore(run_directory).read_log(), ImageIndex([], []), manifest.class_names).classes
    return [classes.get_name(key) for key in manifest.known_names]


def evaluate(predictions: Any, truth: Any, run: str | Path | None = None) -> dict[str, Any]:
    """Score predictions against the truth.

    Args:
        predictions: A CSV file, a table or a `Result`.
        truth: Class directories, a `path,name` file or table, a mapping, or one name for each image.
        run: The run directory that says which classes are known. By default it is the result, or the run that the
            file is in; failing that, the known classes are the names that have cluster -1.

    Returns:
        The content of metrics.json.
    """
    known_names: list[str] = []
    if isinstance(predictions, str | os.PathLike):
        path = Path(predictions).expanduser()
        rows = read_predictions(path)
        if run is None and is_run_directory(path.parent):
            run = path.parent
    elif hasattr(predictions, "predictions"):
        rows = table_to_predictions(predictions.predictions)
        known_names = getattr(predictions, "known", [])
    else:
        rows = table_to_predictions(predictions)
    if run is not None:
        known_names = _read_known_names(Path(run).expanduser())
    return compute_metrics(rows, read_truth(truth, [row.path for row in rows]), known_names)
