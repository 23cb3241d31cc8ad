import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.io.names import MAX_NAMES, check_class_names, check_disjoint, find_plural_pairs, normalize_class_name


@pytest.mark.parametrize(
    "name", ["Maple_Tree", "maple  tree", " maple-tree ", "maple - tree", "maple\xa0tree\u200b", "maple\u2013tree"]
)
def test_normalize_class_name_unifies_separators_and_case(name):
    assert normalize_class_name(name) == "maple tree"


def test_normalize_class_name_unifies_unicode_forms():
    assert normalize_class_name("cafe\u0301") == normalize_class_name("Café")


@pytest.mark.parametrize(
    "first, second", [("grade A", "grade A-"), ("A- grade", "A grade"), ("-5 C", "5 C"), ("Rh -", "Rh"), ("A-", "A--")]
)
def test_normalize_class_name_keeps_a_minus_sign(first, second):
    assert normalize_class_name(first) != normalize_class_name(second)


@pytest.mark.parametrize(
    "names, message",
    [
        (["Maple_Tree", "maple tree"], "'Maple_Tree' and 'maple tree'"),
        (["lynx", "_"], "'_' .* not a class name"),
        (["..."], "not a class name"),
        (["a\nb"], "not a class name"),
        (["x" * 201], "over 200 characters"),
        ([f"name {index}" for index in range(MAX_NAMES + 1)], "over 10,000 names"),
    ],
)
def test_check_class_names_states_the_fault(names, message):
    with pytest.raises(InputError, match=message):
        check_class_names(names, "the names")


def test_check_disjoint_compares_whole_normalized_names():
    check_disjoint(["maple"], ["Maple_Tree"])
    with pytest.raises(InputError, match="'Maple_Tree' is also the known class 'maple tree'"):
        check_disjoint(["maple tree"], ["Maple_Tree"])


def test_find_plural_pairs_finds_only_true_plurals():
    pairs = [("Shoe", "shoes"), ("box", "Boxes"), ("wolf", "wolves"), ("sea_lily", "sea lilies"), ("mouse", "mice")]
    others = ["glass", "glasses", "short", "shorts", "bas", "bass", "hat", "hates"]
    assert find_plural_pairs([*others, *(name for pair in pairs for name in pair)]) == pairs
