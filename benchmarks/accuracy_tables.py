"""The tables of docs/accuracy.md, from the figures that accuracy.py stores."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from accuracy_tasks import DEVELOPMENT_SETS, HELD_OUT_SETS

RESULTS_PATH = Path(__file__).resolve().parent / "results" / "accuracy.json"


def load_results(part_name: str) -> pd.DataFrame:
    """Return one row for each run of a part.

    Args:
        part_name: A key of `accuracy.PARTS`.
    """
    return pd.DataFrame(json.loads(RESULTS_PATH.read_text(encoding="utf-8"))[part_name])


def format_percentages(table: pd.DataFrame, index_name: str) -> pd.DataFrame:
    """Format fractions as percentages with one decimal; a missing value is an empty cell.

    Args:
        table: Fractions.
        index_name: Heading of the first column.
    """
    return table.map(lambda value: "" if pd.isna(value) else f"{100 * value:.1f}").rename_axis(index_name)


def average_by_set(runs: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Return the mean of each set, followed by the means of the development sets, the held-out sets and all sets.

    Args:
        runs: One row for each run.
        headings: Heading by column of `runs`.
    """
    table = runs.groupby("set", sort=False)[list(headings)].mean().rename(columns=dict(headings))
    groups = {"development": DEVELOPMENT_SETS, "held out": HELD_OUT_SETS, "all": table.index}
    means = {f"**{name}**": table[table.index.isin(sets)].mean() for name, sets in groups.items()}
    return pd.concat([table, pd.DataFrame(means).T])


def create_naming_tables(runs: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the tables that have a row for each set.

    Args:
        runs: The runs of each protocol.
    """
    methods = {
        "zero_shot": "zero-shot",
        "mixture": "Gaussian mixture",
        "propagation": "label propagation",
        "naming": "engine",
    }
    known = {"zero_shot": "zero-shot", "naming": "all", "known": "known", "novel": "novel"}
    absent = {"naming": "absent", "closed": "absent, `--closed`"}
    rejection = {
        "withheld_rejected": "withheld",
        "others_rejected": "others",
        "max_logit_rejected": "withheld, by maximum logit",
    }
    even = runs["even"].merge(load_results("imputation"), on="set")
    tailed = runs["long-tailed"]
    tables = {
        "even": average_by_set(
            even, methods | {"without_rejection": "`--closed`", "adaptive": "on a CPU", "embedded": "embedded"}
        ),
        "long-tailed": average_by_set(tailed, methods),
        "clustering": average_by_set(even, {"clustering": "with names", "clustering_without_names": "without"}),
        "known": average_by_set(runs["known classes present"], known).join(
            average_by_set(runs["known classes absent"], absent)
        ),
        "withheld": average_by_set(runs["names withheld"].query("is_familiar"), rejection),
    }
    draws = [average_by_set(draw, {"naming": "naming"}) for _, draw in tailed.groupby(tailed.groupby("set").cumcount())]
    tables["long-tailed"]["standard deviation over draws"] = pd.concat(draws, axis=1).std(axis=1)
    tables = {name: format_percentages(table, "set") for name, table in tables.items()}
    counts = {row.set: f"{row.cluster_count:.0f} for {row.class_count:.0f}" for row in even.itertuples()}
    tables["clustering"]["clusters without names"] = [counts.get(name, "") for name in tables["clustering"].index]
    return tables


def create_small_set_table() -> pd.DataFrame:
    """Return the means for each class size, over all sets and over those whose names zero-shot knows."""
    headings = {
        "zero_shot": "zero-shot",
        "mixture": "Gaussian mixture",
        "naming": "engine",
        "without_offsets": "without size offsets",
    }
    rows = {}
    for class_size, runs in load_results("small").groupby("class_size", sort=False):
        for title, selected in (("all sets", runs), ("zero-shot over 70", runs.query("is_familiar"))):
            worst = {"worst set, engine minus zero-shot": (selected.naming - selected.zero_shot).min()}
            rows[f"{class_size}, {title}"] = dict(selected[list(headings)].mean().rename(headings)) | worst
    return format_percentages(pd.DataFrame(rows).T, "images of each class")


def create_confidence_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the left-out calibration of each protocol.

    Args:
        runs: One row for each run.
    """
    means = (
        runs.assign(gap=runs.confidence_gap.abs())
        .groupby("protocol", sort=False)[["confident", "confident_right", "gap"]]
        .mean()
    )
    columns = {
        "images at 0.9 or more": means.confident,
        "right among those": means.confident_right / means.confident,
        "error of a set's mean confidence": means.gap,
    }
    return format_percentages(pd.DataFrame(columns), "protocol")


def create_answer_tables(even: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the accuracy after each round of answers, and the effect of three corrections.

    Args:
        even: The runs of the even protocol.
    """
    rounds = {
        name: pd.DataFrame(even[name].tolist()).rename(columns=lambda index: str(index + 1))
        for name in ("selected", "random", "estimate")
    }
    selected = rounds["selected"]
    table = average_by_set(selected.assign(set=even.set.to_numpy()), {column: column for column in selected})
    table.loc["all, random questions"] = rounds["random"].mean()
    table.loc["mean error of the estimate"] = (rounds["estimate"] - selected).abs().mean()
    corrections = average_by_set(
        even.dropna(subset="broken"), {"broken": "right names broken", "fixed": "wrong names fixed"}
    )
    return {
        "answers": format_percentages(table, "answers for each name"),
        "corrections": corrections.map("{:.1f}".format).rename_axis("set"),
    }


def create_ablation_table() -> pd.DataFrame:
    """Return the paired change from removing each stage, on the development and on the held-out sets."""
    runs = load_results("ablations")
    accuracy = runs.groupby(["ablation", "protocol", "set"], sort=False).naming.mean().unstack("ablation", sort=False)
    changes = accuracy.drop(columns="full engine").sub(accuracy["full engine"], axis=0)

    def summarize(values: pd.Series) -> str:
        parts = [values[values.index.isin(sets, level="set")].mean() for sets in (DEVELOPMENT_SETS, HELD_OUT_SETS)]
        return "" if values.isna().all() else " / ".join(f"{100 * part:+.1f}" for part in parts)

    return changes.groupby("protocol", sort=False).agg(summarize).T.rename_axis("engine")


def create_cifar_table(part_name: str, headings: Mapping[str, str]) -> pd.DataFrame:
    """Return the mean of each protocol, with the standard deviation where there are several splits.

    Args:
        part_name: `cifar` or `words`.
        headings: Heading by stored figure.
    """

    def summarize(values: pd.Series) -> str:
        if values.isna().all():
            return ""
        spread = f" ± {100 * values.std():.1f}" if len(values) > 1 else ""
        return f"{100 * values.mean():.1f}{spread}"

    groups = load_results(part_name).groupby("protocol", sort=False)[list(headings)]
    return groups.agg(summarize).rename(columns=dict(headings)).rename_axis("CIFAR-100")


def create_tables() -> dict[str, pd.DataFrame]:
    """Return every table of docs/accuracy.md by name."""
    runs = load_results("sets")
    by_protocol = dict(list(runs.groupby("protocol")))
    cifar = {"zero_shot": "zero-shot", "naming": "all embedded", "known": "known", "novel": "novel"}
    cifar |= {"adaptive": "on a CPU", "embedded": "embedded", "closed": "on a CPU, `--closed`"}
    return {
        **create_naming_tables(by_protocol),
        **create_answer_tables(by_protocol["even"]),
        "small": create_small_set_table(),
        "confidence": create_confidence_table(runs),
        "ablations": create_ablation_table(),
        "cifar": create_cifar_table("cifar", cifar),
        "words": create_cifar_table(
            "words", {"naming": "naming", "clustering": "clustering", "confidence": "mean confidence"}
        ),
    }
