import json

import pytest

from accuracy_tables import RESULTS_PATH, create_tables, load_results
from accuracy_tasks import load_feature_set
from doc_tables import DOCS_DIRECTORY, render_page
from sncd_nb.transductive.config import EngineConfig


def test_page_shows_stored_figures():
    assert render_page("accuracy.md", create_tables()) == (DOCS_DIRECTORY / "accuracy.md").read_text(encoding="utf-8")


def test_stored_figures_are_of_default_config():
    assert EngineConfig.from_dict(json.loads(RESULTS_PATH.read_text())["config"]) == EngineConfig()


@pytest.mark.parametrize("name", ["clothing", "food101"])
def test_engine_reproduces_stored_accuracy(shared_data, name):
    task = load_feature_set(shared_data / "features", name).create_even_task()
    expected = load_results("sets").query("set == @name and protocol == 'even'").naming.item()
    assert task.compute_accuracy(task.fit().predict().class_indices) == pytest.approx(expected, abs=0.01)


def test_similar_class_that_gets_no_images_lowers_confidence_and_is_queried(shared_data):
    feature_set = load_feature_set(shared_data / "features", "pets")
    classifier = feature_set.create_even_task().fit()
    posterior = classifier.predict()
    is_birman = posterior.class_indices == feature_set.class_names.index("birman")
    assert posterior.confidence[is_birman].mean() < 0.85
    assert is_birman[classifier.select_queries(posterior, 5)].any()
