"""Generates the site's API reference from the package's source and Google-style docstrings. Nothing is imported."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent

from notebook_files import ROOT

PACKAGE_DIRECTORY = ROOT / "sncd_nb"
MAX_SIGNATURE_LENGTH = 88
LIST_SECTIONS = ("Args", "Attributes", "Raises")
_SECTION_PATTERN = re.compile(
    r"^(Args|Attributes|Raises|Returns|Yields|Examples?|Notes?):\n((?:(?: +.*)?(?:\n|$))*)", re.M
)


def _escape_prose(text: str) -> str:
    """Escape what Pandoc would read as markup, outside code spans."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"([*_<>$@^~\[\]\\])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def _format_section(title: str, body: str) -> str:
    if title.startswith("Example"):
        return f"**{title}**\n\n```python\n{body}\n```"
    if title not in LIST_SECTIONS:
        return f"**{title}:** {_escape_prose(' '.join(body.split()))}"
    items = []
    for item in re.split(r"\n(?=\S)", body):
        name, _, description = " ".join(item.split()).partition(": ")
        items.append(f"- `{name}`: {_escape_prose(description)}")
    return "\n".join([f"**{title}**\n", *items])


def format_docstring(docstring: str) -> str:
    """Convert a Google-style docstring to Markdown.

    Args:
        docstring: The docstring, without its common indentation.
    """
    introduction, *parts = _SECTION_PATTERN.split(docstring)
    blocks = [_escape_prose(introduction.strip())]
    for title, body, following_prose in zip(parts[::3], parts[1::3], parts[2::3]):
        blocks += [_format_section(title, dedent(body).strip()), _escape_prose(following_prose.strip())]
    return "\n\n".join(filter(None, blocks))


def _format_signature(function: ast.FunctionDef) -> str:
    return_annotation = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    parameters = ast.unparse(function.args)
    signature = f"def {function.name}({parameters}){return_annotation}"
    if len(signature) > MAX_SIGNATURE_LENGTH:
        parameter_lines = re.sub(r", (?=\*{0,2}\w+: |[*/](?:,|$))", ",\n    ", parameters)
        signature = f"def {function.name}(\n    {parameter_lines},\n){return_annotation}"
    return "\n".join([*(f"@{ast.unparse(decorator)}" for decorator in function.decorator_list), signature])


def _format_class_outline(definition: ast.ClassDef) -> str:
    lines = [f"class {definition.name}({', '.join(map(ast.unparse, definition.bases))})".removesuffix("()")]
    for member in definition.body:
        if isinstance(member, ast.AnnAssign | ast.Assign) and not ast.unparse(member).startswith("_"):
            lines.append(ast.unparse(member))
        elif isinstance(member, ast.FunctionDef) and member.name in ("__init__", "__call__"):
            lines += _format_signature(member).splitlines()
    return "\n    ".join(lines)


def _document_definition(node: ast.stmt, class_name: str = "") -> Iterator[str]:
    """Yield the Markdown blocks of a public function, or of a public class and its public methods."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name.startswith("_"):
        return
    yield f"#### {class_name}.{node.name}" if class_name else f"### {node.name}"
    outline = _format_signature(node) if isinstance(node, ast.FunctionDef) else _format_class_outline(node)
    yield f"```python\n{outline}\n```"
    yield format_docstring(ast.get_docstring(node) or "")
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            yield from _document_definition(member, node.name)


def _document_module(path: Path) -> Iterator[str]:
    source = path.read_text(encoding="utf-8")
    module = ast.parse(source)
    blocks = [block for node in module.body for block in _document_definition(node)]
    if not blocks:
        return
    yield f"## {'.'.join(path.relative_to(PACKAGE_DIRECTORY).with_suffix('').parts)}"
    yield format_docstring(ast.get_docstring(module) or "")
    lesson = re.search(r"File to edit: [./]*(\S+\.ipynb)", source)
    if lesson:
        yield f"[The notebook that derives this module](../{lesson[1]})."
    yield from blocks


def _list_public_modules() -> list[Path]:
    """Return the modules that the package's `__init__` imports its names from."""
    nodes = ast.walk(ast.parse((PACKAGE_DIRECTORY / "__init__.py").read_text(encoding="utf-8")))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.level and node.module]
    return [PACKAGE_DIRECTORY / f"{name.replace('.', '/')}.py" for name in dict.fromkeys(names)]


def generate_pages() -> dict[str, str]:
    """Return the Markdown of each page by its path in the site: the public names first, then one for each layer."""
    public_modules = _list_public_modules()
    modules_by_page = {("sncd_nb", "Public API"): public_modules}
    for path in sorted(PACKAGE_DIRECTORY.rglob("[!_]*.py"), key=lambda path: (path.parent != PACKAGE_DIRECTORY, path)):
        subpackage = path.relative_to(PACKAGE_DIRECTORY).parts[0]
        if path not in public_modules and subpackage not in ("cli", "classroom"):
            page = (
                ("methods", "The paper's method") if subpackage == path.name else (subpackage, f"sncd_nb.{subpackage}")
            )
            modules_by_page.setdefault(page, []).append(path)
    pages = {}
    for (stem, title), paths in modules_by_page.items():
        blocks = [block for path in paths for block in _document_module(path)]
        pages[f"api/{stem}.md"] = "\n\n".join([f'---\ntitle: "{title}"\ntoc-depth: 3\n---', *blocks]) + "\n"
    return pages
