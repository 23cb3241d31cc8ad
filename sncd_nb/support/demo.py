"""`sncd demo`: the paper's method, scaled down, on the shipped Fashion-MNIST sample."""

from pathlib import Path

import numpy as np

from ..api import discover
from ..base.files import write_atomically
from ..data import ASSETS, DEMO_NOVEL_CLASSES, fashion
from ..runs.result import Result

CLUSTER_FIGURE_FILE = "groups.png"


def run_demo(run_directory: str | Path, seed: int = 0, overwrite: bool = False, device: str | None = None) -> Result:
    """Hide the labels of three classes that have similar known classes, train, and draw the clusters.

    Args:
        run_directory: Where the outputs go.
        seed: Random seed.
        overwrite: Replace what `run_directory` holds.
        device: Where to train; None selects the fastest.
    """
    image_tensor, image_classes = fashion("train")
    images = image_tensor.numpy()
    class_names = np.array(image_classes)
    is_novel = np.isin(class_names, DEMO_NOVEL_CLASSES)
    result = discover(
        labeled=(images[~is_novel], class_names[~is_novel]),
        unlabeled=images[is_novel],
        names=DEMO_NOVEL_CLASSES,
        out=run_directory,
        recipe="paper",
        preset="demo",
        vectors=ASSETS / "words.txt",
        seed=seed,
        truth=class_names[is_novel],
        overwrite=overwrite,
        device=device,
    )
    with write_atomically(Path(run_directory).expanduser() / CLUSTER_FIGURE_FILE) as temporary_path:
        result.show(per_row=14).savefig(temporary_path)
    return result
