"""The results file of `sncd benchmark --results`: a JSON list with one record for each run."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_text, write_text

SHIPPED_RESULTS_PATH = Path(str(files("sncd_nb"))) / "assets" / "results.json"

# The content of a benchmark's metrics.json. docs/benchmarks.md lists its keys.
Record = dict[str, Any]

_REQUIRED_KEYS = ("dataset", "recipe", "method", "namer", "preset", "vectors", "changes", "images", "split", "seed")


def get_run_key(record: Mapping[str, Any]) -> str:
    """Return a string that is equal for two records of the same run.

    Args:
        record: A record, with or without its scores.
    """
    values = [record[key] for key in _REQUIRED_KEYS]
    # Only a custom data set and a user's own code have a fingerprint.
    values += [record[key] for key in ("data", "code") if key in record]
    return json.dumps(values, sort_keys=True)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and all(key in value for key in _REQUIRED_KEYS)


def read_results(path: str | Path = SHIPPED_RESULTS_PATH) -> list[Record]:
    """Read a results file.

    Args:
        path: The file; by default the results that ship with the package.
    """
    try:
        records = json.loads(read_text(Path(path).expanduser()))
    except json.JSONDecodeError:
        records = None
    if not isinstance(records, list) or not all(map(_is_record, records)):
        raise InputError(f"{path} is not a results file. Give one that `sncd benchmark` wrote, or a new file name.")
    return records


def add_result(path: str | Path, record: Record) -> None:
    """Add a record to a results file, replacing an earlier record of the same run. Concurrent calls are safe.

    Args:
        path: The file, which is created if it is missing.
        record: The record.
    """
    from filelock import FileLock

    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            stored_records = read_results(path) if path.exists() else []
            records_by_key = {get_run_key(item): item for item in [*stored_records, record]}
            lines = [json.dumps(records_by_key[key], separators=(",", ":")) for key in sorted(records_by_key)]
            write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
