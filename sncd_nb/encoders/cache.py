"""The on-disk cache of embeddings."""

import re
import sqlite3
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from ..base.files import get_cache_directory

_LOCK_TIMEOUT_SECONDS = 60
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Embeddings = dict[str, np.ndarray]  # key -> (dim,)


class EmbeddingCache:
    """One model's embeddings in one SQLite file, in fp16.

    Each batch is a transaction, so an interrupted extraction resumes and processes can share the file. A corrupt
    file is rebuilt. A cache that cannot be used causes a warning, and the embeddings are computed.

    Args:
        cache_key: Everything but the input that determines an embedding: model, revision, precision, preprocessing.
    """

    def __init__(self, cache_key: str):
        self.path = get_cache_directory() / "features" / (re.sub(r"[^\w.]+", "-", cache_key) + ".sqlite")
        self._is_usable = True

    def _execute(self, transaction: Callable[[sqlite3.Connection], object]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as database, database:
            database.execute("PRAGMA synchronous = OFF")  # the checksums detect what a crash leaves incomplete
            database.execute("CREATE TABLE IF NOT EXISTS embeddings (key TEXT PRIMARY KEY, data BLOB, checksum INT)")
            transaction(database)

    def _execute_or_recover(self, transaction: Callable[[sqlite3.Connection], object]) -> None:
        if not self._is_usable:
            return
        try:
            try:
                self._execute(transaction)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPTION_CODES:
                    raise
                self.path.unlink(missing_ok=True)
                self._execute(transaction)
        except (sqlite3.DatabaseError, OSError) as error:
            self._is_usable = False
            message = f"Continuing without the cache {self.path} ({error}). Set SNCD_CACHE to a local directory."
            warnings.warn(message, stacklevel=1)

    def read(self, keys: Iterable[str]) -> Embeddings:
        """Return the stored embeddings of those keys that have an intact one.

        Args:
            keys: Content hashes of images, or texts.
        """
        embeddings = {}

        def select_rows(database: sqlite3.Connection) -> None:
            database.execute("BEGIN")  # one lock for all queries
            for key in keys:
                for data, checksum in database.execute("SELECT data, checksum FROM embeddings WHERE key = ?", [key]):
                    if isinstance(data, bytes) and zlib.crc32(data) == checksum:
                        embeddings[key] = np.frombuffer(data, np.float16)

        self._execute_or_recover(select_rows)
        return embeddings

    def write(self, keys: Sequence[str], embeddings: Tensor) -> Embeddings:
        """Store a batch, except for embeddings outside the range of fp16.

        Args:
            keys: One for each embedding.
            embeddings: (batch_size, dim) in fp32 on the CPU.

        Returns:
            The embeddings as a later run gets them: rounded to fp16 if stored, and otherwise unchanged.
        """
        rounded = embeddings.to(torch.float16)
        is_storable = rounded.isfinite().all(1).tolist()
        values = {}
        rows = []
        for key, exact_row, rounded_row, storable in zip(keys, embeddings.numpy(), rounded.numpy(), is_storable):
            values[key] = rounded_row if storable else exact_row
            if storable:
                data = rounded_row.tobytes()
                rows.append((key, data, zlib.crc32(data)))
        self._execute_or_recover(
            lambda database: database.executemany("REPLACE INTO embeddings VALUES (?, ?, ?)", rows)
        )
        return values
