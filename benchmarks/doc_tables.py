"""Writes generated tables into the pages under docs/, between `<!-- table NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Mapping
from pathlib import Path

from pandas import DataFrame

DOCS_DIRECTORY = Path(__file__).resolve().parent.parent / "docs"


def format_table(table: DataFrame) -> str:
    """Format a table as Markdown, with its index as the first column and the other columns aligned right.

    Args:
        table: Cells that are already formatted.
    """
    table = table.reset_index()
    rows = [list(table.columns), ["---"] + ["---:"] * (table.shape[1] - 1), *table.to_numpy().tolist()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def render_page(page_name: str, tables: Mapping[str, DataFrame]) -> str:
    """Return the text of a page with its generated tables replaced.

    Args:
        page_name: A file in docs/, such as `speed.md`.
        tables: NAME -> table, for every table that the page marks.
    """

    def replace_table(match: re.Match[str]) -> str:
        return f"<!-- table {match[1]} -->\n\n{format_table(tables[match[1]])}\n<!-- end -->"

    text = (DOCS_DIRECTORY / page_name).read_text(encoding="utf-8")
    return re.sub(r"<!-- table (.+?) -->.*?<!-- end -->", replace_table, text, flags=re.DOTALL)


def write_page(page_name: str, tables: Mapping[str, DataFrame]) -> None:
    """Replace the generated tables of a page on disk.

    Args:
        page_name: A file in docs/.
        tables: NAME -> table, for every table that the page marks.
    """
    (DOCS_DIRECTORY / page_name).write_text(render_page(page_name, tables), encoding="utf-8")
