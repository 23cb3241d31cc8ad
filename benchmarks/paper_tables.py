"""Run the paper's Tables 1 to 3 on CIFAR, on frozen features, and add the records to a results file.

usage: python benchmarks/paper_tables.py [--cifar10 DIR] [--cifar100 DIR] [--vectors FILE] [--results FILE]
       python benchmarks/paper_tables.py --write-docs

Runs that are finished under --out are not repeated.
"""

import argparse
from pathlib import Path

from pandas import DataFrame

from doc_tables import write_page
from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.bench.methods import CLUSTERING_METHODS, ZERO_SHOT_LEARNING_METHODS, Method
from sncd_nb.bench.records import read_results
from sncd_nb.bench.summary import create_comparison_table
from sncd_nb.support import comparison
from sncd_nb.support.results import results_table

PAGE_NAME = "benchmarks.md"
CUSTOM_EXAMPLE_PATH = Path(__file__).parent / "results" / "custom_example.json"
# Table number -> the data set and the method of each of its cells.
TABLE_CELLS = {
    "1": [
        (dataset, method)
        for dataset in comparison.CIFAR_TITLES
        for method in (*CLUSTERING_METHODS, Method.SNCD_ADAPTER)
    ],
    "3": [("cifar100-20", method) for method in (*ZERO_SHOT_LEARNING_METHODS, Method.SNCD_ADAPTER)],
}


def create_page_tables() -> dict[str, DataFrame]:
    """Return the tables of docs/benchmarks.md, from the stored results."""
    runs = results_table()
    example_records = sorted(read_results(CUSTOM_EXAMPLE_PATH), key=lambda record: record["track"])
    example = create_comparison_table(example_records).rename_axis("method")
    example.columns = [": ".join(filter(None, column)) for column in example.columns]
    return {
        "custom": example,
        "task-aware": comparison.create_task_aware_table(runs),
        "task-agnostic": comparison.create_task_agnostic_table(runs, "cifar100-20"),
        "zero-shot": comparison.create_zero_shot_table(runs),
        "ablations": comparison.create_ablation_table(),
        "effects": comparison.create_effects_table(),
        "cpu": comparison.create_cpu_table(runs),
    }


def run_cell(arguments: argparse.Namespace, dataset: str, method: Method) -> None:
    """Run every seed of one method on one data set.

    Args:
        arguments: The command line.
        dataset: A CIFAR split.
        method: A method that trains on frozen features.
    """
    is_in_figures = dataset == "cifar10" and method in (Method.UNO_V2, Method.SNCD_ADAPTER)
    for seed in range(arguments.seeds):
        run_name = f"{dataset}-{method}-{seed}"
        record = run_benchmark(
            dataset,
            arguments.out / run_name,
            data=arguments.cifar10 if dataset == "cifar10" else arguments.cifar100,
            method=method,
            vectors=None if method in CLUSTERING_METHODS else arguments.vectors,
            per_class=arguments.per_class,
            seed=seed,
            results=arguments.results,
            tsne=is_in_figures and seed == 0,
        )
        print(run_name, record["unlabeled"]["task_aware"], record["time"], flush=True)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cifar10", metavar="DIR", help="class directories (default: download)")
    parser.add_argument("--cifar100", metavar="DIR", help="class directories (default: download)")
    parser.add_argument("--vectors", metavar="FILE", help="word vectors (default: download GloVe 300d)")
    parser.add_argument("--tables", nargs="+", choices=TABLE_CELLS, default=list(TABLE_CELLS), help="1 includes 2")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--per-class", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/tables"))
    parser.add_argument("--results", type=Path, default=Path("runs/results.json"))
    parser.add_argument("--write-docs", action="store_true", help=f"only rewrite the tables of docs/{PAGE_NAME}")
    arguments = parser.parse_args()
    if arguments.write_docs:
        write_page(PAGE_NAME, create_page_tables())
        return
    for table in arguments.tables:
        for dataset, method in TABLE_CELLS[table]:
            run_cell(arguments, dataset, method)


if __name__ == "__main__":
    main()
