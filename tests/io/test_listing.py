import struct
from zipfile import ZipFile

import pytest

from helpers import samples
from helpers.samples import create_image, save_image, zip_directory
from sncd_nb.base.errors import InputError
from sncd_nb.io import listing
from sncd_nb.io.decoding import UnreadableImageError
from sncd_nb.io.listing import EXPORT_MARKER
from sncd_nb.io.sources import load_labeled_images, load_unlabeled_images

IDS = ["Maple_Tree/1.jpg", "lynx/1.jpg", "lynx/more/2.jpg"]


@pytest.fixture
def root(tmp_path):
    for name in IDS:
        save_image(tmp_path / "data" / name)
    return tmp_path / "data"


def test_list_directory_ignores_system_files(root):
    samples.write_ignored_files(root)
    samples.write_ignored_files(root / "lynx")
    images = load_labeled_images(root)
    assert (images.ids, images.labels, images.skipped) == (IDS, ["Maple_Tree", "lynx", "lynx"], {})


def test_list_directory_ignores_output_directories(root):
    for name in ["runs/this/x.jpg", "earlier/x.jpg", "sorted/lynx/x.jpg"]:
        save_image(root / name)
    (root / "earlier/run.json").write_text('{"sncd_format": 1}')
    (root / "sorted" / EXPORT_MARKER).touch()
    assert load_labeled_images(root, exclude=[root / "runs/this"]).ids == IDS


@pytest.mark.parametrize("content", ['{"another": "program"}', "[" * 5000 + "]" * 5000], ids=["flat", "nested"])
def test_list_directory_reads_a_directory_with_a_foreign_run_json(root, content):
    (root / "lynx/run.json").write_text(content)
    assert load_unlabeled_images(root).ids == IDS


def test_list_directory_visits_each_directory_once(root):
    (root / "lynx/up").symlink_to(root)
    (root / "alias").symlink_to(root / "lynx")
    assert load_unlabeled_images(root).ids == IDS


def test_list_directory_keeps_special_characters(tmp_path):
    expected = {name: 10 + index for index, name in enumerate(samples.SPECIAL_CHARACTER_PATHS)}
    for name, width in expected.items():
        save_image(tmp_path / name, create_image((width, 10)))
    images = load_unlabeled_images(tmp_path)
    assert {name: images.open_image(index, 10).width for index, name in enumerate(images.ids)} == expected


def test_list_directory_identifies_images_by_content(tmp_path):
    names = ["odd", "odd.dat", "odd.jpg_large", "odd.mpo", "odd.png.1"]
    for name in names:
        save_image(tmp_path / name, format="PNG" if "png" in name else "JPEG")
    images = load_unlabeled_images(tmp_path)
    assert images.ids == names
    assert {images.open_image(index, 64).size for index in range(5)} == {(96, 64)}
    assert load_unlabeled_images(tmp_path / "odd").ids == ["odd"]


def test_list_directory_skips_binary_files_and_ignores_text(root):
    binary = {"IM001": bytes(200), "clip.mp4": b"\0\0\0 ftypisom", "more.zip": b"PK\3\4\24\0\0\0", "scan.pdf": b"%PDF"}
    text = {"notes.txt": b"BMW and P1 cars", "labels": b"P1 lynx", "names.csv": "lynx".encode("utf-16")}
    for name, content in (binary | text).items():
        (root / name).write_bytes(content)
    save_image(root / "z.pcx")
    images = load_unlabeled_images(root)
    assert (images.ids, list(images.skipped)) == (IDS, [*binary, "z.pcx"])


@pytest.mark.parametrize("prefix", ["", "data/"])
def test_list_zip_ignores_system_files(root, prefix):
    samples.write_ignored_files(root / "lynx")
    path = zip_directory(root, prefix)
    with ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/data/._1.jpg", "")
    images = load_labeled_images(path)
    assert (images.ids, images.labels) == ([prefix + name for name in IDS], ["Maple_Tree", "lynx", "lynx"])


def write_zip_with_name(tmp_path, encoded_name):
    placeholder = "X" * len(encoded_name)
    save_image(tmp_path / "data" / placeholder / "1.jpg")
    path = zip_directory(tmp_path / "data")
    path.write_bytes(path.read_bytes().replace(placeholder.encode() + b"/", encoded_name + b"/"))
    return path


def test_list_zip_decodes_unflagged_utf8_names(tmp_path):
    assert load_labeled_images(write_zip_with_name(tmp_path, "café".encode())).labels == ["café"]


@pytest.mark.parametrize("name, encoding", [("고양이", "cp949"), ("кошка", "cp866"), ("Käse", "cp850")])
def test_list_zip_refuses_names_in_a_code_page(tmp_path, name, encoding):
    with pytest.raises(InputError, match="code page.*Unpack it"):
        load_labeled_images(write_zip_with_name(tmp_path, name.encode(encoding)))


def test_list_zip_refuses_deflate64(root):
    path = zip_directory(root)
    content = bytearray(path.read_bytes())
    struct.pack_into("<H", content, content.rindex(b"PK\1\2") + 10, 9)  # the method of the last member
    path.write_bytes(content)
    with pytest.raises(InputError, match="Deflate64.*Unpack it"):
        load_unlabeled_images(path)


def test_list_zip_refuses_a_truncated_file(root):
    path = zip_directory(root)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="Cannot read the zip file .*data.zip"):
        load_unlabeled_images(path)


def test_zip_members_refuse_a_member_over_the_limit(root, monkeypatch):
    monkeypatch.setattr(listing, "MAX_MEMBER_BYTES", 100)
    with pytest.raises(UnreadableImageError, match="over the limit"):
        load_unlabeled_images(zip_directory(root)).open_image(0, 8)
