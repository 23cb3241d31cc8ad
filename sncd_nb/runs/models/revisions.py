"""Checks that the models of a finished run are still the ones that it was made with."""

from ...encoders.pretrained import PretrainedModel
from ..manifest import RunManifest
from ..stages import CustomStages
from .frozen import create_image_encoder


def check_model_revisions(manifest: RunManifest, stages: CustomStages) -> None:
    """Refuse a local model directory or a user's module whose weights have changed.

    Args:
        manifest: The finished run.
        stages: The user's own stages.
    """
    revisions = dict(manifest.model_revisions)
    if "backbone" in manifest.stages:
        del revisions[create_image_encoder(manifest, stages, "cpu").name]
    for name, revision in revisions.items():
        _ = PretrainedModel(name, "cpu", revision).revision
