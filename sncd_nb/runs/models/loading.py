"""Reads and writes model.safetensors."""

from collections.abc import Sequence
from pathlib import Path

from ...base.configs import PaperConfig
from ...trainer.checkpoints import load_tensors, save_tensors
from ...trainer.device import Device
from ..directory import MODEL_FILE
from ..manifest import RunManifest
from ..migrations.frozen_model import FORMAT_3_KEY, migrate_frozen_model
from ..migrations.linear_model import WEIGHTS_KEY, LinearModel
from ..stages import NO_CUSTOM_STAGES, CustomStages
from .audit import LABELS_KEY, AuditModel
from .base import Model
from .frozen import FrozenModel
from .paper import PaperModel


def load_model(
    run_directory: Path,
    manifest: RunManifest,
    device: Device,
    hashes: Sequence[str],
    stages: CustomStages = NO_CUSTOM_STAGES,
) -> Model:
    """Read the model of a finished run of any released format. No pretrained model loads.

    Args:
        run_directory: The run directory.
        manifest: The content of its run.json.
        device: Where encoders run.
        hashes: The content hash of every unlabeled image of the run, which format 3 needs.
        stages: The user's own stages, if the run was fitted with any.
    """
    tensors, _ = load_tensors(run_directory / MODEL_FILE)
    if isinstance(manifest.config, PaperConfig):
        return PaperModel(tensors, manifest, device)
    if WEIGHTS_KEY in tensors:
        return LinearModel(tensors, manifest, device)
    if LABELS_KEY in tensors:
        return AuditModel(tensors, manifest, device, stages)
    if FORMAT_3_KEY in tensors:
        tensors, manifest = migrate_frozen_model(tensors, manifest, hashes)
    return FrozenModel(tensors, manifest, device, stages)


def save_model(directory: Path, model: Model) -> None:
    """Write model.safetensors atomically.

    Args:
        directory: The run directory or its staging directory.
        model: Any model.
    """
    save_tensors(directory / MODEL_FILE, model.tensors)
