"""The `revision` cell of exported tables, which makes each row a record of what was written into it."""

import re
import zlib
from dataclasses import dataclass

REVISION_COLUMN = "revision"
_STAMP_PATTERN = re.compile(r"(r\d+-[0-9a-f]{6})-([0-9a-f]{6})(?:-([0-9a-f]{6})([0-9a-f]{6}))?")


def compute_checksum(text: str) -> str:
    """Return a checksum of six hexadecimal digits.

    Args:
        text: A cell's content.
    """
    return f"{zlib.crc32(text.encode(errors='backslashreplace')) & 0xFFFFFF:06x}"


def format_stamp(revision: str, images_tag: str) -> str:
    """Return the stamp of a whole table.

    Args:
        revision: `AnnotationLog.revision`.
        images_tag: `ImageIndex.tag`.
    """
    return f"{revision}-{images_tag}"


def format_row_stamp(table_stamp: str, subject: str, name: str) -> str:
    """Return the stamp of a row whose name a person may edit.

    Args:
        table_stamp: The result of `format_stamp`.
        subject: What the row describes: an image's path, or the joined paths of a cluster.
        name: The name that is written into the row.
    """
    return f"{table_stamp}-{compute_checksum(subject)}{compute_checksum(name)}"


@dataclass(frozen=True)
class Stamp:
    """A parsed `revision` cell. The parts that the cell lacks are "".

    Attributes:
        revision: The revision of the annotation log that the row was exported at.
        images_tag: The run's images at that time.
        subject_checksum: Checksum of the row's subject.
        name_checksum: Checksum of the name that was written into the row.
    """

    revision: str = ""
    images_tag: str = ""
    subject_checksum: str = ""
    name_checksum: str = ""


def parse_stamp(cell: str) -> Stamp:
    """Parse a `revision` cell. Any other text gives an empty stamp.

    Args:
        cell: The cell's text.
    """
    match = _STAMP_PATTERN.fullmatch(cell.strip())
    return Stamp(*match.groups("")) if match else Stamp()
