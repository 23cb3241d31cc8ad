from collections import Counter

import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.runs.splitting import assign_splits, parse_split

FRACTIONS = {"train": 0.8, "validation": 0.1, "test": 0.1}


@pytest.mark.parametrize("split", ["0.8,0.1,0.1", "80, 10, 10", (0.8, 0.1, 0.1), FRACTIONS])
def test_parse_split_accepts_each_form(split):
    assert parse_split(split) == pytest.approx(FRACTIONS)


@pytest.mark.parametrize("split", ["0.8", "0.8,0.3", "1,0", "a,b", "nan,1", "", 0.2, {"a": 0.5, "b": 0.5}])
def test_parse_split_refuses_invalid_fractions(split):
    with pytest.raises(InputError, match="split must be"):
        parse_split(split)


def test_split_is_stratified():
    labels = ["a"] * 100 + ["b"] * 20
    counts = Counter(zip(labels, assign_splits(labels, range(120), FRACTIONS, seed=0)))
    assert [counts[label, name] for label in "ab" for name in FRACTIONS] == [80, 10, 10, 16, 2, 2]


@pytest.mark.parametrize("seed", range(5))
def test_group_stays_together_across_classes(seed):
    groups = [index // 3 for index in range(90)]
    splits = assign_splits(["a", "b"] * 45, groups, FRACTIONS, seed)
    assert len(set(zip(groups, splits))) == 30
    assert Counter(splits)["train"] in range(66, 79)


def test_small_class_is_in_every_split():
    assert sorted(assign_splits(["a"] * 3, range(3), FRACTIONS, seed=0)) == sorted(FRACTIONS)


def test_single_image_goes_to_train():
    assert assign_splits(["a"], [0], FRACTIONS, seed=0) == ["train"]


def test_seed_determines_split():
    splits = [assign_splits(["a"] * 50, range(50), FRACTIONS, seed) for seed in (0, 0, 1)]
    assert splits[0] == splits[1] != splits[2]
