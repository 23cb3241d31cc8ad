from pathlib import Path

import pytest

from helpers.samples import CONFUSABLE_PATHS
from sncd_nb.base.errors import InputError
from sncd_nb.io.paths import find_suspect_keys, match_paths


def test_match_paths_prefers_the_longest_suffix():
    keys = ["a/1.jpg", "b/1.jpg", "c/2.jpg", "3.jpg", "/home/4.jpg", "/home/x/4.jpg"]
    matches = match_paths(["a/1.jpg", "2.jpg", "x/3.jpg", "4.jpg", "x/4.jpg"], keys)
    assert matches == {0: "a/1.jpg", 1: "c/2.jpg", 2: "3.jpg", 3: "/home/4.jpg", 4: "/home/x/4.jpg"}


@pytest.mark.parametrize("key", [".\\a\\e\u0301.jpg", " a/é.jpg ", "C:\\a\\e\u0301.jpg", "e\u0301.jpg"])
def test_match_paths_accepts_loose_spellings(key):
    assert match_paths(["b.jpg", "a/é.jpg"], [key]) == {1: key}


@pytest.mark.parametrize("prefix", ["", "./", "C:\\photos\\"])
def test_match_paths_keeps_confusable_paths_apart(prefix):
    keys = [prefix + path for path in CONFUSABLE_PATHS]
    assert match_paths(CONFUSABLE_PATHS, keys[::-1]) == dict(enumerate(keys))
    for index, key in enumerate(keys):
        assert match_paths(CONFUSABLE_PATHS, [key]) == {index: key}


def test_match_paths_accepts_a_path_saved_in_cp1252():
    assert match_paths(["cafe\u0301.jpg", "犬.jpg"], ["cafe?.jpg", "猫猫.jpg"]) == {0: "cafe?.jpg"}


@pytest.mark.parametrize(
    "paths, keys",
    [
        (["a/1.jpg", "b/1.jpg"], ["1.jpg"]),
        (["1.jpg"], ["a/1.jpg", "b/1.jpg"]),
        (CONFUSABLE_PATHS, ["odd.jpg", "odd.jpg "]),
        (["a/猫.jpg", "a/馬.jpg"], ["a/?.jpg"]),
    ],
)
def test_match_paths_refuses_ambiguity(paths, keys):
    with pytest.raises(InputError, match="could be '.*' or '.*'"):
        match_paths(paths, keys)


@pytest.mark.parametrize(
    "keys, expected",
    [
        (["old/a.jpg"], ["old/a.jpg"]),
        (["old/a.jpg", "x/b.jpg"], ["old/a.jpg"]),
        (["images/a.jpg", "b.jpg"], []),
        (["/home/images/a.jpg"], []),
        (["C:\\moved\\a.jpg", "C:\\moved\\x\\b.jpg"], []),
    ],
)
def test_find_suspect_keys_trusts_the_root_and_a_common_prefix(keys, expected):
    paths = ["a.jpg", "x/b.jpg"]
    assert find_suspect_keys(paths, match_paths(paths, keys), Path("/home/images")) == expected
