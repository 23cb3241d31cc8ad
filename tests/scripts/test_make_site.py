import re
import shutil

import pytest

import api_reference
import make_site
from make_slides import is_widget_cell
from notebook_files import (
    ANSWERS_DIRECTORY,
    ROOT,
    create_cell,
    get_alt_text,
    get_directives,
    get_source,
    list_lessons,
    read_notebook,
    serialize_notebook,
)


def test_lesson_page_shows_exported_code_without_the_setup_cell():
    page = make_site.stage_page(ROOT / "nbs/04_clustering.ipynb").decode()
    assert "#| exports\\n" in page
    assert not re.search(r"#\| export\\n|# Set-up", page)


def test_lesson_page_links_to_its_download_and_slides():
    page = make_site.stage_page(ROOT / "nbs/02_metrics.ipynb").decode()
    assert "../download/02_metrics.ipynb" in page
    assert "../slides/02_metrics.html" in page


def test_widget_is_replaced_by_a_note(tmp_path):
    cells = [create_cell("markdown", "# Title"), create_cell("code", "interact(plot, k=[1, 2]);")]
    (tmp_path / "lesson.ipynb").write_bytes(serialize_notebook({"cells": cells}))
    assert "needs a running kernel" in make_site.stage_page(tmp_path / "lesson.ipynb").decode()


def test_assignments_and_api_pages_are_searchable():
    pages = [make_site.stage_page(path).decode() for path in make_site.list_pages()["Assignments"]]
    assert not [page for page in (*pages, *api_reference.generate_pages().values()) if "search: false" in page]


def test_site_has_no_model_answers():
    assert ANSWERS_DIRECTORY not in [path.parent for paths in make_site.list_pages().values() for path in paths]


def test_site_shows_the_blank_handout_even_if_the_file_is_solved(tmp_path, monkeypatch):
    monkeypatch.setattr(make_site, "HANDOUT_DIRECTORY", tmp_path)
    solved_path = shutil.copy(ANSWERS_DIRECTORY / "1_metrics.ipynb", tmp_path / "1_metrics.ipynb")
    assert b"Model answer" not in make_site.stage_page(solved_path)


def test_build_never_lets_nbdev_install_quarto(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="needs Quarto"):
        make_site.build_site({}, tmp_path / "site")


def test_site_has_every_source_file_that_a_guide_links_to(tmp_path):
    make_site.copy_package_sources(tmp_path)
    guides = "".join(path.read_text(encoding="utf-8") for path in make_site.list_pages()["Guides"])
    linked_paths = re.findall(r"\]\((?:\.\./)?(sncd_nb/[^)#]*)", guides)
    assert linked_paths
    assert [path for path in linked_paths if not (tmp_path / path).is_file()] == []


def test_find_faults_reports_broken_links(tmp_path):
    (tmp_path / "a.html").write_text(
        '<h2 id="x"></h2><a href="a.html#x"></a><a href="#y"></a><img src="b.png" alt="B">'
    )
    assert list(make_site.find_faults(tmp_path)) == ["a.html: #y", "a.html: b.png"]


def test_find_faults_reports_missing_alt_text(tmp_path):
    (tmp_path / "a.html").write_text('<img src="a.html" alt="">')
    assert "no alt text" in next(make_site.find_faults(tmp_path))


@pytest.mark.parametrize("path", [ROOT / "index.ipynb", *list_lessons()], ids=lambda path: path.stem)
def test_every_figure_is_stored_and_has_alt_text(path):
    for cell in read_notebook(path)["cells"]:
        mime_types = [mime_type for output in cell.get("outputs", []) for mime_type in output.get("data", {})]
        has_figure = any(mime_type.startswith("image/") for mime_type in mime_types)
        if "hide" not in get_directives(cell) and not is_widget_cell(cell):
            assert has_figure == (len(get_alt_text(cell)) >= 10), get_source(cell)[:80]


def test_api_reference_covers_plain_and_exported_modules():
    pages = api_reference.generate_pages()
    assert "### discover\n" in pages["api/sncd_nb.md"]
    assert "### sinkhorn\n" in pages["api/methods.md"]
    assert "(../nbs/04_clustering.ipynb)" in pages["api/methods.md"]


def test_google_docstring_becomes_markdown():
    docstring = "Sum <all>.\n\nArgs:\n    *x: (n,) first\n        values.\n    y_max: `a_b`.\n\nReturns:\n    The sum."
    assert api_reference.format_docstring(docstring).split("\n\n") == [
        "Sum \\<all\\>.",
        "**Args**",
        "- `*x`: (n,) first values.\n- `y_max`: `a_b`.",
        "**Returns:** The sum.",
    ]
