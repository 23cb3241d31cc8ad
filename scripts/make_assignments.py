"""Write the students' notebooks in assignments/. A notebook that someone has edited or run is never replaced.

usage: python scripts/make_assignments.py
"""

from pathlib import Path

from handouts import HANDOUT_DIRECTORY, LINE_HISTORY_PATH, collect_line_hashes, derive_handout
from notebook_files import compute_cell_id, get_source, list_answers, read_notebook, serialize_notebook, write_files
from sncd_nb.base.files import write_json


def is_unedited(path: Path) -> bool:
    """Return whether a notebook is as some release generated it: each id is its cell's hash, and there is no output.

    Args:
        path: An existing file. One that cannot be parsed counts as edited.
    """
    try:
        cells = read_notebook(path)["cells"]
        return all(cell["id"] == compute_cell_id(get_source(cell)) and not cell.get("outputs") for cell in cells)
    except (ValueError, KeyError, TypeError):
        return False


def generate_files(output_directory: Path = HANDOUT_DIRECTORY) -> dict[Path, bytes]:
    """Return the content of every handout, by path.

    Args:
        output_directory: The directory that the paths lie in.
    """
    return {output_directory / path.name: serialize_notebook(derive_handout(path)) for path in list_answers()}


def write_handouts(output_directory: Path = HANDOUT_DIRECTORY) -> None:
    """Write the handouts that are missing or out of date, and print those that were kept because they are edited.

    Args:
        output_directory: The directory to write to.
    """
    for path, content in generate_files(output_directory).items():
        if path.exists() and not is_unedited(path):
            print(f"kept {path}: it has been edited or run. Move it away to get a blank copy.")
        else:
            write_files({path: content})


if __name__ == "__main__":
    write_handouts()
    if list_answers():  # the students' copy has none
        line_hashes = {path.stem: " ".join(sorted(collect_line_hashes(path))) for path in list_answers()}
        write_json(LINE_HISTORY_PATH, line_hashes)
