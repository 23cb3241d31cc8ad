"""Encodes the images that the page displays."""

import base64
import io

from ..io.decoding import UnreadableImageError
from .snapshot import ImageLoader

_MAX_ASPECT_RATIO = 4
_SMALL_IMAGE_SIZE = 100  # Artifacts show when so small an image is enlarged, so it gets a higher quality.


def encode_thumbnail(load_image: ImageLoader, sample_index: int, size: int) -> bytes:
    """Encode an image as a JPEG without metadata.

    Args:
        load_image: Source of the image.
        sample_index: The image to encode.
        size: The thumbnail has at most as many pixels as a square with this side.

    Returns:
        The file's content, or no bytes if the image is unreadable.
    """
    try:
        image = load_image(sample_index, size).convert("RGB")
    except UnreadableImageError:
        return b""
    aspect_ratio = min(max(image.size) / min(image.size), _MAX_ASPECT_RATIO)
    long_side = round(size * aspect_ratio**0.5)
    image.thumbnail((long_side, long_side))
    image.info.clear()  # Pillow would copy a JPEG comment into a report that may be shared.
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=78 if max(image.size) > _SMALL_IMAGE_SIZE else 90, optimize=True)
    return buffer.getvalue()


def to_data_url(jpeg: bytes) -> str:
    """Convert a JPEG to the source of an `<img>`.

    Args:
        jpeg: The file's content. No bytes give an empty string.
    """
    if not jpeg:
        return ""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
