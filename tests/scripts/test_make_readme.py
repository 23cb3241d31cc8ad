import pandas as pd

import make_readme
from markdown_conversion import convert_html_table, convert_to_pandoc
from notebook_files import create_cell, find_stale_files, serialize_notebook


def test_readme_agrees_with_the_index():
    files = make_readme.generate_files()
    assert not find_stale_files(files), "Run make export."
    assert set(make_readme.FIGURE_DIRECTORY.glob("*")) <= set(files)


def test_readme_shows_prose_code_and_outputs_as_markdown(tmp_path):
    outputs = [
        {"text": ["3\n"]},
        {"data": {"image/png": "YWJj", "text/plain": "<Figure>"}},
        {"data": {"text/html": pd.DataFrame({"accuracy": [0.5]}, index=["a|b <c>"])._repr_html_()}},
    ]
    cells = [
        create_cell("markdown", "# Title"),
        create_cell("code", "#| hide\nsecret"),
        create_cell("code", "#| echo: false\nf"),
        create_cell("code", "1 + 2") | {"outputs": outputs},
    ]
    (tmp_path / "index.ipynb").write_bytes(serialize_notebook({"cells": cells}))
    readme, figure = make_readme.generate_files(tmp_path / "index.ipynb").values()
    assert figure == b"abc"
    assert readme.decode().split("\n\n")[1:] == [
        "# Title",
        "```python\n1 + 2\n```",
        "```text\n3\n```",
        "![Figure 1](docs/readme/1.png)",
        "|  | accuracy |\n| --- | --- |\n| a\\|b \\<c> | 0.5 |\n",
    ]


def test_html_table_with_merged_cells_keeps_each_value_in_its_column():
    index = pd.MultiIndex.from_tuples([("pets", "even"), ("pets", "skewed")], names=["set", "split"])
    columns = pd.MultiIndex.from_tuples([("naming", "mean"), ("naming", "std")])
    assert convert_html_table(pd.DataFrame([[1, 2], [3, 4]], index, columns).to_html()).splitlines() == [
        "| set | split | naming mean | naming std |",
        "| --- | --- | --- | --- |",
        "| pets | even | 1 | 2 |",
        "| pets | skewed | 3 | 4 |",
    ]


def test_image_description_becomes_alt_text():
    assert convert_to_pandoc('![A "bag"](a.png)') == '![](a.png){fig-alt="A \\"bag\\""}'


def test_bar_in_a_tables_code_loses_its_backslash():
    assert convert_to_pandoc("| `a\\|b` | c\\|d |\n\n`e\\|f`") == "| `a|b` | c\\|d |\n\n`e\\|f`"
