"""Times each interface that users call, on small and large inputs. `speed.py` stores the results.

usage: python benchmarks/interface_speed.py [IMAGE_COUNT...]
"""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from pprint import pprint
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Browser, sync_playwright

import fake_models
from processes import SNCD_SCRIPT, measure_process, time_call
from sncd_nb import SNCDClassifier, load
from sncd_nb.io.tables import write_table

IMAGE_COUNTS = (100, 2_000, 50_000)
Timings = dict[str, float]  # description -> seconds


def time_real_commands(run_directory: Path, image_directory: Path, new_directory: Path, cache: Path) -> Timings:
    """Time the commands that need the real models, on a finished run.

    Args:
        run_directory: The run, which `sncd add` changes.
        image_directory: Its images, as class directories.
        new_directory: Class directories of other images.
        cache: The run's embedding cache.
    """
    scratch_directory = run_directory.parent
    new_paths = sorted(new_directory.glob("*/*"))
    image_count = len(list(image_directory.glob("*/*")))
    predict = ["predict", run_directory, "--overwrite", "--out", scratch_directory / "predicted.csv"]
    commands = {
        "`sncd --help`": ["--help"],
        "`sncd predict`, one new image": [*predict, new_paths[0]],
        f"`sncd add`, {len(new_paths)} new images": ["add", run_directory, new_directory],
        f"`sncd audit`, {image_count} cached images": ["audit", image_directory, "--out", scratch_directory / "audit"],
        "`sncd demo`": ["demo", "--out", scratch_directory / "demo"],
    }
    return {
        description: measure_process(*SNCD_SCRIPT, *arguments, cache_directory=cache).seconds
        for description, arguments in commands.items()
    }


def _time_commands(image_directory: Path, run_directory: Path) -> tuple[Timings, float]:
    """Create the run. Return the seconds of each command, and the peak gigabytes of any."""
    scratch_directory = run_directory.parent
    class_names = fake_models.CLASS_NAMES
    new_directory = fake_models.write_images(scratch_directory / "new", 60)
    answers_path = scratch_directory / "answers.csv"
    write_table(answers_path, [("path", "name"), *((f"{name}/0.jpg", name) for name in class_names)])
    predictions_path = run_directory / "predictions.csv"
    fake_sncd = fake_models.__file__
    discover = [fake_sncd, "discover", "--unlabeled", image_directory, "--out"]
    predict = [fake_sncd, "predict", run_directory, "--overwrite", "--out", scratch_directory / "predicted.csv"]
    commands: dict[str, list[Any]] = {
        "`sncd discover`, empty cache": [*discover, run_directory, "--names", ",".join(class_names)],
        "`sncd discover` without names, cached": [*discover, scratch_directory / "unnamed"],
        "`sncd add`, 60 images": [fake_sncd, "add", scratch_directory / "unnamed", new_directory],
        "`sncd audit`, cached": [fake_sncd, "audit", image_directory, "--out", scratch_directory / "audit"],
        "`sncd predict`, one image": [*predict, new_directory / class_names[0] / "0.jpg"],
        "`sncd predict`, all images": [*predict, image_directory],
        "`sncd answer`, 20 answers": [*SNCD_SCRIPT, "answer", run_directory, answers_path],
        "`sncd evaluate`": [*SNCD_SCRIPT, "evaluate", predictions_path, "--truth", image_directory],
        "`sncd export`": [
            *SNCD_SCRIPT,
            "export",
            predictions_path,
            image_directory,
            "--out",
            scratch_directory / "out",
        ],
    }
    measurements = {
        description: measure_process(*arguments, cache_directory=scratch_directory / "cache")
        for description, arguments in commands.items()
    }
    timings = {description: measurement.seconds for description, measurement in measurements.items()}
    return timings, max(measurement.gigabytes for measurement in measurements.values())


def _time_python_calls(run_directory: Path) -> Timings:
    result = load(run_directory)
    answer_seconds = []
    for _ in range(3):
        answers = {path: path.partition("/")[0] for path in result.questions(20).path}
        answer_seconds.append(time_call(partial(result.answer, answers))[1])
    features = result.get_snapshot().features
    labels = [row.name if index % 10 == 0 else -1 for index, row in enumerate(result.rows)]
    estimator = SNCDClassifier()
    return {
        "`result.answer`, 20 answers": median(answer_seconds),
        "`SNCDClassifier.fit`": time_call(partial(estimator.fit, features, labels))[1],
        "`SNCDClassifier.predict`": time_call(partial(estimator.predict, features))[1],
    }


def _time_review_page(run_directory: Path, browser: Browser) -> Timings:
    page = browser.new_page()

    def load_page(url: str) -> None:
        page.goto(url)
        page.wait_for_selector(".card")

    def answer_question() -> None:
        page.keyboard.press("1")
        page.wait_for_function("status => status.textContent.includes('saved')", arg=page.query_selector("footer"))

    start_time = time.monotonic()
    command = [sys.executable, *SNCD_SCRIPT, "review", run_directory, "--no-browser"]
    with page, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            timings = {"`sncd review`, until it serves": time.monotonic() - start_time}
            timings["loading its page"] = time_call(partial(load_page, url))[1]
            page.keyboard.press("q")
            timings["an answer on that page, until it is saved"] = time_call(answer_question)[1]
        finally:
            server.terminate()
        server.wait()
        timings["loading report.html"] = time_call(partial(load_page, (run_directory / "report.html").as_uri()))[1]
    return timings


def time_interfaces(image_counts: tuple[int, ...] = IMAGE_COUNTS) -> dict[int, dict[str, Any]]:
    """Time each interface on synthetic images with fake models, which leaves the time around the models.

    Args:
        image_counts: The sizes of the data sets.

    Returns:
        Image count -> the `seconds` of each interface, and the peak `gigabytes` of any command.
    """
    results = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for image_count in image_counts:
            with TemporaryDirectory() as scratch_directory:
                image_directory = fake_models.write_images(Path(scratch_directory, "images"), image_count)
                run_directory = Path(scratch_directory, "run")
                timings, gigabytes = _time_commands(image_directory, run_directory)
                timings |= _time_review_page(run_directory, browser)
                timings |= _time_python_calls(run_directory)
            rounded_timings = {description: round(seconds, 3) for description, seconds in timings.items()}
            results[image_count] = {"seconds": rounded_timings, "gigabytes": gigabytes}
    return results


if __name__ == "__main__":
    pprint(time_interfaces(tuple(map(int, sys.argv[1:])) or IMAGE_COUNTS), sort_dicts=False)
