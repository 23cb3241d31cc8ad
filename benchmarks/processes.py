"""Runs Python in a process of its own, as a user would, and measures it. Needs Linux or macOS."""

import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sncd_nb import evaluate

SNCD_SCRIPT = ["-c", "import sys; from sncd_nb.cli import main; sys.exit(main())"]  # what the installed `sncd` runs
ZERO_SHOT_SCRIPT = Path(__file__).with_name("zero_shot.py")
compileall.compile_dir(Path(__file__).parent.parent / "sncd_nb", quiet=1)  # as pip does on installation


@dataclass(frozen=True)
class ProcessMeasurement:
    """The cost of one process.

    Attributes:
        seconds: Wall-clock time.
        gigabytes: Peak resident memory.
    """

    seconds: float
    gigabytes: float


def measure_process(*arguments: Any, cache_directory: Path) -> ProcessMeasurement:
    """Run `python *arguments` to its end.

    Args:
        *arguments: The interpreter's arguments.
        cache_directory: The value of `SNCD_CACHE`.
    """
    start_time = time.monotonic()
    environment = os.environ | {"SNCD_CACHE": str(cache_directory)}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed with status {status}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return ProcessMeasurement(round(time.monotonic() - start_time, 3), round(peak_bytes / 1e9, 2))


def _join_class_names(image_directory: Path, extra_names: Sequence[str] = ()) -> str:
    return ",".join([*sorted(directory.name for directory in image_directory.iterdir()), *extra_names])


def count_images(image_directory: Path) -> int:
    """Count the files in class directories.

    Args:
        image_directory: Their parent.
    """
    return len(list(image_directory.glob("*/*")))


def measure_discover(
    image_directory: Path, run_directory: Path, cache_directory: Path, extra_names: Sequence[str] = ()
) -> dict[str, float]:
    """Time `sncd discover` on class directories, and score its names.

    Args:
        image_directory: The class directories. The command gets their names, but reads no label from them.
        run_directory: Its `--out`.
        cache_directory: Its embedding cache.
        extra_names: Further names, which no image has.
    """
    names = _join_class_names(image_directory, extra_names)
    arguments = ["discover", "--unlabeled", image_directory, "--names", names, "--out", run_directory]
    seconds = measure_process(*SNCD_SCRIPT, *arguments, cache_directory=cache_directory).seconds
    return {"seconds": seconds, "naming": evaluate(run_directory / "predictions.csv", image_directory)["naming"]}


def copy_class_directories(class_directories: Iterable[Path], target: Path, selection: slice) -> Path:
    """Copy some files of each class directory.

    Args:
        class_directories: The sources.
        target: The new parent directory, which is returned.
        selection: Which of each directory's sorted files to copy.
    """
    for directory in class_directories:
        (target / directory.name).mkdir(parents=True)
        for path in sorted(directory.iterdir())[selection]:
            shutil.copy(path, target / directory.name)
    return target


def _measure_zero_shot(image_directory: Path, scratch_directory: Path) -> dict[str, float]:
    table_path = scratch_directory / "zero_shot.csv"
    arguments = [ZERO_SHOT_SCRIPT, image_directory, _join_class_names(image_directory), table_path]
    return {
        "seconds": measure_process(*arguments, cache_directory=scratch_directory / "cache").seconds,
        "naming": evaluate(table_path, image_directory)["naming"],
        "images": count_images(image_directory),
    }


def compare_with_zero_shot(image_directory: Path, scratch_directory: Path, stride: int = 1) -> dict[str, dict]:
    """Time `sncd discover` with an empty cache, and then the zero-shot script, as whole processes.

    Args:
        image_directory: Class directories.
        scratch_directory: An empty directory. The run stays in its `run`, and the embeddings in its `cache`.
        stride: The script sees every `stride`-th image. Its time for all is extrapolated along the line through that
            run and a tiny one, and `naming_on_sample` scores `sncd discover` on the same images.

    Returns:
        The seconds and the naming accuracy of `discover` and of `zero_shot`.
    """
    run_directory = scratch_directory / "run"
    discover = measure_discover(image_directory, run_directory, scratch_directory / "cache")
    if stride == 1:
        return {"discover": discover, "zero_shot": _measure_zero_shot(image_directory, scratch_directory)}
    class_directories = sorted(image_directory.iterdir())
    tiny_directory = copy_class_directories(class_directories, scratch_directory / "tiny", slice(2))
    sample_directory = copy_class_directories(class_directories, scratch_directory / "sample", slice(0, None, stride))
    tiny = _measure_zero_shot(tiny_directory, scratch_directory)
    zero_shot = _measure_zero_shot(sample_directory, scratch_directory)
    seconds_per_image = (zero_shot["seconds"] - tiny["seconds"]) / (zero_shot["images"] - tiny["images"])
    remaining_count = count_images(image_directory) - zero_shot["images"]
    zero_shot["seconds"] = round(zero_shot["seconds"] + seconds_per_image * remaining_count, 3)
    discover["naming_on_sample"] = evaluate(run_directory / "predictions.csv", sample_directory)["naming"]
    return {"discover": discover, "zero_shot": zero_shot}


def time_call(function: Callable[[], Any]) -> tuple[Any, float]:
    """Call a function in this process.

    Args:
        function: Takes no argument.

    Returns:
        Its value, and the wall-clock seconds that it took.
    """
    start_time = time.monotonic()
    value = function()
    return value, time.monotonic() - start_time


def call_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process, with the huge pages that the `sncd` command requests.

    Args:
        function: A module-level function.
        *arguments: Its arguments.
    """
    with patch.dict(os.environ, THP_MEM_ALLOC_ENABLE="1"), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
