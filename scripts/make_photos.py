"""Make sncd_nb/assets/photos/: the middle squares of six of scikit-image's photographs, at 224 pixels.

usage: python scripts/make_photos.py IMAGE_DIRECTORY
IMAGE_DIRECTORY is skimage/data of an installed scikit-image. sncd_nb/assets/LICENSE-photos has the credits.
"""

import sys
from pathlib import Path

from PIL import Image, ImageOps

from sncd_nb.data import ASSETS

FILES = {
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "galaxies": "hubble_deep_field.jpg",
    "retina": "retina.jpg",
    "rocket": "rocket.jpg",
    "tissue": "ihc.png",
}

if __name__ == "__main__":
    (ASSETS / "photos").mkdir(exist_ok=True)
    for name, file in FILES.items():
        with Image.open(Path(sys.argv[1]) / file) as image:
            ImageOps.fit(image.convert("RGB"), (224, 224), Image.Resampling.LANCZOS).save(
                ASSETS / f"photos/{name}.jpg", quality=85
            )
