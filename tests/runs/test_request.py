"""Bad arguments get one message that names them, the same through both interfaces, before PyTorch loads."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.runs import build_discover_arguments
from helpers.samples import save_image, write_broken_images
from sncd_nb import InputError, discover
from sncd_nb.base.configs import FrozenConfig
from sncd_nb.cli import main
from sncd_nb.runs.namers import VisionNamer, WordsNamer
from sncd_nb.runs.request import complete_frozen_config, select_config

PAPER = {"recipe": "paper", "preset": "demo", "vectors": "vectors.txt"}
BAD_OPTIONS = [
    ({"unlabeled": "nowhere"}, "There is no directory or image 'nowhere'"),
    ({"unlabeled": "empty"}, "There are no images in empty"),
    ({"unlabeled": "bad"}, "None of the unlabeled images can be read (empty.jpg: the file is empty"),
    ({"unlabeled": "new/../known"}, "is among both the labeled and the unlabeled images"),
    ({"labeled": "new/red"}, "such as 0.png, are in no class directory"),
    ({"labeled": "gap"}, "gap/lion has no images"),
    ({"labeled": "damaged"}, "None of the images of the class 'lion' can be read"),
    ({"labeled": None, "namer": "words"}, "Give --labeled"),
    ({"names": "names.txt"}, "There is no names file 'names.txt'"),
    ({"names": "red,Red"}, "'red' and 'Red' in the names are the same name"),
    ({"names": "red,NAVY"}, "'NAVY' is also the known class 'navy'"),
    ({"names": "red,синий"}, "The default models cannot read 'синий'"),
    ({"names": "many.txt"}, "over 10,000 names in many.txt"),
    ({"recipe": "uno"}, "The recipe must be one of frozen, paper, got 'uno'"),
    ({"namer": "paper"}, "must be one of vision, words, got 'paper'"),
    ({"preset": "cpu"}, "belongs to the paper recipe"),
    ({"vectors": "vectors.txt"}, "Add --namer words"),
    ({"seed": -1}, "got -1"),
    ({"settings": {"look": 3}}, "There is no setting 'look'"),
    ({"settings": {"engine.speed": 3}}, "There is no setting 'speed'"),
    ({"settings": {"image_size": 5}}, "image_size must be from 28"),
    ({"recipe": "paper", "preset": "cpu", "settings": {"image_size": 4}}, "image_size must be at least 5"),
    ({"recipe": "paper", "preset": "imagenet", "settings": {"small_size": 16}}, "small_size must be at least 17"),
    ({"max_minutes": 5}, "needs the paper recipe"),
    ({"out": "new", "overwrite": True}, "new is an input directory"),
    ({"out": "new/red", "overwrite": True}, "new/red is an input directory"),
    ({"out": "vectors.txt"}, "vectors.txt is a file"),
    ({"out": "bad"}, "bad holds other files"),
    ({"truth": "fixes.csv", "unlabeled": "new/blue"}, "No path of the truth"),
    ({"names": None, "closed": True}, "Give --names"),
    ({"about": "paint", "namer": "words"}, "Only the vision namer reads --about"),
    ({"corrections": "fixes.csv", "unlabeled": "new/blue"}, "odd.png is not among the"),
    (PAPER | {"names": "red,gren"}, "no vector for 'gren' in 'gren' (close: green"),
    (PAPER | {"vectors": "glove.txt"}, "There is no word-vector file glove.txt"),
    (PAPER | {"preset": "tpu"}, "got 'tpu'"),
    (PAPER | {"corrections": "fixes.csv"}, "Only the frozen recipe learns from corrections"),
]
LIST_IMPORTS = """
import json, sys
from sncd_nb.cli import main
statuses = {main(command) for command in json.load(sys.stdin)}
print(statuses, {"torch", "transformers", "timm"} & set(sys.modules))
"""


@pytest.fixture
def valid_options(synthetic_dataset):
    """Writes the files that `BAD_OPTIONS` refers to."""
    Path("empty").mkdir()
    Path("gap/lion").mkdir(parents=True)
    save_image("gap/horse/1.png")
    save_image("new/odd.png")
    write_broken_images("bad")
    write_broken_images("damaged/lion")
    Path("many.txt").write_text("\n".join(f"name {index}" for index in range(10_001)))
    Path("fixes.csv").write_text("path,name\nodd.png,green\n")
    return {"labeled": "known", "unlabeled": "new", "names": "red,green,blue", "out": "run"}


@pytest.mark.parametrize("overrides, expected", BAD_OPTIONS, ids=[expected for _, expected in BAD_OPTIONS])
def test_bad_option_gets_same_message_in_both_interfaces(valid_options, synthetic_dataset, capsys, overrides, expected):
    with pytest.raises(InputError) as error:
        discover(**valid_options | overrides)
    assert expected in str(error.value)
    assert main(build_discover_arguments(**valid_options | overrides)) == 2
    assert capsys.readouterr().err.endswith(f"sncd: {error.value}\n")
    assert not synthetic_dataset.encoder_calls
    assert not synthetic_dataset.run_directory.exists()


def test_bad_option_is_refused_before_pytorch_loads(valid_options):
    commands = [build_discover_arguments(**valid_options | overrides) for overrides, _ in BAD_OPTIONS]
    commands += [["predict", "empty", "new", "--out", "x.csv"], ["evaluate", "fixes.csv", "--truth", "new"]]
    process = subprocess.run(
        [sys.executable, "-c", LIST_IMPORTS], input=json.dumps(commands), capture_output=True, text=True
    )
    assert process.stdout == "{2} set()\n"


def test_frozen_config_object_takes_no_time_limit(synthetic_dataset):
    with pytest.raises(InputError, match="needs the paper recipe"):
        discover(**synthetic_dataset.options, recipe=FrozenConfig(per_class=3), max_minutes=5)


def test_select_config_gives_same_default_for_name_and_object():
    assert select_config("frozen", None, {}) == select_config(FrozenConfig(), None, {}) == FrozenConfig()
    assert select_config("frozen", None, {"per_class": 3}) == FrozenConfig(per_class=3)


@pytest.mark.parametrize(
    "config, namer_type, expected_size",
    [
        (FrozenConfig(), VisionNamer, 112),
        (FrozenConfig(), WordsNamer, 154),
        (FrozenConfig("resnet18"), VisionNamer, 154),
        (FrozenConfig(image_size=70), WordsNamer, 70),
    ],
)
def test_complete_frozen_config_selects_image_size(config, namer_type, expected_size):
    assert complete_frozen_config(config, namer_type).image_size == expected_size
