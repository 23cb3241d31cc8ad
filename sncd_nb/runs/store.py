"""Reads and writes what a person's answers change in a run directory. No model loads, and torch is not imported."""

import hashlib
import json
import shutil
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_bytes, read_json, write_atomically, write_text
from ..io.images import ImageSet
from ..io.tables import write_table
from .annotations.context import AnnotationContext
from .annotations.image_index import ImageIndex
from .annotations.imports import import_answers, read_answer_table
from .annotations.log import AnnotationEvent, AnnotationLog, EventKind
from .annotations.table_import import ImportSource
from .directory import (
    EDITED_DIRECTORY,
    ISSUES_FILE,
    LOG_FILE,
    MANIFEST_FILE,
    RESULT_FILE,
    is_run_directory,
    read_manifest,
)
from .migrations.annotations import (
    is_legacy_log,
    migrate_corrections,
    migrate_log,
    migrate_result,
    read_legacy_table_digests,
)
from .record import RunRecord
from .tables import TABLE_FILES, TableRows


def _get_file_signature(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _compute_file_digest(path: Path) -> str | None:
    return hashlib.sha256(read_bytes(path, max_megabytes=1000)).hexdigest() if path.exists() else None


class RunStore:
    """The log, result.json and the tables of one run directory. A file is parsed again only after it has changed.

    Hold `lock_directory` from reading until writing.

    Args:
        directory: The run directory.
    """

    def __init__(self, directory: Path):
        self.directory = directory
        self._parsed_files: dict[str, tuple[Any, Any]] = {}  # file name -> (signature, content)
        self._imported_digests: dict[str, str | None] = {}

    def get_signature(self) -> list[Any]:
        """Return a value that changes whenever a file that may hold answers changes."""
        file_names = [MANIFEST_FILE, LOG_FILE, RESULT_FILE, *TABLE_FILES]
        return [_get_file_signature(self.directory / name) for name in file_names]

    def _read_cached(self, file_name: str, parse: Any) -> Any:
        path = self.directory / file_name
        signature = _get_file_signature(path)
        if file_name not in self._parsed_files or self._parsed_files[file_name][0] != signature:
            stored = read_json(path)
            try:
                self._parsed_files[file_name] = (signature, parse(stored))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise InputError(f"{path} is damaged ({error!r}). Copy it again.") from None
        return self._parsed_files[file_name][1]

    def _parse_record(self, stored: Mapping[str, Any]) -> RunRecord:
        return RunRecord.from_dict(migrate_result(stored, self.directory, self.directory / LOG_FILE), self.directory)

    def read_record(self) -> RunRecord:
        """Read result.json, of any format."""
        return self._read_cached(RESULT_FILE, self._parse_record)

    def read_log(self) -> AnnotationLog:
        """Read the stored annotations, of any format, without the edits that are only typed into the tables."""
        if (self.directory / LOG_FILE).exists():
            return self._read_cached(
                LOG_FILE,
                lambda stored: migrate_log(stored) if is_legacy_log(stored) else AnnotationLog.from_list(stored),
            )
        try:
            has_corrections = b'"corrections":' in read_bytes(self.directory / RESULT_FILE, max_megabytes=1000)
        except InputError:
            has_corrections = False
        return migrate_corrections(read_json(self.directory / RESULT_FILE)) if has_corrections else AnnotationLog()

    def write_log(self, log: AnnotationLog) -> None:
        """Replace answers.json atomically. This is the moment at which a transaction is committed.

        Args:
            log: A continuation of the stored log.
        """
        path = self.directory / LOG_FILE
        if log.transactions:
            write_text(path, log.to_json())
            self._parsed_files[LOG_FILE] = (_get_file_signature(path), log)

    def write_record(self, record: RunRecord, output_directory: Path) -> None:
        """Write result.json atomically.

        Args:
            record: Its content.
            output_directory: The run directory or its staging directory.
        """
        path = output_directory / RESULT_FILE
        write_text(path, json.dumps(record.to_dict(self.directory), ensure_ascii=False, check_circular=False))
        self._parsed_files[RESULT_FILE] = (_get_file_signature(path), record)

    def create_context(self, record: RunRecord, log: AnnotationLog) -> AnnotationContext:
        """Return a context with the class names of the stored run.

        Args:
            record: The stored record.
            log: The annotations.
        """
        if not is_run_directory(self.directory):  # a kill while a new run was replacing it
            return AnnotationContext(record, log, sorted({row.name for row in record.rows} - {""}))
        manifest = read_manifest(self.directory)
        return AnnotationContext(record, log, manifest.class_names, manifest.known_names)

    def import_edited_tables(self, context: AnnotationContext, is_strict: bool) -> list[AnnotationEvent]:
        """Return the events for the edits that a person has saved into the run's tables.

        Args:
            context: The stored record, and the annotations so far.
            is_strict: Whether a table that cannot be imported is an error, as before overwriting it, or a warning.
        """
        events: list[AnnotationEvent] = []
        for name in TABLE_FILES:
            path = self.directory / name
            digest = _compute_file_digest(path)
            self._imported_digests[name] = digest
            is_foreign = name == ISSUES_FILE and context.record.issues is None
            if is_foreign or digest in (None, context.record.table_digests.get(name)):
                continue
            try:
                events += import_answers(context.append(events), path, ImportSource(name, is_automatic=True))
            except InputError as error:
                message = f"{path} may hold your edits, but: {error} To go on without them, move the file away."
                if is_strict:
                    raise InputError(message) from None
                warnings.warn(message, stacklevel=1)
        return events

    def _include_table_edits(self, record: RunRecord, is_strict: bool) -> AnnotationContext:
        context = self.create_context(record, self.read_log())
        events = self.import_edited_tables(context, is_strict)
        return replace(context, log=context.log.append(events, is_automatic=True))

    def read_context(self, is_strict: bool) -> AnnotationContext:
        """Read the record and every annotation, including the edits that are only typed into the tables.

        Args:
            is_strict: See `import_edited_tables`.
        """
        return self._include_table_edits(self.read_record(), is_strict)

    def read_replaced_context(self, new_images: ImageIndex) -> AnnotationContext:
        """Like `read_context`, for a directory that a new run is about to replace. It may be empty or damaged.

        Args:
            new_images: The new run's images, which stand in for those of an unreadable result.json.
        """
        try:
            record = self.read_record()
        except InputError:
            record = RunRecord(new_images, table_digests=read_legacy_table_digests(self.directory))
            if not is_run_directory(self.directory):  # any tables here are another program's
                return AnnotationContext(record, self.read_log(), [])
        return self._include_table_edits(record, is_strict=True)

    def _back_up_table(self, name: str, digest: str, column_count: int) -> None:
        """Only names are imported from a table, so a copy preserves whatever else a person has typed into it."""
        backup_path = self.directory / EDITED_DIRECTORY / f"{digest[:8]}-{name}"
        if backup_path.exists():
            return
        with write_atomically(backup_path) as temporary_path:
            shutil.copyfile(self.directory / name, temporary_path)
        try:
            titles = set(read_answer_table(backup_path).titles) - {"", "revision"}
        except InputError:
            return
        if len(titles) > column_count:
            warnings.warn(
                f"{name} is written anew, without your other columns. They are in {backup_path}.", stacklevel=1
            )

    def write_tables(
        self, tables: Mapping[str, TableRows], stored_digests: Mapping[str, str], output_directory: Path
    ) -> dict[str, str]:
        """Write the tables, after `import_edited_tables` has read them and the log has stored their edits.

        Args:
            tables: File name -> rows, for the tables that the run has now.
            stored_digests: `RunRecord.table_digests` of the stored record.
            output_directory: The run directory or its staging directory.

        Returns:
            The new `RunRecord.table_digests`.
        """
        is_in_place = output_directory == self.directory
        digests = dict(stored_digests) if is_in_place else {}
        for name, columns in TABLE_FILES.items():
            digest = _compute_file_digest(self.directory / name)
            if is_in_place and digest != self._imported_digests.get(name, digest):
                continue  # saved by a spreadsheet in the meantime: the next transaction imports it
            try:
                if digest and digest != stored_digests.get(name):
                    self._back_up_table(name, digest, len(columns))
                if name in tables:
                    digests[name] = hashlib.sha256(write_table(output_directory / name, tables[name])).hexdigest()
            except InputError as error:  # for example, a spreadsheet on Windows has the file open
                if not is_in_place:
                    raise
                warnings.warn(f"Your answers are saved, but a table is out of date. {error}", stacklevel=1)
        return digests


def _count_evidence(context: AnnotationContext, sample_indices: set[int]) -> Counter[str]:
    answers = context.annotations.answers
    return Counter(
        context.annotations.classes.get_name(answers[index].class_key)
        for index in sample_indices
        if answers[index].event.kind != EventKind.CLASS_ANSWER or answers[index].is_evidence
    )


def check_overwrite(run_directory: Path | None, images: ImageSet, allow_absent_answers: bool) -> None:
    """Check that replacing a run loses neither edits to its tables nor what its answers have taught the model.

    An answer teaches through its image's features, which a run on other images does not have.

    Args:
        run_directory: The directory that `--overwrite` replaces.
        images: The new run's unlabeled images, with their hashes.
        allow_absent_answers: Whether the user accepts that answered images are absent.

    Raises:
        InputError: If an edited table cannot be imported, or if several answered images are absent and they are most
            of the answers for some name.
    """
    if run_directory is None:
        return
    new_images = ImageIndex(images.ids, images.hashes or [])
    context = RunStore(run_directory).read_replaced_context(new_images)
    answered_indices = set(context.annotations.answers)
    stored_images = context.record.images
    absent_indices = {i for i in answered_indices if new_images.find_image(stored_images.annotate(i)) is None}
    answer_counts = _count_evidence(context, answered_indices)
    absent_counts = _count_evidence(context, absent_indices)
    lost_names = sorted(
        name or "none of these" for name, count in absent_counts.items() if 2 * count > answer_counts[name]
    )
    if lost_names and absent_counts.total() > 1 and not allow_absent_answers:
        raise InputError(
            f"{len(absent_indices):,} of the {len(answered_indices):,} answered images of {run_directory} are not "
            f"among the new images, so the new run would lose what they taught about {', '.join(lost_names):.200}. "
            f"To name new images with those answers, run `sncd add {run_directory} NEW_IMAGES`. To replace the run "
            "anyway, give --allow-absent-answers (allow_absent_answers=True): the answers stay in the log."
        )
