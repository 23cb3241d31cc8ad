import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers.samples import create_image, get_quadrant_colors, save_image, write_ignored_files, zip_directory
from sncd_nb.base.errors import InputError
from sncd_nb.io.sources import load_labeled_images, load_unlabeled_images
from sncd_nb.io.truth import read_truth

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = ["café/1.jpg", "lynx/1.png", "lynx/more/2.jpg"]
LABELS = ["café", "lynx", "lynx"]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def files(root):
    return [save_image(root / name, create_image((10 + index, 10))) for index, name in enumerate(IDS)]


@pytest.fixture(params=["directory", "zip", "wrapped zip"])
def pack(request):
    """Return a function that turns a directory into each kind of source."""
    if request.param == "directory":
        return Path
    return lambda directory: zip_directory(directory, "data/" if request.param == "wrapped zip" else "")


def assert_equals_files(images, files):
    """Check pixels in threads, and hashes after pickling."""
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda index: images.open_image(index % 3, 10).width, range(30))) == [10, 11, 12] * 10
    copy = pickle.loads(pickle.dumps(images))
    expected = load_unlabeled_images(files)
    assert list(map(copy.compute_hash, range(len(copy)))) == list(map(expected.compute_hash, range(3)))
    assert not images.skipped


def test_load_labeled_images_reads_class_directories(root, files, pack):
    images = load_labeled_images(pack(root))
    assert images.labels == LABELS
    assert_equals_files(images, files)


@pytest.mark.parametrize(
    "path, message",
    [("stray.png", "stray.png, are in no class directory"), ("Lynx_/1.jpg", "'Lynx_' and 'lynx'")],
)
def test_load_labeled_images_refuses_a_misplaced_image(root, files, pack, path, message):
    save_image(root / path)
    with pytest.raises(InputError, match=message):
        load_labeled_images(pack(root))


def test_load_labeled_images_refuses_an_empty_class(root, files, pack):
    write_ignored_files(root / "okapi")
    with pytest.raises(InputError, match="okapi has no images"):
        load_labeled_images(pack(root))


def test_load_labeled_images_finds_classes_below_splits(root, pack):
    for path in ["train/bus/1.jpg", "train/train/1.jpg", "Test/bus/1.jpg"]:
        save_image(root / path)
    with pytest.warns(UserWarning, match="inside Test, train"):
        assert load_labeled_images(pack(root)).labels == ["bus", "bus", "train"]


def test_load_labeled_images_keeps_a_class_called_train(root, pack):
    for path in ["bus/red/1.jpg", "train/red/1.jpg"]:
        save_image(root / path)
    assert load_labeled_images(pack(root)).labels == ["bus", "train"]


@pytest.mark.parametrize(
    "paths, message",
    [
        (["train/a/1.jpg", "test/a/1.jpg", "extra/a/1.jpg"], "splits .* beside other directories"),
        (["train/a/1.jpg", "test/1.jpg"], "test/1.jpg, are in no class directory"),
    ],
)
def test_load_labeled_images_refuses_irregular_splits(root, paths, message):
    for path in paths:
        save_image(root / path)
    with pytest.raises(InputError, match=message):
        load_labeled_images(root)


@pytest.mark.parametrize("table_directory", [".", "data"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_table_file_lists_images(tmp_path, root, files, monkeypatch, table_directory, suffix):
    monkeypatch.chdir(root if table_directory == "." else tmp_path)
    frame = pd.DataFrame({"filename": IDS, "label": LABELS, "x1": 3, "y1": 4, "x2": 8, "y2": 9})
    file = tmp_path / table_directory / f"labels.{suffix}"
    write = frame.to_csv if suffix == "csv" else frame.to_excel
    write(file, index=False)
    assert load_labeled_images(file).labels == LABELS
    assert_equals_files(load_labeled_images(file), files)
    assert_equals_files(load_unlabeled_images(file), files)


def test_table_file_refuses_a_path_with_two_meanings(tmp_path, root, files, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(IDS[1])
    (root / "labels.csv").write_text(f"filename,label\n{IDS[1]},lynx\n")
    with pytest.raises(InputError, match="could be .* or .* absolute paths"):
        load_labeled_images(root / "labels.csv")


def test_table_file_refuses_a_missing_image(write_file):
    with pytest.raises(InputError, match="no image file absent.jpg, which .*table.csv lists"):
        load_labeled_images(write_file("filename,label\nabsent.jpg,lynx\n"))


@pytest.fixture
def frame(files):
    return pd.DataFrame({"lat": 0.5, "lon": 0.5, "File_Name": files, "class": pd.Categorical(LABELS)}, index=[7, 3, 5])


def test_load_labeled_images_accepts_pandas_objects(frame, files):
    indexed = frame.set_index("File_Name")
    for source in [frame, indexed, indexed["class"], (frame["File_Name"], frame["class"])]:
        images = load_labeled_images(source)
        assert images.labels == LABELS
        assert_equals_files(images, files)


def test_load_unlabeled_images_accepts_pandas_objects(frame, files):
    for source in [frame, frame.set_index("File_Name"), frame["File_Name"]]:
        images = load_unlabeled_images(source)
        assert (images.ids, images.labels) == ([file.as_posix() for file in files], None)


def test_load_labeled_images_reports_a_choice_of_columns(frame):
    with pytest.warns(UserWarning, match="'file name' and 'class' .* ignoring 'lat', 'lon', 'id', 'label'"):
        load_labeled_images(frame.assign(id=[5, 6, 7], label=[0, 1, 1]))


def test_load_labeled_images_refuses_a_row_without_name(frame):
    with pytest.raises(InputError, match="such as row 1, have no name"):
        load_labeled_images(frame.assign(**{"class": ["a", None, "b"]}))


def test_load_unlabeled_images_refuses_a_frame_without_paths(frame):
    with pytest.raises(InputError, match="no column of paths"):
        load_unlabeled_images(frame.rename(columns={"File_Name": "where"}))


@pytest.fixture(params=["path", "bytes"])
def dataset(request, files):
    datasets = pytest.importorskip("datasets")
    images = [str(file) if request.param == "path" else {"bytes": file.read_bytes(), "path": None} for file in files]
    features = datasets.Features(img=datasets.Image(), animal=datasets.ClassLabel(names=["lynx", "unused", "café"]))
    return datasets.Dataset.from_dict({"img": images, "animal": [2, 0, 0]}, features)


def test_hugging_face_images_equal_their_files(dataset, files):
    for source in [dataset, dataset.with_format("numpy"), dataset.to_pandas(), dataset.to_pandas()["img"]]:
        assert_equals_files(load_unlabeled_images(source), files)


def test_hugging_face_labels_become_names(dataset):
    with_text = dataset.remove_columns("animal").add_column("label", LABELS)
    for source in [dataset, dataset.with_format("numpy"), with_text, with_text.to_pandas()]:
        assert load_labeled_images(source).labels == LABELS
    assert load_labeled_images(dataset.select([2, 0])).labels == ["lynx", "café"]
    assert read_truth(dataset, ["0", "1", "2"]) == dict(zip("012", LABELS))


@pytest.mark.parametrize("load", [load_labeled_images, load_unlabeled_images])
def test_hugging_face_dataset_must_be_one_stored_split(dataset, load):
    from datasets import DatasetDict

    with pytest.raises(InputError, match="splits a"):
        load(DatasetDict(a=dataset))
    with pytest.raises(InputError, match="streaming"):
        load(dataset.to_iterable_dataset())


def test_listed_pil_image_is_not_loaded_into_the_list(tmp_path):
    image = Image.open(save_image(tmp_path / "a.jpg", create_image((1600, 1600))))
    assert load_unlabeled_images([image]).open_image(0, 100).size == (200, 200)
    assert image.tile


def test_listed_pil_image_keeps_its_edits(tmp_path):
    image = Image.open(save_image(tmp_path / "a.jpg"))
    image.paste("black", (0, 0, 96, 64))
    assert not get_quadrant_colors(load_unlabeled_images([image]).open_image(0, 100)).any()


@pytest.mark.parametrize(
    "create_batch",
    [lambda x: x[None], lambda x: [x], lambda x: x.transpose(2, 0, 1)[None] / 255, lambda x: iter([(x, 7)])],
)
def test_load_unlabeled_images_keeps_the_pixels_of_arrays(create_batch):
    pixels = np.asarray(create_image())
    assert np.array_equal(load_unlabeled_images(create_batch(pixels)).open_image(0, 8), pixels)


class FakeDataset(list):
    classes = ["lynx", "okapi"]


@pytest.mark.parametrize(
    "source",
    [
        {"okapi": [create_image()], "lynx": [create_image()] * 2},
        ([create_image()] * 3, np.array(["okapi", "lynx", "lynx"])),
        FakeDataset([(create_image(), 1), (create_image(), 0), (create_image(), 0)]),
    ],
)
def test_load_labeled_images_accepts_images_in_memory(source):
    assert load_labeled_images(source).labels == ["okapi", "lynx", "lynx"]


@pytest.mark.parametrize(
    "load, source, message",
    [
        (load_unlabeled_images, "no/such/directory", "no directory or image 'no/such/directory'"),
        (load_unlabeled_images, "", "no directory or image"),
        (load_unlabeled_images, __file__, "not a directory, a .zip file or an image"),
        (load_unlabeled_images, ["no.jpg"], "no image file .*no.jpg"),
        (load_unlabeled_images, [], "empty"),
        (load_unlabeled_images, np.zeros((5, 384), np.uint8), r"\(5, 384\)"),
        (load_unlabeled_images, np.zeros((3, 32, 32)), "one image in a list"),
        (load_unlabeled_images, np.full((2, 3, 8, 8), -2.0), "Normalize"),
        (load_unlabeled_images, np.zeros((2, 8, 8, 3), np.int64), "int64"),
        (load_labeled_images, ([create_image()], [3]), "label 3"),
        (load_labeled_images, ([create_image()], ["a", "b"]), "1 labeled images and 2 names"),
        (load_labeled_images, {"lynx": []}, "Class 'lynx'"),
    ],
)
def test_bad_source_states_the_fault(load, source, message):
    with pytest.raises(InputError, match=message):
        load(source)
