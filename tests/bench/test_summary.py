import pytest

from sncd_nb import InputError
from sncd_nb.bench.records import read_results
from sncd_nb.bench.summary import collect_scores, create_comparison_table


def create_record(seed, clustering, **overrides):
    scores = {"task_aware": {"clustering": clustering}}
    return read_results()[0] | {"method": "uno", "track": "B", "seed": seed, "unlabeled": scores} | overrides


def test_table_shows_mean_and_sample_standard_deviation():
    table = create_comparison_table([create_record(0, 0.5), create_record(1, 0.6), create_record(2, 0.7)])
    assert table.loc["uno", "pretrained backbone"][["naming", "clustering"]].tolist() == ["-", "60.0 ± 10.0"]
    assert table.loc["uno", ("", "seeds")] == 3


def test_tracks_never_share_a_column():
    table = create_comparison_table([create_record(0, 0.9), create_record(0, 0.4, track="A", recipe="paper")])
    assert table["pretrained backbone", "clustering"].tolist() == ["90.0", ""]
    assert table["from scratch", "clustering"].tolist() == ["", "40.0"]


def test_variants_of_a_method_get_separate_rows():
    table = create_comparison_table([create_record(0, 0.9), create_record(1, 0.4, changes={"heads": 1})])
    assert table.index.tolist() == ["uno", "uno (heads=1)"]


def test_table_refuses_runs_on_different_images():
    with pytest.raises(InputError, match="differ in 'new'"):
        create_comparison_table([create_record(0, 0.9), create_record(1, 0.9, new=["a", "b"])])


def test_collect_scores_pairs_methods_by_seed():
    records = [create_record(0, 0.5), create_record(1, 0.25), create_record(1, 0.75, method="rs")]
    scores = collect_scores(records, "clustering")
    assert (scores["rs"] - scores["uno"]).dropna().to_dict() == {1: 50}
