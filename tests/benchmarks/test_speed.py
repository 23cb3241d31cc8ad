import speed
from doc_tables import DOCS_DIRECTORY, render_page
from sncd_nb.base.files import read_json


def test_page_shows_stored_timings():
    tables = speed.build_tables(read_json(speed.RESULTS_PATH))
    assert render_page("speed.md", tables) == (DOCS_DIRECTORY / "speed.md").read_text(encoding="utf-8")
