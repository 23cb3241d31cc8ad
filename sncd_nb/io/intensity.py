"""Scientific images: decoding samples of any type, and mapping them to 8 bits through an intensity window."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from .formats import JPEG_SIGNATURE, PNG_SIGNATURE, UnreadableImageError, limit_pixels, read_header
from .rows import report

# The values that are shown as black and as white, by sample type. It is stored in run.json as it is.
IntensityWindow = dict[str, list[float]]

MAX_SAMPLE_BYTES = 10**9
CLIPPED_PERCENT = 0.2  # of the values at each end of a window

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO = 0
_RGB = 2
_ALPHA_KINDS = (1, 2)  # ExtraSamples: associated and unassociated alpha
_GDAL_NODATA_TAG = 42113
_SAMPLE_GRID_SIZE = 64
_CHUNK_ROWS = 256


@dataclass(frozen=True)
class Raster:
    """The samples of a scientific image.

    Attributes:
        samples: (height, width, band_count) values as they are stored, with larger values brighter.
        has_alpha: Whether the last band is opacity.
        nodata: The value that marks a missing measurement, if the file declares one.
        info: Pillow's metadata for the 8-bit image: orientation and color profile.
    """

    samples: np.ndarray
    has_alpha: bool = False
    nodata: float | None = None
    info: dict[Any, Any] = field(default_factory=dict)

    def read_values(self, rows: slice, columns: slice = slice(None)) -> np.ndarray:
        """Return the first three color bands of a region as float64, with NaN for missing values.

        Args:
            rows: The rows of the region.
            columns: Its columns.
        """
        band_count = min(self.samples.shape[2] - self.has_alpha, 3)
        samples = self.samples[rows, columns, :band_count]
        values = samples.astype(np.float64)
        if self.nodata is not None:
            values[samples == self.nodata] = np.nan
        return values

    def sample_values(self) -> np.ndarray:
        """Return the finite values on a regular grid over the image, as a flat array."""
        rows, columns = (slice(None, None, max(1, size // _SAMPLE_GRID_SIZE)) for size in self.samples.shape[:2])
        values = self.read_values(rows, columns)
        return values[np.isfinite(values)]


def is_16_bit_gray(image: Image.Image) -> bool:
    """Return whether Pillow decodes an image as unsigned 16-bit gray.

    Args:
        image: An image, which need not be loaded.
    """
    return image.mode.startswith("I;16") or image.mode == "I" and image.format == "PPM"


def get_image_sample_type(image: Image.Image) -> str:
    """Return the key of a Pillow image in an `IntensityWindow`, or `""` for an ordinary 8-bit image.

    Args:
        image: An image, which need not be loaded.
    """
    if is_16_bit_gray(image):
        return "uint16"
    return {"I": "int32", "F": "float"}.get(image.mode, "")


def _has_alpha(page: Any) -> bool:
    return page.samplesperpixel in (2, 4) and any(kind in _ALPHA_KINDS for kind in page.extrasamples[-1:])


def _detect_tiff_sample_type(file: BinaryIO) -> str:
    from tifffile import TiffFile

    file.seek(0)
    with TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.photometric > _RGB or page.dtype is None:  # Pillow converts palettes, CMYK, YCbCr and Lab.
            return ""
        max_ordinary_bands = 4 if page.photometric == _RGB else 1 + _has_alpha(page)
        if page.dtype.name in ("bool", "uint8") and page.samplesperpixel <= max_ordinary_bands:
            return ""
        return "float" if page.dtype.kind in "fc" else page.dtype.name


def detect_sample_type(file: BinaryIO) -> str:
    """Return the key of an image file in an `IntensityWindow`, or `""` for an ordinary or damaged file.

    Args:
        file: The file, at any position. Only its header is read.
    """
    file.seek(0)
    start = file.read(25)
    if start.startswith(JPEG_SIGNATURE):
        return ""
    if start.startswith(PNG_SIGNATURE):
        return "uint16" if start[24:] == b"\x10" else ""  # the bit depth in the IHDR chunk
    with suppress(Exception):  # Decoding reports the cause.
        if start.startswith(_TIFF_SIGNATURES):
            return _detect_tiff_sample_type(file)
        return get_image_sample_type(read_header(file))
    return ""


def _read_tiff(file: BinaryIO) -> Raster:
    from tifffile import TiffFile

    with TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.dtype is None or page.dtype.kind == "c":
            raise UnreadableImageError("its samples are complex numbers; save their magnitude")
        if page.nbytes > MAX_SAMPLE_BYTES:
            raise UnreadableImageError(f"over the limit of {MAX_SAMPLE_BYTES // 10**9} GB of decoded samples")
        with limit_pixels(page.imagelength * page.imagewidth):
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (plane, height, width, sample)
        samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        has_alpha = _has_alpha(page)
        if page.tags.valueof("PhotometricInterpretation") == _WHITE_IS_ZERO:
            samples[..., 0] = (2**page.bitspersample - 1 if samples.dtype.kind == "u" else 0) - samples[..., 0]
        if samples.shape[2] - has_alpha > 3:
            report(f"Of TIFF files with {samples.shape[2]} bands, the first three are used as red, green and blue.")
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        nodata = page.nodata if _GDAL_NODATA_TAG in page.tags else None
        return Raster(samples, has_alpha, nodata, {"exif": exif.tobytes(), "icc_profile": page.iccprofile})


def convert_to_raster(image: Image.Image) -> Raster:
    """Take the samples of a Pillow image.

    Args:
        image: A gray image in mode `I;16`, `I` or `F`.
    """
    return Raster(np.asarray(image)[..., None], info=_get_display_info(image))


def _get_display_info(image: Image.Image) -> dict[Any, Any]:
    return {key: image.info[key] for key in ("exif", "icc_profile") if key in image.info}


def read_raster(file: BinaryIO) -> Raster:
    """Decode the first page of a scientific image at full precision.

    Args:
        file: A file for which `detect_sample_type` is not empty.
    """
    file.seek(0)
    is_tiff = file.read(4) in _TIFF_SIGNATURES
    file.seek(0)
    if is_tiff:
        return _read_tiff(file)
    image = read_header(file)
    with limit_pixels(image.width * image.height):
        if get_image_sample_type(image):
            return convert_to_raster(image)
        from imagecodecs import png_decode  # Pillow keeps only the high byte of a 16-bit color PNG.

        file.seek(0)
        samples = png_decode(file.read())
    return Raster(samples, has_alpha=samples.shape[2] in (2, 4), info=_get_display_info(image))


def _get_nominal_maximum(sample_type: str) -> float:
    """Return the conventional white of a sample type. 32-bit integers usually hold 16-bit data, as in Pillow."""
    return 1.0 if sample_type == "float" else float(min(np.iinfo(sample_type).max, 2**16 - 1))


def fit_intensity_range(value_samples: Sequence[np.ndarray], sample_type: str) -> list[float]:
    """Choose the values that are shown as black and as white.

    They are percentiles, so that a few saturated pixels have no effect. Images that span at least half of the
    nominal range of their type, such as 16-bit photographs, keep that range and look as they do in a viewer.

    Args:
        value_samples: The result of `Raster.sample_values` for each image.
        sample_type: The sample type of the images.

    Returns:
        [low, high], with low < high.
    """
    maximum = _get_nominal_maximum(sample_type)
    # A blank or saturated frame says nothing about the range of the signal.
    informative = [values for values in value_samples if values.size and np.ptp(values) > 0]
    values = np.concatenate([np.empty(0), *(informative or value_samples)])
    if not values.size:
        return [0.0, maximum]
    low, high = np.percentile(values, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT], method="nearest").tolist()
    if low == high:
        low = float(values.min())
        high = float(values.max())
    if low == high or low >= 0 and high <= maximum and high - low >= maximum / 2:
        return [0.0, maximum]
    return [low, high]


def apply_intensity_window(raster: Raster, sample_type: str, window: IntensityWindow) -> Image.Image:
    """Map a scientific image to 8 bits. Missing values become black.

    Args:
        raster: The decoded samples.
        sample_type: Their sample type.
        window: The window of the run. If it lacks `sample_type`, the range is fitted to this image alone.

    Returns:
        An image in mode L, LA, RGB or RGBA. Two bands are shown as red and green.
    """
    low, high = window.get(sample_type) or fit_intensity_range([raster.sample_values()], sample_type)
    height, width, band_count = raster.samples.shape
    channel_count = 1 if band_count - raster.has_alpha == 1 else 3
    pixels = np.zeros((height, width, channel_count + raster.has_alpha), np.uint8)
    for start in range(0, height, _CHUNK_ROWS):  # Chunks bound the memory of the float64 copy.
        rows = slice(start, start + _CHUNK_ROWS)
        values = raster.read_values(rows)
        values -= low
        values *= 255 / (high - low)
        np.fmin(np.fmax(values, 0, out=values), 255, out=values)  # Unlike clip, fmax replaces NaN.
        pixels[rows, :, : values.shape[2]] = values.round(out=values)
        if raster.has_alpha:
            opacity = raster.samples[rows, :, -1] / _get_nominal_maximum(sample_type)
            pixels[rows, :, -1] = (np.nan_to_num(opacity).clip(0, 1) * 255).round()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.info.update(raster.info)
    return image
