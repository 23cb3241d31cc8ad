"""Decides which entries are imported, and what is left for the teacher to do."""

from collections import Counter
from dataclasses import dataclass, field

from grader.gradebook import Entry, EntryStatus, Gradebook
from grader.submissions import is_earlier_upload, parse_canvas_name


@dataclass
class Row:
    """An entry as the gradebook shows it.

    Attributes:
        entry: The entry.
        is_imported: Whether its mark is in the file for the learning management system.
        notes: Sentences for the `notes` column.
        to_do: Sentences for the `to_do` column.
    """

    entry: Entry
    is_imported: bool = False
    notes: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)


def _list_reminders(entry: Entry, predecessor: Entry | None) -> list[str]:
    """Name the teacher's marks on an earlier version that were not carried over."""
    reminders = []
    if predecessor:
        override = predecessor.teacher_input.override
        written_mark = predecessor.teacher_input.written_mark
        if override is not None and entry.teacher_input.override is None:
            reminders.append(f"Your override of {override:g} was for an earlier version. Type one for this version.")
        if written_mark is not None and entry.teacher_input.written_mark is None:
            reminders.append(f"Mark the new written answer: the earlier one had {written_mark:g}.")
    if (
        entry.status is EntryStatus.ARCHIVED
        and entry.grading_key
        and entry.variant_id != (entry.student or entry.student_id)
    ):
        reminders.append("Its mark is for another id's variant. Put the file back, and grade again.")
    return reminders


def _create_row(entry: Entry, peers: list[Entry], predecessor: Entry | None) -> Row:
    """Create the row of an entry, given all the entries of its assignment."""
    row = Row(entry, notes=[entry.marks.notes] if entry.marks.notes else [])
    upload = parse_canvas_name(entry.file)
    if upload and upload.is_late:
        row.notes.append("Canvas marks it as late.")
    if entry.status is EntryStatus.ARCHIVED:
        row.notes.append("The file is no longer in the graded directory.")
    if entry.is_excluded:
        return row
    later_uploads = [peer for peer in peers if not peer.is_excluded and is_earlier_upload(entry.file, peer.file)]
    for later in reversed(later_uploads):
        if later.key == entry.key and entry.student_id:
            row.notes.append(f"A later upload counts: {later.file}.")
            return row
    if not entry.assignment:
        row.to_do.append(f"Not imported. {entry.marks.notes}")
    elif not entry.student_id:
        row.to_do.append("Not imported. Type its id into file_under.")
    else:
        row.is_imported = True
    successors = [peer for peer in peers if peer.file == entry.file and peer.directory == entry.directory]
    if entry.status is EntryStatus.ARCHIVED:
        later_uploads += [peer for peer in successors if peer.status is EntryStatus.PRESENT]
    if later_uploads and entry.assignment:
        row.to_do.append(
            f"{later_uploads[-1].file} may be a later version with another id. If so, type nobody into file_under."
        )
    row.to_do += _list_reminders(entry, predecessor)
    return row


def create_rows(gradebook: Gradebook) -> list[Row]:
    """Return the gradebook's rows, ordered by assignment and file.

    Args:
        gradebook: The entries.
    """
    entries_by_assignment: dict[str, list[Entry]] = {}
    for entry in sorted(gradebook.entries, key=lambda entry: (entry.assignment, entry.file)):
        if entry.has_row:
            entries_by_assignment.setdefault(entry.assignment, []).append(entry)
    rows = [
        _create_row(entry, peers, gradebook.get_entry(entry.predecessor_id))
        for peers in entries_by_assignment.values()
        for entry in peers
    ]
    key_counts = Counter(row.entry.key for row in rows if row.is_imported)
    for row in rows:
        if row.is_imported and key_counts[row.entry.key] > 1:
            row.is_imported = False
            row.notes.append("Another notebook has the same id.")
            row.to_do.append("Not imported: another notebook has its id. Correct one in file_under, or type nobody.")
    return rows
