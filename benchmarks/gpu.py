"""The measurements that need a GPU.

usage: python benchmarks/gpu.py [speed] [discover] [paper] [--pile DIR] [--data DIR] [--vectors FILE]

speed     times a training step against plain PyTorch.
discover  times `sncd discover` against zero_shot.py on the class directories in --pile, and on 20 images of each.
paper     runs `sncd benchmark` at the paper's scale, in time slices. The same command resumes.

The first two update results/gpu.json. Leave the machine otherwise idle.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import training_speed
from processes import call_in_subprocess, compare_with_zero_shot, copy_class_directories, count_images
from sncd_nb.base.configs import PRESETS, PaperConfig
from sncd_nb.base.errors import OutOfTime
from sncd_nb.base.files import read_json, write_json
from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.data import Task
from sncd_nb.io.word_vectors import GLOVE
from sncd_nb.trainer.checkpoints import Checkpointer
from sncd_nb.training import Supervised, pretrain

RESULTS_PATH = Path(__file__).parent / "results" / "gpu.json"
RUN_NAMES = ["kmeans", "sncd", "words"]
OUT_OF_TIME_STATUS = 75


def _store_result(section: str, name: str, value: Any) -> None:
    """Write one result at once, so that an interrupted run keeps it."""
    results = read_json(RESULTS_PATH) if RESULTS_PATH.exists() else {}
    hardware = {"gpu": torch.cuda.get_device_name(), "cores": os.cpu_count(), "torch": torch.__version__}
    results.setdefault(section, {}).update({"hardware": hardware, name: value})
    write_json(RESULTS_PATH, results)
    print(name, value, flush=True)


def measure_step(options: argparse.Namespace) -> None:
    """Store the milliseconds of a discovery step at the paper's CIFAR100-20 settings.

    Args:
        options: Unused.
    """
    config = PRESETS["cifar"]
    variants = {
        "plain": (training_speed.time_plain_step, config),
        "eager": (training_speed.time_package_step, config),
        "compiled": (training_speed.time_package_step, replace(config, compile=True)),
    }
    for name, (time_step, variant_config) in variants.items():
        seconds = call_in_subprocess(time_step, variant_config, config.discovery.batch)
        _store_result("step_milliseconds", name, round(1000 * seconds, 1))


def measure_discover(options: argparse.Namespace) -> None:
    """Store the time and accuracy of `sncd discover` and of the zero-shot script, on a subset and on all images.

    Args:
        options: `pile` holds the class directories.
    """
    with TemporaryDirectory() as subset_directory:
        subset = copy_class_directories(options.pile.iterdir(), Path(subset_directory), slice(20))
        for image_directory in (subset, options.pile):  # the subset also warms the file cache for both programs
            with TemporaryDirectory() as scratch_directory:
                comparison = compare_with_zero_shot(image_directory, Path(scratch_directory))
            _store_result("discover", f"{count_images(image_directory):,} images", comparison)


@contextmanager
def _share_pretraining(directory: Path) -> Iterator[None]:
    """Make runs with the same pretraining use one checkpoint, so that the encoder is trained once."""

    def pretrain_once(task: Task, config: PaperConfig, *, checkpointer: Checkpointer, **options: Any) -> Supervised:
        settings = (config.image_size, config.width, config.distortion, config.temperature, config.pretraining)
        digest = sha256(repr(settings).encode() + task.labels.numpy().tobytes())
        digest.update(task.images[task.labeled_indices[:256]].numpy().tobytes())
        shared_checkpointer = replace(checkpointer, directory=directory / digest.hexdigest()[:12])
        return pretrain(task, config, checkpointer=shared_checkpointer, **options)

    with (
        patch("sncd_nb.runs.models.paper.pretrain", pretrain_once),
        patch("sncd_nb.bench.predictors.pretrain", pretrain_once),
    ):
        yield


def run_paper_benchmarks(options: argparse.Namespace) -> None:
    """Run k-means, SNCD, and the `words` namer on SNCD's clusters, and add their records to a results file.

    Args:
        options: The parsed command line.
    """
    settings = {"compile": True} | dict(setting.partition("=")[::2] for setting in options.set)
    directory = options.out / f"{options.dataset}-{options.seed}"
    common = {"data": options.data, "recipe": "paper", "settings": settings, "seed": options.seed}
    options_by_run: dict[str, dict[str, Any]] = {
        "kmeans": {"method": "kmeans", "max_minutes": options.minutes},
        "sncd": {"vectors": options.vectors, "max_minutes": options.minutes},
        "words": {"vectors": options.vectors, "namer": "words", "trained": directory / "sncd"},
    }
    slice_count = 0
    for name in options.runs:
        record = None
        while record is None:
            try:
                with _share_pretraining(directory / "pretraining"):
                    record = run_benchmark(
                        options.dataset, directory / name, results=options.results, **common | options_by_run[name]
                    )
            except OutOfTime as interruption:
                print(interruption, flush=True)
                slice_count += 1
                if slice_count == options.slices:
                    sys.exit(OUT_OF_TIME_STATUS)
        print(name, record["unlabeled"]["task_aware"], record["time"], flush=True)


def main(arguments: list[str] | None = None) -> None:
    """Run the requested parts in order.

    Args:
        arguments: The command line; `sys.argv` by default.
    """
    parts = {"speed": measure_step, "discover": measure_discover, "paper": run_paper_benchmarks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--pile", metavar="DIR", type=Path, help="class directories, for discover")
    parser.add_argument("--dataset", default="cifar100-20")
    parser.add_argument("--data", metavar="DIR", help="class directories (default: download)")
    parser.add_argument("--vectors", metavar="FILE", default=GLOVE, help="word vectors (default: GloVe 300d)")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override a setting")
    parser.add_argument("--runs", nargs="+", choices=RUN_NAMES, default=RUN_NAMES, help="words renames sncd's clusters")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=9, help="the length of a time slice")
    parser.add_argument("--slices", type=int, help=f"stop after this many, with exit status {OUT_OF_TIME_STATUS}")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--results", type=Path, default=Path("runs/results.json"))
    options = parser.parse_args(arguments)
    if "discover" in options.parts and options.pile is None:
        parser.error("discover requires --pile")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
