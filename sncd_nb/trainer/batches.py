"""Batches of a fixed shape, from tensors on the device or from files on disk."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from ..base.configs import ScheduleConfig
from .device import CPU, Device, mixed_precision, move_model, move_to_device, seeded, select_device
from .distributed import all_gather, get_rank_and_world_size, init_process_group, shard_indices

if TYPE_CHECKING:
    from ..data import Task

MAX_READER_THREADS = 16  # each holds a whole batch in memory
INFERENCE_BATCH_SIZE = 256
GPU_INFERENCE_BATCH_VALUES = 2**23  # small images need larger batches to keep a GPU busy


class RawBatch(NamedTuple):
    """A batch before augmentation. The labeled samples come first.

    Attributes:
        images: (shard_size, ...) this process's shard of the batch.
        labels: (labeled_count,) class indices, for the whole batch.
        indices: (batch_size,) indices into `task.images`, for the whole batch.
    """

    images: Tensor
    labels: Tensor
    indices: Tensor


class Batch(NamedTuple):
    """A batch after augmentation. The labeled samples come first.

    Attributes:
        views: One (view_count, shard_size, ...) tensor for each view size, the large views first.
        labels: (labeled_count,) class indices, for the whole batch.
        indices: (batch_size,) indices into `task.images`, for the whole batch.
    """

    views: list[Tensor]
    labels: Tensor
    indices: Tensor


# From images and their indices to `Batch.views`. It draws from the default random generator of the images' device.
Augmentation = Callable[[Tensor, Tensor], list[Tensor]]


def load_images(images: Any, index_batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Yield `images[indices]` on a device for each batch of indices.

    Args:
        images: A tensor, or an object that reads files when it is indexed. Files are prefetched in threads.
        index_batches: One (batch_size,) tensor for each batch.
        device: Where the batches go.
    """
    if isinstance(images, Tensor):
        for indices in index_batches:
            yield move_to_device(images[move_to_device(indices, images.device)], device)
        return
    cores_per_process = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    thread_count = max(1, min(MAX_READER_THREADS, cores_per_process))
    with ThreadPoolExecutor(thread_count) as pool:
        futures = (pool.submit(images.__getitem__, indices) for indices in index_batches)
        pending = deque(islice(futures, thread_count))
        while pending:
            pending.extend(islice(futures, 1))
            yield move_to_device(pending.popleft().result(), device).contiguous()


@torch.no_grad()
def extract_features(encoder: nn.Module, images: Any, indices: Tensor | None = None) -> Tensor:
    """Run an encoder in evaluation mode and mixed precision, sharded over the processes.

    Args:
        encoder: Runs on the device of its parameters.
        images: (image_count, ...) as a tensor, or an object that reads files when it is indexed.
        indices: (sample_count,) the images to encode; all by default.

    Returns:
        (sample_count, feature_dim) fp32 features on the CPU.
    """
    if indices is None:
        indices = torch.arange(len(images))
    device = next((parameter.device for parameter in encoder.parameters()), CPU)
    batch_size = INFERENCE_BATCH_SIZE
    if device.type == "cuda" and isinstance(images, Tensor):
        batch_size = max(batch_size, GPU_INFERENCE_BATCH_VALUES // images.shape[1:].numel())
    move_model(encoder, device)
    was_training = encoder.training
    encoder.eval()
    with mixed_precision(device):
        chunks = [encoder(chunk) for chunk in load_images(images, shard_indices(indices).split(batch_size), device)]
    encoder.train(was_training)
    return all_gather(torch.cat(chunks).float())[: len(indices)].cpu()


def _sample_indices(sample_count: int, step_count: int, samples_per_step: int) -> Tensor:
    """Return (step_count, samples_per_step) indices from as many random permutations as it takes."""
    if samples_per_step == 0:
        return torch.empty(step_count, 0, dtype=torch.long)
    total = step_count * samples_per_step
    permutations = [torch.randperm(sample_count) for _ in range(math.ceil(total / sample_count))]
    return torch.cat(permutations)[:total].view(step_count, samples_per_step)


class BatchLoader:
    """Iterates over one epoch. Every batch has the same numbers of labeled and unlabeled samples.

    Each pass draws its order from PyTorch's default generator, and then seeds that generator differently in each
    process until the pass ends, so that the processes agree on the batches and augment them independently.

    Args:
        task: The data. `self.task` is a copy whose images, if they are a tensor, are on the device.
        schedule: Gives the batch size, the unlabeled fraction and the minimum number of steps.
        device: The training device.
    """

    def __init__(self, task: "Task", schedule: ScheduleConfig, device: Device = None):
        self.schedule = schedule
        self.device = select_device(device)
        init_process_group(self.device)
        self.task = replace(task, images=task.images.to(self.device)) if isinstance(task.images, Tensor) else task
        _, world_size = get_rank_and_world_size()
        image_count = len(task.images)
        labeled_count = len(task.labels)
        self.batch_size = max(min(schedule.batch, image_count), 2 * world_size) // world_size * world_size
        self.step_count = max(math.ceil(image_count / self.batch_size), schedule.min_steps)
        if labeled_count == image_count:
            self.unlabeled_per_batch = 0
        elif labeled_count == 0:
            self.unlabeled_per_batch = self.batch_size
        else:
            unlabeled_fraction = schedule.unlabeled_share or 1 - labeled_count / image_count
            self.unlabeled_per_batch = min(max(round(self.batch_size * unlabeled_fraction), 1), self.batch_size - 1)

    def __len__(self) -> int:
        return self.step_count

    def __iter__(self) -> Iterator[RawBatch]:
        images = self.task.images
        labeled_count = len(self.task.labels)
        labeled = _sample_indices(labeled_count, self.step_count, self.batch_size - self.unlabeled_per_batch)
        unlabeled = _sample_indices(len(images) - labeled_count, self.step_count, self.unlabeled_per_batch)
        indices = torch.cat([labeled, labeled_count + unlabeled], 1)
        device_indices = indices.to(self.device)
        labels = self.task.labels[labeled].to(self.device)
        shards = [shard_indices(row) for row in (device_indices if isinstance(images, Tensor) else indices)]
        rank, _ = get_rank_and_world_size()
        with seeded(int(torch.randint(2**31, ())), rank, device=self.device):
            for step, shard in enumerate(load_images(images, shards, self.device)):
                yield RawBatch(shard, labels[step], device_indices[step])
