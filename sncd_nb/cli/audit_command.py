"""`sncd audit`."""

from typing import Any

from .arguments import Subparsers, add_command, add_run_options
from .printing import print_result


def _run_audit(**options: Any) -> None:
    from ..api import audit

    print_result(audit(**options), options["out"])


def register_commands(commands: Subparsers) -> None:
    """Add `sncd audit`.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "audit", _run_audit, "find wrong labels, duplicates and outliers in a labeled set")
    parser.add_argument("images", metavar="IMAGES", help="class directories; with --labels, any images or embeddings")
    parser.add_argument("--labels", metavar="FILE", help="a table with the columns path,label")
    parser.add_argument("--out", required=True, metavar="RUN", help="the run directory; the same command reopens it")
    parser.add_argument("--about", metavar="TEXT", help='what the images show: "steel under a microscope"')
    parser.add_argument("--embeddings", metavar="FILE", help="your own features, as .npy, .npz or .csv")
    parser.add_argument("--backbone", metavar="NAME|DIR", help="a timm model (default: DINOv2-S)")
    parser.add_argument("--image-text", metavar="NAME|DIR", help="an image-text model (default: SigLIP)")
    add_run_options(parser)
