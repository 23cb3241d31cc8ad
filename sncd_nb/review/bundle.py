"""Assembles the page from the modules in `assets/review/`, without a build step."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from string import Template
from typing import Any

_IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def _read_asset(file_name: str) -> str:
    return (files("sncd_nb") / "assets" / "review" / file_name).read_text(encoding="utf-8")


def _collect_modules(file_name: str, sources: dict[str, str]) -> None:
    """Add a module to `sources`, after the modules that it imports."""
    source = _read_asset(file_name)
    for imported_name in _IMPORT_PATTERN.findall(source):
        if imported_name not in sources:
            _collect_modules(imported_name, sources)
    sources[file_name] = _IMPORT_PATTERN.sub("", source)


def bundle_script(entry_module: str) -> str:
    """Concatenate a JavaScript module and its imports. Top-level names must be unique across the modules.

    Args:
        entry_module: File name in `assets/review/`.

    Returns:
        One ES module, which also defines the style sheet as `STYLE_SHEET`.
    """
    sources: dict[str, str] = {}
    _collect_modules(entry_module, sources)
    return "\n".join([f"const STYLE_SHEET = {json.dumps(_read_asset('style.css'))};", *sources.values()])


def render_document(entry_module: str, data: Any = None) -> str:
    """Render an HTML document whose content security policy allows one script.

    Args:
        entry_module: File name in `assets/review/` of that script.
        data: JSON-serializable value to embed. With data, the document may make no request at all.
    """
    script = bundle_script(entry_module)
    return Template(_read_asset("page.html")).substitute(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        allowed_origin="'self'" if data is None else "",
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def extract_data(document: str) -> Any:
    """Return the data that `render_document` embedded, or None if there is none.

    Args:
        document: Text of the HTML file.
    """
    try:
        return json.loads(document.partition('id="data">')[2].partition("</script>")[0])
    except json.JSONDecodeError:
        return None
