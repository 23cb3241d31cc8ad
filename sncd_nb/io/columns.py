"""The column of images and the column of class names in a pandas table or a Hugging Face dataset."""

import os
from dataclasses import dataclass
from typing import Any

from ..base.errors import InputError
from .formats import open_image_file
from .tables import find_label_columns, find_path_column, is_blank, normalize_titles, report_used_columns


@dataclass(frozen=True)
class _EncodedImages:
    """A column of Hugging Face images, read as their original files so that hashes equal those of the files.

    Attributes:
        records: Rows whose `title` entry has the keys `bytes` and `path`.
        title: The name of the column.
        decoded: The same rows as PIL images, for files that only the dataset can open.
    """

    records: Any
    title: Any
    decoded: Any = None

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Any:
        record = self.records[index][self.title] or {"bytes": b""}
        if record.get("bytes") is not None:
            return record["bytes"]
        if self.decoded is not None and not os.path.isfile(record["path"]):
            return self.decoded[index][self.title]
        with open_image_file(record["path"]) as file:
            return file.read()


def _read_dataset_columns(dataset: Any, is_labeled: bool) -> dict[Any, Any]:
    if not hasattr(dataset, "__len__"):
        raise InputError("A streaming dataset cannot be read twice. Load it without streaming=True.")
    dataset = dataset.with_format(None)
    image_titles = [title for title, feature in dataset.features.items() if type(feature).__name__ == "Image"]
    class_titles = [title for title, feature in dataset.features.items() if hasattr(feature, "names")]
    if len(image_titles) > 1:
        raise InputError(f"The dataset has images in the columns {image_titles}. Remove all but one.")
    columns: dict[Any, Any] = {}
    for title, feature in dataset.features.items():
        column = dataset.select_columns([title])
        if title in image_titles:
            columns["path"] = _EncodedImages(column.cast_column(title, type(feature)(decode=False)), title, column)
        elif is_labeled and title in class_titles:
            names = dict(enumerate(feature.names))  # The index -1 means no label.
            columns[title] = [names.get(label) for label in column.to_dict()[title]]
        elif "string" in str(getattr(feature, "dtype", "")) and title not in columns:
            columns[title] = column.to_dict()[title]
    if is_labeled and len(class_titles) == 1:
        path_index = find_path_column(normalize_titles(columns), "the dataset")
        return {"path": list(columns.values())[path_index], "label": columns[class_titles[0]]}
    return columns


def _read_frame_columns(frame: Any) -> dict[Any, Any]:
    columns: dict[Any, Any] = {title: list(frame[title]) for title in frame.columns}
    if frame.index.dtype.kind not in "iu" and len(frame) and "." in str(frame.index[0]):
        columns.setdefault("path", list(frame.index))
    for title in frame.columns:
        if len(frame) and is_image_record(frame[title].iloc[0]):
            del columns[title]
            columns["path"] = _EncodedImages([{title: record} for record in frame[title]], title)
    return columns


def is_image_record(cell: Any) -> bool:
    """Return whether a cell is an image as `Dataset.to_pandas` stores it.

    Args:
        cell: A value of any type.
    """
    return isinstance(cell, dict) and cell.keys() == {"bytes", "path"}


def is_table(source: Any) -> bool:
    """Return whether a source is a DataFrame, a Series or a Hugging Face dataset.

    Args:
        source: A value of any type.
    """
    return hasattr(source, "iloc") or hasattr(source, "column_names")


def select_image_columns(table: Any, is_labeled: bool) -> tuple[Any, list[Any]]:
    """Find the images of a table, and their class names.

    Args:
        table: A DataFrame, a Series or a Hugging Face dataset. A labeled Series maps paths to names.
        is_labeled: Whether the table must have class names.

    Returns:
        A sequence of paths or images, and the class names, which are empty unless `is_labeled`.
    """
    if hasattr(table, "keys") and hasattr(table, "column_names"):
        raise InputError(f"The dataset has the splits {', '.join(table)}. Give one, such as dataset[{[*table][0]!r}].")
    if not hasattr(table, "iloc"):
        columns = _read_dataset_columns(table, is_labeled)
    elif hasattr(table, "columns"):
        columns = _read_frame_columns(table)
    elif is_labeled:
        columns = {"path": list(table.index), "name": list(table)}
    else:
        columns = _read_frame_columns(table.to_frame("path"))
    titles = normalize_titles(columns)
    values = list(columns.values())
    names = []
    if is_labeled:
        image_index, name_index = find_label_columns(titles, values.__getitem__, "the labeled images")
        report_used_columns(titles, [image_index, name_index], range(len(titles)), "the labeled images")
        names = list(values[name_index])
    else:
        image_index = 0 if len(columns) == 1 else find_path_column(titles, "the table")
        report_used_columns(titles, [image_index], range(len(titles)), "the table")
    images = values[image_index]
    for kind, cells in [("image", images if isinstance(images, list) else []), ("name", names)]:
        blank_rows = [index for index, cell in enumerate(cells) if is_blank(cell)]
        if blank_rows:
            raise InputError(
                f"{len(blank_rows)} row(s) of the table, such as row {blank_rows[0]}, have no {kind}. Drop them."
            )
    return images, names
