"""The 8-bit conversion of run formats 1 to 3. It defines their pixels, and content hashes in every format."""

from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from PIL import Image

from .formats import LARGE_IMAGE_LOCK, UnreadableImageError, limit_pixels, open_image_file, read_header
from .intensity import is_16_bit_gray
from .locations import Location, fetch_item


def _find_max_value(location: Location) -> int:
    with suppress(UnreadableImageError):
        item = fetch_item(location)
        if isinstance(item, Image.Image):
            return int(np.asarray(item).max()) if is_16_bit_gray(item) else 0
        with open_image_file(item) as file:
            image = read_header(file)
            with limit_pixels(image.width * image.height):
                return int(np.asarray(image).max()) if is_16_bit_gray(image) else 0
    return 0


class WhitePoint:
    """The top of the smallest range of 8, 10, 12, 14 or 16 bits that holds every 16-bit gray image of a set.

    Args:
        locations: The images of the set. They are read when the value is first needed.
    """

    def __init__(self, locations: Sequence[Location]):
        self._locations = locations
        self._bit_count = 0

    def get_value(self) -> int:
        """Return the sample value that is shown as white."""
        with LARGE_IMAGE_LOCK:
            if not self._bit_count:
                bit_count = 8
                for location in self._locations:
                    bit_count = max(bit_count, _find_max_value(location).bit_length())
                    if bit_count > 14:
                        break
                self._bit_count = bit_count + bit_count % 2
                self._locations = ()
        return 2**self._bit_count - 1

    def get_hash_suffix(self, file: BinaryIO) -> str:
        """Return what follows the SHA-256 digest in the content hash of a file, such as `-4095`.

        Args:
            file: An image file of the set.
        """
        with suppress(Exception):  # Pillow cannot open every scientific image.
            if is_16_bit_gray(read_header(file)) and self.get_value() < 2**16 - 1:
                return f"-{self.get_value()}"
        return ""

    def quantize(self, image: Image.Image) -> Image.Image:
        """Map an image to 8 bits: 16-bit gray by the white point, and any other by its own maximum.

        Args:
            image: An image in mode `I;16`, `I` or `F`.
        """
        pixels = np.nan_to_num(np.asarray(image).astype(np.float32), copy=False, posinf=0)
        pixels *= 255 / (self.get_value() if is_16_bit_gray(image) else max(pixels.max(), 1))
        return Image.fromarray(pixels.clip(0, 255, out=pixels).round(out=pixels).astype(np.uint8))
