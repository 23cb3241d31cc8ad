import sqlite3

import numpy as np
import pytest
import torch

from sncd_nb.encoders.cache import EmbeddingCache

KEYS = [f"key {index}" for index in range(50)]
EMBEDDINGS = torch.randn(50, 768, generator=torch.Generator().manual_seed(0))


def assert_embeddings_equal(actual, expected):
    assert actual.keys() == expected.keys()
    assert all(np.array_equal(actual[key], expected[key]) for key in expected)


def test_first_run_gets_the_values_that_later_runs_read():
    written = EmbeddingCache("model").write(KEYS, EMBEDDINGS)
    assert_embeddings_equal(EmbeddingCache("model").read([*KEYS, "absent"]), written)


def test_models_do_not_share_entries():
    EmbeddingCache("model").write(KEYS, EMBEDDINGS)
    assert EmbeddingCache("other model").read(KEYS) == {}


def test_embedding_outside_fp16_range_is_returned_exactly_and_not_stored():
    written = EmbeddingCache("model").write(["large", "small"], torch.tensor([[70_001.0], [1.0]]))
    assert written["large"].tolist() == [70_001.0]
    assert list(EmbeddingCache("model").read(["large", "small"])) == ["small"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kept_byte_count", [0, 10, 4096, 50_000, -100, -3000])
def test_truncated_file_is_rebuilt(kept_byte_count):
    cache = EmbeddingCache("model")
    written = cache.write(KEYS, EMBEDDINGS)
    cache.path.write_bytes(cache.path.read_bytes()[:kept_byte_count])
    surviving = cache.read(KEYS)
    assert len(surviving) < len(KEYS)
    assert_embeddings_equal(surviving, {key: written[key] for key in surviving})
    cache.write(KEYS, EMBEDDINGS)
    assert_embeddings_equal(EmbeddingCache("model").read(KEYS), written)


def test_unwritable_directory_warns_once_and_returns_embeddings(tmp_path):
    (tmp_path / "cache").write_text("a file")
    cache = EmbeddingCache("model")
    with pytest.warns(UserWarning, match="Not a directory.*SNCD_CACHE") as records:
        assert cache.read(KEYS) == {}
        assert list(cache.write(KEYS, EMBEDDINGS)) == KEYS
    assert len(records) == 1


def test_locked_file_is_kept_and_reported(monkeypatch):
    monkeypatch.setattr("sncd_nb.encoders.cache._LOCK_TIMEOUT_SECONDS", 0)
    cache = EmbeddingCache("model")
    cache.write(KEYS, EMBEDDINGS)
    other_connection = sqlite3.connect(cache.path)
    other_connection.execute("BEGIN EXCLUSIVE")
    with pytest.warns(UserWarning, match="database is locked"):
        cache.read(KEYS)
    other_connection.close()
    assert list(EmbeddingCache("model").read(KEYS)) == KEYS
