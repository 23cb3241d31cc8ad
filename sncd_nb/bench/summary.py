"""Summarizes the records of several methods and seeds in one table."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from pandas import DataFrame, MultiIndex

from ..base.errors import InputError
from .methods import Track
from .records import Record

TRACK_TITLES = {
    Track.FROM_SCRATCH: "from scratch",
    Track.PRETRAINED_BACKBONE: "pretrained backbone",
    Track.IMAGE_TEXT_MODEL: "pretrained image-text model",
    Track.OWN_BACKBONE: "own backbone, trained",
}
# Column title -> its image set, protocol and metric in a record.
METRIC_KEYS = {
    "naming": ("unlabeled", "task_aware", "naming"),
    "clustering": ("unlabeled", "task_aware", "clustering"),
    "test": ("test", "task_agnostic", "clustering_all"),
}

_DATA_KEYS = ("dataset", "split", "new", "images", "data")
_VARIANT_KEYS = ("recipe", "namer", "preset", "vectors", "changes", "stages", "code")


def format_mean_and_std(fractions: Iterable[float]) -> str:
    """Format accuracies in percent: their mean and, if there are several, their sample standard deviation.

    Args:
        fractions: Values from 0 to 1. Without any, the result is "-".
    """
    percentages = [100 * fraction for fraction in fractions]
    if not percentages:
        return "-"
    if len(percentages) == 1:
        return f"{percentages[0]:.1f}"
    return f"{fmean(percentages):.1f} ± {stdev(percentages):.1f}"


def _list_varying_keys(records: Sequence[Record], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({json.dumps(record.get(key), sort_keys=True) for record in records}) > 1]


def _describe_variant(record: Record, keys: Iterable[str]) -> str:
    descriptions = []
    for key in keys:
        value = record.get(key)
        if isinstance(value, dict):
            descriptions += [f"{name}={item}" for name, item in value.items()]
        elif value is not None:
            descriptions.append(f"{key}={value}")
    return f" ({', '.join(descriptions)})" if descriptions else ""


def _group_records(records: Sequence[Record]) -> dict[tuple[str, Track], dict[int, Record]]:
    """Return (row title, track) -> seed -> record. A title names whatever tells the variants of a method apart."""
    varying_data_keys = _list_varying_keys(records, _DATA_KEYS)
    if varying_data_keys:
        raise InputError(f"A table compares runs on the same images, but these differ in {varying_data_keys[0]!r}.")
    records_by_method = defaultdict(list)
    for record in records:
        records_by_method[record["method"], Track(record["track"])].append(record)
    groups: dict[tuple[str, Track], dict[int, Record]] = defaultdict(dict)
    for (method, track), method_records in records_by_method.items():
        varying_keys = _list_varying_keys(method_records, _VARIANT_KEYS)
        for record in method_records:
            groups[method + _describe_variant(record, varying_keys), track][record["seed"]] = record
    return groups


def _get_scores(records_by_seed: dict[int, Record], metric: str) -> dict[int, float]:
    """Return seed -> score; empty for the naming accuracy of a method that does not name."""
    image_set, protocol, name = METRIC_KEYS[metric]
    scores = {seed: record[image_set][protocol].get(name) for seed, record in records_by_seed.items()}
    return {seed: score for seed, score in scores.items() if score is not None}


def create_comparison_table(records: Sequence[Record]) -> DataFrame:
    """Summarize runs on the same images: accuracy in percent, as mean ± standard deviation over the seeds.

    Args:
        records: From `compare_methods`, `run_benchmark` or `read_results`.

    Returns:
        A row for each method, and a group of columns for each track, so that no column mixes pretrained and
        from-scratch results. `naming` and `clustering` are task-aware, on the unlabeled training images. `test` is
        the task-agnostic clustering accuracy on the test images of all classes.
    """
    groups = _group_records(records)
    tracks = sorted({track for _, track in groups})
    columns = [(TRACK_TITLES[track], metric) for track in tracks for metric in METRIC_KEYS]
    rows = []
    for (_, track), records_by_seed in groups.items():
        row = dict.fromkeys(columns, "")
        for metric in METRIC_KEYS:
            row[TRACK_TITLES[track], metric] = format_mean_and_std(_get_scores(records_by_seed, metric).values())
        rows.append([*row.values(), len(records_by_seed)])
    return DataFrame(rows, [title for title, _ in groups], MultiIndex.from_tuples([*columns, ("", "seeds")]))


def collect_scores(records: Sequence[Record], metric: str) -> DataFrame:
    """Return one accuracy in percent, with a row for each seed and a column for each method, for paired comparisons.

    Args:
        records: Runs on the same images.
        metric: `naming`, `clustering` or `test`, as in `create_comparison_table`.
    """
    if metric not in METRIC_KEYS:
        raise InputError(f"metric must be one of {', '.join(METRIC_KEYS)}, got {metric!r}.")
    groups = _group_records(records)
    titles = [title for title, _ in groups]
    scores = {}
    for (title, track), records_by_seed in groups.items():
        column = title if titles.count(title) == 1 else f"{title} ({TRACK_TITLES[track]})"
        scores[column] = _get_scores(records_by_seed, metric)
    return 100 * DataFrame(scores, dtype=float).rename_axis("seed")
