"""The last step of fitting, which both recipes share."""

from dataclasses import replace

from torch import Tensor

from ...io.images import ImageSet
from ..job import Job
from .base import FitOutput


def _are_all_equal(features: Tensor) -> bool:
    tolerance = 1e-2 * float(features.abs().mean())
    return len(features) > 1 and features.allclose(features[:1], rtol=1e-2, atol=tolerance)


def complete_fit_output(output: FitOutput, job: Job, labeled: ImageSet, features: Tensor) -> FitOutput:
    """Restore the order in which the user gave the images, and list the skipped files.

    Args:
        output: A recipe's output, with the images sorted by content hash.
        job: The inputs.
        labeled: The labeled images that could be read.
        features: (image_count, feature_dim) features of `output.images`.
    """
    images = output.images
    given_positions = {path: position for position, path in enumerate(job.paths)}
    order = sorted(range(len(images)), key=lambda index: given_positions[images.ids[index]])
    skipped = images.skipped | {f"(labeled) {path}": reason for path, reason in labeled.skipped.items()}
    notes = list(output.notes)
    if _are_all_equal(features):
        notes.insert(0, "All unlabeled images look the same to the encoder: nothing could be told apart.")
    return replace(
        output,
        images=images.select(order),
        skipped=dict(sorted(skipped.items())),
        predictions=output.predictions and [output.predictions[index] for index in order],
        baseline_clusters=output.baseline_clusters and [output.baseline_clusters[index] for index in order],
        notes=notes,
    )
