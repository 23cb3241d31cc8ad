"""A run's classes and clusters as DataFrames and figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.decoding import UnreadableImageError
from ..review.snapshot import ImageLoader
from .spot_checks import list_spot_checks
from .state import RunState

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

CLASS_COLUMNS = ("name", "size", "answered", "estimate", "checked", "checked_correct")
_THUMBNAIL_SIZE = 64


def create_dataframe(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> "DataFrame":
    """Build a DataFrame. pandas is imported only here.

    Args:
        rows: The cells of each row.
        columns: The column titles.
    """
    from pandas import DataFrame

    return DataFrame(list(rows), columns=list(columns))


def summarize_classes(state: RunState) -> list[tuple[str, int, int, float, int, int]]:
    """Return a row of `CLASS_COLUMNS` for each class, largest first. Unnamed images are the class "".

    Args:
        state: The run.
    """
    confidences: dict[str, list[float]] = defaultdict(list, {name: [] for name in state.class_names})
    for row in state.rows:
        confidences[row.name].append(row.confidence)
    answer_counts = Counter(state.rows[index].name for index in state.annotations.answers)
    checks = [check for check in list_spot_checks(state) if check.answer is not None]
    check_counts = Counter(check.predicted_name for check in checks)
    correct_counts = Counter(check.predicted_name for check in checks if check.answer == check.predicted_name)
    rows = []
    for name, values in sorted(confidences.items(), key=lambda item: (-len(item[1]), item[0])):
        estimate = round(sum(values) / len(values), 4) if values else float("nan")
        rows.append((name, len(values), answer_counts[name], estimate, check_counts[name], correct_counts[name]))
    return rows


def create_confusion_table(state: RunState) -> "DataFrame":
    """Count the answered spot checks by answer (rows) and recorded prediction (columns).

    Args:
        state: The run.
    """
    from pandas import DataFrame, Index

    counts = Counter(
        (check.answer, check.predicted_name) for check in list_spot_checks(state) if check.answer is not None
    )
    names = sorted({name for pair in counts for name in pair})
    cells = [[counts[answer, predicted_name] for predicted_name in names] for answer in names]
    return DataFrame(cells, Index(names, name="answer"), Index(names, name="predicted"))


def plot_clusters(state: RunState, load_image: ImageLoader, images_per_row: int, cluster_count: int) -> "Figure":
    """Draw a row of images for each of the largest clusters, from its most confident image to its least.

    Args:
        state: The run.
        load_image: Reads its images.
        images_per_row: The maximum number of images of a cluster.
        cluster_count: The maximum number of clusters.
    """
    from ..base.plots import plot_image_rows

    images_by_title: dict[str, list[Any]] = {}
    for summary in sorted(state.cluster_summaries, key=lambda summary: -summary.size)[:cluster_count]:
        members = sorted(state.context.cluster_members[summary.cluster], key=lambda i: -state.rows[i].confidence)
        name = summary.name or "no name" + "".join(f"; {word}?" for word in summary.suggestions[:1])
        images = images_by_title.setdefault(f"{summary.cluster}: {name} ({summary.size:,})", [])
        for position in np.linspace(0, summary.size - 1, min(images_per_row, summary.size), dtype=int):
            with suppress(UnreadableImageError):
                images.append(load_image(members[position], _THUMBNAIL_SIZE))
    return plot_image_rows(images_by_title, images_per_row)
