import pytest

from helpers.samples import CONFUSABLE_PATHS, save_image, zip_directory
from sncd_nb.base.errors import InputError
from sncd_nb.io.truth import read_truth


def test_read_truth_keeps_confusable_paths_apart(write_file):
    expected = dict(zip(CONFUSABLE_PATHS, "abcd"))
    file = write_file("path,name\n" + "".join(f"{path},{name}\n" for path, name in expected.items()))
    assert read_truth(file, CONFUSABLE_PATHS) == expected


def test_read_truth_accepts_one_name_per_image():
    assert read_truth(["lynx", "okapi"], ["a.jpg", "b.jpg"]) == {"a.jpg": "lynx", "b.jpg": "okapi"}


def test_read_truth_accepts_zipped_class_directories(tmp_path):
    save_image(tmp_path / "truth/lynx/1.png")
    assert read_truth(zip_directory(tmp_path / "truth"), ["1.png", "2.png"]) == {"1.png": "lynx"}


def test_read_truth_reports_a_path_from_another_directory():
    with pytest.warns(UserWarning, match="old/a.jpg"):
        read_truth({"old/a.jpg": "lynx", "b.jpg": "okapi"}, ["a.jpg", "b.jpg"])


@pytest.mark.parametrize(
    "truth, message", [(["lynx"], "2 images and 1 true names"), ({"c.jpg": "lynx"}, "No path"), (3, "got 3")]
)
def test_read_truth_states_the_fault(truth, message):
    with pytest.raises(InputError, match=message):
        read_truth(truth, ["a.jpg", "b.jpg"])
