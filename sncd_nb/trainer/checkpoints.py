"""Checkpoints: the model, optimizer, loss scaler and history of a training stage in one safetensors file."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..base.errors import InputError, OutOfTime
from ..base.files import write_atomically
from .distributed import all_gather, get_rank_and_world_size

History = list[dict[str, float]]  # one row of metrics for each epoch

# Checkpoints are written at most at this mean rate. Saving after every two-second GPU epoch would stall training.
MAX_BYTES_PER_SECOND = 5_000_000


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Any = None) -> None:
    """Write a safetensors file atomically.

    Args:
        path: The file to create or replace.
        tensors: Tensors by key, on any device.
        metadata: A JSON-serializable value.
    """
    cpu_tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    content = save(cpu_tensors, {"notes": json.dumps(metadata)})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """Read a file that `save_tensors` wrote.

    Args:
        path: The file.

    Returns:
        The tensors, on the CPU, and the metadata.
    """
    try:
        with safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            return tensors, json.loads(file.metadata()["notes"])
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Copy it again, or rerun with --overwrite.") from None


def select_by_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose keys start with a prefix, with the prefix removed.

    Args:
        tensors: Tensors by key.
        prefix: Such as `model.`.
    """
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


@dataclass(frozen=True)
class TrainingState:
    """The objects whose state a checkpoint holds.

    Attributes:
        stage: Name of the training stage, which is the stem of the checkpoint's file name.
        model: The model, on its training device.
        optimizer: Its optimizer, with one parameter group.
        scaler: The fp16 loss scaler, which is disabled in other precisions.
    """

    stage: str
    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler


def _is_save_due(history: History, byte_count: int) -> bool:
    interval_seconds = byte_count // MAX_BYTES_PER_SECOND
    if interval_seconds == 0:
        return True
    epoch_seconds = [row["seconds"] for row in history]
    return sum(epoch_seconds) // interval_seconds > sum(epoch_seconds[:-1]) // interval_seconds


@dataclass(frozen=True)
class Checkpointer:
    """Saves and restores training, and stops it at a deadline.

    A checkpoint holds no random state, because each epoch is seeded separately. The first process writes it and all
    read it. The deadline is checked between epochs, so each call trains for at least one epoch.

    Attributes:
        directory: Holds one file for each stage. With None, nothing is saved.
        deadline: The value of `time.monotonic()` by which training must have stopped.
    """

    directory: Path | None = None
    deadline: float = float("inf")

    def restore(self, state: TrainingState) -> History:
        """Load the stage's checkpoint, if there is one.

        Args:
            state: Updated in place.

        Returns:
            The history of the completed epochs: empty without a checkpoint.
        """
        if self.directory is None:
            return []
        path = self.directory / f"{state.stage}.safetensors"
        if not path.exists():
            return []
        tensors, metadata = load_tensors(path)
        state.model.load_state_dict(select_by_prefix(tensors, "model."))
        optimizer_state = state.optimizer.state_dict()
        for index, parameter in enumerate(state.optimizer.param_groups[0]["params"]):
            saved = select_by_prefix(tensors, f"optimizer.{index}.")
            if saved:
                # Fused optimizers require their state to have the parameter's memory format.
                optimizer_state["state"][index] = {
                    key: torch.empty_like(parameter).copy_(value) if value.ndim else value
                    for key, value in saved.items()
                }
        state.optimizer.load_state_dict(optimizer_state)
        if metadata["scaler"]:
            state.scaler.load_state_dict(metadata["scaler"])
        return metadata["history"]

    def finish_epoch(self, state: TrainingState, history: History, is_last_epoch: bool) -> None:
        """Save a checkpoint if one is due, and enforce the deadline.

        Args:
            state: The objects to save.
            history: One row for each completed epoch.
            is_last_epoch: The last epoch is always saved.

        Raises:
            OutOfTime: If one more epoch would pass the deadline. All processes raise it together.
        """
        must_stop = False
        if not is_last_epoch:
            is_late = time.monotonic() + history[-1]["seconds"] > self.deadline
            device = next(state.model.parameters()).device
            must_stop = bool(all_gather(torch.tensor([float(is_late)], device=device)).any())
        rank, _ = get_rank_and_world_size()
        if self.directory is not None and rank == 0:
            tensors = {f"model.{key}": value for key, value in state.model.state_dict().items()}
            for index, parameter_state in state.optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{index}.{key}": value for key, value in parameter_state.items()}
            byte_count = sum(tensor.nbytes for tensor in tensors.values())
            if is_last_epoch or must_stop or _is_save_due(history, byte_count):
                metadata = {"history": history, "scaler": state.scaler.state_dict()}
                save_tensors(self.directory / f"{state.stage}.safetensors", tensors, metadata)
        if must_stop:
            raise OutOfTime(
                f"Stopped at the time limit after epoch {len(history)} of {state.stage}. "
                "Run the same command to resume."
            )


NO_CHECKPOINTS = Checkpointer()
