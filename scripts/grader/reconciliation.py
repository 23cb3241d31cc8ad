"""Decides which entry of the gradebook each submitted file is, and what became of the files that are gone.

A file is recognized by its content, and a new version by its assignment and student: never by its name alone.
"""

from grader.gradebook import Entry, EntryStatus, Gradebook
from grader.submissions import Submission, is_earlier_upload, parse_canvas_name


def _match_by_content(gradebook: Gradebook, submissions: list[Submission]) -> dict[str, Entry]:
    """Return the entry of each unchanged file, by its path. Among identical files, an unchanged name has priority."""
    unmatched_entries: dict[str, list[Entry]] = {}
    for entry in sorted(gradebook.entries, key=lambda entry: not entry.has_row):
        unmatched_entries.setdefault(entry.content_hash, []).append(entry)
    entry_by_file: dict[str, Entry] = {}
    for requires_same_name in (True, False):
        for submission in submissions:
            candidates = unmatched_entries.get(submission.content_hash, [])
            for entry in candidates:
                if submission.file not in entry_by_file and (entry.file == submission.file or not requires_same_name):
                    entry_by_file[submission.file] = entry
            candidates[:] = [entry for entry in candidates if entry is not entry_by_file.get(submission.file)]
    return entry_by_file


def _is_new_version(submission: Submission, directory: str, entry: Entry) -> bool:
    """Return whether a file replaces an entry whose own file is gone."""
    if entry.assignment != submission.assignment or entry.status is EntryStatus.REPLACED:
        return False
    if submission.student and submission.student.casefold() == entry.student_id.casefold():
        return True
    has_same_path = entry.file == submission.file and entry.directory in (directory, "")
    return has_same_path and (entry.student == submission.student or not entry.student_id)


def _list_earlier_uploads(gradebook: Gradebook, submission: Submission) -> list[Entry]:
    """Return the uploads by the same Canvas user that give the same id, the latest first."""
    uploads = [
        entry
        for entry in gradebook.entries
        if is_earlier_upload(entry.file, submission.file)
        and submission.student.casefold() in (entry.student.casefold(), entry.student_id.casefold())
    ]
    return sorted(uploads, key=lambda entry: _get_upload_id(entry.file), reverse=True)


def _get_upload_id(file: str) -> int:
    upload = parse_canvas_name(file)
    return upload.upload_id if upload else 0


def _add_entry(gradebook: Gradebook, submission: Submission, replaced: Entry | None, messages: list[str]) -> Entry:
    """Add a new file's entry, with the id and custom columns that the teacher gave an earlier version."""
    earlier_versions = [replaced] if replaced else _list_earlier_uploads(gradebook, submission)
    entry = gradebook.add_entry(submission.file, submission.assignment, submission.student)
    entry.content_hash = submission.content_hash
    for earlier in earlier_versions:
        if earlier.teacher_input.file_under and not earlier.is_excluded and earlier.student == entry.student:
            entry.teacher_input.file_under = earlier.teacher_input.file_under
            messages.append(f"{entry.file}: Filed under {entry.student_id}, as you filed {earlier.file} before.")
            break
    for earlier in earlier_versions:
        if earlier.assignment == entry.assignment:
            entry.predecessor_id = earlier.row_id
            entry.teacher_input.custom_columns = dict(earlier.teacher_input.custom_columns)
            break
    return entry


def _update_missing_entry(entry: Entry, occupant: Entry | None, is_deleted: bool, messages: list[str]) -> None:
    """Set the status of an entry whose file is gone. `occupant` is the entry of the file that now has its path."""
    has_same_assignment = occupant is not None and occupant.assignment == entry.assignment
    if not entry.assignment or (occupant and has_same_assignment and occupant.student == entry.student):
        entry.status = EntryStatus.REPLACED
    elif entry.status is EntryStatus.PRESENT and is_deleted and occupant is None:
        entry.status = EntryStatus.WITHDRAWN
        messages.append(
            f"{entry.file}: The file is gone: its row ({entry.assignment}, {entry.student_id or 'no id'}) is dropped. "
            "Put the file back to restore the row and your marks."
        )
    elif entry.status is EntryStatus.PRESENT:
        entry.status = EntryStatus.ARCHIVED


def reconcile_entries(
    gradebook: Gradebook, submissions: list[Submission], directory: str
) -> tuple[dict[str, Entry], list[str]]:
    """Bring a gradebook's entries up to date with a directory. Nothing is executed.

    A missing file is withdrawn only if another submission of its assignment is still in the same directory, unchanged.
    Otherwise the directory has been cleared or is another one, and the row is kept.

    Args:
        gradebook: Modified in place.
        submissions: Every notebook in the directory.
        directory: Its absolute path.

    Returns:
        The entry of each submission by its `file`, and messages for the teacher.
    """
    messages: list[str] = []
    entry_by_file = _match_by_content(gradebook, submissions)
    remaining_assignments = {
        entry.assignment for entry in entry_by_file.values() if entry.status is EntryStatus.PRESENT
    }
    matched_ids = {entry.row_id for entry in entry_by_file.values()}
    missing_entries = [entry for entry in gradebook.entries if entry.row_id not in matched_ids]
    for submission in sorted(submissions, key=lambda submission: _get_upload_id(submission.file)):
        if submission.file not in entry_by_file:
            candidates = [entry for entry in missing_entries if _is_new_version(submission, directory, entry)]
            replaced = max(reversed(candidates), key=lambda entry: entry.file == submission.file, default=None)
            entry_by_file[submission.file] = _add_entry(gradebook, submission, replaced, messages)
            if replaced:
                replaced.status = EntryStatus.REPLACED
                if replaced.file != submission.file:
                    messages.append(f"{submission.file}: It replaces {replaced.file}, which has the same id.")
        entry = entry_by_file[submission.file]
        entry.file = submission.file
        entry.directory = directory
        entry.status = EntryStatus.PRESENT
    for entry in missing_entries:
        if entry.has_row:
            is_same_directory = entry.directory in (directory, "")
            occupant = entry_by_file.get(entry.file) if is_same_directory else None
            is_deleted = is_same_directory and entry.assignment in remaining_assignments
            _update_missing_entry(entry, occupant, is_deleted, messages)
    return entry_by_file, messages
