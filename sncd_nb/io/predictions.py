"""The rows of predictions.csv."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import InputError
from .labels import parse_answer
from .tables import parse_number, read_table, write_table


class Prediction(NamedTuple):
    """One row of predictions.csv. It is a tuple because result.json stores it as a list.

    Attributes:
        path: The id of the image.
        cluster: Index of its cluster.
        name: Its class name; empty if no name fits.
        confidence: Estimated probability that the name is correct.
    """

    path: str
    cluster: int
    name: str
    confidence: float


def create_predictions(
    paths: Sequence[str], clusters: Sequence[int], names: Sequence[str], confidences: Sequence[float]
) -> list[Prediction]:
    """Combine four columns of equal length into rows.

    Args:
        paths: Image ids.
        clusters: Cluster indices.
        names: Class names.
        confidences: Probabilities. They are clipped to [0, 1] and rounded to the four decimals of the file.
    """
    return list(map(Prediction, paths, clusters, names, np.round(np.clip(confidences, 0, 1), 4).tolist()))


def write_predictions(path: str | Path, predictions: Iterable[Prediction]) -> bytes:
    """Write a CSV file with the header `path,cluster,name,confidence`.

    Args:
        path: The file to create or replace.
        predictions: Its rows.

    Returns:
        The bytes that were written.
    """
    rows = ((row.path, int(row.cluster), row.name, f"{row.confidence:.4f}") for row in predictions)
    return write_table(path, [Prediction._fields, *rows])


def read_predictions(source: Any) -> list[Prediction]:
    """Read a predictions table, also after a spreadsheet has saved it.

    Args:
        source: Anything that `read_table` accepts. Every row needs a path, a cluster and a confidence.
    """
    table = read_table(source, Prediction._fields)
    predictions = []
    for index, cells in enumerate(zip(*map(table.get_column, Prediction._fields))):
        path, cluster, name, confidence = cells
        try:
            is_valid = path and parse_number(cluster).is_integer() and 0 <= parse_number(confidence) <= 1
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"{table.describe_row(index)} has {list(cells)}. It needs a path, "
                "an integer for the cluster and a confidence from 0 to 1."
            )
        name = parse_answer(name, table.describe_row(index))
        predictions.append(Prediction(path, int(parse_number(cluster)), name, parse_number(confidence)))
    if not predictions:
        raise InputError(f"{table.source_name} has no rows. Check that it is the right file.")
    return predictions
