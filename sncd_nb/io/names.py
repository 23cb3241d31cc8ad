"""Normalization and validation of class names."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ..base.errors import InputError

MAX_NAMES = 10_000
MAX_NAME_LENGTH = 200
CONTROL_PATTERN = re.compile(r"[\x00-\x1f\ud800-\udfff]")

_INVISIBLE_PATTERN = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_DASH_PATTERN = re.compile("[\u2010-\u2015\u2212]")
# A hyphen between two words separates them. On one side of a word it is a sign, as in `grade A-` or `-5`.
_SEPARATOR_PATTERN = re.compile(r"(?<=[^\s-])(-+|\s+-+\s+)(?=[^\s-])|\s+")

_PLURAL_SUFFIXES = [
    *[("", "s"), ("y", "ies"), ("f", "ves"), ("fe", "ves"), ("us", "i"), ("um", "a"), ("a", "ae")],
    *[(suffix, suffix + "es") for suffix in ("s", "x", "z", "ch", "sh", "o")],
    *[("man", "men"), ("child", "children"), ("person", "people"), ("ouse", "ice"), ("ox", "oxen")],
    *[("goose", "geese"), ("foot", "feet"), ("tooth", "teeth")],
]
_FALSE_PLURALS = {"glasses", "shorts", "spectacles", "tights", "greens", "woods", "news", "goods", "arms", "flats"}


@lru_cache(maxsize=2**14)  # A table repeats each name many times.
def normalize_class_name(name: str) -> str:
    """Return the form in which names are compared: lower case, with one space between words.

    Args:
        name: A class name or column title, such as `Maple_Tree`.
    """
    name = _INVISIBLE_PATTERN.sub("", unicodedata.normalize("NFKC", name))
    name = _DASH_PATTERN.sub("-", name).replace("_", " ")
    return _SEPARATOR_PATTERN.sub(" ", name.lower()).strip()


def clean_class_name(name: str) -> str:
    """Return a name as it was typed, without surrounding whitespace and with no-break spaces as spaces.

    Args:
        name: The text of a cell.
    """
    return name.strip().replace("\xa0", " ")


def check_class_names(names: Iterable[str], source_name: str, max_count: int = MAX_NAMES) -> None:
    """Refuse names that are blank, too long, too many, or equal after normalization.

    Args:
        names: The class names.
        source_name: Where they come from, for the error message.
        max_count: Maximum number of names.
    """
    spellings: dict[str, str] = {}
    for name in names:
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(f"{name[:40]!r}... in {source_name} is over {MAX_NAME_LENGTH} characters. Shorten it.")
        key = normalize_class_name(name)
        if not key.strip("`.- ") or CONTROL_PATTERN.search(name):
            raise InputError(f"{name!r} in {source_name} is not a class name. Give names as words on one line.")
        if key in spellings:
            raise InputError(
                f"{spellings[key]!r} and {name!r} in {source_name} are the same name. Keep one, or rename one."
            )
        spellings[key] = name
        if len(spellings) > max_count:
            raise InputError(f"There are over {max_count:,} names in {source_name}. Give a shorter list.")


def check_disjoint(known: Iterable[str], novel: Iterable[str]) -> None:
    """Refuse a novel class name that is also a known class.

    Args:
        known: Names of the labeled classes.
        novel: Names of the classes to discover.
    """
    spellings = {normalize_class_name(name): name for name in known}
    for name in novel:
        known_name = spellings.get(normalize_class_name(name))
        if known_name is not None:
            raise InputError(
                f"The new name {name!r} is also the known class {known_name!r}. "
                "Remove it from the names or from the labeled images."
            )


def find_plural_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """Find the names whose English plural is also listed.

    Args:
        names: The class names.

    Returns:
        (singular, plural) pairs, spelled as in `names`.
    """
    spellings = {normalize_class_name(name): name for name in names}
    pairs = []
    for key, name in spellings.items():
        plurals = [key.removesuffix(ending) + suffix for ending, suffix in _PLURAL_SUFFIXES if key.endswith(ending)]
        for plural in dict.fromkeys(plurals):
            if plural in spellings and plural not in _FALSE_PLURALS and len(key) > 1 and not plural.endswith("ss"):
                pairs.append((name, spellings[plural]))
    return pairs
