import io
import zipfile

import pytest
from PIL import Image

from sncd_nb import InputError
from sncd_nb.data import ASSETS
from sncd_nb.support import photos

ARCHIVE_CLASSES = ["dress", "hat", "longsleeve", "outwear", "pants", "shirt"]


@pytest.fixture(autouse=True)
def archive_path(tmp_path, monkeypatch):
    """The local file that replaces the download. It does not exist until a test writes it."""
    path = tmp_path / "archive.zip"
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SNCD_PHOTOS", raising=False)
    monkeypatch.setattr(photos, "CLOTHING_URL", path.as_uri())
    return path


def encode_jpeg():
    buffer = io.BytesIO()
    Image.new("RGB", (30, 40), "red").save(buffer, "JPEG")
    return buffer.getvalue()


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(51):
            archive.writestr(f"clothing/test/belt/{index}.jpg", encode_jpeg())
            for class_name in ARCHIVE_CLASSES:
                archive.writestr(f"clothing/train/{class_name}/{index}.jpg", encode_jpeg())


def write_class_directories(directory, class_sizes):
    for class_name, size in class_sizes.items():
        (directory / class_name).mkdir(parents=True)
        for index in range(size):
            (directory / class_name / f"{index}.jpg").write_bytes(encode_jpeg())


def test_download_gives_training_split_with_standard_spellings(archive_path):
    write_archive(archive_path)
    images_by_class, description = photos.load_course_images()
    assert list(images_by_class) == ["dress", "hat", "long sleeve top", "outerwear", "pants", "shirt"]
    assert {len(images) for images in images_by_class.values()} == {50}
    assert images_by_class["hat"].open_image(0, 224).size == (30, 40)
    assert "clothing" in description


def test_download_is_cached(archive_path):
    write_archive(archive_path)
    path = photos.download_clothing_photos()
    archive_path.unlink()
    assert photos.download_clothing_photos() == path


@pytest.mark.parametrize("content", [None, b"<html>Log in</html>"])
def test_failed_download_falls_back_to_fashion_and_says_so(archive_path, content):
    if content is not None:
        archive_path.write_bytes(content)
    images_by_class, description = photos.load_course_images()
    assert len(images_by_class) == 10
    assert "Fashion-MNIST sample, because the download failed" in description
    write_archive(archive_path)
    assert "hat" in photos.load_course_images()[0]


def test_fashion_setting_prevents_download(archive_path, monkeypatch):
    write_archive(archive_path)
    monkeypatch.setenv("SNCD_PHOTOS", "fashion")
    images_by_class, _ = photos.load_course_images()
    assert len(images_by_class["t-shirt"]) == 50
    assert not (archive_path.parent / "cache" / "course").exists()


def test_directory_gives_first_ten_classes_with_enough_images(tmp_path, monkeypatch):
    write_class_directories(tmp_path / "own", {"a": 49} | dict.fromkeys("bcdefghijkl", 50))
    monkeypatch.setenv("SNCD_PHOTOS", str(tmp_path / "own"))
    assert list(photos.load_course_images()[0]) == list("bcdefghijk")


def test_directory_with_too_few_classes_is_rejected(tmp_path, monkeypatch):
    write_class_directories(tmp_path / "own", {"a": 50, "b": 3})
    monkeypatch.setenv("SNCD_PHOTOS", str(tmp_path / "own"))
    with pytest.raises(InputError, match="at least 6 class directories of 50 images or more, got 1"):
        photos.load_course_images()


def test_missing_directory_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("SNCD_PHOTOS", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="SNCD_PHOTOS must be an existing directory"):
        photos.load_course_images()


def test_shipped_photos_are_credited():
    credit_lines = (ASSETS / "LICENSE-photos").read_text(encoding="utf-8").splitlines()[2:]
    assert photos.load_shipped_photos().ids == [line.split()[0] for line in credit_lines]


def test_shipped_photos_are_in_color():
    images = photos.load_shipped_photos()
    for index in range(6):
        assert images.open_image(index, 224).convert("HSV").getchannel("S").getextrema()[1] > 100
