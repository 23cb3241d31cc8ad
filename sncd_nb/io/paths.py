"""Matching the paths in a user's table to image ids."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import InputError

Normalizer = Callable[[str], str]


def _normalize_separators(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def normalize_path(path: str) -> str:
    """Return a form of a path that is equal on every operating system. Two files can share it.

    Args:
        path: A path with either separator, in any Unicode normalization form.
    """
    return _normalize_separators(unicodedata.normalize("NFC", path).strip())


def _degrade_to_cp1252(path: str) -> str:
    """Return what remains of a path after a spreadsheet has saved it in Windows-1252."""
    return re.sub(r"\?+", "?", _normalize_separators(path).encode("cp1252", "replace").decode("cp1252"))


def to_image_id(value: Any) -> str:
    """Convert a reference to an image into the text form of image ids.

    Args:
        value: A path, or the position of an image in a collection.
    """
    return Path(value).as_posix() if isinstance(value, os.PathLike) else str(value)


def _look_up(
    queries: Iterable[str], targets: Iterable[str], normalize: Normalizer, by_suffix: bool
) -> dict[str, list[str]]:
    """Map each query to the targets that equal it, or with `by_suffix`, that equal its longest possible suffix."""
    targets_by_form = defaultdict(list)
    for target in targets:
        targets_by_form[normalize(target)].append(target)
    results = {}
    for query in queries:
        parts = normalize(query).split("/")
        for start in range(len(parts) if by_suffix else 1):
            suffix = "/".join(parts[start:])
            if suffix in targets_by_form:
                results[query] = list(targets_by_form[suffix])
                break
    return results


def _find_candidates(
    paths: Collection[str], keys: Collection[str], normalize: Normalizer, by_suffix: bool
) -> dict[str, list[str]]:
    """Map each key to the paths that it could mean. With `by_suffix`, either of the two may be the longer."""
    candidates = _look_up(keys, paths, normalize, by_suffix)
    if by_suffix:
        for path, shorter_keys in _look_up(paths, keys, normalize, by_suffix).items():
            for key in shorter_keys:
                candidates.setdefault(key, []).append(path)
    return candidates


def _create_ambiguity_error(path: str, first: str, second: str) -> InputError:
    return InputError(f"{path!r} could be {first!r} or {second!r}. Give each path once, as predictions.csv has it.")


def match_paths(paths: Sequence[str], keys: Iterable[str]) -> dict[int, str]:
    """Match the paths of a table to images, trying exact spellings before looser ones.

    Args:
        paths: The ids of the images.
        keys: The paths as the table spells them.

    Returns:
        The key for each index into `paths` that has one.

    Raises:
        InputError: If a key fits two images, or two keys fit one image.
    """
    indices = {path: index for index, path in enumerate(paths)}
    keys = list(dict.fromkeys(keys))
    matches = {key: key for key in keys if key in indices}
    remaining = [key for key in keys if key not in indices]
    passes = [
        (_normalize_separators, False),
        (normalize_path, False),
        (_normalize_separators, True),
        (normalize_path, True),
        (_degrade_to_cp1252, False),
    ]
    for normalize, by_suffix in passes:
        if normalize is _degrade_to_cp1252:
            remaining = [key for key in remaining if "?" in key]
        if not remaining:
            break
        matched_earlier = set(matches)
        candidates_by_key = _find_candidates(indices, remaining, normalize, by_suffix)
        remaining = [key for key in remaining if key not in candidates_by_key]
        for key, candidates in candidates_by_key.items():
            if matched_earlier.issuperset(candidates):
                continue
            if len(candidates) > 1:
                raise _create_ambiguity_error(key, *candidates[:2])
            if matches.setdefault(candidates[0], key) != key:
                raise _create_ambiguity_error(candidates[0], matches[candidates[0]], key)
    return {indices[path]: key for path, key in matches.items()}


def _get_prefix(key: str, path: str) -> tuple[str, ...]:
    """Return the directories by which `key` is longer than `path`."""
    if key == path:
        return ()
    return tuple(normalize_path(key).split("/")[: -len(normalize_path(path).split("/"))])


def find_suspect_keys(paths: Sequence[str], matches: Mapping[int, str], root: Path | None = None) -> list[str]:
    """Find the matched keys that may mean another file, such as `old/a.jpg` for the image `a.jpg`.

    A prefix of directories is trusted if it leads to `root`, or if there are several keys and all have it.

    Args:
        paths: The ids of the images.
        matches: The result of `match_paths`.
        root: The directory that `paths` are relative to, if it is known.
    """
    prefixes = {key: _get_prefix(key, paths[index]) for index, key in matches.items()}
    if len(prefixes) > 1 and len(set(prefixes.values())) == 1:
        return []
    roots = [root, root.resolve()] if root else []
    root_parts = [tuple(normalize_path(str(directory)).split("/")) for directory in roots]
    return [
        key
        for key, prefix in prefixes.items()
        if prefix and not any(parts[-len(prefix) :] == prefix for parts in root_parts)
    ]
