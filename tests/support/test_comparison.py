import pandas as pd
import pytest
from scipy import stats

from sncd_nb import InputError
from sncd_nb.support.comparison import CLUSTERING_COLUMN, compute_interval, format_cell, select_runs
from sncd_nb.support.results import results_table


def test_compute_interval_equals_scipy_and_ignores_unpaired_seeds():
    mean, margin = compute_interval(pd.Series([1.0, 4.0, None, 2.5]))
    expected = stats.ttest_1samp([1.0, 4.0, 2.5], 0).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx((expected.low, expected.high))


def test_format_cell_refuses_runs_that_differ_in_more_than_the_seed():
    with pytest.raises(InputError, match="would mix runs"):
        format_cell(select_runs(results_table(), dataset="cifar10"), CLUSTERING_COLUMN)
