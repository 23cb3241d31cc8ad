import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, without newline translation, and returns the file."""

    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes rows, and single cells by reference, to a workbook."""
    from openpyxl import Workbook

    def write(rows, **cells):
        workbook = Workbook()
        for row in rows:
            workbook.active.append(row)
        for reference, value in cells.items():
            workbook.active[reference] = value
        workbook.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write


@pytest.fixture
def hide_module(monkeypatch):
    """Return a function that makes an optional dependency look uninstalled."""
    import sys

    def hide(name):
        for module in [name, *(module for module in sys.modules if module.startswith(f"{name}."))]:
            monkeypatch.setitem(sys.modules, module, None)

    return hide
