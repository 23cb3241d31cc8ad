"""Pack the course for students, without the model answers, as dist/sncd_nb-course.zip.

usage: python scripts/make_student_copy.py   (after `make wheel`)
"""

import zipfile
from pathlib import Path

import make_assignments
from notebook_files import ROOT

COURSE_ARCHIVE = ROOT / "dist/sncd_nb-course.zip"
TOP_DIRECTORY = Path(COURSE_ARCHIVE.stem)
# An allowlist, since the teacher's directory may also hold submissions and marks.
INCLUDED_PATTERNS = [
    "index.ipynb",
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "Makefile",
    "pyproject.toml",
    "settings.ini",
    "nbs/*.ipynb",
    "nbs/reference/*.ipynb",
    "docs/**/*",
    "sncd_nb/**/*",
    "scripts/*.py",
    "benchmarks/*",
]
EXCLUDED_DIRECTORIES = {"__pycache__", ".ipynb_checkpoints"}


def write_student_copy(output_path: Path, wheel_path: Path) -> None:
    """Write the archive. Its handouts are derived afresh, since those in assignments/ may have been solved.

    Args:
        output_path: The zip file to create or replace.
        wheel_path: The built wheel, which students on Colab upload.
    """
    paths = {path.relative_to(ROOT) for pattern in INCLUDED_PATTERNS for path in ROOT.glob(pattern) if path.is_file()}
    with zipfile.ZipFile(output_path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(paths):
            if EXCLUDED_DIRECTORIES.isdisjoint(path.parts):
                archive.write(ROOT / path, TOP_DIRECTORY / path)
        for path, content in make_assignments.generate_files(TOP_DIRECTORY / "assignments").items():
            archive.writestr(path.as_posix(), content)
        archive.write(wheel_path, TOP_DIRECTORY / wheel_path.name)
    print(f"Give your students {output_path}.")


if __name__ == "__main__":
    write_student_copy(COURSE_ARCHIVE, max(ROOT.glob("dist/*.whl"), key=lambda path: path.stat().st_mtime))
