"""Word vectors for class names, from GloVe, word2vec or gensim files."""

import bz2
import gzip
import hashlib
import os
import re
import shutil
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..base.errors import InputError, require_extra
from ..base.files import get_cache_directory, write_text
from .names import normalize_class_name

GLOVE = "glove-wiki-gigaword-300"
DOWNLOADS = (
    *(f"glove-wiki-gigaword-{dimension}" for dimension in (50, 100, 200, 300)),
    *(f"glove-twitter-{dimension}" for dimension in (25, 50, 100, 200)),
    "word2vec-google-news-300",
    "fasttext-wiki-news-subwords-300",
)

_RELEASES_URL = "https://github.com/RaRe-Technologies/gensim-data/releases/download"
_CHUNK_BYTES = 2**20
_NUMBER_PATTERN = re.compile(rb"[-+]?[\d.]+([eE][-+]?\d+)?")

_Lookup = tuple[dict[str, np.ndarray], list[str]]  # the vectors of the requested words, and every word that was read


def check_vector_source(source: str | Path) -> None:
    """Refuse a source of word vectors that does not exist, without reading it.

    Args:
        source: A file, or one of `DOWNLOADS`.
    """
    if str(source) not in DOWNLOADS and not os.path.isfile(os.path.expanduser(source)):
        raise InputError(f"There is no word-vector file {source}. Give a file or one of: {', '.join(DOWNLOADS)}.")


def _download_vectors(name: str) -> Path:
    from filelock import FileLock

    path = Path(os.environ.get("GENSIM_DATA_DIR") or Path.home() / "gensim-data", name, f"{name}.gz")
    if path.is_file():
        return path
    reason = f"{path.parent} exists without it"
    try:
        require_extra("gensim", "vectors", "The download")
        from gensim import downloader

        path.parent.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path.parent}.lock"), redirect_stdout(sys.stderr):
            shutil.rmtree(f"{path.parent}_tmp", ignore_errors=True)  # A killed download leaves it, which fails a retry.
            downloader.load(name, return_path=True)
    except Exception as error:  # gensim raises a bare Exception for a wrong checksum.
        reason = str(error)
    if not path.is_file():
        raise InputError(
            f"Could not download {name} ({reason}). Fetch {_RELEASES_URL}/{name}/{name}.gz "
            f"and save it as {path}, or give a word-vector file of your own."
        )
    return path


def _is_vector_line(line: bytes, dimension: int) -> bool:
    parts = line.split()
    return len(parts) == dimension + 1 > 1 and all(map(_NUMBER_PATTERN.fullmatch, parts[1:]))


def _iterate_text_entries(lines: Iterable[bytes], dimension: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield each word with its whole line."""
    last_line = b""
    for line in lines:
        parts = line.split(None, 1)
        if parts:
            last_line = line
            yield parts[0], line
    if not _is_vector_line(last_line, dimension):
        raise EOFError("its last line is not a whole vector")


def _iterate_binary_entries(buffer: bytes, file: BinaryIO, dimension: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield each word with the bytes of its vector. `buffer` holds what was already read from `file`."""
    entry_pattern = re.compile(rb"\n*([^ ]*) (.{%d})" % (4 * dimension), re.DOTALL)
    while True:
        chunk = file.read(_CHUNK_BYTES)
        buffer += chunk
        position = 0
        match = entry_pattern.match(buffer)
        while match:
            yield match[1], match[2]
            position = match.end()
            match = entry_pattern.match(buffer, position)
        if not chunk or position == 0:
            return
        buffer = buffer[position:]


def _collect_vectors(
    entries: Iterable[tuple[bytes, bytes]], words: set[str], dimension: int, is_binary: bool, stop_early: bool
) -> _Lookup:
    vectors: dict[str, np.ndarray] = {}
    vocabulary = []
    for encoded_word, entry in entries:
        word = encoded_word.decode(errors="replace")
        vocabulary.append(word)
        if word.lower() not in words or word in vectors:
            continue
        if is_binary:
            vectors[word] = np.frombuffer(entry, "<f4")
        elif _is_vector_line(entry, dimension):  # GloVe also has phrases that start with the word.
            vectors[word] = np.array(entry.split()[1:], np.float32)
        if stop_early and words <= vectors.keys():
            break
    return vectors, vocabulary


def _read_gensim_file(path: Path, words: set[str]) -> _Lookup:
    require_extra("gensim", "vectors", f"Reading {path}, which gensim saved,")
    from gensim.models import KeyedVectors

    model = KeyedVectors.load(str(path))
    keyed_vectors = getattr(model, "wv", model)
    vocabulary = list(keyed_vectors.key_to_index)
    return {word: keyed_vectors[word] for word in vocabulary if word.lower() in words}, vocabulary


def _read_vector_file(path: Path, words: set[str]) -> _Lookup:
    """Read the vectors of `words` in any letter case. Reading stops early only in a file known to be complete."""
    identity = (path, path.stat().st_size, path.stat().st_mtime_ns)
    marker = get_cache_directory() / "whole_files" / hashlib.sha256(repr(identity).encode()).hexdigest()
    open_file: Any = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix.lower(), open)
    with open_file(path, "rb") as file:
        first_line = file.readline(_CHUNK_BYTES).removeprefix(BOM_UTF8)
        if first_line.startswith(b"\x80"):  # a pickle
            return _read_gensim_file(path, words)
        second_line = file.readline(_CHUNK_BYTES)
        header = re.fullmatch(rb"(\d+) (\d+)\s*", first_line)
        dimension = int(header[2]) if header else len(first_line.split()) - 1
        is_binary = header is not None and not _is_vector_line(second_line, dimension)
        if is_binary:
            entries = _iterate_binary_entries(second_line, file, dimension)
        elif header:
            entries = _iterate_text_entries(chain([second_line], file), dimension)
        elif _is_vector_line(first_line, dimension):
            entries = _iterate_text_entries(chain([first_line, second_line], file), dimension)
        else:
            raise ValueError("its first line is not a word followed by numbers")
        vectors, vocabulary = _collect_vectors(entries, words, dimension, is_binary, stop_early=marker.exists())
    if not marker.exists():
        if header and len(vocabulary) < int(header[1]):
            raise EOFError(f"it has {len(vocabulary):,} of the {int(header[1]):,} words that its header declares")
        with suppress(InputError):  # Without a cache, the next read is only slower.
            write_text(marker, "")
    return vectors, vocabulary


def _look_up_words(source: str | Path, words: set[str]) -> _Lookup:
    check_vector_source(source)
    path = Path(source).expanduser().absolute()
    if not path.is_file():
        path = _download_vectors(str(source))
    try:
        vectors, vocabulary = _read_vector_file(path, words)
    except InputError:
        raise
    except Exception as error:  # A damaged archive or pickle raises many types of exception.
        raise InputError(
            f"Cannot read word vectors from {path}: {error}. If the file is truncated, fetch it again. "
            "It must be GloVe or word2vec text, word2vec binary or saved by gensim; unpack a .zip first."
        ) from None
    # In a cased vocabulary, the lower-case entry is preferred, then the most frequent other spelling.
    return {word.lower(): vectors[word] for word in reversed(vectors)} | vectors, vocabulary


def _create_missing_words_error(missing: dict[str, str], vocabulary: list[str], source: str | Path) -> InputError:
    """Describe the words without a vector. `missing` maps each of them to its class name."""
    descriptions = []
    for word, name in list(missing.items())[:5]:
        similar = {other.lower() for other in vocabulary if other[:1].lower() == word[0] or other[-2:] == word[-2:]}
        suggestions = get_close_matches(word, similar - {word}, cutoff=0.75)
        descriptions.append(f"{word!r} in {name!r}" + (f" (close: {', '.join(suggestions)})" if suggestions else ""))
    more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
    return InputError(
        f"{source} has no vector for {'; '.join(descriptions)}{more}. "
        "Respell the name, use a synonym, or give word vectors for its language."
    )


def _split_words(text: str) -> list[str]:
    return re.sub(r"""['’]s\b|[-/,;:()"]""", " ", normalize_class_name(text)).split()


def embed_class_names(names: Sequence[str], source: str | Path) -> np.ndarray:
    """Embed each class name as the mean of the vectors of its words.

    A hyphenated word such as `t-shirt` is split only if the source has no vector for the whole.

    Args:
        names: The class names.
        source: A word-vector file, or one of `DOWNLOADS`.

    Returns:
        (name_count, dimension) float32 vectors.
    """
    tokens_by_name = {name: re.split(r"""[\s_/,;:()"]+""", name.lower()) for name in names}
    parts = {token: _split_words(token) for tokens in tokens_by_name.values() for token in tokens}
    compounds = {token for token in parts if "-" in token and len(parts[token]) > 1}
    vectors, vocabulary = _look_up_words(source, compounds.union(*parts.values()))
    usable = {word for word, vector in vectors.items() if 0 < np.linalg.norm(vector) < np.inf}
    parts |= {token: [token] for token in compounds & usable}
    words_by_name = {
        name: [word for token in tokens for word in parts[token]] or [name] for name, tokens in tokens_by_name.items()
    }
    missing = {word: name for name, words in words_by_name.items() for word in words if word not in usable}
    if missing:
        raise _create_missing_words_error(missing, vocabulary, source)
    return np.array([np.mean([vectors[word] for word in words_by_name[name]], axis=0) for name in names], np.float32)


def read_words(source: str | Path) -> set[str]:
    """Return every word that has a vector, in lower case.

    Args:
        source: A word-vector file, or one of `DOWNLOADS`.
    """
    _, vocabulary = _look_up_words(source, set())
    return {word.lower() for word in vocabulary}
