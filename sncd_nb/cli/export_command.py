"""`sncd export`."""

from pathlib import Path

from ..base.errors import InputError
from .arguments import Subparsers, add_command


def _run_export(
    predictions: str, images: str | None, out: str, min_confidence: float, split: str | None, seed: int
) -> None:
    from ..io.sources import load_unlabeled_images
    from ..runs.batches import RunImages
    from ..runs.directory import PREDICTIONS_FILE, is_run_directory, read_manifest
    from ..runs.export import export_images
    from ..runs.export_rows import read_export_rows
    from ..runs.store import RunStore

    predictions_file = Path(predictions).expanduser()
    if predictions_file.is_dir():
        predictions_file /= PREDICTIONS_FILE
    rows = read_export_rows(predictions_file)
    image_set = None if images is None else load_unlabeled_images(images)
    run_directory = predictions_file.parent
    if predictions_file.name == PREDICTIONS_FILE and is_run_directory(run_directory):
        record = RunStore(run_directory).read_record()
        if image_set is None or len(record.batches) > 1:
            given_images = {} if image_set is None else {0: image_set}
            run_images = RunImages(record, run_directory, given_images, read_manifest(run_directory).intensity_window)
            image_set = run_images.images
            if image_set is not None:
                rows = run_images.drop_missing_images(rows)
    if image_set is None:
        raise InputError(f"Cannot find the images of {predictions}. Give their directory after it.")
    copied_count = export_images(rows, image_set, Path(out).expanduser(), min_confidence, split, seed)
    print(f"Copied {copied_count:,} of {len(rows):,} images to {out}.")
    unnamed_count = sum(not row.name for row in rows)
    if unnamed_count:
        print(f"Left out {unnamed_count:,} without a name.")
    uncertain_count = len(rows) - copied_count - unnamed_count
    if uncertain_count:
        print(f"Left out {uncertain_count:,} with a confidence below {min_confidence:g}.")


def register_commands(commands: Subparsers) -> None:
    """Add `sncd export`.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "export", _run_export, "copy the named images into class directories for training")
    parser.add_argument("predictions", metavar="RUN|FILE.csv", help="a run directory, or a table of predictions")
    parser.add_argument("images", nargs="?", metavar="DIR", help="the images; default: where the run found them")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty directory")
    parser.add_argument("--min-confidence", type=float, default=0.0, metavar="C", help="leave out images below this")
    parser.add_argument(
        "--split", metavar="0.8,0.2|0.8,0.1,0.1", help="train, (validation) and test fractions; copies stay together"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seed of the split (default: %(default)s)")
