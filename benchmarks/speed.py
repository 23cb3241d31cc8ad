"""Times each piece of work beside its baseline, and rewrites the CPU tables of docs/speed.md.

usage: python benchmarks/speed.py DATA [PART...]

DATA holds class directories: cifar100/train, and those of `PHOTO_SETS`. The parts are large, small, interfaces,
training and decoding; by default all run. Leave the machine otherwise idle.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pandas import DataFrame

import decoding_speed
import interface_speed
import training_speed
from doc_tables import write_page
from processes import compare_with_zero_shot, copy_class_directories, count_images, measure_discover
from sncd_nb.base.files import read_json, write_json
from sncd_nb.data import random_split

RESULTS_PATH = Path(__file__).parent / "results" / "speed.json"
MAX_ZERO_SHOT_IMAGES = 1000  # the script takes the same time for each image
EXTRA_NAMES = ["giraffe", "penguin", "teapot", "violin", "zebra"]
PHOTO_SETS = {"Caltech-101": "photos/novel", "clothing": "clothing", "produce": "produce"}
CIFAR_SPLIT_SEEDS = (101, 102)


def _measure_dataset(title: str, class_directories: Sequence[Path], per_class: int, time_commands: bool) -> dict:
    """Compare with zero-shot on the first images of each class, then run again with more names."""
    with TemporaryDirectory() as directory_name:
        scratch_directory = Path(directory_name)
        cache_directory = scratch_directory / "cache"
        image_directory = copy_class_directories(class_directories, scratch_directory / "images", slice(per_class))
        image_count = count_images(image_directory)
        row: dict[str, Any] = {"dataset": title, "images": image_count}
        row |= compare_with_zero_shot(image_directory, scratch_directory, -(-image_count // MAX_ZERO_SHOT_IMAGES))
        row["more_names"] = measure_discover(image_directory, scratch_directory / "more", cache_directory, EXTRA_NAMES)
        if time_commands:
            new_directory = scratch_directory / "new"
            copy_class_directories(class_directories, new_directory, slice(per_class, per_class + 2))
            row["commands"] = interface_speed.time_real_commands(
                scratch_directory / "run", image_directory, new_directory, cache_directory
            )
    print(row, flush=True)
    return row


def _measure_large_sets(data_directory: Path) -> list[dict]:
    train_directory = data_directory / "cifar100" / "train"
    class_names = [directory.name for directory in train_directory.iterdir()]
    rows = []
    for seed in CIFAR_SPLIT_SEEDS:
        class_directories = [train_directory / name for name in random_split(class_names, 20, seed)]
        rows.append(_measure_dataset(f"CIFAR-100, split {seed}", class_directories, 500, time_commands=False))
    return rows


def _measure_small_sets(data_directory: Path) -> list[dict]:
    rows: list[dict] = []
    for title, subdirectory in PHOTO_SETS.items():
        class_directories = sorted((data_directory / subdirectory).iterdir())
        rows.append(_measure_dataset(title, class_directories, 400 // len(class_directories), time_commands=not rows))
    return rows


PARTS: dict[str, Callable[[Path], Any]] = {
    "large": _measure_large_sets,
    "small": _measure_small_sets,
    "interfaces": lambda _: interface_speed.time_interfaces(),
    "training": lambda _: training_speed.measure_training_speed(),
    "decoding": lambda _: decoding_speed.measure_decoding(),
}


def _format_seconds(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def _build_discovery_table(rows: list[dict]) -> DataFrame:
    table = {}
    for row in rows:
        discover = row["discover"]
        zero_shot = row["zero_shot"]
        table[f"{row['dataset']}, {row['images']:,} images"] = {
            "`sncd discover`": _format_seconds(discover["seconds"]),
            "zero-shot": _format_seconds(zero_shot["seconds"]),
            "speedup": f"{zero_shot['seconds'] / discover['seconds']:.1f}x",
            "accuracy": f"{100 * discover.get('naming_on_sample', discover['naming']):.1f}",
            "zero-shot accuracy": f"{100 * zero_shot['naming']:.1f}",
            "five more names": _format_seconds(row["more_names"]["seconds"]),
        }
    return DataFrame.from_dict(table, orient="index").rename_axis("data set")


def _build_size_table(measurements: dict[str, dict]) -> DataFrame:
    columns = {}
    for image_count, measurement in measurements.items():
        cells = {description: _format_seconds(seconds) for description, seconds in measurement["seconds"].items()}
        cells["peak memory of any command"] = f"{measurement['gigabytes']:.1f} GB"
        columns[f"{int(image_count):,} images"] = cells
    return DataFrame(columns).rename_axis("work")


def _build_baseline_table(rows: list[dict]) -> DataFrame:
    table = {
        row["task"]: {
            "baseline": row["baseline"],
            "sncd_nb": _format_seconds(row["seconds"]),
            "baseline's time": _format_seconds(row["baseline_seconds"]),
            "speedup": f"{row['baseline_seconds'] / row['seconds']:.1f}x",
        }
        for row in rows
    }
    return DataFrame.from_dict(table, orient="index").rename_axis("work")


def build_tables(results: dict[str, Any]) -> dict[str, DataFrame]:
    """Build the generated tables of docs/speed.md.

    Args:
        results: The content of `RESULTS_PATH`.
    """
    commands = {work: _format_seconds(seconds) for work, seconds in results["small"][0]["commands"].items()}
    return {
        "discovery": _build_discovery_table(results["small"] + results["large"]),
        "commands": DataFrame({"time": commands}).rename_axis("work"),
        "sizes": _build_size_table(results["interfaces"]),
        "baselines": _build_baseline_table(results["decoding"] + results["training"]),
    }


def main(data_directory: str, *part_names: str) -> None:
    """Measure some parts, store their results, and rewrite the page once every part has results.

    Args:
        data_directory: DATA.
        *part_names: Keys of `PARTS`; none means all.
    """
    for name in part_names or PARTS:
        measurements = PARTS[name](Path(data_directory))
        stored = read_json(RESULTS_PATH) if RESULTS_PATH.exists() else {}
        write_json(RESULTS_PATH, stored | {name: measurements})
    results = read_json(RESULTS_PATH)
    if results.keys() >= PARTS.keys():
        write_page("speed.md", build_tables(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
