"""Open-set inputs: known classes among the unlabeled images, missing names, copies, and no names at all."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers.runs import get_predicted_names, is_all_correct
from helpers.synthetic import COLORS, NOVEL_NAMES, create_swatch, encode_color, write_class_directories
from sncd_nb import InputError, discover, evaluate


def get_names_by_directory(result):
    names = {}
    for path, name in get_predicted_names(result).items():
        names.setdefault(path.split("/")[0], set()).add(name)
    return names


@pytest.fixture
def own_embeddings(synthetic_dataset):
    paths = sorted(synthetic_dataset.unlabeled_directory.glob("*/*.png"))
    noise = np.random.default_rng(0).normal(0, 0.02, (36, 64))
    return dict(zip(paths, np.stack([encode_color(COLORS[path.parent.name], 2) for path in paths]) + noise))


def test_unlabeled_images_of_known_classes_get_known_names(run_discover):
    write_class_directories("new", {"navy": 12, "gold": 12})
    result = run_discover()
    assert is_all_correct(result)
    assert evaluate(result, "new")["clustering"] == 1


def test_closed_run_gives_only_novel_names(run_discover):
    write_class_directories("new", {"navy": 12, "white": 12})
    assert set(run_discover(closed=True).predictions.name) <= set(NOVEL_NAMES)


def test_unlisted_class_gets_no_name(run_discover):
    write_class_directories("new", {"white": 12})
    expected = {name: {name} for name in NOVEL_NAMES} | {"white": {""}}
    assert get_names_by_directory(run_discover()) == expected


def test_unlisted_class_gets_own_cluster_with_suggestions(run_discover):
    write_class_directories("new", {"white": 12})
    (cluster,) = run_discover().groups.query("name == ''").itertuples()
    assert cluster.size == 12
    assert cluster.suggestions.split("|")[0] == "white"
    assert len(cluster.suggestions.split("|")) == 5


def test_single_outlier_gets_no_name(synthetic_dataset):
    unlabeled = write_class_directories("many", {"red": 150, "blue": 150, "pink": 1})
    result = discover(None, unlabeled, ["red", "blue"])
    assert get_names_by_directory(result) == {"red": {"red"}, "blue": {"blue"}, "pink": {""}}
    assert result.predict([create_swatch("pink", 1), create_swatch("red", 999)]).name.tolist() == ["", "red"]


def test_name_listed_after_none_of_these_gets_note(run_discover):
    write_class_directories("new", {"white": 12})
    result = run_discover()
    result.answer({path: None for path in get_predicted_names(result) if path.startswith("white")})
    assert not any("none of these" in note for note in result.notes)
    notes = run_discover(names=",".join([*NOVEL_NAMES, "white"]), overwrite=True).notes
    assert any("'none of these': white." in note for note in notes)


def test_predict_gives_unseen_class_no_name(synthetic_dataset):
    predictions = discover(**synthetic_dataset.options).predict([create_swatch("white", 0), create_swatch("red", 99)])
    assert predictions.name.tolist() == ["", "red"]


def test_predict_warns_of_novel_images(synthetic_dataset):
    result = discover(**synthetic_dataset.options)
    batch = write_class_directories("batch", {"white": 6, "red": 18})
    with pytest.warns(UserWarning, match="6 of 24 new image.* look novel.* white/0.png"):
        result.predict(batch)


@pytest.mark.filterwarnings("error")
def test_predict_does_not_warn_of_in_distribution_images(synthetic_dataset):
    images = [create_swatch(name, 100 + index) for index, name in enumerate(NOVEL_NAMES * 6)]
    assert discover(**synthetic_dataset.options).predict(images).name.tolist() == NOVEL_NAMES * 6


def test_run_without_names_finds_clusters_and_suggests_names(run_discover, synthetic_dataset):
    result = run_discover(labeled=None, names=None)
    assert evaluate(result, "new")["clustering"] == 1
    assert sorted(words.split("|")[0] for words in result.groups.suggestions) == NOVEL_NAMES
    assert synthetic_dataset.encoder_calls["text_tower"] == 0


def test_suggestions_come_from_user_vocabulary(run_discover):
    Path("words.txt").write_text("a red one\na blue one\na green one\nother\n")
    suggestions = run_discover(labeled=None, names=None, vocabulary="words.txt").groups.suggestions
    assert sorted(words.split("|")[0] for words in suggestions) == [f"a {name} one" for name in NOVEL_NAMES]


def test_descriptions_replace_unknown_names(run_discover):
    Path("names.csv").write_text("name,description\nA1,a red patch\nB2,a green patch\nC3,a blue patch\n")
    result = run_discover(names="names.csv", about="paint samples")
    assert get_names_by_directory(result) == {"red": {"A1"}, "green": {"B2"}, "blue": {"C3"}}
    assert result.manifest.about == "paint samples"


def test_copies_change_no_other_prediction(synthetic_dataset):
    expected = discover("known", "new", NOVEL_NAMES).rows
    for index in range(200):
        shutil.copy("new/red/0.png", f"new/red/copy {index}.png")
    rows = discover("known", "new", NOVEL_NAMES).rows
    assert [row for row in rows if "copy" not in row.path] == expected
    assert len({row[1:] for row in rows if "copy" in row.path or row.path == "red/0.png"}) == 1


@pytest.mark.parametrize("counts", [{"red": 30, "green": 30, "blue": 1}, {"red": 1, "blue": 1}])
def test_class_of_one_image_gets_its_name(synthetic_dataset, counts):
    unlabeled = write_class_directories("few", counts)
    assert is_all_correct(discover(None, unlabeled, "red,green,blue,white,black,cyan,pink"))


def test_plural_of_listed_name_is_alias(synthetic_dataset):
    result = discover("known", "new", "reds,red,green,blue")
    assert is_all_correct(result)
    assert "'reds' and 'red' mean the same" in result.notes[0]


def test_own_embeddings_replace_backbone(synthetic_dataset, own_embeddings):
    assert is_all_correct(discover(None, "new", NOVEL_NAMES, embeddings=own_embeddings))
    assert not synthetic_dataset.encoder_calls["image_encoder"]


def test_predict_requires_embeddings_if_run_used_them(own_embeddings):
    with pytest.raises(InputError, match="made from embeddings of 64 numbers"):
        discover(None, "new", NOVEL_NAMES, embeddings=own_embeddings).predict("new")


def test_embeddings_without_images_are_named_by_answers(own_embeddings):
    vectors = np.stack(list(own_embeddings.values()))
    expected = [path.parent.name for path in own_embeddings]
    result = discover(embeddings=vectors).answer({0: "blue", 12: "green", 24: "red"})
    assert result.predictions.name.tolist() == expected
    assert result.predict(vectors).name.tolist() == expected
