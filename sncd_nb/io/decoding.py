"""From a file, a PIL image, an array or a tensor to the RGB image that a viewer would show."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..base.errors import InputError
from .formats import MAX_JPEG_PIXELS, MAX_PIXELS, limit_pixels, read_header, repair_file
from .formats import UnreadableImageError as UnreadableImageError

MAX_ASPECT_RATIO = 3.5

_MAX_OPAQUE_FRACTION = 0.95  # An image with fewer opaque pixels is a shape on a transparent background.
_PALE_LUMINANCE = 230

Quantizer = Callable[[Image.Image], Image.Image]  # maps an image in mode I or F to mode L


@lru_cache(maxsize=32)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion from an embedded color profile. Viewers ignore a damaged or mismatched profile."""
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        if not ImageCms.getProfileDescription(source).startswith("sRGB IEC"):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None


def _composite_on_background(image: Image.Image) -> Image.Image:
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    histogram = layer.convert("L").histogram(mask=layer.getchannel("A"))
    is_shape = sum(histogram) < _MAX_OPAQUE_FRACTION * image.width * image.height
    is_pale = 2 * sum(histogram[_PALE_LUMINANCE:]) > sum(histogram)
    background = Image.new("RGB", image.size, "dimgray" if is_shape and is_pale else "white")
    background.paste(layer, mask=layer)
    return background


def render_image(image: Image.Image, quantize: Quantizer, min_size: int | None = None) -> Image.Image:
    """Convert an image to upright, opaque, 8-bit sRGB.

    Args:
        image: The image, which may be modified.
        quantize: Applied if the image has more than 8 bits per sample.
        min_size: If given, the image is reduced by an integer factor, to no less than twice this size on either side.
    """
    factor = min(image.size) // (2 * min_size) if min_size else 1
    image.load()
    with suppress(Exception):  # Viewers show an image whose EXIF block is damaged.
        ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = quantize(image)
    if image.has_transparency_data:
        image = _composite_on_background(image)
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if factor > 1:
        image = image.reduce(factor)
    transform = _build_srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def decode_image(file: BinaryIO, quantize: Quantizer, min_size: int) -> Image.Image:
    """Decode and render an image file with Pillow, at a reduced size if it is large.

    Args:
        file: The open file.
        quantize: As for `render_image`.
        min_size: Neither side is reduced below this many pixels.
    """

    def decode(stream: BinaryIO) -> Image.Image:
        image = read_header(stream)
        max_pixels = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
        with limit_pixels(image.width * image.height, max_pixels):
            image.draft(None, (min_size, min_size))
            return render_image(image, quantize, min_size)

    try:
        return decode(file)
    except (OSError, ValueError) as error:
        return decode(repair_file(file, error))


def resize_to_square(image: Image.Image, size: int, lanczos: bool = False) -> np.ndarray:
    """Resize a whole image to a square. Beyond `MAX_ASPECT_RATIO`, its central square is used.

    Args:
        image: An RGB image.
        size: Side of the result, in pixels.
        lanczos: Whether to use the Lanczos kernel instead of the bicubic one.

    Returns:
        (size, size, 3) uint8 pixels.
    """
    short_side = min(image.size)
    if max(image.size) > MAX_ASPECT_RATIO * short_side:
        left = (image.width - short_side) // 2
        top = (image.height - short_side) // 2
        image = image.crop((left, top, left + short_side, top + short_side))
    kernel = Image.Resampling.LANCZOS if lanczos else Image.Resampling.BICUBIC
    return np.array(image.resize((size, size), kernel, reducing_gap=3))


def convert_array(array: Any) -> Image.Image:
    """Convert an array or a tensor to an image.

    Args:
        array: Shape HW, HWC or CHW with 1, 3 or 4 channels; uint8, or floats from 0 to 1.
    """
    if hasattr(array, "detach"):
        array = (array.detach().float() if array.is_floating_point() else array).cpu()
    pixels = np.asarray(array)
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4) and pixels.shape[0] in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if not pixels.size or not (pixels.ndim == 2 or pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4)):
        raise InputError(
            f"An item of type {type(array).__name__} and shape {pixels.shape} is not an image. "
            "Give PIL images, or arrays of shape HW, HWC or CHW with 1, 3 or 4 channels."
        )
    if pixels.dtype.kind == "f":
        if not -0.01 <= pixels.min() <= pixels.max() <= 1.01:
            raise InputError(
                f"An image has values from {pixels.min():.3g} to {pixels.max():.3g}. "
                "Give uint8 or floats from 0 to 1, without a Normalize transform."
            )
        pixels = (pixels.clip(0, 1) * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise InputError(f"An image has values of type {pixels.dtype}. Give uint8 or floats from 0 to 1.")
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
