"""Measures the spot-check interval, `add` and the time of an answer, and writes the tables of docs/answers.md.

usage: python benchmarks/annotation_loop.py intervals FEATURES_DIRECTORY
       python benchmarks/annotation_loop.py batches FEATURES_DIRECTORY
       python benchmarks/annotation_loop.py speed

The simulated person answers with the true class. Nothing else sees the true classes, except the scoring.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import torch
from pandas import DataFrame

from accuracy_tasks import SETS, FeatureSet, Task, load_feature_set
from doc_tables import write_page
from sncd_nb import discover
from sncd_nb.base.files import read_json, write_json
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.intervals import compute_accuracy_interval
from sncd_nb.transductive.types import Annotations, Features, Posterior

RESULTS_PATH = Path(__file__).parent / "results" / "annotation_loop.json"
CHECK_COUNT = 40
SIMULATION_COUNT = 2000
BATCH_COUNT = 3
QUESTIONS_PER_BATCH = 10


def answer_questions(classifier: TransductiveClassifier, task: Task, answers: dict[int, int], count: int) -> dict:
    """Return the answers after one more round of questions.

    Args:
        classifier: The fitted engine.
        task: Its input.
        answers: Sample index -> class index, so far.
        count: Number of questions.
    """
    queries = classifier.select_queries(classifier.predict(None, Annotations(answers)), count).tolist()
    return answers | {index: int(task.true_classes[index]) for index in queries}


def simulate_spot_checks(task: Task, posterior: Posterior) -> dict[str, float]:
    """Return the coverage and the mean width of the interval over random samples. Answered samples count as right.

    Args:
        task: The input of the engine.
        posterior: Its result.
    """
    is_correct = (posterior.class_indices == task.true_classes)[~posterior.is_annotated].numpy()
    confidences = posterior.confidence[~posterior.is_annotated].numpy()
    generator = np.random.default_rng(0)
    coverages = []
    widths = []
    for _ in range(SIMULATION_COUNT):
        checked, unchecked = np.split(generator.permutation(len(is_correct)), [CHECK_COUNT])
        interval = compute_accuracy_interval(is_correct[checked], confidences[checked], confidences[unchecked])
        coverages.append(interval.low <= is_correct[unchecked].mean() <= interval.high)
        widths.append((interval.high - interval.low) * len(unchecked) / len(task.true_classes))
    return {"coverage": float(np.mean(coverages)), "width": float(np.mean(widths))}


def measure_intervals(feature_set: FeatureSet) -> dict[str, dict]:
    """Simulate spot checks on an even set, on that set after 30 questions, and on a long-tailed set.

    Args:
        feature_set: The data set.
    """
    task = feature_set.create_even_task()
    classifier = task.fit()
    answers: dict[int, int] = {}
    for _ in range(BATCH_COUNT):
        answers = answer_questions(classifier, task, answers, QUESTIONS_PER_BATCH)
    long_tailed_task = feature_set.create_long_tailed_task(draw=0)
    return {
        "even": simulate_spot_checks(task, classifier.predict()),
        "30 answers": simulate_spot_checks(task, classifier.predict(None, Annotations(answers))),
        "long-tailed": simulate_spot_checks(long_tailed_task, long_tailed_task.fit().predict()),
    }


def measure_batches(feature_set: FeatureSet) -> dict[str, float]:
    """Return the accuracy after adding random thirds, and that of one fit with the same answers.

    Args:
        feature_set: The data set.
    """
    task = feature_set.create_even_task()
    classifier = None
    answers: dict[int, int] = {}
    for indices in torch.arange(len(task.true_classes)).chunk(BATCH_COUNT):
        blocks = tuple(block[indices] for block in task.features.visual_blocks)
        features = Features(blocks, task.features.image_embeddings[indices])
        if classifier is None:
            label_set = replace(task.label_set, labels=None)
            classifier = TransductiveClassifier().fit(features, label_set)
        else:
            classifier = classifier.add(features)
        answers = answer_questions(classifier, task, answers, QUESTIONS_PER_BATCH)
    return {
        "batches": task.compute_accuracy(classifier.predict(None, Annotations(answers)).class_indices),
        "one_run": task.compute_accuracy(task.fit().predict(None, Annotations(answers)).class_indices),
    }


def measure_answer_seconds(image_count: int) -> float:
    """Return the median CPU time of `result.answer` with one answer, including its files.

    Args:
        image_count: Number of synthetic embeddings, in 20 classes.
    """
    generator = np.random.default_rng(0)
    classes = generator.integers(0, 20, image_count)
    embeddings = generator.normal(size=(20, 384))[classes] + generator.normal(size=(image_count, 384))
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        result = discover(embeddings=embeddings.astype(np.float32), out=Path(directory, "run"))
        result.answer({path: f"kind {classes[int(path)]}" for path in result.questions(40).path})
        for path in result.questions(5).path:
            start = time.process_time()
            result.answer({path: f"kind {classes[int(path)]}"})
            seconds.append(time.process_time() - start)
    return median(seconds)


def create_tables(results: dict) -> dict[str, DataFrame]:
    """Return the tables of docs/answers.md.

    Args:
        results: The content of `RESULTS_PATH`.
    """
    interval_rows = {}
    for name, protocols in results["intervals"].items():
        interval_rows[name] = {
            f"{protocol}: {quantity}": 100 * value
            for protocol, figures in protocols.items()
            for quantity, value in figures.items()
        }
    intervals = DataFrame(interval_rows).T
    intervals.loc["mean"] = intervals.mean()
    accuracies = 100 * DataFrame(results["batches"])
    accuracies.loc["difference"] = accuracies.loc["batches"] - accuracies.loc["one_run"]
    batches = accuracies.agg(["mean", "min", "max"], axis=1).rename({"batches": "three batches", "one_run": "one run"})
    speed = DataFrame({"seconds of CPU": {f"{int(count):,}": value for count, value in results["speed"].items()}})
    return {
        "intervals": intervals.map("{:.1f}".format).rename_axis("data set"),
        "batches": batches.map("{:.1f}".format).rename_axis("accuracy, %"),
        "speed": speed.map("{:.2f}".format).rename_axis("images"),
    }


def main() -> None:
    """Run one measurement, and store it."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=["intervals", "batches", "speed"])
    parser.add_argument("features_directory", nargs="?", type=Path)
    options = parser.parse_args()
    if options.measurement == "speed":
        figures = {str(count): measure_answer_seconds(count) for count in (2_000, 50_000)}
    elif options.features_directory is None:
        parser.error(f"{options.measurement} needs FEATURES_DIRECTORY")
    else:
        measure = measure_intervals if options.measurement == "intervals" else measure_batches
        figures = {name: measure(load_feature_set(options.features_directory, name)) for name in SETS}
    results = (read_json(RESULTS_PATH) if RESULTS_PATH.exists() else {}) | {options.measurement: figures}
    write_json(RESULTS_PATH, results)
    if len(results) == 3:
        write_page("answers.md", create_tables(results))


if __name__ == "__main__":
    main()
