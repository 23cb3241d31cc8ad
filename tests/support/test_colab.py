import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.base.files import get_cache_directory
from sncd_nb.support import colab


def test_keep_on_drive_requires_colab(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", None)
    with pytest.raises(InputError, match="only on Colab"):
        colab.keep_on_drive()


def test_keep_on_drive_moves_working_directory_and_cache(monkeypatch, tmp_path):
    mount_points = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SNCD_CACHE", "elsewhere")
    monkeypatch.setattr(colab, "MOUNT_POINT", tmp_path / "drive")
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(drive=SimpleNamespace(mount=mount_points.append)))
    working_directory = colab.keep_on_drive()
    assert mount_points == [str(tmp_path / "drive")]
    assert working_directory == tmp_path / "drive/MyDrive/sncd"
    assert working_directory.samefile(Path.cwd())
    assert get_cache_directory() == working_directory / "cache"
