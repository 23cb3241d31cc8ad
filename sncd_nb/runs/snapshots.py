"""Builds what the review page displays from a run's state."""

from pathlib import Path

import numpy as np

from ..base.configs import get_recipe_name
from ..base.files import compute_fingerprint
from ..review.snapshot import ReviewSnapshot
from .annotations.report_import import list_imported_edits
from .issues import list_issues
from .spot_checks import list_spot_checks, measure_accuracy
from .state import RunState


def _get_top_classes(state: RunState) -> np.ndarray:
    """Return (sample_count, at most 5) indices into `state.class_names`. Merged classes appear once; -1 pads."""
    if state.posterior is None:
        return np.zeros((len(state.images), 0), int)
    class_indices = {name: index for index, name in enumerate(state.class_names)}
    model_names = map(state.annotations.classes.get_name, state.posterior.candidate_names)
    top_classes = np.array([class_indices[name] for name in model_names], int)[state.posterior.top_class_indices]
    is_repeated = np.tril(top_classes[:, :, None] == top_classes[:, None, :], k=-1).any(2)
    order = np.argsort(is_repeated, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_repeated, -1, top_classes), order, axis=1)


def _summarize_run(state: RunState) -> dict[str, str]:
    manifest = state.model.manifest
    facts = {
        "Known classes": f"{len(manifest.known_names):,}",
        "Recipe": str(get_recipe_name(manifest.config)),
        "Namer": manifest.namer,
        "Models": ", ".join(Path(name).name for name in manifest.model_revisions),
    }
    return {title: fact for title, fact in facts.items() if fact}


def create_snapshot(state: RunState, run_directory: Path | None) -> ReviewSnapshot:
    """Return the page's view of a run.

    Args:
        state: The run.
        run_directory: Its directory, of which the page shows only the name.
    """
    _, clusters, names, confidences = zip(*state.rows)
    is_annotated = np.zeros(len(names), bool)
    is_annotated[list(state.annotations.answers)] = True
    manifest = state.model.manifest
    posterior = state.posterior
    is_editable = state.model.accepts_annotations
    return ReviewSnapshot(
        # Browsers keep the answers of report.html under this id, as they did for release 0.3.0.
        run_id=compute_fingerprint([vars(manifest.unlabeled), manifest.novel_names]),
        paths=state.images.paths,
        clusters=clusters,
        names=names,
        confidence=confidences,
        annotated=is_annotated,
        top_classes=_get_top_classes(state),
        typicality=posterior.typicality if posterior else confidences,
        class_names=state.class_names,
        cluster_summaries=state.cluster_summaries,
        revision=state.stamp,
        run_directory=run_directory.name if run_directory else "",
        images_hash=compute_fingerprint("".join(state.images.hashes)) if all(state.images.hashes) else "",
        features=posterior.features if posterior else None,
        queries=state.queries,
        spot_checks=list_spot_checks(state),
        estimate=state.estimate if posterior else None,
        accuracy_interval=measure_accuracy(state),
        changes=state.changes,
        issues=list_issues(state.context),
        notes=state.notes,
        skipped=state.record.skipped,
        summary=_summarize_run(state),
        editable=is_editable,
        can_undo=is_editable and state.log.can_undo,
        can_redo=is_editable and state.log.can_redo,
        imported_edits=list_imported_edits(state.log),
    )
