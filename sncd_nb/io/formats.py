"""Identifying image files by their content, and repairing two harmless defects that Pillow refuses."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import SEEK_END, BytesIO
from typing import BinaryIO

from PIL import Image, ImageFile, UnidentifiedImageError

from ..base.errors import InputError, require_extra

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
}
JPEG_SIGNATURE = b"\xff\xd8\xff"
PNG_SIGNATURE = b"\x89PN"
MAX_FILE_BYTES = 2 * 10**9
MAX_PIXELS = 120_000_000  # decoded and processed within 2 GB
MAX_JPEG_PIXELS = 300_000_000  # A JPEG is decoded at a fraction of its size.
LARGE_IMAGE_LOCK = threading.RLock()  # Large images are decoded one at a time, which bounds the memory.

_LARGE_IMAGE_PIXELS = 30_000_000
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM"]
_FORMATS_BY_SIGNATURE = {JPEG_SIGNATURE: ["JPEG"], PNG_SIGNATURE: ["PNG"]}  # These need no other plugin loaded.
_PILLOW_LIMIT_LOCK = threading.Lock()
_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_FILLER = bytes(range(1, 255, 2)) * 2
_JPEG_COMPARISON_SIZE = 1024  # finer than the input of any model, and small in memory


class UnreadableImageError(InputError):
    """One image cannot be used. The message is the reason alone, which is listed beside the image's path."""


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert the many exception types that decoders raise for a damaged file into `UnreadableImageError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image, or damaged") from None
    except Exception as error:
        raise UnreadableImageError(getattr(error, "strerror", None) or str(error) or type(error).__name__) from None


@contextmanager
def open_image_file(source: str | bytes, buffering: int = -1) -> Iterator[BinaryIO]:
    """Open an image file, and translate the decoder errors of the `with` block.

    Args:
        source: The path or the content of the file.
        buffering: As for `open`.
    """
    with (
        translate_decoder_errors(),
        BytesIO(source) if isinstance(source, bytes) else open(source, "rb", buffering) as file,
    ):
        byte_count = file.seek(0, SEEK_END)
        if byte_count == 0:
            raise UnreadableImageError("the file is empty (0 bytes)")
        if byte_count > MAX_FILE_BYTES:
            raise UnreadableImageError(f"over the limit of {MAX_FILE_BYTES // 10**9} GB")
        file.seek(0)
        yield file


@contextmanager
def limit_pixels(pixel_count: int, max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    """Refuse an image that is too large, and hold `LARGE_IMAGE_LOCK` while a large one is decoded.

    Args:
        pixel_count: Width times height, from the header.
        max_pixels: The limit for the format.
    """
    if pixel_count > max_pixels:
        raise UnreadableImageError(f"over the limit of {max_pixels // 10**6} megapixels")
    if pixel_count > _LARGE_IMAGE_PIXELS:
        with LARGE_IMAGE_LOCK:
            yield
    else:
        yield


@cache
def _load_formats() -> list[str]:
    with suppress(ImportError):
        from pillow_heif import register_heif_opener

        register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def read_header(file: BinaryIO) -> ImageFile.ImageFile:
    """Open an image without decoding its pixels. The caller must check its size.

    Args:
        file: The image file, at any position.
    """
    file.seek(0)
    start = file.read(10)
    formats = _FORMATS_BY_SIGNATURE.get(start[:3]) or _load_formats()
    with _PILLOW_LIMIT_LOCK:  # Pillow's limit is a global, and would refuse a 200-megapixel phone photo.
        pillow_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            return Image.open(file, formats=formats)
        except UnidentifiedImageError:
            if start[4:] in (b"ftyphe", b"ftypmi"):
                try:
                    require_extra("pillow_heif", "heif", "Reading HEIC files")
                except InputError as error:
                    raise UnreadableImageError(str(error)) from None
            raise
        finally:
            Image.MAX_IMAGE_PIXELS = pillow_limit


def has_image_signature(file: BinaryIO) -> bool:
    """Return whether a file starts as an image does, even if the rest is damaged.

    Args:
        file: The file, at position 0.
    """
    start = file.read(16)
    if start.isascii() and start[:2].isalnum():  # Text can start with `BM` or `P1` too.
        with suppress(Exception):
            return bool(read_header(file))
        return False
    return any(accept(start) for _, accept in map(Image.OPEN.__getitem__, _load_formats()) if accept)


def _restore_end_marker(jpeg: bytes) -> bytes | None:
    """Append the end marker, if the pixels do not depend on bytes that are missing before it."""

    def decode(ending: bytes) -> bytes:
        image = read_header(BytesIO(jpeg + ending))
        image.draft(None, (_JPEG_COMPARISON_SIZE, _JPEG_COMPARISON_SIZE))
        return image.tobytes()

    with suppress(OSError):
        if decode(_JPEG_END_MARKER) == decode(_JPEG_FILLER + _JPEG_END_MARKER):
            return jpeg + _JPEG_END_MARKER
    return None


def _remove_text_chunks(png: bytes) -> bytes:
    chunks = [png[:8]]
    start = 8
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        if png[start + 4 : start + 8] not in (b"tEXt", b"zTXt", b"iTXt"):
            chunks.append(png[start:end])
        start = end
    return b"".join(chunks)


def repair_file(file: BinaryIO, error: Exception) -> BinaryIO:
    """Repair a JPEG without an end marker, or a PNG with more text than Pillow accepts.

    Args:
        file: The image file.
        error: What Pillow raised for it. It is raised again if there is no repair that keeps every pixel.

    Returns:
        A repaired copy in memory.
    """
    file.seek(0)
    start = file.read(3)
    content = None
    if start == PNG_SIGNATURE and "MAX_TEXT" in str(error):
        content = _remove_text_chunks(start + file.read())
    elif start == JPEG_SIGNATURE and "truncated" in str(error):
        content = _restore_end_marker(start + file.read())
    if content is None:
        raise error
    return BytesIO(content)
