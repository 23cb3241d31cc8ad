"""`sncd demo`, `sncd discover` and `sncd predict`."""

from pathlib import Path
from typing import Any

from ..base.launcher import is_main_process
from .arguments import Subparsers, add_command, add_device_option, add_method_options, add_run_options
from .printing import print_result


def _run_demo(out: str, **options: Any) -> None:
    from ..support.demo import CLUSTER_FIGURE_FILE, run_demo

    print("Training the paper's method, scaled down, on 7 labeled and 3 unlabeled classes of Fashion-MNIST.")
    print("Each novel class was chosen to have a similar known class; lesson 08 tries other splits.", flush=True)
    result = run_demo(out, **options)
    print_result(result, out)
    print(f"Chance accuracy is {1 / len(result.names):.1%}. {Path(out, CLUSTER_FIGURE_FILE)} shows the clusters.")


def _run_discover(**options: Any) -> None:
    from ..api import discover

    result = discover(**options)
    if is_main_process():
        print_result(result, options["out"])


def _run_predict(run: str, images: str, out: str, overwrite: bool, device: str | None, **options: Any) -> None:
    from ..base.files import check_new_file
    from ..io.predictions import write_predictions
    from ..io.sources import load_unlabeled_images
    from ..runs.result import load

    output_path = check_new_file(out, overwrite)
    image_set = load_unlabeled_images(images)
    predictions = load(run, device=device).predict_rows(image_set, **options)
    write_predictions(output_path, predictions)
    named_count = sum(bool(prediction.name) for prediction in predictions)
    print(f"Named {named_count:,} of {len(predictions):,} image(s). See {out}.")


def _register_discover(commands: Subparsers) -> None:
    parser = add_command(commands, "discover", _run_discover, "cluster your images and name the clusters")
    parser.usage = "%(prog)s --unlabeled DIR [--names a,b,c] --out RUN [options]"

    group = parser.add_argument_group("to start")
    group.add_argument("--unlabeled", metavar="DIR|ZIP", help="the images; subdirectory names are not read as labels")
    group.add_argument(
        "--names", metavar="FILE|a,b,c", help="the class names, optionally with descriptions; omit to get suggestions"
    )
    group.add_argument("--out", required=True, metavar="RUN", help="the run directory; the same command resumes it")

    group = parser.add_argument_group("what else you know about the images")
    group.add_argument(
        "--labeled", metavar="DIR|CSV", help="examples of known classes: a directory for each, or filename,label rows"
    )
    group.add_argument("--closed", action="store_true", help="every image has one of --names, as in the paper")
    group.add_argument("--about", metavar="TEXT", help='what the images show: "steel under a microscope"')
    group.add_argument("--vocabulary", metavar="FILE", help="source of suggested names (default: 10,000 English nouns)")
    group.add_argument(
        "--corrections", action="append", metavar="FILE.csv", help="path,name rows, or an edited predictions.csv"
    )
    group.add_argument("--truth", metavar="DIR|CSV", help="the true names, used only for metrics.json")

    group = parser.add_argument_group("running")
    add_run_options(group)
    group.add_argument(
        "--allow-absent-answers",
        action="store_true",
        help="with --overwrite, proceed although answered images are no longer among the images",
    )

    group = parser.add_argument_group("methods and models")
    add_method_options(group)
    group.add_argument("--backbone", metavar="NAME|DIR", help="a timm model for the frozen recipe (default: DINOv2-S)")
    group.add_argument(
        "--image-text", metavar="NAME|DIR", help="an image-text model for the frozen recipe (default: SigLIP)"
    )
    group.add_argument("--embeddings", metavar="FILE", help="your own features, as .npy, .npz or .csv")


def register_commands(commands: Subparsers) -> None:
    """Add this module's commands.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "demo", _run_demo, "train the paper's method on the shipped sample")
    parser.add_argument("--out", default="runs/demo", metavar="RUN", help="default: %(default)s")
    add_run_options(parser)

    _register_discover(commands)

    parser = add_command(commands, "predict", _run_predict, "name more images with a finished run")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("images", metavar="DIR")
    parser.add_argument("--out", required=True, metavar="FILE.csv")
    parser.add_argument("--novel-only", action="store_true", help="exclude the known classes")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE.csv")
    parser.add_argument("--embeddings", metavar="FILE", help="of these images, if the run was made from your own")
    add_device_option(parser)
