"""What lesson 09's loop delegates: the device, precision, compilation, other processes, history and resuming."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..base.errors import InputError
from .batches import Augmentation, Batch, BatchLoader, RawBatch
from .checkpoints import Checkpointer, TrainingState
from .cuda_graph import CudaGraphStep
from .device import Precision, full_precision, mixed_precision, select_precision
from .distributed import convert_batch_norm, get_rank_and_world_size, shard_indices
from .winograd import convert_convolutions

# Far above the norms of stable training. If a batch's images are identical, batch norm finds no variance and
# multiplies the gradient by 1 / sqrt(eps) in each layer; without clipping, one such step destroys the weights.
MAX_GRADIENT_NORM = 1000.0

# Called with the learner after each epoch. The metrics that it returns are merged into `learner.history[-1]`.
Callback = Callable[[Any], Mapping[str, float] | None]


def run_forward_pass(model: nn.Module, augmentation: Augmentation, batch: RawBatch) -> dict[str, Tensor]:
    """Augment a batch and compute its losses. This is the function that `compile=True` compiles.

    Args:
        model: A learner, or its `DistributedDataParallel` wrapper.
        augmentation: Runs in fp32.
        batch: On the model's device.
    """
    with full_precision(batch.images):
        views = augmentation(batch.images, shard_indices(batch.indices))
    return model(Batch(views, batch.labels, batch.indices))


@contextmanager
def _autotune_convolutions() -> Iterator[None]:
    previous = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = not torch.backends.cudnn.deterministic
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = previous


class Trainer:
    """Runs the steps and epochs of one training stage.

    Args:
        learner: A `Learner` of lesson 09, already on the loader's device.
        optimizer: A fused optimizer of its parameters, with one parameter group.
        loader: The batches of an epoch.
        augmentation: Turns images into views.
        compile: Compile the forward and backward passes. On a single GPU, `wrap_step` then also uses a CUDA graph.
    """

    def __init__(
        self,
        learner: Any,
        optimizer: torch.optim.Optimizer,
        loader: BatchLoader,
        augmentation: Augmentation,
        compile: bool = False,
    ):
        self.learner = learner.train()
        self.optimizer = optimizer
        self.loader = loader
        self.augmentation = augmentation
        self.device = loader.device
        self.parameters = list(learner.parameters())
        self.model = learner
        self.rank, world_size = get_rank_and_world_size()
        if world_size > 1:
            convert_batch_norm(learner.encoder)
            self.model = nn.parallel.DistributedDataParallel(learner)
        self.forward_pass = run_forward_pass
        if compile:
            # fallback_random keeps the random numbers of eager mode, so compiling does not change the views.
            self.forward_pass = torch.compile(run_forward_pass, dynamic=False, options={"fallback_random": True})
        elif self.device.type == "cpu":
            convert_convolutions(learner.encoder)
        self.uses_cuda_graph = compile and self.device.type == "cuda" and world_size == 1
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=select_precision(self.device) is Precision.FP16)
        # A CUDA graph would freeze a Python float, so on a GPU the optimizer reads the learning rate from a tensor.
        self.learning_rate = torch.zeros((), device=self.device) if self.device.type == "cuda" else None
        self.metric_names: list[str] = []
        self.metric_sums: Tensor | None = None  # stays on the device: reading it would synchronize with the host
        if isinstance(optimizer, torch.optim.SGD):
            # Fused SGD leaves its momentum uninitialized if fp16 overflows in the first step.
            for parameter in self.parameters:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        elif self.uses_cuda_graph:
            optimizer.param_groups[0]["capturable"] = True
        if self.device.type == "cpu":
            # Adam's private check for graph capture would initialize a GPU that was not requested.
            vars(optimizer)["_accelerator_graph_capture_health_check"] = lambda: None

    def set_learning_rate(self, value: float) -> None:
        """Set the learning rate of the next step.

        Args:
            value: The learning rate.
        """
        self.optimizer.param_groups[0]["lr"] = value if self.learning_rate is None else self.learning_rate.fill_(value)

    def compute_loss(self, batch: RawBatch) -> Tensor:
        """Augment a batch, run the learner in mixed precision, and record the metrics that it returns.

        Args:
            batch: From the loader.

        Returns:
            The learner's scalar `loss`.
        """
        with mixed_precision(self.device):
            metrics = self.forward_pass(self.model, self.augmentation, batch)
        values = torch.stack([value.detach().float() for value in metrics.values()])
        if self.metric_sums is None:
            self.metric_names = list(metrics)
            self.metric_sums = torch.zeros_like(values)
        self.metric_sums += values
        return metrics["loss"]

    def backward(self, loss: Tensor) -> None:
        """Backpropagate, with loss scaling in fp16, and clip the gradient norm.

        Args:
            loss: From `compute_loss`.
        """
        self.scaler.scale(loss.float()).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)

    def update_parameters(self) -> None:
        """Take an optimizer step, unless fp16 overflowed, and clear the gradients."""
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def wrap_step(self, step: Callable[[RawBatch], None]) -> Callable[[RawBatch], None]:
        """Add the progress bar to a training step and, where it applies, the CUDA graph.

        Args:
            step: Calls `compute_loss`, `backward` and `update_parameters`.
        """
        run_step = CudaGraphStep(step, self.device) if self.uses_cuda_graph else step

        def run_and_count_step(batch: RawBatch) -> None:
            try:
                run_step(batch)
            except torch.OutOfMemoryError:
                raise InputError(
                    f"{self.device} ran out of memory at batch size {self.loader.batch_size}. "
                    "Lower the settings pretraining.batch and discovery.batch, or free the device."
                ) from None
            self.progress_bar.update()

        return run_and_count_step

    def iterate_epochs(self, stage: str, checkpointer: Checkpointer, callbacks: Sequence[Callback]) -> Iterator[int]:
        """Restore the checkpoint and yield the remaining epochs. Each is then logged to the history and saved.

        Args:
            stage: Names the checkpoint and the progress bar.
            checkpointer: Where to save, and when to stop.
            callbacks: Called after each epoch, in every process.
        """
        state = TrainingState(stage, self.learner, self.optimizer, self.scaler)
        epoch_count = self.loader.schedule.epochs
        history = checkpointer.restore(state)
        self.learner.history = history
        first_epoch = len(history)
        if 0 < first_epoch < epoch_count:
            self.learner.restore_state(self.loader.task, first_epoch / epoch_count)
        self.progress_bar = tqdm(
            desc=stage,
            total=epoch_count * len(self.loader),
            initial=first_epoch * len(self.loader),
            unit="step",
            disable=True if self.rank > 0 or first_epoch >= epoch_count else None,  # None: only when interactive
        )
        with self.progress_bar, _autotune_convolutions():
            for epoch in range(first_epoch, epoch_count):
                start_time = time.monotonic()
                yield epoch
                row = self._collect_metrics()
                if not math.isfinite(row["loss"]):
                    raise InputError(
                        f"The loss of {stage} is {row['loss']} in epoch {epoch + 1}. Lower the learning rate."
                    )
                row["seconds"] = time.monotonic() - start_time
                history.append(row)
                for callback in callbacks:
                    row.update(callback(self.learner) or {})
                self.progress_bar.set_postfix(row, refresh=False)
                checkpointer.finish_epoch(state, history, is_last_epoch=epoch + 1 == epoch_count)

    def _collect_metrics(self) -> dict[str, float]:
        assert self.metric_sums is not None
        means = (self.metric_sums / len(self.loader)).tolist()
        self.metric_sums.zero_()
        return dict(zip(self.metric_names, means))
