import re

import pytest

from make_slides import create_deck, is_widget_cell
from notebook_files import create_cell, get_directives, get_source, list_lessons, read_notebook, serialize_notebook

each_lesson = pytest.mark.parametrize("path", list_lessons(), ids=lambda path: path.stem)


@pytest.fixture
def convert_section(tmp_path):
    """Return the visible text of the slides that some cells give."""

    def convert(*cells):
        cells = [
            create_cell("markdown", "# Title\n\n> Question?\n\nOpening."),
            create_cell("markdown", "## Part"),
            *cells,
        ]
        (tmp_path / "lesson.ipynb").write_bytes(serialize_notebook({"cells": cells}))
        return re.sub(r"::: notes.*?\n:::", "", create_deck(tmp_path / "lesson.ipynb"), flags=re.DOTALL)

    return convert


def test_printed_result_is_on_the_slide_that_comments_on_it(convert_section):
    result = create_cell("code", "count_names()") | {"outputs": [{"data": {"text/plain": "{'dress': 0}"}}]}
    deck = convert_section(
        result, create_cell("code", "#| hide\nassert 1"), create_cell("markdown", "This is a failure.")
    )
    assert "{'dress': 0}\n```\n\nThis is a failure." in deck


def test_prose_section_shows_the_values_that_it_refers_to(convert_section):
    deck = convert_section(create_cell("code", "scores = [0.8, 0.1]"), create_cell("markdown", "The first is larger."))
    assert "scores = [0.8, 0.1]\n```\n\nThe first is larger." in deck


def test_caption_does_not_mention_a_slider(convert_section):
    figure = create_cell("code", "plot()") | {"outputs": [{"data": {"image/png": "YWJj"}}]}
    deck = convert_section(
        figure, create_cell("markdown", "It rises. Try the slider."), create_cell("code", "interact(f)")
    )
    assert "It rises." in deck
    assert not re.search("slider|interact", deck)


def test_exercises_and_their_solutions_get_no_slide(convert_section):
    assert "x = 1" not in convert_section(create_cell("markdown", "### Exercise 1.1: a\n\nProve it.\n\n$$x = 1$$"))


@each_lesson
def test_lesson_has_a_slide_for_each_figure(path):
    cells = [
        cell for cell in read_notebook(path)["cells"] if "hide" not in get_directives(cell) and not is_widget_cell(cell)
    ]
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert create_deck(path).count("base64,") == sum("image/png" in data or "image/jpeg" in data for data in outputs)


@each_lesson
def test_lesson_has_questions_with_folded_answers_on_slides(path):
    prose = "\n".join(get_source(cell) for cell in read_notebook(path)["cells"] if cell["cell_type"] == "markdown")
    question_count = prose.partition("\n## Check yourself\n")[2].partition("\n## ")[0].count("<details>")
    assert create_deck(path).count("\n. . .\n") == question_count >= 2


@each_lesson
def test_slides_link_to_no_notebook(path):
    assert ".ipynb)" not in create_deck(path)
