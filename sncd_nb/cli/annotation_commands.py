"""The commands that work on a finished run: `answer`, `add`, `review` and `evaluate`."""

import json
import shlex
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import InputError
from .arguments import Subparsers, add_command, add_device_option
from .descriptions import describe_import, describe_last_undo
from .printing import print_changes, print_metrics, print_result

if TYPE_CHECKING:
    from ..runs.result import Result


def _load_without_metrics(run: str, images: str | None = None, device: str | None = None) -> "Result":
    from ..runs.result import load

    result = load(run, images, device)
    result.metrics = None  # they were scored before this command's changes
    return result


def answer_run(
    run: str,
    files: list[str],
    images: str | None,
    undo: bool,
    redo: bool,
    rename: list[str] | None,
    revert_changes: bool,
    spot_check: int | None,
) -> None:
    """Handle `sncd answer`.

    Args:
        run: The run directory.
        files: Files of answers, which are imported in one transaction.
        images: The unlabeled images, if they have moved.
        undo: Take back the last transaction.
        redo: Restore the last undone transaction.
        rename: The old and the new name of a class.
        revert_changes: Take back the side effects of the last transaction.
        spot_check: The number of spot checks to draw.
    """
    from ..runs.directory import SPOT_CHECKS_FILE
    from ..runs.store import RunStore

    if files and (undo or redo or rename or revert_changes):
        raise InputError("Give either files or one of --undo, --redo, --rename and --revert-changes.")
    if spot_check is not None and spot_check < 1:
        raise InputError(f"--spot-check must be an integer >= 1, got {spot_check}.")
    result = _load_without_metrics(run, images)
    store = RunStore(Path(run).expanduser())
    stored_context = store.create_context(store.read_record(), store.read_log())
    warnings.filterwarnings("ignore", ".* is taken as a new name")  # it is among the notes
    summary = ""
    if undo:
        if not result.state.log.can_undo:
            raise InputError(f"There is nothing to undo in {run}.")
        result.undo()
        summary = (
            f"Undid {describe_last_undo(result.state.log)}. `sncd answer {shlex.quote(run)} --redo` restores that."
        )
    elif redo:
        if not result.state.log.can_redo:
            raise InputError(f"There is nothing to redo in {run}.")
        result.redo()
        summary = f"Restored {describe_last_undo(result.state.log)}."
    elif revert_changes:
        if not result.state.changes:
            raise InputError(f"There is nothing to revert in {run}: its last change moved no other image.")
        summary = f"Gave {len(result.state.changes):,} image(s) their old names back."
        result.revert_changes()
    else:
        if rename:
            result.rename(*rename)
        else:
            result.answer(files)
        summary = describe_import(result.state, stored_context)
    if spot_check is not None:
        result.spot_check(spot_check)
    result.save()
    print_result(result, run)
    if summary:
        print(summary)
        print_changes(result, run)
    if spot_check is not None:
        print(
            f"{len(result.state.pending_spot_checks):,} spot check(s) await an answer. Run "
            f"`sncd review {shlex.quote(run)}`. Or fill in {Path(run, SPOT_CHECKS_FILE)} from the top, "
            f"then `sncd answer {shlex.quote(run)}`."
        )
    elif not summary:
        print("Found no new answers. Save the run's tables as CSV under their own names, or give your file after RUN.")


def add_images(run: str, images: str, embeddings: str | None, device: str | None) -> None:
    """Handle `sncd add`.

    Args:
        run: The run directory.
        images: The new images.
        embeddings: Their features, if the run was made from the user's own.
        device: Where the encoders run.
    """
    result = _load_without_metrics(run, device=device)
    earlier_count = len(result.rows)
    earlier_batches = result.state.record.batches
    result.add(images, embeddings)
    moved_count = sum(old.image_count for old, new in zip(earlier_batches, result.state.record.batches) if old != new)
    if moved_count:
        print(f"Stored {images} as the new location of {moved_count:,} earlier image(s).")
    added_count = len(result.rows) - earlier_count
    if not added_count:
        result.save()  # completes the derived files of an `add` that was killed
        return
    print_result(result, run)
    prefix = result.state.record.batches[-1].prefix
    if prefix:
        print(f"The new paths start with {prefix!r}, because the run already had some of them.")
    print(f"Added {added_count:,} image(s), which changed the names of {len(result.state.changes):,} earlier one(s).")
    print_changes(result, run)


def review_run(run: str, images: str | None, port: int, no_browser: bool) -> None:
    """Handle `sncd review`.

    Args:
        run: The run directory.
        images: The unlabeled images, if they have moved.
        port: The port on 127.0.0.1; 0 selects a free one.
        no_browser: Only print the address.
    """
    from ..review.server import serve
    from ..runs.directory import holds_run

    result = _load_without_metrics(run, images)
    if result.images is None:
        raise InputError(f"Cannot find the images of {run}. Give their directory with --images.")
    first_revision = result.revision
    try:
        serve(result.get_snapshot, result.apply_edit, result.load_image, port, not no_browser)
    finally:
        if result.revision != first_revision and holds_run(Path(run).expanduser(), result.manifest):
            result.save()


def evaluate_predictions(predictions: str, truth: str, run: str | None, as_json: bool) -> None:
    """Handle `sncd evaluate`.

    Args:
        predictions: A predictions file.
        truth: Class directories, or a table.
        run: The run that says which classes are known.
        as_json: Print JSON.
    """
    from ..runs.evaluation import evaluate

    metrics = evaluate(predictions, truth, run)
    if as_json:
        print(json.dumps(metrics, indent=1))
    else:
        print_metrics(metrics)


def register_commands(commands: Subparsers) -> None:
    """Add the commands of this module.

    Args:
        commands: The subparsers of `sncd`.
    """
    parser = add_command(commands, "review", review_run, "inspect, answer and correct in a browser")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--images", metavar="DIR", help="the unlabeled images, if they have moved")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")

    parser = add_command(commands, "answer", answer_run, "learn from answers, and from edits to the run's tables")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("files", nargs="*", metavar="FILE.csv", help="path,name rows, or a download from the report")
    parser.add_argument("--images", metavar="DIR", help="the unlabeled images, if they have moved")
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--undo", action="store_true", help="take back the last change")
    actions.add_argument("--redo", action="store_true", help="restore the last undone change")
    actions.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"), help="rename a class; no image moves")
    actions.add_argument(
        "--revert-changes", action="store_true", help="restore the names of the other images that the last change moved"
    )
    actions.add_argument("--spot-check", type=int, metavar="N", help="draw N random images that measure the accuracy")

    parser = add_command(commands, "add", add_images, "add images to a run")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "images", metavar="NEW_IMAGES", help="a directory or zip file; the earlier images need not exist"
    )
    parser.add_argument("--embeddings", metavar="FILE", help="of these images, if the run was made from your own")
    add_device_option(parser)

    parser = add_command(commands, "evaluate", evaluate_predictions, "score a predictions file")
    parser.add_argument("predictions", metavar="FILE.csv")
    parser.add_argument("--truth", required=True, metavar="DIR|CSV", help="class directories, or a path,name table")
    parser.add_argument("--run", metavar="RUN", help="says which classes are known; by default, those with cluster -1")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
