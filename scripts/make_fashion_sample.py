"""Write sncd_nb/assets/fashion.npz: the first 500 training and 100 test images of each Fashion-MNIST class.

usage: python scripts/make_fashion_sample.py DIRECTORY
DIRECTORY holds the four *-ubyte.gz files, from Debian's dataset-fashion-mnist or torchvision's download.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from sncd_nb.data import ASSETS, FASHION


def _read_idx(path: Path, header_size: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_size)


def write_sample(input_directory: Path) -> None:
    """Write the sample.

    Args:
        input_directory: Holds the IDX files of Fashion-MNIST.
    """
    arrays = {}
    for part, prefix, images_per_class in [("train", "train", 500), ("test", "t10k", 100)]:
        images = _read_idx(input_directory / f"{prefix}-images-idx3-ubyte.gz", header_size=16).reshape(-1, 28, 28)
        labels = _read_idx(input_directory / f"{prefix}-labels-idx1-ubyte.gz", header_size=8)
        indices_by_class = [np.flatnonzero(labels == label)[:images_per_class] for label in range(len(FASHION))]
        indices = np.sort(np.concatenate(indices_by_class))
        arrays[f"{part}_images"] = images[indices]
        arrays[f"{part}_labels"] = labels[indices]
    np.savez_compressed(ASSETS / "fashion.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
