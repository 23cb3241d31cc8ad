"""The file names of a run directory, and how staged outputs replace a finished run without ever damaging it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import InputError
from ..base.files import lock_directory, read_json, write_json
from .manifest import FORMAT_KEY, FORMAT_VERSION, RunManifest
from .migrations.manifest import migrate_manifest

MANIFEST_FILE = "run.json"
MODEL_FILE = "model.safetensors"
RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.csv"
GROUPS_FILE = "groups.csv"
QUESTIONS_FILE = "questions.csv"
SPOT_CHECKS_FILE = "spot_checks.csv"
ISSUES_FILE = "issues.csv"
REPORT_FILE = "report.html"
METRICS_FILE = "metrics.json"
CURVES_FILE = "curves.png"
STAGING_DIRECTORY = ".unfinished"
LOG_FILE = "answers.json"
EDITED_DIRECTORY = "edited"

# A person's work: never replaced by a new run, and no obstacle to starting one in its directory.
ANNOTATION_FILES = [LOG_FILE, EDITED_DIRECTORY]
REQUIRED_FILES = [PREDICTIONS_FILE, REPORT_FILE, RESULT_FILE, MODEL_FILE]
# The files that a new run replaces.
OUTPUT_FILES = [*REQUIRED_FILES, GROUPS_FILE, QUESTIONS_FILE, SPOT_CHECKS_FILE, ISSUES_FILE, METRICS_FILE, CURVES_FILE]


def _read_stored_manifest(directory: Path) -> dict | None:
    """Return the raw content of run.json, or None unless it is readable and this package wrote it."""
    try:
        stored = read_json(directory / MANIFEST_FILE)
    except InputError:
        return None
    return stored if isinstance(stored, dict) and FORMAT_KEY in stored else None


def is_run_directory(directory: Path) -> bool:
    """Return whether a directory holds a finished run.

    Args:
        directory: Any path.
    """
    return _read_stored_manifest(directory) is not None


def read_manifest(run_directory: Path) -> RunManifest:
    """Read the manifest of a finished run of any released format.

    Args:
        run_directory: The run directory.

    Raises:
        InputError: If it holds no finished run, or one that a later release wrote.
    """
    stored = _read_stored_manifest(run_directory)
    if stored is None and (run_directory / STAGING_DIRECTORY).is_dir():
        raise InputError(f"The run in {run_directory} is not finished. Run the command that started it again.")
    if stored is None:
        raise InputError(
            f"{run_directory} is not a run: it has no readable {MANIFEST_FILE}. Give the --out directory of a run."
        )
    try:
        if stored[FORMAT_KEY] > FORMAT_VERSION:
            raise InputError(
                f"{run_directory} has format {stored[FORMAT_KEY]}, newer than {FORMAT_VERSION}. Upgrade sncd_nb."
            )
        return RunManifest.from_dict(migrate_manifest(stored))
    except (KeyError, TypeError) as error:
        raise InputError(f"{run_directory / MANIFEST_FILE} is damaged ({error!r}). Copy it again.") from None


def write_manifest(directory: Path, manifest: RunManifest) -> None:
    """Write run.json atomically.

    Args:
        directory: The run directory or its staging directory.
        manifest: The content.
    """
    write_json(directory / MANIFEST_FILE, manifest.to_dict())


def holds_run(directory: Path, manifest: RunManifest) -> bool:
    """Return whether a directory holds a run with the same inputs and settings.

    Args:
        directory: Any path.
        manifest: The inputs and settings.
    """
    try:
        return not read_manifest(directory).list_differences(manifest)
    except InputError:
        return False


def _require_same_run(run_directory: Path, state: str, stored: RunManifest, requested: RunManifest) -> None:
    differences = stored.list_differences(requested)
    if differences:
        raise InputError(
            f"{run_directory} holds {state} run with other inputs: {'; '.join(differences[:4])}. "
            "Choose another directory, or give --overwrite (overwrite=True) to replace it. Your answers are kept."
        )


def _require_no_other_files(run_directory: Path) -> None:
    for path in run_directory.glob("[!.]*"):
        if path.name not in ANNOTATION_FILES:
            raise InputError(
                f"{run_directory} holds other files, such as {path.name}. "
                "Choose an empty directory, or give --overwrite (overwrite=True) to write among them."
            )


def check_output_directory(run_directory: Path, overwrite: bool) -> None:
    """Make the checks of `--out` that need no manifest, and so can come before the images are read.

    Args:
        run_directory: The requested run directory, which need not exist.
        overwrite: Whether the user allows replacing its content.
    """
    if run_directory.exists() and not run_directory.is_dir():
        raise InputError(f"{run_directory} is a file. Give a directory for the run.")
    if not (overwrite or is_run_directory(run_directory) or is_run_directory(run_directory / STAGING_DIRECTORY)):
        _require_no_other_files(run_directory)


def check_finished(run_directory: Path, manifest: RunManifest, overwrite: bool) -> bool:
    """Return whether a directory holds the requested run, finished, so that nothing has to be computed.

    Args:
        run_directory: The requested run directory, which need not exist.
        manifest: The requested run.
        overwrite: Whether the user allows replacing its content. The result is then False.

    Raises:
        InputError: If the directory holds anything else and `overwrite` is False.
    """
    check_output_directory(run_directory, overwrite)
    if overwrite or not run_directory.exists():
        return False
    if is_run_directory(run_directory):
        _require_same_run(run_directory, "a finished", read_manifest(run_directory), manifest)
        return True
    staging_directory = run_directory / STAGING_DIRECTORY
    has_checkpoints = any(staging_directory.glob("[!.]*.safetensors"))
    if has_checkpoints and is_run_directory(staging_directory):
        _require_same_run(run_directory, "an unfinished", read_manifest(staging_directory), manifest)
    if not holds_run(staging_directory, manifest):
        _require_no_other_files(run_directory)
    return False


def _publish_outputs(staging_directory: Path, run_directory: Path) -> None:
    """Move the staged files into the run directory. run.json, which marks a run as finished, moves last."""
    file_names = [*OUTPUT_FILES, MANIFEST_FILE]
    backups = {}
    if is_run_directory(run_directory):
        backups = {
            name: staging_directory / f".earlier-{name}" for name in file_names if (run_directory / name).exists()
        }
    replaced_names = [MANIFEST_FILE]
    name = MANIFEST_FILE
    try:
        for name, backup_path in backups.items():
            shutil.copy2(run_directory / name, backup_path)
        (run_directory / MANIFEST_FILE).unlink(missing_ok=True)
        for name in file_names:
            if (staging_directory / name).exists():
                (staging_directory / name).replace(run_directory / name)
            elif name in backups:
                (run_directory / name).unlink()
            else:
                continue
            replaced_names.append(name)
    except OSError as error:
        if not is_run_directory(run_directory):
            _restore_backups(run_directory, replaced_names, backups)
        raise InputError(
            f"Cannot replace {run_directory / name}: {error.strerror or error}. If a spreadsheet has it open, close it "
            "and run the same command again. The directory is as it was."
        ) from None


def _restore_backups(run_directory: Path, replaced_names: list[str], backups: dict[str, Path]) -> None:
    for name in reversed(replaced_names):
        if name in backups:
            backups[name].replace(run_directory / name)
        else:
            (run_directory / name).unlink(missing_ok=True)


@contextmanager
def stage_run(run_directory: Path, manifest: RunManifest, overwrite: bool) -> Iterator[Path]:
    """Lock a run directory and stage new outputs, which replace the old ones if the block ends without an error.

    Checkpoints of an interrupted run with the same manifest stay in the staging directory, so that it resumes.

    Args:
        run_directory: The run directory, which is created if it is missing.
        manifest: The run that is being computed.
        overwrite: Whether the user allows replacing other content.

    Yields:
        The staging directory, where the block writes `OUTPUT_FILES` and the final run.json.
    """
    staging_directory = run_directory / STAGING_DIRECTORY
    with lock_directory(run_directory):
        check_finished(run_directory, manifest, overwrite)  # another process may have finished since the first check
        if not holds_run(staging_directory, manifest):
            shutil.rmtree(staging_directory, ignore_errors=True)
            write_manifest(staging_directory, manifest)
        for name in OUTPUT_FILES:
            (staging_directory / name).unlink(missing_ok=True)
        yield staging_directory
        _publish_outputs(staging_directory, run_directory)
        shutil.rmtree(staging_directory, ignore_errors=True)
