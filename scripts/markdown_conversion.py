"""Converts between the notebooks' HTML and Markdown, GitHub's Markdown and Pandoc's."""

import json
import re
from html import unescape


def _convert_table_cell(html: str) -> str:
    text = re.sub(r"</?(b|strong)>", "**", html)
    text = re.sub(r"</?code>", "`", text)
    text = " ".join(unescape(re.sub(r"<[^>]+>", " ", text)).split())
    return text.replace("|", r"\|").replace("<", r"\<")


def _parse_table_rows(html: str) -> list[list[str]]:
    """Return the cells of each `<tr>`. A cell that spans several rows or columns is repeated in each."""
    row_sources = re.findall(r"<tr\b.*?</tr>", html, re.DOTALL)
    rows: list[dict[int, str]] = [{} for _ in row_sources]
    for row_index, row_source in enumerate(row_sources):
        column_index = 0
        for attributes, content in re.findall(r"<t[hd]\b([^>]*)>(.*?)</t[hd]>", row_source, re.DOTALL):
            spans = {axis: int(size) for axis, size in re.findall(r'(row|col)span="(\d+)"', attributes)}
            while column_index in rows[row_index]:
                column_index += 1
            for row in rows[row_index : row_index + spans.get("row", 1)]:
                for offset in range(spans.get("col", 1)):
                    row[column_index + offset] = _convert_table_cell(content)
    column_count = max(map(len, rows))
    return [[row.get(index, "") for index in range(column_count)] for row in rows]


def convert_html_table(html: str) -> str | None:
    """Convert the table in an HTML output, such as a data frame's, to a Markdown table.

    Args:
        html: Any HTML. Several header rows are merged into one.

    Returns:
        The Markdown, or None if `html` holds no table with rows.
    """
    table = re.search(r"<table.*</tr>.*</table>", html, re.DOTALL)
    if not table:
        return None
    rows = _parse_table_rows(table[0])
    head = re.search(r"<thead.*</thead>", table[0], re.DOTALL)
    header_row_count = head[0].count("</tr>") if head else 1
    header = [" ".join(filter(None, column)) for column in zip(*rows[:header_row_count])]
    lines = [header, ["---"] * len(header), *rows[header_row_count:]]
    markdown = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    caption = re.search(r"<caption[^>]*>(.*?)</caption>", table[0], re.DOTALL)
    if caption:
        return f"{_convert_table_cell(caption[1])}\n\n{markdown}"
    return markdown


def convert_to_pandoc(markdown: str) -> str:
    """Rewrite GitHub's and Jupyter's Markdown as Pandoc and MathML need it.

    Args:
        markdown: The source of a Markdown cell or page.
    """

    def unescape_bars_in_code(row: re.Match[str]) -> str:
        return re.sub(r"`.*?`", lambda code: code[0].replace(r"\|", "|"), row[0])

    def move_caption_to_alt_text(image: re.Match[str]) -> str:
        return f"![]{image[2]}{{fig-alt={json.dumps(image[1], ensure_ascii=False)}}}"

    text = re.sub(r"^\|.*", unescape_bars_in_code, markdown, flags=re.MULTILINE)
    text = re.sub(r"!\[([^\]]+)\](\(.*?\))", move_caption_to_alt_text, text)
    text = re.sub(r"\.ipynb#[\w-]+", lambda link: link[0].lower(), text)  # Jupyter's anchors keep capitals
    text = re.sub(r"\\log ", r"\\,\\log\\,", text)  # Chromium puts no space around these operators
    text = re.sub(r"(\\max(?:_\w|_\{\w+\})?) ", r"\1\\, ", text)
    return re.sub(r"\\tag\{(.*?)\}", r"\\quad (\1)", text)  # MathML has no equation numbers
