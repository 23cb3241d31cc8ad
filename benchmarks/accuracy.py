"""Measure the transductive engine beside its alternatives, and rewrite the tables of docs/accuracy.md.

usage: python benchmarks/accuracy.py FEATURES [PART...]

FEATURES is the directory that accuracy_features.py writes. The parts are the keys of PARTS; by default all run. The
figures go to benchmarks/results/accuracy.json. True classes reach only the metrics and the simulated user.
"""

import json
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accuracy_tables import RESULTS_PATH, create_tables
from accuracy_tasks import LOGIT_SCALE, SETS, FeatureSet, Task, load_feature_set
from accuracy_weights import (
    DRAW_COUNT,
    collect_confidence_examples,
    create_tasks,
    fit_weights,
    is_familiar,
    simulate_answers,
)
from doc_tables import write_page
from sncd_nb.transductive.assignment import WordGraphScorer
from sncd_nb.transductive.baselines import classify_by_gaussian_mixture, classify_by_label_propagation
from sncd_nb.transductive.calibration import apply_weights
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.fitting import compute_logit_offsets, propagate_labels
from sncd_nb.transductive.fusion import fit_projection, normalize_block
from sncd_nb.transductive.neighbors import build_graph
from sncd_nb.transductive.types import NO_CLASS, Annotations, Features, LabelSet

Row = dict[str, Any]
CONFIG = EngineConfig()
ABLATIONS = {
    "full engine": {},
    "without DINOv2's patch tokens": {"secondary_block_weight": 0.0},
    "without SigLIP in the fused features": {"image_text_weight": 0.0},
    "without local whitening": {"whitening_shrinkage": 1e6},
    "without bias removal": {"bias_weight": 0.0},
    "without label propagation": {"propagation_weight": 0.0},
    "without the Gaussian mixture": {"mixture_weight": 0.0},
    "without size offsets": {"trusted_confidence": 0.999},
    "without label weights": {"label_pseudo_count": 0.0},
    "without the known-class penalty": {"known_class_penalty": 0.0},
    "without the absent-class penalty": {"absent_class_penalty": 0.0},
}
SMALL_CLASS_SIZES = (16, 8)
FUSION_FIELDS = {"secondary_block_weight", "image_text_weight", "whitening_shrinkage"}
LABEL_FIELDS = {"label_pseudo_count", "known_class_penalty", "absent_class_penalty"}


def compute_mean(values: Tensor) -> float:
    """Return the mean of boolean or real values.

    Args:
        values: A tensor of any shape.
    """
    return float(values.float().mean())


def score_zero_shot(task: Task) -> float:
    """Return the accuracy of the image-text model alone.

    Args:
        task: The samples.
    """
    return task.compute_accuracy(task.compute_zero_shot_logits().argmax(1))


def score_baselines(task: Task) -> Row:
    """Return the accuracy of zero-shot and of the two transductive baselines, which get the engine's prompts.

    Args:
        task: The samples.
    """
    embeddings = task.features.image_embeddings
    logits = LOGIT_SCALE * embeddings @ task.label_set.text_embeddings.T
    return {
        "zero_shot": score_zero_shot(task),
        "mixture": task.compute_accuracy(classify_by_gaussian_mixture(embeddings, logits).argmax(1)),
        "propagation": task.compute_accuracy(classify_by_label_propagation(embeddings, logits).argmax(1)),
    }


def score_run(task: Task, classifier: TransductiveClassifier) -> Row:
    """Return the metrics of one fit.

    Args:
        task: Its input.
        classifier: Its result.
    """
    posterior = classifier.predict()
    is_right = posterior.class_indices == task.true_classes
    is_rejected = posterior.class_indices == NO_CLASS
    is_known = task.true_classes < task.label_set.known_count
    row = {
        "naming": task.compute_accuracy(posterior.class_indices),
        "without_rejection": task.compute_accuracy(classifier.state.estimates.scores.argmax(1)),
        "clustering": task.compute_clustering_accuracy(posterior),
    }
    if (is_known & task.is_unlabeled).any():
        row |= {
            "known": compute_mean(is_right[is_known & task.is_unlabeled]),
            "novel": compute_mean(is_right[~is_known]),
        }
    if task.is_withheld.any():
        best_logits = task.compute_zero_shot_logits().amax(1)
        threshold = best_logits[~task.is_withheld].quantile(0.03)
        row["withheld_rejected"] = compute_mean(is_rejected[task.is_withheld])
        row["others_rejected"] = compute_mean(is_rejected[~task.is_withheld])
        row["max_logit_rejected"] = compute_mean(best_logits[task.is_withheld] < threshold)
    return row


def score_corrections(task: Task, classifier: TransductiveClassifier, draw_count: int = 10) -> Row:
    """Correct three random errors, and return the mean numbers of other names that become wrong and right.

    Args:
        task: The input of a fit.
        classifier: Its result.
        draw_count: Number of draws of the errors.
    """
    was_right = classifier.predict().class_indices == task.true_classes
    errors = (~was_right).nonzero()[:, 0].tolist()
    outcomes = []
    for draw in range(draw_count):
        answers = {index: int(task.true_classes[index]) for index in random.Random(draw).sample(errors, 3)}
        outcomes.append(classifier.predict(annotations=Annotations(answers)).class_indices == task.true_classes)
    is_right = torch.stack(outcomes)
    return {
        "broken": compute_mean((was_right & ~is_right).sum(1)),
        "fixed": compute_mean((~was_right & is_right).sum(1)) - 3,
    }


def score_answers(task: Task, classifier: TransductiveClassifier) -> Row:
    """Return the accuracy after each round of selected queries, and of as many random ones.

    Args:
        task: The input of a fit.
        classifier: Its result.
    """
    row: Row = {"selected": [], "random": [], "estimate": []}
    order = torch.randperm(len(task.true_classes), generator=torch.Generator().manual_seed(0)).tolist()
    for annotations, posterior in simulate_answers(task, classifier):
        answers = {index: int(task.true_classes[index]) for index in order[: len(annotations.class_indices)]}
        row["selected"].append(task.compute_accuracy(posterior.class_indices))
        row["random"].append(task.compute_accuracy(classifier.predict(annotations=Annotations(answers)).class_indices))
        row["estimate"].append(compute_mean(posterior.confidence))
    return row


def score_without_names(task: Task) -> Row:
    """Return the clustering accuracy and the number of clusters if no name is listed.

    Args:
        task: The samples.
    """
    posterior = TransductiveClassifier().fit(task.features, LabelSet(0)).predict()
    return {
        "clustering_without_names": task.compute_clustering_accuracy(posterior),
        "cluster_count": len(posterior.cluster_indices.unique()),
        "class_count": task.label_set.class_count,
    }


def measure_sets(directory: Path) -> list[Row]:
    """Run every protocol on the 16 sets. Each set's confidence uses weights that are fitted to the other 15.

    Args:
        directory: The features.
    """
    rows = []
    examples = []
    for name in SETS:
        feature_set = load_feature_set(directory, name)
        for protocol, task in create_tasks(feature_set):
            classifier = task.fit()
            row = {"set": name, "protocol": protocol, "is_familiar": is_familiar(feature_set)}
            row |= score_run(task, classifier) | score_baselines(task)
            if protocol == "even":
                row |= score_without_names(task) | score_answers(task, classifier)
                if row["naming"] > 0.8:
                    row |= score_corrections(task, classifier)
            if protocol == "known classes absent":
                row["closed"] = task.compute_accuracy(task.close().fit().predict().class_indices)
            row["sample_count"] = int(task.is_unlabeled.sum())
            rows.append(row)
            examples.append(collect_confidence_examples(protocol, task, classifier, CONFIG))
    weights = {name: fit_weights([run for row, run in zip(rows, examples) if row["set"] != name]) for name in SETS}
    for row, run in zip(rows, examples):
        confidence = apply_weights(run.signals, weights[row["set"]]).sigmoid()
        row["confidence_gap"] = compute_mean(confidence) - compute_mean(run.targets)
        row["confident"] = int((confidence >= 0.9).sum()) / row["sample_count"]
        row["confident_right"] = int(run.targets[confidence >= 0.9].sum()) / row["sample_count"]
    return rows


def fuse_task(task: Task, config: EngineConfig) -> Tensor:
    """Return the fused features of a task.

    Args:
        task: The samples.
        config: The constants.
    """
    blocks = [normalize_block(block) for block in (*task.features.visual_blocks, task.features.image_embeddings)]
    return fit_projection(blocks[:-1], blocks[-1], config).project(blocks)


def measure_ablations(directory: Path) -> Iterator[Row]:
    """Remove one stage at a time, and score the best class without rejection.

    Args:
        directory: The features.
    """
    for name in SETS:
        for protocol, task in create_tasks(load_feature_set(directory, name)):
            if protocol == "names withheld":
                continue
            label_set = task.label_set
            logits = LOGIT_SCALE * task.features.image_embeddings @ label_set.text_embeddings.T
            default_features = fuse_task(task, CONFIG)
            for ablation, overrides in ABLATIONS.items():
                changes_labels = bool(overrides.keys() & LABEL_FIELDS)
                if overrides and changes_labels != (label_set.known_count > 0):
                    continue
                config = replace(CONFIG, **overrides)
                features = fuse_task(task, config) if overrides.keys() & FUSION_FIELDS else default_features
                offsets = compute_logit_offsets(logits, build_graph(features, config), label_set, config)
                scores = propagate_labels(features, logits, offsets, label_set.labels, config)[1]
                yield {
                    "set": name,
                    "protocol": protocol,
                    "ablation": ablation,
                    "naming": task.compute_accuracy(scores.argmax(1)),
                }


def measure_small_sets(directory: Path) -> Iterator[Row]:
    """Take few samples of each class, with and without the offsets that preserve the class sizes.

    Args:
        directory: The features.
    """
    without_offsets = replace(CONFIG, **ABLATIONS["without size offsets"])
    for name in SETS:
        feature_set = load_feature_set(directory, name)
        for class_size in SMALL_CLASS_SIZES:
            task = feature_set.create_task([class_size] * feature_set.class_count)
            yield score_baselines(task) | {
                "set": name,
                "class_size": class_size,
                "is_familiar": is_familiar(feature_set),
                "naming": task.compute_accuracy(task.fit().predict().class_indices),
                "without_offsets": task.compute_accuracy(task.fit(without_offsets).predict().class_indices),
            }


def hide_embeddings(task: Task) -> Task:
    """Return the task as a CPU sees it: the engine must ask for each image-text embedding.

    Args:
        task: A task with all embeddings.
    """
    embed_images = task.features.image_embeddings.__getitem__
    return replace(task, features=Features(task.features.visual_blocks, embed_images=embed_images))


def score_imputation(task: Task) -> Row:
    """Return the accuracy and the fraction of embedded samples, if the engine chooses them.

    Args:
        task: A task with all embeddings.
    """
    classifier = hide_embeddings(task).fit()
    return {
        "adaptive": task.compute_accuracy(classifier.predict().class_indices),
        "embedded": len(classifier.state.embedded_indices) / classifier.state.sample_count,
    }


def measure_imputation(directory: Path) -> Iterator[Row]:
    """Let the engine choose the embeddings of the 16 even sets.

    Args:
        directory: The features.
    """
    for name in SETS:
        yield {"set": name} | score_imputation(load_feature_set(directory, name).create_even_task())


def create_split(feature_set: FeatureSet, novel_count: int, draw: int) -> Task:
    """Label all 40 samples of the known classes, and none of some random novel classes.

    Args:
        feature_set: CIFAR-100.
        novel_count: Number of novel classes.
        draw: Index of the draw.
    """
    novel_classes = feature_set.draw_classes(novel_count, draw)
    unlabeled_counts = [40 if index in novel_classes else 0 for index in range(feature_set.class_count)]
    return feature_set.create_task(unlabeled_counts, [40 - count for count in unlabeled_counts])


def measure_cifar(directory: Path) -> Iterator[Row]:
    """Run samples of CIFAR-100: novel classes alone, splits with absent known classes, and the generalized protocol.

    Args:
        directory: The features.
    """
    cifar = load_feature_set(directory, "cifar100")
    tasks = {
        "20 classes, 2,000 images": load_feature_set(directory, "cifar20").create_task([100] * 20),
        "100 classes, 4,000 images": cifar.create_even_task(),
    }
    for name, backbone in (("cifar100", "DINOv2-S"), ("cifar100-base", "DINOv2-B")):
        task = load_feature_set(directory, name).create_task([20] * 80 + [40] * 20, [20] * 80 + [0] * 20)
        tasks[f"generalized, {backbone}"] = task
    for protocol, task in tasks.items():
        yield (
            {"protocol": protocol, "zero_shot": score_zero_shot(task)}
            | score_run(task, task.fit())
            | score_imputation(task)
        )
    for novel_count, draw_count in ((20, DRAW_COUNT), (50, 1)):
        for draw in range(draw_count):
            task = create_split(cifar, novel_count, draw)
            novel_logits = task.compute_zero_shot_logits()[:, -novel_count:]
            yield {
                "protocol": f"{100 - novel_count}/{novel_count}",
                "zero_shot": task.compute_accuracy(novel_logits.argmax(1) + 100 - novel_count),
                "closed": score_imputation(task.close())["adaptive"],
            } | score_imputation(task)


def measure_words(directory: Path) -> Iterator[Row]:
    """Name CIFAR-100's novel classes with text vectors alone.

    Args:
        directory: The features.
    """
    cifar = load_feature_set(directory, "cifar100-words")
    for novel_count in (20, 50):
        for draw in range(DRAW_COUNT):
            task = create_split(cifar, novel_count, draw).close()
            # The tasks number the known classes first, each group in its original order.
            novel_classes = sorted(cifar.draw_classes(novel_count, draw))
            order = [index for index in range(cifar.class_count) if index not in novel_classes] + novel_classes
            scorer = WordGraphScorer(list(cifar.arrays["word_vectors"][:, order]))
            label_set = LabelSet(cifar.class_count, task.label_set.labels, closed_set=True)
            posterior = (
                TransductiveClassifier(scorer=scorer).fit(Features(task.features.visual_blocks), label_set).predict()
            )
            yield {
                "protocol": f"{100 - novel_count}/{novel_count}",
                "naming": task.compute_accuracy(posterior.class_indices),
                "clustering": task.compute_clustering_accuracy(posterior),
                "confidence": compute_mean(posterior.confidence[task.is_unlabeled]),
            }


PARTS: dict[str, Callable[[Path], Any]] = {
    "sets": measure_sets,
    "ablations": measure_ablations,
    "small": measure_small_sets,
    "imputation": measure_imputation,
    "cifar": measure_cifar,
    "words": measure_words,
}


def main(directory: Path, part_names: list[str]) -> None:
    """Measure some parts, keep the stored figures of the others, and rewrite the tables once all parts have figures.

    Args:
        directory: The features.
        part_names: Keys of `PARTS`.
    """
    results = {}
    for name in part_names:
        rows = json.loads(json.dumps(list(PARTS[name](directory))), parse_float=lambda text: round(float(text), 4))
        results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
        results |= {name: rows, "config": CONFIG.to_dict()}
        RESULTS_PATH.write_text(json.dumps(results, separators=(",", ":")).replace("},{", "},\n{") + "\n")
    if results.keys() >= PARTS.keys():
        write_page("accuracy.md", create_tables())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(PARTS))
