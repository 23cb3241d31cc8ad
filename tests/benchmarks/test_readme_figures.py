"""The README repeats headline figures, which must be those of the stored results."""

import pytest

from accuracy_tables import create_tables
from notebook_files import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("protocol", ["even", "long-tailed"])
def test_readme_shows_stored_naming_accuracy(protocol):
    means = create_tables()[protocol].loc["**all**", ["zero-shot", "Gaussian mixture", "label propagation", "engine"]]
    assert f"| {protocol} | {' | '.join(means)} |" in README


def test_readme_shows_stored_accuracy_after_answers():
    means = create_tables()["answers"].loc["**all**"]
    assert f"reach {means.iloc[1]} and {means.iloc[4]}" in README
