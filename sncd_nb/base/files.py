"""Atomic writes, size-limited reads, the directory lock and the cache directory."""

import errno
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError

_TEMPORARY_FILE_PATTERN = re.compile(r"\.tmp-sncd-[0-9a-f]{16}(\.\w+)?")


def _create_write_error(path: Path, error: OSError) -> InputError:
    if isinstance(error, PermissionError):
        remedy = "Close it if a program has it open, or choose another path."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some disk space, or choose another path."
    else:
        remedy = "Choose another path."
    return InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}")


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Replace a file only if the `with` block ends without an error.

    Args:
        path: The file to create or replace. Missing parent directories are created.

    Yields:
        The temporary path that the block must write.
    """
    path = Path(path)
    temporary_path = path.parent / f".tmp-sncd-{secrets.token_hex(8)}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise _create_write_error(path, error) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text(path: str | Path, text: str) -> bytes:
    """Write a UTF-8 file atomically, with the same bytes on every platform.

    Args:
        path: The file to create or replace.
        text: Its content. Lone surrogates, which occur in file names that are not valid UTF-8, are escaped.

    Returns:
        The bytes that were written.
    """
    content = text.encode(errors="backslashreplace")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return content


def write_json(path: str | Path, value: Any) -> None:
    """Write an indented JSON file atomically.

    Args:
        path: The file to create or replace.
        value: Any JSON-serializable value.
    """
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def check_new_file(path: str | Path, overwrite: bool) -> Path:
    """Check that writing a file destroys nothing without consent.

    Args:
        path: The output file.
        overwrite: Whether an existing file may be replaced.

    Returns:
        The path, with `~` expanded.
    """
    file_path = Path(path).expanduser()
    if file_path.is_dir():
        raise InputError(f"{path} is a directory. Give the path of a file.")
    if file_path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or give --overwrite to replace it.")
    return file_path


def read_bytes(path: str | Path, max_megabytes: int = 200) -> bytes:
    """Read a whole file.

    Args:
        path: The file.
        max_megabytes: A larger file is refused before it is read.
    """
    try:
        if Path(path).stat().st_size > max_megabytes * 10**6:
            raise InputError(f"{path} is over the limit of {max_megabytes} MB. Check that it is the right file.")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: str | Path, max_megabytes: int = 200) -> str:
    """Read a UTF-8 file, with universal newlines and without a byte order mark.

    Args:
        path: The file.
        max_megabytes: A larger file is refused before it is read.
    """
    try:
        text = read_bytes(path, max_megabytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: str | Path) -> Any:
    """Read a JSON file that this package wrote.

    Args:
        path: The file, of at most 1,000 MB.
    """
    try:
        return json.loads(read_text(path, max_megabytes=1000))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from None


@contextmanager
def lock_directory(directory: str | Path, timeout: float = 0.0) -> Iterator[None]:
    """Hold an exclusive lock on a directory, and delete the temporary files that a killed process left in it.

    Args:
        directory: The directory, which is created if it is missing.
        timeout: Seconds to wait for another process to release the lock.
    """
    from filelock import FileLock, Timeout

    directory = Path(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / ".lock").acquire(timeout=timeout)
    except Timeout:
        raise InputError(
            f"Another process is using {directory}. Wait for it to end, or choose another directory."
        ) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise _create_write_error(directory, error) from None
        raise InputError(
            f"Cannot lock {directory}: its file system does not support file locks (flock). "
            "Choose a directory on a local disk."
        ) from None
    with lock:
        for path in directory.glob(".tmp-sncd-*"):
            if _TEMPORARY_FILE_PATTERN.fullmatch(path.name):
                path.unlink(missing_ok=True)
        yield


def compute_fingerprint(value: Any) -> str:
    """Compute a 16-digit hexadecimal hash.

    Args:
        value: Any JSON-serializable value. The order of dictionary keys does not affect the hash.
    """
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def get_cache_directory() -> Path:
    """Return the directory for data that can be recomputed: `SNCD_CACHE`, or the user's cache directory."""
    configured_directory = os.environ.get("SNCD_CACHE")
    if configured_directory:
        return Path(configured_directory).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sncd_nb"
