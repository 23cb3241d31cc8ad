"""A stratified train, validation and test split that keeps groups of images together."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..base.errors import InputError

_SPLIT_NAMES_BY_COUNT = {2: ("train", "test"), 3: ("train", "validation", "test")}


def parse_split(split: Mapping[str, float] | Sequence[float] | str) -> dict[str, float]:
    """Validate the sizes of the splits.

    Args:
        split: Two fractions (train, test) or three (train, validation, test), as a sequence, as text such as
            `0.8,0.2`, or as a mapping from those names. They add up to 1, or to 100.

    Returns:
        The fraction of each split, by name.
    """
    try:
        if isinstance(split, Mapping):
            sizes = {name: float(size) for name, size in split.items()}
        else:
            values = split.split(",") if isinstance(split, str) else split
            sizes = dict(zip(_SPLIT_NAMES_BY_COUNT[len(values)], map(float, values)))
    except (KeyError, TypeError, ValueError):
        sizes = {}
    total = sum(sizes.values())
    has_valid_names = len(sizes) >= 2 and set(sizes) <= set(_SPLIT_NAMES_BY_COUNT[3])
    if not has_valid_names or min(sizes.values()) <= 0 or round(total, 6) not in (1, 100):
        raise InputError(
            "split must be positive fractions that add up to 1, for train and test (0.8,0.2) "
            f"or for train, validation and test (0.8,0.1,0.1), got {split!r}."
        )
    return {name: size / total for name, size in sizes.items()}


def assign_splits(labels: Sequence[str], groups: Sequence[int], fractions: Mapping[str, float], seed: int) -> list[str]:
    """Assign each group to one split, so that each class is divided as nearly as possible by `fractions`.

    A class that has at least as many groups as there are splits, none shared with another class, is in every split.

    Args:
        labels: (sample_count,) class names.
        groups: (sample_count,) group indices. A group may hold several classes.
        fractions: The result of `parse_split`.
        seed: Seed of the random order of the groups.

    Returns:
        (sample_count,) split names.
    """
    label_counts_by_group: dict[int, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups):
        label_counts_by_group[group][label] += 1
    order = list(label_counts_by_group)
    random.Random(seed).shuffle(order)
    order.sort(key=lambda group: len(label_counts_by_group[group]) == 1)  # Mixed groups are the hardest to fit.
    remaining_group_counts = Counter(label for counts in label_counts_by_group.values() for label in counts)
    class_sizes = Counter(labels)
    assigned_counts: dict[str, Counter[str]] = {name: Counter() for name in fractions}
    split_by_group = {}
    for group in order:
        label_counts = label_counts_by_group[group]
        label = label_counts.most_common(1)[0][0]
        empty_splits = [name for name in fractions if not assigned_counts[name][label]]
        candidates = empty_splits if remaining_group_counts[label] <= len(empty_splits) else list(fractions)
        deficits = {name: fractions[name] * class_sizes[label] - assigned_counts[name][label] for name in candidates}
        # The split that is least full once it holds half of the group: large groups then go to large splits.
        fill_levels = {name: (label_counts[label] / 2 - deficits[name]) / fractions[name] for name in candidates}
        split_by_group[group] = min(fill_levels, key=fill_levels.__getitem__)
        assigned_counts[split_by_group[group]].update(label_counts)
        remaining_group_counts.subtract(label_counts.keys())
    return [split_by_group[group] for group in groups]
