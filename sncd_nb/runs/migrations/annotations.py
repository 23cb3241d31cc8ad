"""Converts the answers and the result.json of formats 1 to 3. Reading changes no file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...base.files import compute_fingerprint, read_json
from ..annotations.log import AnnotationEvent, AnnotationLog, EventKind, ImageAnnotation

_TABLE_DIGESTS_FILE = ".tables.json"
_EVENT_KINDS = {
    "name": [EventKind.ANSWER],
    "merge": [EventKind.CLUSTER_ANSWER, EventKind.MERGE],
    "split": [EventKind.SPLIT],
}


def is_legacy_log(stored: Sequence[Mapping[str, Any]]) -> bool:
    """Return whether answers.json has format 3.

    Args:
        stored: Its content.
    """
    return len(stored) > 0 and "do" in stored[0]


def migrate_log(entries: Sequence[Mapping[str, Any]]) -> AnnotationLog:
    """Convert the answers.json of format 3. Each entry becomes a transaction.

    Args:
        entries: Its content.
    """
    log = AnnotationLog()
    for entry in entries:
        images = [ImageAnnotation(*image) for image in entry["images"]]
        origin = f"file:{entry['table']}" if entry.get("table") else ""
        # The time is unknown, but earlier than that of any later edit.
        log = log.append([AnnotationEvent(kind, images, origin=origin, time=1) for kind in _EVENT_KINDS[entry["do"]]])
    return log


def migrate_corrections(stored_result: Mapping[str, Any]) -> AnnotationLog:
    """Convert the answers of formats 1 and 2, which result.json holds by path alone.

    Args:
        stored_result: The content of result.json, of any format.
    """
    images = [[path, "", name] for path, name in (stored_result.get("corrections") or {}).items()]
    return migrate_log([{"do": "name", "images": images}] if images else [])


def read_legacy_table_digests(run_directory: Path) -> dict[str, str]:
    """Return file name -> SHA-256 of each table as format 3 wrote it, or nothing for any other format.

    Args:
        run_directory: The run directory.
    """
    with suppress(InputError, TypeError, ValueError):
        return dict(read_json(run_directory / _TABLE_DIGESTS_FILE))
    return {}


def migrate_result(stored: Mapping[str, Any], run_directory: Path, log_path: Path) -> Mapping[str, Any]:
    """Return the content of result.json in the current format.

    Args:
        stored: The content, in any format.
        run_directory: The directory that holds it.
        log_path: Its answers.json, which need not exist.
    """
    if "revision" in stored:
        return stored
    entries = read_json(log_path) if log_path.exists() else []
    revision = None  # makes the reader compute the predictions again
    if stored.get("answers") == compute_fingerprint([list(entry.values()) for entry in entries]):
        revision = migrate_log(entries).revision
    return {
        "revision": revision,
        "rows": stored["rows"],
        "hashes": stored.get("hashes", [""] * len(stored["rows"])),
        "batches": [{"images": len(stored["rows"]), "source": stored.get("images"), "prefix": ""}],
        "changes": [],
        "skipped": stored["skipped"],
        "notes": stored["notes"],
        "history": stored["history"],
        "issues": None,
        "earlier_names": stored.get("earlier", {}),
        "earlier_hashes": {},
        "tables": read_legacy_table_digests(run_directory),
    }
