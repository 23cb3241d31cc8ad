import gzip
import hashlib
import io
import json
import tempfile
from pathlib import Path
from urllib.error import ContentTooShortError, URLError

import numpy as np
import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.io.word_vectors import GLOVE, embed_class_names, read_words

gensim = pytest.importorskip("gensim")
downloader = pytest.importorskip("gensim.downloader")
KeyedVectors = gensim.models.KeyedVectors

VECTORS = {"Tree": [9, 9], "maple": [1, 2], "tree": [3, -4], "Paris": [0.5, 0], "café": [2, 2], "void": [0, 0]}
TEXT = "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items()).encode()
ARCHIVE = gzip.compress(TEXT)
NAMES = ["Maple_Tree", "maple tree", " maple-tree ", "paris", "Café"]
EXPECTED = [[2, -1]] * 3 + [[0.5, 0], [2, 2]]


def create_keyed_vectors(table=VECTORS):
    words, vectors = zip(*table.items())
    model = KeyedVectors(len(vectors[0]))
    model.add_vectors(list(words), np.float32(vectors))
    return model


def save_model(path):
    model = gensim.models.Word2Vec([list(VECTORS)], vector_size=2, min_count=1, epochs=1, workers=1)
    model.wv.vectors = create_keyed_vectors()[model.wv.index_to_key]
    model.save(str(path))


WRITERS = {
    "glove.txt": lambda path: path.write_bytes(TEXT),
    "glove.txt.gz": lambda path: path.write_bytes(ARCHIVE),
    "windows.txt": lambda path: path.write_bytes(b"\xef\xbb\xbf6 2\r\n" + TEXT.replace(b"\n", b" \r\n") + b"\r\n"),
    "tabs.tsv": lambda path: path.write_bytes(TEXT.replace(b" ", b"\t")),
    "phrases.txt": lambda path: path.write_bytes(b"a 1 1\nmaple syrup 7 7\n" + TEXT),
    "repeats.txt": lambda path: path.write_bytes(TEXT + b"maple 7 7\n"),
    "header.vec": lambda path: create_keyed_vectors().save_word2vec_format(str(path)),
    "word2vec.bin": lambda path: create_keyed_vectors().save_word2vec_format(str(path), binary=True),
    "word2vec.gz": lambda path: create_keyed_vectors().save_word2vec_format(str(path), binary=True),
    "newlines.bin": lambda path: path.write_bytes(
        b"6 2\n" + b"".join(b"%s %s\n" % (word.encode(), np.float32(x).tobytes()) for word, x in VECTORS.items())
    ),
    "gensim.kv": lambda path: create_keyed_vectors().save(str(path), separately=["vectors"]),
    "gensim.model": save_model,
}


@pytest.fixture
def glove(tmp_path):
    (tmp_path / "glove.txt").write_bytes(TEXT)
    return tmp_path / "glove.txt"


@pytest.mark.parametrize("name", WRITERS)
def test_embed_class_names_reads_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    vectors = embed_class_names(NAMES, tmp_path / name)
    assert (vectors.tolist(), vectors.dtype) == (EXPECTED, np.float32)
    assert embed_class_names(["tree"], tmp_path / name).tolist() == [VECTORS["tree"]]  # a second read may stop early


def test_embed_class_names_reads_a_binary_file_of_several_chunks(tmp_path):
    words = [f"w{index}" for index in range(2000)]
    vectors = np.random.default_rng(0).normal(size=(2000, 300))
    create_keyed_vectors(dict(zip(words, vectors))).save_word2vec_format(str(tmp_path / "a.bin"), binary=True)
    assert np.array_equal(embed_class_names(words, tmp_path / "a.bin"), np.float32(vectors))


@pytest.mark.parametrize("name", ["glove.txt", "glove.txt.gz", "header.vec", "word2vec.bin", "gensim.model"])
def test_embed_class_names_refuses_a_truncated_file(tmp_path, name):
    file = tmp_path / name
    WRITERS[name](file)
    embed_class_names(["maple"], file)
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(InputError, match=f"{name}.*fetch it again"):
        embed_class_names(["maple"], file)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04\xff", b"\x80\x04K\x01."])
def test_embed_class_names_refuses_other_files(glove, content):
    glove.write_bytes(content)
    with pytest.raises(InputError, match="Cannot read word vectors from .*glove.txt"):
        embed_class_names(["maple"], glove)


@pytest.mark.parametrize(
    "name, message",
    [("mapel tree", r"'mapel' in 'mapel tree' \(close: maple\)"), ("猫", "'猫'.*its language"), ("void", "'void'")],
)
def test_embed_class_names_refuses_a_missing_word(glove, name, message):
    with pytest.raises(InputError, match=message):
        embed_class_names([name], glove)


def test_unknown_source_lists_the_downloads():
    with pytest.raises(InputError, match=f"no word-vector file glove300.*{GLOVE}"):
        embed_class_names(["maple"], "glove300")


def test_embed_class_names_agrees_with_gensim_on_glove(shared_data):
    file = shared_data / "glove.6B.50d.subset.txt.gz"
    reference = KeyedVectors.load_word2vec_format(str(file), no_header=True, limit=3000)
    assert np.array_equal(embed_class_names(["Sea_Water"], file)[0], (reference["sea"] + reference["water"]) / 2)


@pytest.fixture
def network(tmp_path, monkeypatch):
    """Run gensim's downloader over a fake network, whose `state` a test sets."""
    network = {"state": "up"}

    def urlopen(url):
        if network["state"] == "down":
            raise URLError("no route")
        entry = {"file_name": f"{GLOVE}.gz", "parts": 1, "checksum": hashlib.md5(ARCHIVE).hexdigest()}
        return io.BytesIO(json.dumps({"corpora": {}, "models": {GLOVE: entry}}).encode())

    def urlretrieve(url, path, reporthook=None):
        Path(path).write_bytes(ARCHIVE if network["state"] == "up" else ARCHIVE[:20])
        if reporthook:
            reporthook(1, 10, 20)
            if network["state"] == "truncated":
                raise ContentTooShortError("retrieval incomplete", None)

    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "gensim-data"))
    monkeypatch.setenv("GENSIM_DATA_DIR", downloader.BASE_DIR)
    monkeypatch.setattr(downloader, "urlopen", urlopen)
    monkeypatch.setattr(downloader.urllib, "urlretrieve", urlretrieve)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return network


@pytest.mark.parametrize("state", ["down", "truncated", "wrong bytes"])
def test_failed_download_can_be_retried(tmp_path, network, state):
    network["state"] = state
    with pytest.raises(InputError, match=f"Fetch https://.*/{GLOVE}.gz and save it as {tmp_path}/.*/{GLOVE}.gz"):
        embed_class_names(NAMES, GLOVE)
    network["state"] = "up"
    assert embed_class_names(NAMES, GLOVE).tolist() == EXPECTED


def test_killed_download_is_repeated_once(tmp_path, network, monkeypatch, capsys):
    (tmp_path / "gensim-data" / f"{GLOVE}_tmp").mkdir(parents=True)
    assert embed_class_names(NAMES, GLOVE).tolist() == EXPECTED
    assert capsys.readouterr().out == ""
    monkeypatch.delattr(downloader, "load")
    assert embed_class_names(NAMES, GLOVE).tolist() == EXPECTED


def test_embed_class_names_prefers_the_vector_of_a_hyphenated_word(glove):
    glove.write_bytes(TEXT + b"t-shirt 4 6\nt 0 1\nshirt 1 0\n")
    assert embed_class_names(["T-shirt/maple", "t shirt"], glove).tolist() == [[2.5, 4], [0.5, 0.5]]


def test_read_words_returns_lower_case(glove):
    assert read_words(glove) == {word.lower() for word in VECTORS}


@pytest.mark.parametrize("name", ["glove.txt.gz", "word2vec.bin"])
def test_standard_formats_need_no_gensim(tmp_path, hide_module, name):
    WRITERS[name](tmp_path / name)
    hide_module("gensim")
    assert embed_class_names(NAMES, tmp_path / name).tolist() == EXPECTED


def test_gensim_files_and_downloads_name_the_vectors_extra(tmp_path, monkeypatch, hide_module):
    WRITERS["gensim.kv"](tmp_path / "gensim.kv")
    monkeypatch.setenv("GENSIM_DATA_DIR", str(tmp_path))
    hide_module("gensim")
    with pytest.raises(InputError, match="gensim.kv, which gensim saved.*extra 'vectors'"):
        embed_class_names(NAMES, tmp_path / "gensim.kv")
    with pytest.raises(InputError, match=f"extra 'vectors'.*Fetch https://.*{GLOVE}.gz and save it as"):
        embed_class_names(NAMES, GLOVE)
