import torch

import ablations
from doc_tables import DOCS_DIRECTORY, render_page
from helpers.feature_task import FEATURE_CONFIG
from paper_tables import PAGE_NAME, TABLE_CELLS, create_page_tables
from sncd_nb.bench.records import read_results
from sncd_nb.support.comparison import select_runs
from sncd_nb.support.results import results_table


def test_shipped_results_hold_three_seeds_of_every_cell():
    runs = results_table()
    for cells in TABLE_CELLS.values():
        for dataset, method in cells:
            assert select_runs(runs, dataset=dataset, method=method)["seed"].tolist() == [0, 1, 2]


def test_shipped_results_hold_no_frozen_run_outside_the_tables():
    cells = {cell for table_cells in TABLE_CELLS.values() for cell in table_cells}
    assert {(record["dataset"], record["method"]) for record in read_results() if record["recipe"] == "frozen"} == cells


def test_page_shows_the_stored_results():
    assert render_page(PAGE_NAME, create_page_tables()) == (DOCS_DIRECTORY / PAGE_NAME).read_text(encoding="utf-8")


def test_ablation_trial_pairs_its_variants(monkeypatch):
    monkeypatch.setattr(ablations, "ADAPTER_CONFIG", FEATURE_CONFIG)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(60, 8, generator=generator)
    word_vectors = dict(zip("abcdef", torch.randn(6, 4, generator=generator)))
    experiment = ablations.Experiment("noise", features, list("abcdef") * 10, ["d", "e", "f"], word_vectors)
    kmeans, first, second = ablations.run_trial(experiment, 0, {"first": {}, "second": {}})
    assert (kmeans["variant"], kmeans["naming"]) == ("k-means", None)
    assert first | {"variant": "second"} == second
