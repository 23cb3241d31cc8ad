import csv
import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.samples import CONFUSABLE_PATHS, create_image, save_image, zip_directory
from helpers.synthetic import create_swatch
from sncd_nb import discover
from sncd_nb.base.errors import InputError
from sncd_nb.cli import main
from sncd_nb.io.sources import load_unlabeled_images
from sncd_nb.runs.export import ExportRow, export_images

pytestmark = pytest.mark.filterwarnings("ignore:The class .* is in the directory")


def create_noise(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(pixels).resize((64, 64))


def create_row(path, name, confidence=1.0):
    return ExportRow(path, 0, name, confidence, annotated=False)


def export_noise(tmp_path, names_by_path, **options):
    for seed, path in enumerate(names_by_path):
        save_image(tmp_path / "images" / path, create_noise(seed))
    rows = [create_row(path, name) for path, name in names_by_path.items()]
    export_images(rows, load_unlabeled_images(tmp_path / "images"), tmp_path / "out", **options)
    return tmp_path / "out"


def list_copies(directory):
    return {path.relative_to(directory).as_posix() for path in directory.glob("*/*")}


def read_metadata(directory):
    with (directory / "metadata.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("is_zipped", [False, True])
def test_confusable_files_are_copied_exactly_under_distinct_names(tmp_path, is_zipped):
    directory = tmp_path / "images"
    files = [save_image(directory / path, create_image((8 + index, 8))) for index, path in enumerate(CONFUSABLE_PATHS)]
    images = load_unlabeled_images(zip_directory(directory) if is_zipped else directory)
    rows = [create_row(path, name) for path, name in zip(CONFUSABLE_PATHS, "abcc")]
    assert export_images(rows, images, tmp_path / "out") == 4
    for copy, file in zip(["a/odd.jpg", "b/odd.jpg", "c/odd\u00e9.jpg", "c/odd\u00e9 (2).jpg"], files):
        assert (tmp_path / "out" / copy).read_bytes() == file.read_bytes()


def test_confusable_file_does_not_replace_missing_one(tmp_path):
    images = load_unlabeled_images(save_image(tmp_path / "images/odd.jpg").parent)
    with pytest.raises(InputError, match=" odd.jpg is not among the images"):
        export_images([create_row(path, "a") for path in CONFUSABLE_PATHS[:2]], images, tmp_path / "out")


def test_unnamed_and_uncertain_images_are_left_out(tmp_path):
    rows = [create_row("0", ""), create_row("1", "lynx"), create_row("2", "puma", 0.4)]
    assert export_images(rows, load_unlabeled_images([create_image()] * 3), tmp_path, min_confidence=0.5) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == [".sncd-export", "lynx", "metadata.csv"]


def test_export_without_named_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="No image has a name"):
        export_images([create_row("0", "")], load_unlabeled_images([create_image()]), tmp_path / "out")


def test_class_names_stay_inside_output_directory(tmp_path):
    names_by_path = {"0.png": "../con", "1.png": "a/b", "2.png": "nul", "3.png": "metadata.csv", "4.png": "A/B"}
    with pytest.warns(UserWarning, match="is in the directory"):
        directory = export_noise(tmp_path, names_by_path)
    assert list_copies(directory) == {"_con/0.png", "a_b/1.png", "nul_/2.png", "metadata.csv (2)/3.png", "a_b/4.png"}


def test_image_folder_loads_every_image_with_metadata_class_index(tmp_path):
    from torchvision.datasets import ImageFolder

    directory = export_noise(tmp_path, {"a.jpg": "puma", "b.gif": "lynx", "c.png": "", "d.bmp": "grade A-"})
    dataset = ImageFolder(directory)
    assert dataset.classes == ["grade A-", "lynx", "puma"]
    assert len(dataset) == 3
    expected = {str(directory / row["file_name"]): int(row["class_index"]) for row in read_metadata(directory)}
    assert dict(dataset.samples) == expected


@pytest.mark.slow
@pytest.mark.parametrize("split", [None, "0.5,0.5"])
def test_hugging_face_loads_every_image_once(tmp_path, monkeypatch, split):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    names = ["train", "test tube", "café", "__rare", "a#b [1]", "+ve"]
    names_by_path = {f"test/{index}.png": names[index % len(names)] for index in range(12)}
    directory = export_noise(tmp_path, names_by_path, split=split)
    splits = datasets.load_dataset("imagefolder", data_dir=str(directory), cache_dir=str(tmp_path / "cache"))
    assert set(splits) == ({"train", "test"} if split else {"train"})
    rows = [row for dataset in splits.values() for row in dataset]
    assert sorted((row["path"], row["label"].lstrip("'")) for row in rows) == sorted(names_by_path.items())
    assert {row["image"].size for row in rows} == {(64, 64)}


def test_split_keeps_resized_copies_together(tmp_path):
    originals = [create_noise(seed) for seed in range(20)]
    images = load_unlabeled_images(originals + [image.resize((40, 40)) for image in originals])
    export_images([create_row(str(index), "a") for index in range(40)], images, tmp_path, split="0.7,0.3")
    train, test = ([int(row["path"]) % 20 for row in read_metadata(tmp_path / name)] for name in ["train", "test"])
    assert (len(train), len(test)) == (28, 12)
    assert set(train).isdisjoint(test)


def test_class_with_one_image_has_directory_in_every_split(tmp_path):
    with pytest.warns(UserWarning, match="allow_empty"):
        directory = export_noise(tmp_path, {"0.png": "a", "1.png": "b", "2.png": "b"}, split="0.8,0.2")
    assert list(directory.glob("test/a")) != []
    assert len(list_copies(directory / "train")) == 2


def test_failed_export_leaves_nothing_and_can_be_repeated(tmp_path, monkeypatch):
    def fail_to_copy(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", fail_to_copy)
        with pytest.raises(InputError, match="No space left"):
            export_noise(tmp_path, {"0.png": "a"})
    assert not (tmp_path / "out").exists()
    (tmp_path / "out/.sncd-export-staging/left by a killed export").mkdir(parents=True)
    assert list_copies(export_noise(tmp_path, {"0.png": "a"})) == {"a/0.png"}


def test_copy_of_read_only_file_is_writable(tmp_path):
    file = save_image(tmp_path / "images/a.png")
    file.chmod(0o444)
    export_images([create_row("a.png", "a")], load_unlabeled_images(file.parent), tmp_path / "out")
    assert (tmp_path / "out/a/a.png").stat().st_mode & 0o200


def test_command_records_who_gave_each_label(synthetic_dataset):
    discover(**synthetic_dataset.options).answer({"red/0.png": "red"})
    assert main(["export", "run", "--out", "sorted"]) == 0
    rows = read_metadata(Path("sorted"))
    assert len(rows) == 36
    assert [(row["path"], row["confidence"]) for row in rows if row["label_source"] == "person"] == [
        ("red/0.png", "1.0000")
    ]


def test_command_follows_edited_table_and_keeps_its_output_out_of_later_runs(synthetic_dataset, capsys):
    discover(**synthetic_dataset.options)
    table = Path("run/predictions.csv")
    lines = table.read_text().splitlines()
    table.write_text("\n".join(line.replace(",blue,", ",navy,") if "blue/0.png" in line else line for line in lines))
    command = ["export", "run/predictions.csv", "new", "--out", "new/sorted"]
    assert main(command) == 0
    assert Path("new/sorted/navy/blue_0.png").read_bytes() == Path("new/blue/0.png").read_bytes()
    assert main(command) == 2
    assert "is not empty" in capsys.readouterr().err
    assert len(load_unlabeled_images("new")) == 36


def test_command_exports_added_batches_that_exist(synthetic_dataset, capsys):
    save_image(Path("later/extra.png"), create_swatch("red", 70))
    discover(**synthetic_dataset.options).add("later")
    shutil.move("new", "moved")
    assert main(["export", "run", "moved", "--out", "all"]) == 0
    assert len(read_metadata(Path("all"))) == 37
    assert main(["export", "run", "--out", "remaining"]) == 0
    assert len(read_metadata(Path("remaining"))) == 1
    assert "36 image(s)" in capsys.readouterr().err


def test_changed_image_is_refused(synthetic_dataset, capsys):
    discover(**synthetic_dataset.options)
    shutil.copy("new/blue/0.png", "new/red/0.png")
    assert main(["export", "run/predictions.csv", "new", "--out", "sorted"]) == 2
    assert "red/0.png has changed" in capsys.readouterr().err
    assert not Path("sorted").exists()


def test_command_imports_neither_torch_nor_pandas(synthetic_dataset):
    discover(**synthetic_dataset.options)
    script = (
        "import sys; from sncd_nb.cli import main\n"
        "assert main(['export', 'run', '--out', 'sorted', '--split', '0.5,0.5']) == 0\n"
        "assert not {'torch', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
