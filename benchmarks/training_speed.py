"""Time a training step and its augmentation at the paper's CIFAR100-20 settings, each against plain PyTorch.

usage: python benchmarks/training_speed.py [BATCH_SIZE]

Each step is timed in a process of its own, after an equally long warm-up: one step on a CPU (9 GB of memory at the
full batch size of 512), 50 on a GPU. The pixels are random, which does not affect the time.
"""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import torch
from torch.utils.data import DataLoader

import plain_step
from processes import call_in_subprocess
from sncd_nb.base.configs import PRESETS, PaperConfig
from sncd_nb.data import Task
from sncd_nb.encoder import ResNet18
from sncd_nb.trainer.augmentation import MultiCrop
from sncd_nb.trainer.device import select_device
from sncd_nb.training import Sncd, Supervised, fit

KNOWN_COUNT = 80
CLASS_COUNT = 100
DEVICE = select_device()
STEP_COUNT = 1 if DEVICE.type == "cpu" else 50


class _StepOnlySncd(Sncd):
    def update_state(self, task: Task, progress: float) -> None:
        """Skip the work between epochs, which is not part of a step."""


def _create_random_task(image_count: int) -> Task:
    images = torch.randint(256, (image_count, 3, 32, 32), dtype=torch.uint8)
    labels = torch.arange(image_count * KNOWN_COUNT // CLASS_COUNT) % KNOWN_COUNT
    class_names = [str(index) for index in range(CLASS_COUNT)]
    return Task(images, labels, class_names[:KNOWN_COUNT], class_names[KNOWN_COUNT:])


def _create_learner(config: PaperConfig) -> Sncd:
    encoder = ResNet18(config)
    pretrained = Supervised(encoder, encoder.feature_dim, KNOWN_COUNT)
    learner = _StepOnlySncd(pretrained, torch.randn(CLASS_COUNT, 300), config)
    learner.prototypes.memory.normal_()
    return learner


def _time_after_warmup(function: Callable[[], object], call_count: int) -> float:
    """Return the mean seconds of `call_count` calls, after as many untimed ones."""
    for _ in range(call_count):
        function()
    torch.get_device_module(DEVICE).synchronize()
    start_time = time.perf_counter()
    for _ in range(call_count):
        function()
    torch.get_device_module(DEVICE).synchronize()
    return (time.perf_counter() - start_time) / call_count


def time_package_step(config: PaperConfig, batch_size: int) -> float:
    """Return the seconds of one step of `fit`, from drawing the batch to the optimizer's update.

    Args:
        config: The model, and whether to compile.
        batch_size: Images in a batch.
    """
    learner = _create_learner(config)
    schedule = replace(config.discovery, epochs=2, batch=batch_size)
    fit(learner, _create_random_task(batch_size * STEP_COUNT), MultiCrop(config), schedule, compile=config.compile)
    return learner.history[-1]["seconds"] / STEP_COUNT


def time_plain_step(config: PaperConfig, batch_size: int) -> float:
    """Return the seconds of one plain step, while the loader's workers prepare the next batches.

    Args:
        config: The model.
        batch_size: Images in a batch.
    """
    model = plain_step.PlainSncd(_create_learner(config)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9, weight_decay=config.discovery.weight_decay)
    task = _create_random_task(batch_size * STEP_COUNT * 2)
    dataset = plain_step.ViewsDataset(task.images[:], task.labels, config)
    worker_count = min(10, os.cpu_count() or 1)
    loader = DataLoader(dataset, batch_size, shuffle=True, num_workers=worker_count, pin_memory=DEVICE.type == "cuda")
    batches = iter(loader)
    return _time_after_warmup(lambda: plain_step.run_step(model, optimizer, *next(batches)), STEP_COUNT)


def time_augmentation(config: PaperConfig, batch_size: int) -> tuple[float, float]:
    """Return the seconds that `MultiCrop` and torchvision take for a batch, with equally many threads or workers.

    Args:
        config: The views.
        batch_size: Images in a batch.
    """
    batch_count = 10
    task = _create_random_task(batch_size * batch_count)
    images = task.images[:].to(DEVICE)
    multi_crop = MultiCrop(config)
    dataset = plain_step.ViewsDataset(task.images[:], task.labels, config)
    loader = DataLoader(dataset, batch_size, shuffle=True, num_workers=torch.get_num_threads(), persistent_workers=True)

    def run_multi_crop() -> None:
        for indices in torch.randperm(len(images)).split(batch_size):
            multi_crop(images[indices])

    def run_torchvision() -> None:
        for _ in loader:
            pass

    return _time_after_warmup(run_multi_crop, 1) / batch_count, _time_after_warmup(run_torchvision, 1) / batch_count


def measure_training_speed(batch_size: int = PRESETS["cifar"].discovery.batch) -> list[dict]:
    """Return a table row for the step and one for the augmentation, in seconds per batch.

    Args:
        batch_size: Images in a batch.
    """
    config = PRESETS["cifar"]
    multi_crop_seconds, torchvision_seconds = time_augmentation(config, batch_size)
    return [
        {
            "task": "training step at full settings",
            "baseline": "PIL transforms in loader workers, loops over views and heads, fp32",
            "seconds": call_in_subprocess(time_package_step, config, batch_size),
            "baseline_seconds": call_in_subprocess(time_plain_step, config, batch_size),
        },
        {
            "task": "augmentation alone, 4 views",
            "baseline": "torchvision per image, on the same cores",
            "seconds": multi_crop_seconds,
            "baseline_seconds": torchvision_seconds,
        },
    ]


if __name__ == "__main__":
    for row in measure_training_speed(*map(int, sys.argv[1:])):
        speedup = row["baseline_seconds"] / row["seconds"]
        print(f"{row['task']}: {row['seconds']:.3f} s against {row['baseline_seconds']:.3f} s, {speedup:.2f}x")
