"""What a person does to a run's files: editing tables, downloading from the report, killing a process."""

import csv
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers.synthetic import write_class_directories
from sncd_nb import discover


def discover_with_unlisted_class(dataset):
    """A run with 12 white images, which no listed name fits."""
    write_class_directories(dataset.unlabeled_directory, {"white": 12})
    return discover(**dataset.options)


def get_cluster(result, path):
    return next(row.cluster for row in result.rows if row.path == path)


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_answers(path, answers):
    return write_csv(path, [["path", "name"], *answers.items()])


def edit_names(path, new_names, keep_revision=True):
    """Change cells of the `name` column, by the row's first cell, as a spreadsheet would."""
    header, *rows = read_csv(path)
    for row in rows:
        row[header.index("name")] = new_names.get(row[0], row[header.index("name")])
    column_count = len(header) if keep_revision else header.index("revision")
    return write_csv(path, [row[:column_count] for row in [header, *rows]])


def create_edit_id(time):
    return f"e{time}-0123abcd"


def write_download(path, rows):
    """Write a download from report.html. A row is (path, name, revision, edit id), plus the old name of a rename."""
    header = ["path", "name", "revision", "edit", "renamed_from"]
    return write_csv(path, [header, *([*row, ""][:5] for row in rows)])


@contextmanager
def kill_after_writes(write_count):
    """End the block as a kill would, before the atomic write that follows `write_count` others."""
    replace_file = Path.replace
    remaining_writes = iter(range(write_count))

    def replace_or_interrupt(source, target):
        if next(remaining_writes, None) is None:
            raise KeyboardInterrupt
        return replace_file(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_interrupt)
        try:
            yield
        except KeyboardInterrupt:
            return
