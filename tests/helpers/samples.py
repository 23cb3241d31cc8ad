"""Writers of the unusual files that real directories hold. A viewer shows each image as `create_image()`."""

import io
import struct
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image, ImageCms
from pillow_heif import register_heif_opener

register_heif_opener()

IGNORED_PATHS = [
    *(".ipynb_checkpoints/x.jpg", "__MACOSX/x.jpg", ".DS_Store", "._x.jpg", "Thumbs.db", "README.md"),
    *("#recycle/x.jpg", "#snapshot/x.jpg", "@Recycle/x.jpg"),
]
SPECIAL_CHARACTER_PATHS = [
    *("a/1.jpg", "b/1.jpg", "café/é.jpg", "a, b.jpg", "it's here.jpg", '"quoted".jpg', "=1+1.jpg", " x.jpg"),
]
CONFUSABLE_PATHS = ["odd.jpg", " odd.jpg", "odd\u00e9.jpg", "odde\u0301.jpg"]
# The transposition that a camera stores for each EXIF orientation, and that a viewer reverses.
STORED_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def create_image(size=(96, 64)):
    """Return white, red, green and blue quadrants, which every rotation and flip changes."""
    colors = np.uint8([[[255, 255, 255], [200, 40, 40]], [[40, 180, 60], [30, 50, 160]]])
    return Image.fromarray(colors).resize(size, Image.Resampling.NEAREST)


def get_quadrant_colors(image):
    """Return the color at the center of each quadrant."""
    return np.asarray(image.resize((2, 2), Image.Resampling.NEAREST), int)


def save_image(path, image=None, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (create_image() if image is None else image).save(path, **options)
    return path


def save_rotated_image(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save_image(path, create_image().transpose(STORED_TRANSPOSITIONS[orientation]), exif=exif.tobytes())


def create_transparent_image():
    """Return `create_image()` with the white quadrant stored as transparent black."""
    pixels = np.array(create_image().convert("RGBA"))
    pixels[:32, :48] = 0
    return Image.fromarray(pixels)


def create_swapped_profile():
    """Return a color profile under which the first channel is blue and the last is red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def create_cmyk_profile():
    """Return a CMYK profile under which the first ink prints black and the others print nothing."""
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    ramp = bytes(range(256))
    grid = bytes([255, 128, 128] * 8 + [0, 128, 128] * 8)
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + identity + ramp * 4 + grid + ramp * 3
    header = struct.pack(">I4xI4s4s4s12x4s88x", 144 + len(table), 0x02100000, b"prtr", b"CMYK", b"Lab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def write_unusual_images(directory):
    """Write one image of each unusual kind, and return the image that a viewer shows for each file name."""
    directory = Path(directory)
    color = create_image()
    gray = color.convert("L")
    gray_16_bit = Image.fromarray(np.asarray(gray, np.uint16) * 257)
    swapped = Image.merge("RGB", color.split()[::-1])
    color_files = [
        *(save_image(directory / name) for name in ["upper.JPG", "a.jpeg", "a.webp", "a.tiff", "a.bmp", "a.gif"]),
        save_image(directory / "a.heic"),
        save_image(directory / "png_inside.jpg", format="PNG"),
        save_image(directory / "progressive.jpg", progressive=True),
        save_image(directory / "two_frames.jpg", format="MPO", save_all=True, append_images=[color.rotate(180)]),
        save_image(directory / "animated.gif", save_all=True, append_images=[color.rotate(180)]),
        save_image(directory / "palette.png", color.quantize(4)),
        *(save_image(directory / f"rgba.{suffix}", create_transparent_image()) for suffix in ["png", "webp", "gif"]),
        save_image(directory / "cmyk.jpg", color.convert("CMYK")),
        save_image(directory / "cmyk.tif", color.convert("CMYK")),
        save_image(directory / "lab.tif", color.convert("LAB")),
        save_image(directory / "profile.jpg", swapped, icc_profile=create_swapped_profile()),
        save_image(directory / "damaged_profile.jpg", icc_profile=b"not a profile"),
        save_image(directory / "damaged_exif.jpg", exif=b"Exif\0\0not a TIFF block"),
        *(save_rotated_image(directory / f"rotated_{value}.jpg", value) for value in STORED_TRANSPOSITIONS),
        *(save_rotated_image(directory / f"rotated.{suffix}", 6) for suffix in ["png", "webp", "tif", "heic"]),
    ]
    gray_files = [
        save_image(directory / "gray.jpg", gray),
        save_image(directory / "gray_with_rgb_profile.jpg", gray, icc_profile=create_swapped_profile()),
        save_image(directory / "gray_alpha.png", create_transparent_image().convert("LA")),
        *(save_image(directory / f"16_bit.{suffix}", gray_16_bit) for suffix in ["png", "tif", "pgm"]),
        save_image(directory / "float.tif", Image.fromarray(np.asarray(gray, np.float32) / 255)),
    ]
    return {path.name: color for path in color_files} | {path.name: gray.convert("RGB") for path in gray_files}


def write_broken_images(directory):
    """Write files with image suffixes that cannot be decoded, and return part of the expected reason for each."""
    jpeg = io.BytesIO()
    Image.effect_mandelbrot((128, 128), (-2, -1, 1, 1), 50).save(jpeg, "JPEG")
    files = {
        "empty.jpg": (b"", "0 bytes"),
        "truncated.jpg": (jpeg.getvalue()[:-500], "truncated"),
        "web_page.png": (b"<html>Not found</html>", "not an image"),
        "enormous.pgm": (b"P5 40000 40000 255\n\0", "120 megapixels"),
    }
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, (content, _) in files.items():
        Path(directory, name).write_bytes(content)
    return {name: reason for name, (_, reason) in files.items()}


def write_ignored_files(directory):
    """Write the files of operating systems and editors. Each holds a real JPEG, so only its name excludes it."""
    for name in IGNORED_PATHS:
        save_image(Path(directory, name), format="JPEG")


def zip_directory(directory, prefix=""):
    """Write a zip file beside `directory`, with `prefix` before the path of each member."""
    path = Path(directory).with_suffix(".zip")
    with ZipFile(path, "w") as archive:
        for member in sorted(Path(directory).rglob("*")):
            archive.write(member, prefix + member.relative_to(directory).as_posix())
    return path
