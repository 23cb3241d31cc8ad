"""Where an image is stored: in a file, or at an index of a collection."""

import threading
from typing import Any

from PIL import Image

from .decoding import convert_array
from .formats import UnreadableImageError, translate_decoder_errors

Location = str | tuple[Any, int]

# Neither a user's dataset nor a lazily loaded PIL image is thread-safe.
_FETCH_LOCK = threading.Lock()


class NoPixels:
    """The collection of the images that are known only by their embeddings."""

    def __getitem__(self, index: int) -> None:
        raise UnreadableImageError("it is an embedding, with no pixels")


def fetch_item(location: Location) -> str | bytes | Image.Image:
    """Return the path of a file, the content of a file, or an image that the caller may modify.

    Args:
        location: Where the image is stored.
    """
    if isinstance(location, str):
        return location
    collection, index = location
    with translate_decoder_errors(), _FETCH_LOCK:
        item = collection[index]
        if isinstance(item, tuple | list):  # a dataset's (image, label)
            item = item[0]
        if isinstance(item, bytes):
            return item
        return item.copy() if isinstance(item, Image.Image) else convert_array(item)
