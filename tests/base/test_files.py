import errno
import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.base.files import (
    get_cache_directory,
    lock_directory,
    read_json,
    read_text,
    write_atomically,
    write_json,
    write_text,
)

BLOCKED_WRITER = """
import sys
from sncd_nb.base.files import lock_directory, write_atomically
with lock_directory(sys.argv[1]), write_atomically(sys.argv[1] + "/a.txt") as temporary_path:
    temporary_path.write_text("half")
    print(flush=True)
    input()
"""


@pytest.fixture
def blocked_writer(tmp_path):
    """A process that holds the lock of `tmp_path`, halfway through replacing a.txt."""
    write_text(tmp_path / "a.txt", "earlier")
    command = [sys.executable, "-c", BLOCKED_WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.parametrize("owner, method_name", [(Path, "write_bytes"), (os, "fsync"), (Path, "replace")])
def test_write_text_keeps_old_content_on_full_disk(tmp_path, monkeypatch, owner, method_name):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_text(tmp_path / "a.txt", "earlier")
    monkeypatch.setattr(owner, method_name, raise_disk_full)
    with pytest.raises(InputError, match="Cannot write .*a.txt: No space left"):
        write_text(tmp_path / "a.txt", "later")
    assert read_text(tmp_path / "a.txt") == "earlier"
    assert os.listdir(tmp_path) == ["a.txt"]


def test_write_atomically_keeps_concurrent_writers_apart(tmp_path):
    with write_atomically(tmp_path / "a") as first_path, write_atomically(tmp_path / "a") as second_path:
        first_path.write_text("first")
        second_path.write_text("second")
    assert read_text(tmp_path / "a") == "first"


def test_lock_directory_excludes_second_process(tmp_path, blocked_writer):
    with pytest.raises(InputError, match="Another process is using"), lock_directory(tmp_path):
        pass


def test_lock_directory_deletes_temporary_file_of_killed_writer(tmp_path, blocked_writer):
    blocked_writer.kill()
    blocked_writer.wait()
    assert len(list(tmp_path.glob(".tmp-*"))) == 1
    with lock_directory(tmp_path):
        assert list(tmp_path.glob(".tmp-*")) == []
    assert read_text(tmp_path / "a.txt") == "earlier"


@pytest.mark.parametrize("name", [".tmp-notes.txt", ".tmp-0123456789abcdef.csv", ".tmp-sncd-mine"])
def test_lock_directory_keeps_user_temporary_file(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with lock_directory(tmp_path):
        assert (tmp_path / name).read_text() == "mine"


def test_lock_directory_refuses_file(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(InputError, match="Cannot write"), lock_directory(tmp_path / "a"):
        pass


@pytest.mark.parametrize("error", [NotImplementedError(), OSError(errno.ENOLCK, "No locks available")])
def test_lock_directory_names_missing_flock_support(tmp_path, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", raise_error)
    with pytest.raises(InputError, match="does not support file locks"), lock_directory(tmp_path):
        pass


def test_write_json_round_trips_non_utf8_path(tmp_path):
    paths = ["café", "caf\udce9"]
    write_json(tmp_path / "a.json", paths)
    assert read_json(tmp_path / "a.json") == paths


def test_read_text_normalizes_line_endings_and_byte_order_mark(tmp_path):
    (tmp_path / "a").write_bytes("é\r\nb\rc\n".encode("utf-8-sig"))
    assert read_text(tmp_path / "a") == "é\nb\nc\n"


@pytest.mark.parametrize(
    "content, message",
    [
        ("é".encode("utf-16"), "not UTF-8"),
        (b"caf\xe9", "not UTF-8"),
        (bytes(10**6 + 1), "limit of 1 MB"),
        (None, "No such"),
    ],
    ids=["utf-16", "cp1252", "large", "missing"],
)
def test_read_text_error_names_file_and_cause(tmp_path, content, message):
    if content:
        (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"a.txt.*{message}"):
        read_text(tmp_path / "a.txt", max_megabytes=1)


def test_cache_directory_prefers_sncd_cache_to_xdg(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "all")
    monkeypatch.setenv("SNCD_CACHE", "mine")
    assert get_cache_directory() == Path("mine")
    monkeypatch.delenv("SNCD_CACHE")
    assert get_cache_directory() == Path("all/sncd_nb")
