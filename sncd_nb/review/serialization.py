"""Converts a snapshot to the JSON that the page reads (`Snapshot` in assets/review/store.js)."""

from typing import Any

import numpy as np

from ..base.files import compute_fingerprint
from .snapshot import ReviewSnapshot


def _round_probabilities(values: Any) -> Any:
    return np.nan_to_num(np.asarray(values, float)).round(3).tolist()


def _serialize_issues(snapshot: ReviewSnapshot) -> list[dict[str, Any]] | None:
    if snapshot.issues is None:
        return None
    return [
        {
            "path": issue.path,
            "kind": str(issue.issue),
            "label": issue.label,
            "suggestion": issue.suggestion,
            "score": _round_probabilities(issue.score),
        }
        for issue in snapshot.issues
    ]


def serialize_snapshot(snapshot: ReviewSnapshot, has_images: bool) -> dict[str, Any]:
    """Convert everything but the paths and features, which do not change with an edit.

    Args:
        snapshot: The state of the run.
        has_images: Whether the page can display images.
    """
    interval = snapshot.accuracy_interval
    return {
        "pathsHash": compute_fingerprint([snapshot.images_hash, list(snapshot.paths)]),
        "revision": snapshot.revision,
        "runDirectory": snapshot.run_directory,
        "clusters": np.asarray(snapshot.clusters, int).tolist(),
        "names": list(snapshot.names),
        "confidence": _round_probabilities(snapshot.confidence),
        "annotated": np.asarray(snapshot.annotated, int).tolist(),
        "topClasses": np.asarray(snapshot.top_classes, int).tolist(),
        "typicalityOrder": np.argsort(-np.asarray(snapshot.typicality, float), kind="stable").tolist(),
        "classNames": list(snapshot.class_names),
        "clusterSummaries": [
            {
                "cluster": int(summary.cluster),
                "name": summary.name,
                "confidence": _round_probabilities(summary.confidence),
                "suggestions": list(summary.suggestions),
            }
            for summary in snapshot.cluster_summaries
        ],
        "queries": np.asarray(snapshot.queries, int).tolist(),
        "spotChecks": [
            {"index": int(check.sample_index), "predictedName": check.predicted_name, "answer": check.answer}
            for check in snapshot.spot_checks
        ],
        "estimate": None if snapshot.estimate is None else _round_probabilities(snapshot.estimate),
        "accuracyInterval": None if interval is None else [float(bound) for bound in interval],
        "changes": [
            {"index": int(change.sample_index), "oldName": change.old_name, "newName": change.new_name}
            for change in snapshot.changes
        ],
        "issues": _serialize_issues(snapshot),
        "notes": list(snapshot.notes),
        "skipped": list(snapshot.skipped.items()),
        "summary": list(snapshot.summary.items()),
        "editable": bool(snapshot.editable),
        "canUndo": bool(snapshot.can_undo),
        "canRedo": bool(snapshot.can_redo),
        "hasImages": has_images,
        "hasMap": snapshot.features is not None and len(snapshot.paths) > 0,
    }
