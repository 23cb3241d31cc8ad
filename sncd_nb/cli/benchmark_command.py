"""`sncd benchmark`."""

import json
from typing import Any

from ..base.launcher import is_main_process
from .arguments import Subparsers, add_command, add_method_options, add_run_options

_TABLE_LEGEND = """
Accuracy in percent: mean ± standard deviation over the seeds. "-": the method does not name its clusters.
naming, clustering: on the unlabeled images, among the novel classes. test: on the test images, among all classes.
Compare within a column. A pretrained model may have seen images of the novel classes."""


def _print_comparison(dataset: str, out: str | None, **options: Any) -> None:
    from ..bench.compare import compare_methods
    from ..bench.summary import create_comparison_table

    records = compare_methods(dataset, out, **options)
    if is_main_process():
        counts = ", ".join(f"{count:,} {name}" for name, count in records[0]["images"].items())
        print(f"{dataset}: {len(records[0]['new'])} novel classes; {counts} images.\n")
        print(create_comparison_table(records).to_string())
        print(_TABLE_LEGEND)


def _run_benchmark(
    dataset: str, out: str | None, methods: list[str] | None, seed: int, seed_count: int | None, **options: Any
) -> None:
    from ..bench.benchmark import run_benchmark
    from ..bench.compare import DEFAULT_METHODS, DEFAULT_SEED_COUNT
    from ..bench.datasets import CUSTOM_DATASET
    from ..bench.methods import Method

    is_custom = dataset == CUSTOM_DATASET
    if methods is None:
        methods = list(DEFAULT_METHODS) if is_custom else [Method.SNCD]
    if not is_custom and len(methods) == 1 and seed_count is None:
        record = run_benchmark(dataset, out, method=methods[0], seed=seed, **options)
        if is_main_process():
            print(json.dumps(record, indent=1))
        return
    seeds = range(seed, seed + (DEFAULT_SEED_COUNT if seed_count is None else seed_count))
    _print_comparison(dataset, out, methods=methods, seeds=seeds, **options)


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def register_commands(commands: Subparsers) -> None:
    """Add this module's commands.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "benchmark", _run_benchmark, "compare methods on your own or the paper's data sets")
    parser.usage = "%(prog)s custom --data DIR --novel a,b,c [options]\n       %(prog)s DATASET [options]"

    group = parser.add_argument_group("data")
    group.add_argument(
        "dataset",
        metavar="DATASET",
        help="custom, cifar10, cifar100-20, cifar100-50, imagenet-a, imagenet-b or imagenet-c",
    )
    group.add_argument(
        "--data",
        metavar="DIR",
        help="train/<class> and test/<class> (ImageNet: val/); for custom also just <class>; default: download CIFAR",
    )
    group.add_argument("--novel", metavar="FILE|a,b,c", help="the classes of a custom data set whose labels are hidden")
    group.add_argument("--split-seed", type=int, metavar="N", help="a random split in place of the paper's")
    group.add_argument(
        "--per-class", type=int, metavar="N", help="the first N training images of each class, and N/5 test images"
    )

    group = parser.add_argument_group("methods")
    group.add_argument(
        "--method",
        "--methods",
        dest="methods",
        type=_split_names,
        action="extend",
        metavar="a,b",
        help="any of sncd, sncd-adapter, zero-shot, kmeans, kcl, mcl, dtc, rs, rs+, uno, unov2, dem, f-clswgan, free, "
        "ce-gzsl (default: sncd; for custom, zero-shot,kmeans,uno,sncd)",
    )
    group.add_argument(
        "--seeds",
        dest="seed_count",
        type=int,
        metavar="N",
        help="run N seeds from --seed, and print a table (default for custom or several methods: 3)",
    )
    add_method_options(group)
    group.add_argument("--trained", metavar="RUN", help="name this finished run's clusters with --namer; no training")

    group = parser.add_argument_group("output and running")
    group.add_argument("--out", metavar="RUN", help="keep the runs here; the same command resumes or reuses them")
    group.add_argument("--results", metavar="FILE.json", help="a results file to add each run's record to")
    group.add_argument("--tsne", action="store_true", help="also record what the paper's Figures 1 and 4 show")
    add_run_options(group)
