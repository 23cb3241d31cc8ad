"""Build the site in _site/ with nbdev and Quarto, from the stored outputs: no lesson is executed.

usage: python scripts/make_site.py [PAGE...]   (after `make student-copy`; by default, every page)

The pages are staged in a temporary nbdev project with the repository's layout, so that one relative link works on
GitHub, in JupyterLab and on the site. The script fails if a link is broken or an image has no alt text.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from copy import deepcopy
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import yaml

import api_reference
from handouts import HANDOUT_DIRECTORY, derive_handout
from make_slides import create_deck, is_widget_cell
from make_student_copy import COURSE_ARCHIVE
from markdown_conversion import convert_to_pandoc
from notebook_files import (
    ANSWERS_DIRECTORY,
    ROOT,
    Cell,
    Notebook,
    create_cell,
    get_code,
    get_source,
    list_answers,
    list_lessons,
    read_notebook,
    serialize_notebook,
)
from stamp_notebooks import is_setup_cell

SITE_DIRECTORY = ROOT / "_site"
NBDEV_PROJECT = """\
[project]
name = "sncd_nb"
description = "Semantic-guided Novel Category Discovery"

[tool.nbdev]
nbs_path = "."
doc_path = "_site"
custom_sidebar = true
skip_procs = "add_show_docs,exec_show_docs,add_links,add_fold,mv_exports"
"""
HTML_OPTIONS = {
    "toc": True,
    "css": "site.css",
    "include-after-body": "site_script.html",
    "code-overflow": "wrap",
    "grid": {"body-width": "940px"},
    "html-math-method": "mathml",  # browsers render it natively, so the site loads nothing from another host
}
WIDGET_NOTE = """\
::: {{.callout-note appearance="simple"}}
The notebook has an interactive control here, which needs a running kernel. \
[Download the notebook](../download/{name}){{download={name}}} to use it.
:::

```python
{code}
```"""


def list_pages() -> dict[str, list[Path]]:
    """Return the source of every page, by the title of its section in the sidebar."""
    top_level_guides = [path for path in (ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md") if path.exists()]
    return {
        "Lessons": list_lessons(),
        "Assignments": [HANDOUT_DIRECTORY / path.name for path in list_answers()],
        "Guides": sorted(ROOT.glob("docs/*.md")) + top_level_guides,
        "Reference notebooks": sorted(ROOT.glob("nbs/reference/*.ipynb")),
    }


def _load_notebook(path: Path) -> Notebook:
    """Read a notebook. A handout is derived afresh, since the file in assignments/ may have been solved."""
    if path.parent == HANDOUT_DIRECTORY:
        return deepcopy(derive_handout(ANSWERS_DIRECTORY / path.name))
    return read_notebook(path)


def _format_download_links(path: Path) -> str:
    links = [
        f"[Download this notebook](../download/{path.name}){{download={path.name}}}",
        f"[The whole course, with its package](../download/{COURSE_ARCHIVE.name})",
    ]
    if path in list_lessons():
        links.append(f"[Slides](../slides/{path.stem}.html)")
    return " · ".join(links)


def _convert_cell(cell: Cell, path: Path) -> Cell:
    if cell["cell_type"] == "markdown":
        return cell | {"source": convert_to_pandoc(get_source(cell))}
    if is_widget_cell(cell):
        return create_cell("markdown", WIDGET_NOTE.format(name=path.name, code=get_code(cell)))
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "text/html" in data:  # for such an output, Quarto would load jQuery from a CDN
            data["text/markdown"] = f"````{{=html}}\n{''.join(data.pop('text/html'))}\n````"
    return cell | {"source": re.sub(r"^#\| export$", "#| exports", get_source(cell), flags=re.MULTILINE)}


def stage_page(path: Path) -> bytes:
    """Return a page as nbdev should see it: with its exported code shown, and without the set-up cell.

    Args:
        path: A notebook or Markdown file of the repository, which starts with a `# Title`.
    """
    if path.suffix == ".md":
        text = convert_to_pandoc(path.read_text(encoding="utf-8")).replace("README.md)", "index.ipynb)")
        heading, _, body = text.partition("\n")
        header = {"title": heading.removeprefix("# "), "from": "markdown+gfm_auto_identifiers"}  # GitHub's anchors
        return f"---\n{yaml.dump(header)}---\n{body}".encode()
    notebook = _load_notebook(path)
    first_cell, *cells = [_convert_cell(cell, path) for cell in notebook["cells"] if not is_setup_cell(cell)]
    # nbdev keeps only the title and the summary of the first cell, so the remainder gets a cell of its own.
    _, title, remainder = re.split(r"\A(# .*(?:\n+> .*)?)", first_cell["source"])
    if path.parent.name in ("nbs", "assignments"):
        remainder = f"{_format_download_links(path)}\n{remainder}"
    opening_cells = [first_cell | {"source": title}, first_cell | {"source": remainder, "id": "lead"}]
    return serialize_notebook(notebook | {"cells": [*opening_cells, *cells]})


def _create_quarto_config(names_by_section: dict[str, list[str]], deck_names: list[str]) -> str:
    sections = [{"section": title, "contents": names} for title, names in names_by_section.items() if names]
    page_names = [name for names in names_by_section.values() for name in names]
    return yaml.dump(
        {
            "project": {"type": "website", "output-dir": "_site", "render": ["index.ipynb", *page_names, *deck_names]},
            "website": {
                "title": "sncd_nb",
                "page-navigation": True,
                "bread-crumbs": False,
                "search": {"limit": 40},
                "sidebar": {
                    "style": "docked",
                    "search": True,
                    "collapse-level": 1,
                    "contents": ["index.ipynb", *sections],
                },
            },
            "format": {"html": HTML_OPTIONS},
            "execute": {"enabled": False},
        }
    )


def stage_project(staging_directory: Path, pages: dict[str, list[Path]]) -> None:
    """Write the nbdev project that Quarto renders.

    Args:
        staging_directory: An empty directory.
        pages: As from `list_pages`.
    """
    for name in ("docs", "benchmarks", "scripts"):  # the pages link to their files
        shutil.copytree(ROOT / name, staging_directory / name, ignore=shutil.ignore_patterns("__pycache__", "grader"))
    for name in ("LICENSE", "Makefile", "settings.ini", "scripts/site.css", "scripts/site_script.html"):
        shutil.copy(ROOT / name, staging_directory)
    names_by_section = {title: [path.relative_to(ROOT).as_posix() for path in paths] for title, paths in pages.items()}
    files = {name: stage_page(ROOT / name) for names in (["index.ipynb"], *names_by_section.values()) for name in names}
    api_pages = api_reference.generate_pages()
    decks = {f"slides/{path.stem}.qmd": create_deck(path) for path in pages["Lessons"]}
    config = _create_quarto_config(names_by_section | {"API reference": list(api_pages)}, list(decks))
    for name, text in ({"_quarto.yml": config, "pyproject.toml": NBDEV_PROJECT} | api_pages | decks).items():
        files[name] = text.encode()
    for name, content in files.items():
        (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).write_bytes(content)


def copy_package_sources(site_directory: Path) -> None:
    """Copy the package's Python files, which the guides link to.

    They are not staged with the other linked files, because nbdev would take them for the project's library.

    Args:
        site_directory: The rendered site.
    """
    for path in ROOT.glob("sncd_nb/**/*.py"):
        target_path = site_directory / path.relative_to(ROOT)
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target_path)


def find_faults(site_directory: Path) -> Iterator[str]:
    """Yield each link or image whose file or anchor does not exist, and each image without alt text.

    Args:
        site_directory: The rendered site.
    """
    html_by_path = {path.resolve(): path.read_text(encoding="utf-8") for path in site_directory.rglob("*.html")}
    for path, html in html_by_path.items():
        page_name = path.relative_to(site_directory.resolve())
        for image in re.findall(r"<img\b[^>]*>", html):
            if not re.search(r'\balt="[^"]', image):
                yield f"{page_name}: no alt text in {image[:80]}"
        for link in sorted(set(re.findall(r'<(?:a|img)\b[^>]*? (?:href|src)="([^"]+)"', html))):
            url = urlsplit(unescape(link))
            if url.scheme:
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            if target.is_dir():
                target /= "index.html"
            has_anchor = f'id="{unquote(url.fragment)}"' in html_by_path.get(target, "")
            if not target.is_file() or (url.fragment and target in html_by_path and not has_anchor):
                yield f"{page_name}: {link}"


def build_site(pages: dict[str, list[Path]], site_directory: Path) -> None:
    """Render the site, and exit with the list of its faults if it has any.

    Args:
        pages: As from `list_pages`.
        site_directory: Replaced by the site.
    """
    if not shutil.which("quarto"):  # nbdev would download it and run sudo
        sys.exit("The site needs Quarto on the PATH. Install it from quarto.org or conda-forge, and try again.")
    if not COURSE_ARCHIVE.exists():
        sys.exit("The site offers the students' copy for download. Run `make student-copy` first.")
    with TemporaryDirectory() as staging_directory:
        stage_project(Path(staging_directory), pages)
        nbdev_docs = Path(sys.executable).with_name("nbdev-docs")
        subprocess.run([nbdev_docs, "--n-workers", "1"], cwd=staging_directory, check=True)
        shutil.rmtree(site_directory, ignore_errors=True)
        shutil.move(Path(staging_directory) / "_site", site_directory)
    copy_package_sources(site_directory)
    download_directory = site_directory / "download"
    download_directory.mkdir()
    shutil.copy(COURSE_ARCHIVE, download_directory)
    for path in (*pages["Lessons"], *pages["Assignments"]):
        (download_directory / path.name).write_bytes(serialize_notebook(_load_notebook(path)))
    faults = list(find_faults(site_directory))
    if faults:
        sys.exit("\n".join(["The site is built, with these faults:", *faults]))
    print(f"The site is in {site_directory}.")


if __name__ == "__main__":
    requested_paths = {Path(name).resolve() for name in sys.argv[1:]}
    selected_pages = {
        title: [path for path in paths if path in requested_paths or not requested_paths]
        for title, paths in list_pages().items()
    }
    build_site(selected_pages, SITE_DIRECTORY)
