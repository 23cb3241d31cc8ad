"""Wrong labels found by `sncd audit` and by cleanlab's Datalab on the same features, for docs/audit.md.

Usage:
    python benchmarks/audit.py sncd FEATURE_DIRECTORY        measure this package
    python benchmarks/audit.py cleanlab FEATURE_DIRECTORY    measure cleanlab (pip install "cleanlab[datalab]")
    python benchmarks/audit.py outliers FEATURE_DIRECTORY    measure this package's outliers
    python benchmarks/audit.py tables                        write the tables from the stored results

benchmarks/accuracy_features.py writes FEATURE_DIRECTORY.
"""

import argparse
from collections.abc import Iterator
from contextlib import redirect_stdout
from enum import StrEnum
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from accuracy_tasks import DEVELOPMENT_SETS, HELD_OUT_SETS, SETS, Task, load_feature_set
from doc_tables import write_page
from sncd_nb.transductive.assignment import compute_text_logits
from sncd_nb.transductive.classifier import TransductiveClassifier
from sncd_nb.transductive.config import EngineConfig
from sncd_nb.transductive.fitting import fuse_samples
from sncd_nb.transductive.fusion import normalize_block
from sncd_nb.transductive.imputation import NO_EMBEDDINGS
from sncd_nb.transductive.label_quality import ERROR_THRESHOLD, find_isolated_samples, fit_label_noise
from sncd_nb.transductive.types import Features, LabelSet

RESULTS_DIRECTORY = Path(__file__).resolve().parent / "results"
FLIP_FRACTION = 0.1
INVERSE_REGULARIZATIONS = [10, 100]
SCORE_THRESHOLDS = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3]
Detections = Iterator[tuple[str, str, np.ndarray]]  # method, setting, (sample_count,) whether each label is reported


class Noise(StrEnum):
    """The class that a flipped label gets."""

    UNIFORM = "uniform"
    NEAREST = "nearest"
    NONE = "none"


def concatenate_features(task: Task) -> Tensor:
    """Return the (sample_count, feature_dim) unit vectors of all blocks, each centered and of equal length.

    Args:
        task: The samples.
    """
    blocks = [F.normalize(block, dim=1) for block in (*task.features.visual_blocks, task.features.image_embeddings)]
    return F.normalize(torch.cat([F.normalize(block - block.mean(0), dim=1) for block in blocks], dim=1), dim=1)


def flip_labels(task: Task, noise: Noise) -> Tensor:
    """Return (sample_count,) labels, of which `FLIP_FRACTION` are wrong unless `noise` is `Noise.NONE`.

    Args:
        task: The samples and their true classes.
        noise: Whether a flipped label is any other class, or the class with the nearest centroid.
    """
    labels = task.true_classes.clone()
    class_count = task.label_set.class_count
    generator = torch.Generator().manual_seed(len(labels))
    flipped = torch.randperm(len(labels), generator=generator)[: round(FLIP_FRACTION * len(labels))]
    if noise == Noise.UNIFORM:
        offsets = torch.randint(1, class_count, flipped.shape, generator=generator)
        labels[flipped] = (labels[flipped] + offsets) % class_count
    elif noise == Noise.NEAREST:
        centroids = F.normalize(F.one_hot(labels).float().T @ concatenate_features(task), dim=1)
        labels[flipped] = (centroids @ centroids.T).fill_diagonal_(-2).argmax(1)[labels[flipped]]
    return labels


def detect_with_sncd(task: Task, labels: Tensor) -> Detections:
    """Yield this package's findings: with the class names, without any, and with each name given to another class.

    Args:
        task: The samples.
        labels: (sample_count,) given classes.
    """
    config = EngineConfig()
    label_set = task.label_set
    blocks = tuple(map(normalize_block, task.features.visual_blocks))
    features = fuse_samples(blocks, task.features, NO_EMBEDDINGS, label_set, config, seed=0).features
    logits = compute_text_logits(task.features.image_embeddings, label_set.text_embeddings, label_set.logit_scale)
    priors = {"sncd": logits, "sncd, no names": torch.zeros_like(logits), "sncd, misleading names": logits.roll(1, 1)}
    for method, prior_logits in priors.items():
        posterior = fit_label_noise(features, prior_logits, labels, config).compute_posterior(labels)
        yield method, "", (1 - posterior.gather(1, labels[:, None])[:, 0] > ERROR_THRESHOLD).numpy()


def detect_with_cleanlab(task: Task, labels: Tensor) -> Detections:
    """Yield Datalab's findings from the features alone, and from cross-validated logistic regression.

    Args:
        task: The samples.
        labels: (sample_count,) given classes.
    """
    from cleanlab import Datalab
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    def find_label_issues(**inputs: np.ndarray) -> pd.DataFrame:
        lab = Datalab({"label": labels.numpy()}, label_name="label", verbosity=0)
        with redirect_stdout(StringIO()):
            options = {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}
            lab.find_issues(**inputs, issue_types={"label": options})
        return lab.get_issues("label")

    features = concatenate_features(task).numpy()
    yield "Datalab, features", "", find_label_issues(features=features).is_label_issue.to_numpy()
    for strength in INVERSE_REGULARIZATIONS:
        regression = LogisticRegression(C=strength, max_iter=300)
        probabilities = cross_val_predict(regression, features, labels.numpy(), cv=5, method="predict_proba")
        issues = find_label_issues(pred_probs=probabilities)
        yield "Datalab, regression", f"C={strength}", issues.is_label_issue.to_numpy()
        for threshold in SCORE_THRESHOLDS:
            is_reported = (issues.label_score < threshold) & (issues.given_label != issues.predicted_label)
            yield "Datalab, tuned threshold", f"C={strength}, score<{threshold}", is_reported.to_numpy()


def measure_tool(tool: str, feature_directory: Path) -> None:
    """Write results/audit_TOOL.csv, with a row for each data set, kind of noise, method and setting.

    Args:
        tool: "sncd" or "cleanlab".
        feature_directory: Holds SET.npz for each data set.
    """
    detect = detect_with_sncd if tool == "sncd" else detect_with_cleanlab
    rows = []
    for noise in Noise:
        for set_name in SETS:
            task = load_feature_set(feature_directory, set_name).create_even_task()
            labels = flip_labels(task, noise)
            is_flipped = (labels != task.true_classes).numpy()
            for method, setting, is_reported in detect(task, labels):
                counts = (len(labels), is_flipped.sum(), is_reported.sum(), (is_reported & is_flipped).sum())
                rows.append((set_name, noise, method, setting, *counts))
            columns = ["set", "noise", "method", "setting", "images", "flipped", "reported", "found"]
            pd.DataFrame(rows, columns=columns).to_csv(RESULTS_DIRECTORY / f"audit_{tool}.csv", index=False)


def measure_outliers(feature_directory: Path) -> None:
    """Add one image of each other held-out set to each held-out set, and write results/audit_outliers.csv.

    Args:
        feature_directory: Holds SET.npz for each data set.
    """
    arrays = {name: load_feature_set(feature_directory, name).arrays for name in HELD_OUT_SETS}
    rows = []
    for position, (set_name, own) in enumerate(arrays.items()):
        others = [other for other in arrays.values() if other is not own]
        visual, embeddings = (
            torch.cat([own[key], *(other[key][position, None] for other in others)]) for key in ("dinov2", "siglip")
        )
        state = TransductiveClassifier().fit(Features(visual.chunk(2, dim=1), embeddings), LabelSet(0)).state
        is_own_reported, is_found = find_isolated_samples(state.neighbor_distances).split(len(own["labels"]))
        rows.append((set_name, len(is_own_reported), int(is_own_reported.sum()), len(is_found), int(is_found.sum())))
    columns = ["set", "own images", "of them reported", "foreign images", "of them found"]
    pd.DataFrame(rows, columns=columns).to_csv(RESULTS_DIRECTORY / "audit_outliers.csv", index=False)


def read_results() -> pd.DataFrame:
    """Return the stored rows of each method's setting with the best F1 on the development sets, with percentages."""
    paths = [RESULTS_DIRECTORY / f"audit_{tool}.csv" for tool in ("sncd", "cleanlab")]
    results = pd.concat([pd.read_csv(path, keep_default_na=False) for path in paths], ignore_index=True)
    results["f1"] = 200 * results.found / (results.flipped + results.reported)
    results["precision"] = 100 * results.found / results.reported
    results["recall"] = 100 * results.found / results.flipped
    results["reported_percent"] = 100 * results.reported / results.images
    development = results[results.set.isin(DEVELOPMENT_SETS) & (results.noise == Noise.UNIFORM)]
    best_settings = development.groupby(["method", "setting"]).f1.mean().groupby("method").idxmax()
    return results[pd.MultiIndex.from_frame(results[["method", "setting"]]).isin(best_settings.tolist())]


def create_tables() -> dict[str, pd.DataFrame]:
    """Return the tables of docs/audit.md."""
    results = read_results()
    held_out = results[results.set.isin(HELD_OUT_SETS)]

    def summarize_column(noise: Noise, column: str) -> pd.Series:
        values = held_out[held_out.noise == noise].groupby("method", sort=False)[column]
        return values.agg(lambda group: f"{group.mean():.1f} ± {group.std():.1f}")

    summary = {
        "F1": summarize_column(Noise.UNIFORM, "f1"),
        "precision": summarize_column(Noise.UNIFORM, "precision"),
        "recall": summarize_column(Noise.UNIFORM, "recall"),
        "F1, nearest class": summarize_column(Noise.NEAREST, "f1"),
        "% reported, no flips": summarize_column(Noise.NONE, "reported_percent"),
    }
    by_set = results[results.noise == Noise.UNIFORM].pivot_table("f1", "set", "method", sort=False)
    by_set.loc["mean"] = by_set.mean()
    outliers = pd.read_csv(RESULTS_DIRECTORY / "audit_outliers.csv", index_col="set")
    return {"summary": pd.DataFrame(summary), "sets": by_set.map("{:.1f}".format), "outliers": outliers}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["sncd", "cleanlab", "outliers", "tables"])
    parser.add_argument("feature_directory", nargs="?", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "tables":
        write_page("audit.md", create_tables())
    elif arguments.command == "outliers":
        measure_outliers(arguments.feature_directory)
    else:
        measure_tool(arguments.command, arguments.feature_directory)
