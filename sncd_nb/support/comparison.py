"""The tables and figures that set the shipped benchmark results beside the paper's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame, Series, read_csv
from scipy import stats

from ..base.errors import InputError
from ..base.plots import create_figure, plot_heatmap
from ..bench.records import Record
from ..bench.summary import format_mean_and_std
from ..data import ASSETS
from .paper_results import (
    PAPER_ABLATIONS,
    PAPER_AGNOSTIC,
    PAPER_CLUSTERING,
    PAPER_NAMING,
    PAPER_ZERO_SHOT,
    SNCD_ADAPTER,
)

ABLATIONS_PATH = ASSETS / "ablations.csv"
CIFAR_TITLES = {"cifar10": "CIFAR-10", "cifar100-20": "CIFAR100-20", "cifar100-50": "CIFAR100-50"}
NAMING_COLUMN = "unlabeled.task_aware.naming"
CLUSTERING_COLUMN = "unlabeled.task_aware.clustering"

CIFAR_EXPERIMENT = "cifar, paper's split"
# Component -> the experiment, the variant with the component, and the variant without it.
EFFECTS = {
    "MI, with no new prototypes": (CIFAR_EXPERIMENT, "no new prototypes", "no new prototypes, no MI"),
    "MI": (CIFAR_EXPERIMENT, "SNCD", "no MI"),
    "MI, with Algorithm 1 from halfway": (
        CIFAR_EXPERIMENT,
        "Algorithm 1 from halfway",
        "Algorithm 1 from halfway, no MI",
    ),
    "MI in place of L2": (CIFAR_EXPERIMENT, "SNCD", "L2 in place of MI"),
    "new prototypes": (CIFAR_EXPERIMENT, "SNCD", "no new prototypes"),
    "M": (CIFAR_EXPERIMENT, "SNCD", "no M"),
    "true names in place of shuffled ones": (CIFAR_EXPERIMENT, "SNCD", "shuffled names"),
    "sharpening Eq. 2": (CIFAR_EXPERIMENT, "SNCD", "Eq. 2 as written"),
}

_METHOD_TITLES = {"kmeans": "k-means", "unov2": "UNOv2", "f-clswgan": "f-CLSWGAN", SNCD_ADAPTER: "SNCD"}
_METRICS = ("naming", "clustering")


def select_runs(runs: DataFrame, **expected: Any) -> DataFrame:
    """Filter runs by the values of their columns.

    Args:
        runs: From `results_table`.
        **expected: Column -> value; `...` accepts any value. The defaults select the runs of Tables 1 to 3:
            `recipe="frozen"`, `split="paper"` and `changes=""`.
    """
    for column, value in ({"recipe": "frozen", "split": "paper", "changes": ""} | expected).items():
        if value is not ...:
            runs = runs[runs[column] == value]
    return runs


def format_cell(runs: DataFrame, column: str) -> str:
    """Format the mean and standard deviation of a score over seeds, in percent; "-" if there is none.

    Args:
        runs: Runs that differ only in their seed.
        column: The score.
    """
    if runs.duplicated(["dataset", "seed"]).any():
        raise InputError("One cell would mix runs of different sizes, settings or vectors. Use separate results files.")
    return format_mean_and_std(runs[column].dropna())


def get_method_title(method: str) -> str:
    """Return a method's name as the paper spells it.

    Args:
        method: A value of `--method`.
    """
    return _METHOD_TITLES.get(method, method.upper())


def _format_paper_value(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _create_table(rows: Mapping[str, Mapping[str, str]], index_title: str) -> DataFrame:
    return DataFrame.from_dict(dict(rows), orient="index").rename_axis(index_title)


def create_task_aware_table(runs: DataFrame) -> DataFrame:
    """Table 1: clustering accuracy on the unlabeled training images and, in the last row, naming accuracy.

    Args:
        runs: From `results_table`.
    """

    def create_row(method: str, column: str, paper_values: tuple[float | None, ...]) -> dict[str, str]:
        row = {}
        for dataset, title in CIFAR_TITLES.items():
            row[f"{title}, ours"] = format_cell(select_runs(runs, dataset=dataset, method=method), column)
        for title, value in zip([*CIFAR_TITLES.values(), "ImageNet"], paper_values):
            row[f"{title}, paper's"] = _format_paper_value(value)
        return row

    rows = {
        get_method_title(method): create_row(method, CLUSTERING_COLUMN, paper_values)
        for method, paper_values in PAPER_CLUSTERING.items()
    }
    rows["SNCD, naming"] = create_row(SNCD_ADAPTER, NAMING_COLUMN, PAPER_NAMING)
    return _create_table(rows, "method")


def create_task_agnostic_table(runs: DataFrame, dataset: str) -> DataFrame:
    """Table 2: task-agnostic accuracy on the test images of the known classes, of the novel ones, and of all.

    Args:
        runs: From `results_table`.
        dataset: A key of `CIFAR_TITLES`.
    """
    subsets = ("labeled", "unlabeled", "all")
    offset = len(subsets) * list(CIFAR_TITLES).index(dataset)
    rows = {}
    for method, paper_values in PAPER_AGNOSTIC.items():
        method_runs = select_runs(runs, dataset=dataset, method=method)
        row = {}
        for subset in subsets:
            row[f"{subset}, ours"] = format_cell(method_runs, f"test.task_agnostic.clustering_{subset}")
        for subset, value in zip(subsets, paper_values[offset:]):
            row[f"{subset}, paper's"] = _format_paper_value(value)
        rows[get_method_title(method)] = row
    return _create_table(rows, CIFAR_TITLES[dataset])


def create_zero_shot_table(runs: DataFrame) -> DataFrame:
    """Table 3: task-aware naming accuracy on CIFAR100-20.

    Args:
        runs: From `results_table`.
    """
    rows = {}
    for method, paper_value in PAPER_ZERO_SHOT.items():
        method_runs = select_runs(runs, dataset="cifar100-20", method=method)
        rows[get_method_title(method)] = {
            "unlabeled images, ours": format_cell(method_runs, NAMING_COLUMN),
            "test images, ours": format_cell(method_runs, "test.task_aware.naming"),
            "paper's": _format_paper_value(paper_value),
        }
    return _create_table(rows, "method")


def create_cpu_table(runs: DataFrame) -> DataFrame:
    """The runs from scratch with the `cpu` preset on CIFAR-10.

    Args:
        runs: From `results_table`.
    """
    runs = select_runs(runs, dataset="cifar10", recipe="paper", preset="cpu", changes=...)
    runs = runs.fillna({"namer": "", "vectors": ""})
    rows = {}
    for key, method_runs in runs.groupby(["settings.discovery.epochs", "method", "namer", "vectors"]):
        epoch_count, method, namer, vectors = key
        title = f"{epoch_count:.0f} epochs: {get_method_title(method)}"
        if namer:
            source = "GloVe" if "glove" in vectors else vectors or "sentence models"
            title += f", {namer} namer, {source}"
        rows[title] = {
            "naming": format_cell(method_runs, NAMING_COLUMN),
            "clustering": format_cell(method_runs, CLUSTERING_COLUMN),
            "naming, test": format_cell(method_runs, "test.task_aware.naming"),
            "clustering, test": format_cell(method_runs, "test.task_aware.clustering"),
            "task-agnostic, all test": format_cell(method_runs, "test.task_agnostic.clustering_all"),
            "CPU minutes": f"{method_runs['time.cpu_seconds'].mean() / 60:.1f}",
        }
    return _create_table(rows, "method")


def load_trials(experiment: str, metric: str) -> DataFrame:
    """Read the stored scores of a paired ablation.

    Args:
        experiment: An experiment of benchmarks/ablations.py.
        metric: `naming` or `clustering`.

    Returns:
        Accuracies in percent, with a row for each seed and a column for each variant.
    """
    trials = read_csv(ABLATIONS_PATH)
    trials = trials[trials["experiment"] == experiment]
    return 100 * trials.pivot(index="seed", columns="variant", values=metric)[trials["variant"].unique()]


def compute_interval(differences: Series) -> tuple[float, float]:
    """Return the mean of paired differences, and the half-width of its 95% confidence interval (Student's t).

    Args:
        differences: One value for each seed; missing values are ignored.
    """
    return differences.mean(), stats.t.ppf(0.975, differences.count() - 1) * differences.sem()


def compute_effect(experiment: str, variant: str, control: str, metric: str) -> tuple[float, float]:
    """Return `compute_interval` of one variant's accuracy minus another's, in percentage points.

    Args:
        experiment: An experiment of benchmarks/ablations.py.
        variant: The variant with the component.
        control: The variant without it.
        metric: `naming` or `clustering`.
    """
    trials = load_trials(experiment, metric)
    return compute_interval(trials[variant] - trials[control])


def create_effects_table(effects: Mapping[str, tuple[str, str, str]] = EFFECTS) -> DataFrame:
    """The paired gain from each component, with its 95% confidence interval.

    Args:
        effects: Component -> the experiment, the variant with the component, and the variant without it.
    """
    rows = {}
    for component, (experiment, variant, control) in effects.items():
        row = {}
        for metric in _METRICS:
            gain, margin = compute_effect(experiment, variant, control, metric)
            row[metric] = f"{gain:+.1f} ± {margin:.1f}"
        row["pairs"] = str(len(load_trials(experiment, "naming")[[variant, control]].dropna()))
        rows[component] = row
    return _create_table(rows, "what it adds")


def create_ablation_table() -> DataFrame:
    """Every variant on CIFAR100-20, beside the paper's Tables 4 and 5."""
    trials = {metric: load_trials(CIFAR_EXPERIMENT, metric).drop(columns="k-means") for metric in _METRICS}
    rows = {}
    for variant in dict.fromkeys([*PAPER_ABLATIONS, *trials["naming"]]):
        row = {f"{metric}, ours": format_mean_and_std(trials[metric][variant].dropna() / 100) for metric in _METRICS}
        row["seeds"] = str(trials["naming"][variant].count())
        for metric, value in zip(_METRICS, PAPER_ABLATIONS.get(variant, (None, None))):
            row[f"{metric}, paper's"] = _format_paper_value(value)
        rows[variant] = row
    return _create_table(rows, "variant")


def select_class_maps(records: list[Record], recipe: str) -> dict[str, Record]:
    """Select what `--tsne` recorded for UNO and SNCD on the paper's split of CIFAR-10.

    Args:
        records: From `read_results`.
        recipe: `frozen` or `paper`.

    Returns:
        Title -> the record's `map`.
    """
    maps_by_method = {
        record["method"]: record["map"]
        for record in records
        if "map" in record and (record["dataset"], record["split"], record["recipe"]) == ("cifar10", "paper", recipe)
    }
    methods = ("unov2", SNCD_ADAPTER) if recipe == "frozen" else ("uno", "sncd")
    setting = "frozen features" if recipe == "frozen" else "from scratch"
    return {
        f"{get_method_title(method)}, {setting}": maps_by_method[method]
        for method in methods
        if method in maps_by_method
    }


def plot_class_similarity(class_maps: Mapping[str, Record], known_count: int = 5) -> Figure:
    """Figure 1: the cosine similarity between the mean logits of each novel class and of every class.

    Args:
        class_maps: From `select_class_maps`.
        known_count: Number of known classes.
    """
    figure, axes = create_figure(len(class_maps), 5.6, 2.9, column_count=2)
    for ax, (title, class_map) in zip(axes, class_maps.items()):
        names = class_map["names"]
        similarities = class_map["likeness"][known_count:]
        plot_heatmap(ax, similarities, names[known_count:], names, ".1f", (-1, 1), title=title, ylabel="novel class")
    return figure


def plot_tsne(class_maps: Mapping[str, Record]) -> Figure:
    """Figure 4: t-SNE of the test images' logits, colored by their true class.

    Args:
        class_maps: From `select_class_maps`.
    """
    figure, axes = create_figure(len(class_maps), 5, 4, column_count=2)
    for ax, (title, class_map) in zip(axes, class_maps.items()):
        points = np.array(class_map["points"])
        labels = np.array(class_map["classes"])
        for class_index, name in enumerate(class_map["names"]):
            x, y = points[labels == class_index].T
            ax.scatter(x, y, s=9, color=f"C{class_index}")
            box = {"facecolor": "white", "edgecolor": f"C{class_index}", "alpha": 0.8, "pad": 1.5}
            ax.annotate(name, (np.median(x), np.median(y)), (0, 9), textcoords="offset points", bbox=box, ha="center")
        ax.set(title=title, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        ax.margins(0.1)
    return figure
