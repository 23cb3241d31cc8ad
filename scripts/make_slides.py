"""Converts a lesson's cells and stored outputs to slides in Quarto's Markdown. `make docs` renders them.

Each equation, table, list, figure and printed result gets a slide under its section's heading, with the surrounding
prose as speaker notes. So do a cell marked `#| solution` or `#| slide`, the goals, the takeaways, the limits and each
question of "Check yourself".
"""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from markdown_conversion import convert_to_pandoc
from notebook_files import Cell, get_alt_text, get_code, get_directives, get_output_data, get_source, read_notebook
from stamp_notebooks import is_setup_cell

REVEAL_OPTIONS = {
    "scrollable": True,
    "slide-number": True,
    "html-math-method": "mathml",
    "css": "../site.css",
    "width": 1200,
    "center": True,
    "code-overflow": "wrap",
    "code-line-numbers": False,
}
VERBATIM_SECTIONS = ("Takeaways", "Limits")
SKIPPED_SECTIONS = ("Exercise", "References", "Further reading")
MAX_LIST_LENGTH = 700  # characters; of a longer list, only the start of each item fits
MAX_OUTPUT_LINES = 16
MAX_DEFINITION_LINES = 4
_LIST_ITEM_PATTERN = re.compile(r"(-|\d+\.) ")
# A sentence that introduces the next cell, or asks for a control that slides do not have.
_TRANSITION_PATTERN = re.compile(
    r"^(Here (is|are)|Below|Now |Move )|\b(below|let us|next cell|sliders?|live notebook)\b|[^.?!)*]$", re.IGNORECASE
)


def _get_prose(cell: Cell) -> str:
    """Return a Markdown cell's text without its links, or an empty string for code."""
    if cell["cell_type"] != "markdown":
        return ""
    return re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", convert_to_pandoc(get_source(cell)))


def _split_sentences(paragraph: str) -> list[str]:
    return re.split(r"(?<=[.?!])(?<!Eq\.)(?<!al\.)(?<!Fig\.) (?=[A-Z$`*\"])", paragraph.strip())


def _format_slide(title: str, body: str, notes: str = "") -> str:
    slide = f"## {title}\n\n{body}"
    return f"{slide}\n\n::: notes\n{notes}\n:::" if notes.strip() else slide


def _extract_caption(commentary: str) -> str:
    """Return the first sentences of the prose after an output, and those in bold."""
    paragraph, _, remainder = commentary.partition("\n\n")
    sentences = _split_sentences(paragraph)
    if _LIST_ITEM_PATTERN.match(paragraph) or (len(sentences) == 1 and _LIST_ITEM_PATTERN.match(remainder)):
        return ""
    opening = takewhile(lambda sentence: not _TRANSITION_PATTERN.search(sentence), sentences[:2])
    return " ".join([*opening, *(sentence for sentence in sentences[2:] if sentence.startswith("**"))])


def _extract_prose_bodies(prose: str) -> Iterator[str]:
    """Yield each equation, table and list, after the sentences that introduce it."""
    paragraphs = re.split(r"(?<!\$\$)\n\n|\n\n(?!\$\$)", prose)  # consecutive equations stay together
    for previous, paragraph in zip(["", *paragraphs], paragraphs):
        introduction = ""
        if not previous.startswith(("$$", "|")) and not _LIST_ITEM_PATTERN.match(previous):
            introduction = " ".join(_split_sentences(previous)[-3:])
        if paragraph.startswith(("$$", "|")):
            yield f"{introduction}\n\n{paragraph}"
        elif _LIST_ITEM_PATTERN.match(paragraph):
            max_sentences = 2 if len(paragraph) > MAX_LIST_LENGTH else None
            items = re.findall(r"^(\s*\S+ )(.*)", paragraph, re.MULTILINE)
            lines = [marker + " ".join(_split_sentences(text)[:max_sentences]) for marker, text in items]
            yield "\n".join([f"{introduction}\n", *lines])


def _extract_code_bodies(cell: Cell, commentary: str) -> Iterator[str]:
    """Yield a marked cell's code, and each stored output with its caption."""
    code_block = f"```python\n{get_code(cell)}\n```"
    is_marked = bool({"solution", "slide"} & get_directives(cell))
    if is_marked:
        yield code_block
    caption = _extract_caption(commentary)
    for output in cell.get("outputs", []):
        data = get_output_data(output)
        image_type = next((mime_type for mime_type in ("image/png", "image/jpeg") if mime_type in data), None)
        table = re.search(r"<table.*</table>", data.get("text/html", ""), re.DOTALL)
        if image_type:
            url = f"data:{image_type};base64,{''.join(data[image_type].split())}"
            yield f"![]({url}){{fig-alt={json.dumps(get_alt_text(cell), ensure_ascii=False)}}}\n\n{caption}"
        elif table:
            yield f"```{{=html}}\n{table[0]}\n```\n\n{caption}"
        elif "text/markdown" in data:
            yield f"{convert_to_pandoc(data['text/markdown'])}\n\n{caption}"
        elif data.get("text/plain", "").strip() and output.get("name") != "stderr":
            lines = data["text/plain"].rstrip().splitlines()
            text = "\n".join(lines if len(lines) <= MAX_OUTPUT_LINES else [*lines[:MAX_OUTPUT_LINES], "..."])
            context = code_block if _is_short(cell) and not is_marked else ""
            yield f"{context}\n\n```text\n{text}\n```\n\n{caption}"


def is_widget_cell(cell: Cell) -> bool:
    """Return whether a cell shows an interactive control, which needs a running kernel.

    Args:
        cell: A cell of any type.
    """
    return cell["cell_type"] == "code" and bool(re.search(r"^(\w+\.)?interact\(", get_code(cell), re.MULTILINE))


def _is_short(cell: Cell) -> bool:
    return len(get_code(cell).splitlines()) <= MAX_DEFINITION_LINES


def _summarize_section(cells: list[Cell]) -> str:
    """Return the opening of each paragraph of a section without results, with the short definitions it refers to."""
    blocks = []
    for cell in cells:
        if cell["cell_type"] == "markdown":
            blocks += [" ".join(_split_sentences(paragraph)[:2]) for paragraph in _get_prose(cell).split("\n\n")]
        elif _is_short(cell) and not get_directives(cell):
            blocks.append(f"```python\n{get_code(cell)}\n```")
    return "\n\n".join([block for block in blocks if block][:4])


def _convert_section(title: str, cells: list[Cell]) -> list[str]:
    cell_prose = [_get_prose(cell).strip() for cell in cells]
    text = "\n\n".join(filter(None, cell_prose))
    if title == "Check yourself":
        return [
            _format_slide(title, f"::: question\n{question.strip()}\n:::\n\n. . .\n\n{answer.strip()}")
            for question, answer in re.findall(r"(.*?)<details>.*?</summary>(.*?)</details>", text, re.DOTALL)
        ]
    if title in VERBATIM_SECTIONS:
        body = re.sub(r"\n+Next\b.*", "", text, flags=re.DOTALL)
        if "\n" not in body:
            body = "\n".join(f"- {sentence}" for sentence in _split_sentences(body))
        return [_format_slide(title, body)]
    slides = []
    preceding_prose = ""
    for cell, prose, commentary in zip(cells, cell_prose, [*cell_prose[1:], ""]):
        preceding_prose = prose or preceding_prose
        bodies = _extract_prose_bodies(prose) if prose else _extract_code_bodies(cell, commentary)
        slides += [_format_slide(title, body, f"{preceding_prose}\n\n{commentary}") for body in bodies]
    if slides or not text:
        return slides
    return [_format_slide(title, _summarize_section(cells), text)]


def _split_sections(cells: list[Cell], first_title: str) -> list[tuple[str, list[Cell]]]:
    """Split cells at each heading. Hidden cells are dropped, so that an output is next to its commentary."""
    sections: list[tuple[str, list[Cell]]] = [(first_title, [])]
    for cell in cells:
        if is_setup_cell(cell) or is_widget_cell(cell) or "hide" in get_directives(cell):
            continue
        parts = [get_source(cell)]
        if cell["cell_type"] == "markdown":
            parts = re.split(r"^#{2,} (.*)", get_source(cell), flags=re.MULTILINE)
        sections[-1][1].append(cell | {"source": parts[0]})
        sections += [(heading, [cell | {"source": text}]) for heading, text in zip(parts[1::2], parts[2::2])]
    return sections


def create_deck(path: Path) -> str:
    """Return a lesson's slides as a Quarto document.

    Args:
        path: A lesson whose first cell starts with `# Title` and `> summary`.
    """
    title_cell, *cells = read_notebook(path)["cells"]
    heading = re.match(r"# (.*)\n+> (.*)((?s:.*))", get_source(title_cell))
    if not heading:
        raise ValueError(f"The first cell of {path} must start with `# Title` and `> summary`.")
    title, summary, remainder = heading.groups()
    (_, opening_cells), *sections = _split_sections([title_cell | {"source": remainder}, *cells], summary)
    opening = "\n\n".join(map(_get_prose, opening_cells))
    slides = [_format_slide(summary, opening.strip().split("\n\n")[0], opening)]
    slides += [_format_slide("Goals", goals) for goals in re.findall(r"^After this .*", opening, re.MULTILINE)]
    for cell in opening_cells:
        bodies = [*_extract_prose_bodies(_get_prose(cell)), *_extract_code_bodies(cell, "")]
        slides += [_format_slide(summary, body) for body in bodies]
    for section_title, section_cells in sections:
        if not section_title.startswith(SKIPPED_SECTIONS):
            slides += _convert_section(section_title, section_cells)
    header = {"title": title, "subtitle": summary, "search": False, "format": {"revealjs": REVEAL_OPTIONS}}
    return "\n\n".join([f"---\n{json.dumps(header)}\n---", *slides]) + "\n"
