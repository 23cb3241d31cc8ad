"""Listing the images in a directory or a zip file."""

import json
import os
import re
import zipfile
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_text
from .formats import IMAGE_SUFFIXES, UnreadableImageError, has_image_signature, translate_decoder_errors
from .locations import Location

EXPORT_MARKER = ".sncd-export"
MAX_MEMBER_BYTES = 250 * 10**6

_IGNORED_PATTERN = re.compile(
    r"\..*|__MACOSX|__pycache__|@eaDir|[#@$](recycle|recycler|recycle\.bin|snapshot|recently-snapshot)|~snapshot"
    r"|System Volume Information|lost\+found|Network Trash Folder|Thumbs\.db|README(\.md|\.txt)?",
    re.IGNORECASE | re.DOTALL,
)
_UNSUPPORTED_SUFFIX_PATTERN = re.compile(
    r"\.(raw|dng|cr[23w]|nef|nrw|arw|orf|raf|rw2|pef|srw|3fr|iiq|x3f|jxl|jxr|svgz?|eps|ps[bd]|xcf|exr|hdr|dcm|dicom"
    r"|ico|icns|tga|pcx|dds|qoi|sgi|xbm|xpm|[ew]mf|fits?|czi|nd2|lif|svs|ndpi|pdf|ai)"
)
_DOCUMENT_SUFFIXES = {".txt", ".csv", ".tsv", ".json", ".xml", ".ini", ".xlsx", ".xls", ".docx", ".npy", ".npz"}
_ZIP_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_UTF8_FLAG = 0x800


@dataclass
class Listing:
    """The content of a directory or a zip file, by relative path.

    Attributes:
        locations: The images.
        skipped: The reason for each file that may be an image and cannot be read.
        directories: The subdirectories at any depth, except those that hold this package's output.
    """

    locations: dict[str, Location] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    directories: set[str] = field(default_factory=set)

    def add_file(self, name: str, location: Location, open_file: Callable[[], Any]) -> None:
        """Record a file as an image or as skipped, or ignore it if it is a document.

        Args:
            name: Its relative path.
            location: Where it is stored.
            open_file: Opens it in binary mode. It is called only if the suffix does not decide.
        """
        suffix = os.path.splitext(name)[1].lower()
        if suffix in IMAGE_SUFFIXES:
            self.locations[name] = location
            return
        if _UNSUPPORTED_SUFFIX_PATTERN.fullmatch(suffix):
            self.skipped[name] = f"{suffix} files are not read; convert it to JPEG or PNG"
            return
        try:
            with translate_decoder_errors(), open_file() as file:
                is_binary = b"\0" in file.read(512)
                file.seek(0)
                if has_image_signature(file):
                    self.locations[name] = location
                elif is_binary and suffix not in _DOCUMENT_SUFFIXES:
                    self.skipped[name] = "not an image format that is read; unpack it, or convert it to PNG"
        except UnreadableImageError as error:
            self.skipped[name] = str(error)


def _is_output_directory(directory: Path) -> bool:
    if os.path.exists(directory / EXPORT_MARKER):
        return True
    try:
        return "sncd_format" in json.loads(read_text(directory / "run.json", max_megabytes=20))
    except (ValueError, TypeError, RecursionError):  # The file is absent, or belongs to another program.
        return False


def list_directory(root: Path, exclude: Sequence[Path]) -> Listing:
    """List the images at any depth. Links are followed, and each directory is read once.

    Args:
        root: The directory.
        exclude: Subdirectories to leave out, in addition to run and export directories.
    """
    excluded = {Path(directory).expanduser().resolve() for directory in exclude}
    visited = set(root.resolve().parents)
    queue = deque([(root, "")])
    listing = Listing()
    while queue:
        directory, prefix = queue.popleft()
        resolved = directory.resolve()
        if resolved in visited:
            continue
        visited.add(resolved)
        if prefix and (resolved in excluded or _is_output_directory(directory)):
            listing.directories -= {parent.as_posix() for parent in Path(prefix, "file").parents}
            continue
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            listing.skipped[prefix or "./"] = f"cannot list the directory: {error.strerror}"
            continue
        for entry in entries:
            if _IGNORED_PATTERN.fullmatch(entry.name):
                continue
            name = prefix + entry.name
            printable_name = name.encode(errors="backslashreplace").decode()
            if printable_name != name:
                listing.skipped[printable_name] = "its name is not valid UTF-8; rename it"
            elif entry.is_symlink() and not os.path.exists(entry):
                listing.skipped[name] = "a broken link"
            elif entry.is_dir():
                listing.directories.add(name)
                if entry.is_symlink():  # Links come last, so that a directory is listed under its own name.
                    queue.append((Path(entry), name + "/"))
                else:
                    queue.appendleft((Path(entry), name + "/"))
            elif entry.is_file():
                listing.add_file(name, entry.path, partial(open, entry.path, "rb"))
    return listing


@lru_cache(maxsize=4)
def _open_archive(path: Path, modified_ns: int, process_id: int) -> zipfile.ZipFile:
    """Open a zip file once per version and process: a forked process must not share the file position."""
    return zipfile.ZipFile(path)


@dataclass(frozen=True)
class ZipMembers:
    """The content of each member of a zip file, by index. It can be pickled.

    Attributes:
        path: The zip file.
        modified_ns: Its modification time when it was listed.
    """

    path: Path
    modified_ns: int

    def get_archive(self) -> zipfile.ZipFile:
        """Return the open archive."""
        return _open_archive(self.path, self.modified_ns, os.getpid())

    def __getitem__(self, index: int) -> bytes:
        member = self.get_archive().infolist()[index]
        if member.file_size > MAX_MEMBER_BYTES:
            raise UnreadableImageError(f"over the limit of {MAX_MEMBER_BYTES // 10**6} MB in a zip file; unpack it")
        if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise UnreadableImageError("it has a password; unpack the zip file")
        with self.get_archive().open(member) as file:
            return file.read(member.file_size)


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the path of a member, with lone surrogates for bytes that are not UTF-8."""
    name = member.orig_filename
    if not member.flag_bits & _ZIP_UTF8_FLAG:  # macOS writes UTF-8 without setting the flag.
        name = name.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def list_zip(path: Path) -> Listing:
    """List the images in a zip file.

    Args:
        path: The zip file.
    """
    members = ZipMembers(path, path.stat().st_mtime_ns)
    try:
        with translate_decoder_errors():
            archive = members.get_archive()
    except UnreadableImageError as error:
        raise InputError(f"Cannot read the zip file {path}: {error}. If it is truncated, copy it again.") from None
    listing = Listing()
    for index, member in enumerate(archive.infolist()):
        name = _decode_member_name(member)
        parts = name.split("/")
        if any(map(_IGNORED_PATTERN.fullmatch, parts)):
            continue
        listing.directories.update("/".join(parts[:depth]) for depth in range(1, len(parts)))
        if name in listing.locations:
            listing.skipped[f"{name} (member {index + 1})"] = "an earlier member has the same path"
        elif parts[-1]:
            listing.add_file(name, (members, index), partial(archive.open, member))
        is_listed = name in listing.locations or name in listing.skipped
        if is_listed and re.search("[\udc80-\udcff]", name):
            raise InputError(
                f"The file names in {path} are in a code page that the zip file does not specify. "
                "Unpack it on the system that created it, and give the directory."
            )
        if name in listing.locations and member.compress_type not in _ZIP_METHODS:
            raise InputError(
                f"{path} uses compression method {member.compress_type} (9 is Deflate64), which cannot be read in "
                "place. Unpack it, and give the directory."
            )
    return listing
