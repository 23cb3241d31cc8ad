"""Parses the command line, runs the handler and turns its outcome into an exit status."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

from ..base.errors import InputError, OutOfTime
from . import annotation_commands, audit_command, benchmark_command, discover_commands, export_command, grade_command


class ExitStatus(IntEnum):
    """The exit statuses of `sncd`."""

    SUCCESS = 0
    BAD_INPUT = 2
    TIME_LIMIT = 75
    INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands. This imports no third-party library."""
    parser = argparse.ArgumentParser("sncd", description="Cluster unlabeled images and name the clusters.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (
        discover_commands,
        annotation_commands,
        audit_command,
        export_command,
        benchmark_command,
        grade_command,
    ):
        module.register_commands(commands)
    return parser


def _print_warning(message: Any, *details: Any, **keywords: Any) -> None:
    print(f"sncd: {message}", file=sys.stderr)


def _call_handler(options: dict[str, Any]) -> ExitStatus:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = options.pop("handler")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            handler(**options)
    except (InputError, OSError, OutOfTime) as error:
        print(f"sncd: {error}", file=sys.stderr)
        return ExitStatus.TIME_LIMIT if isinstance(error, OutOfTime) else ExitStatus.BAD_INPUT
    except KeyboardInterrupt:
        print("sncd: Interrupted. Run the same command to resume.", file=sys.stderr)
        return ExitStatus.INTERRUPTED
    return ExitStatus.SUCCESS


def _exit_without_teardown(statuses: list[int]) -> None:
    """The last exit handler. All files are closed by now, so the interpreter's slow teardown of PyTorch is skipped."""
    with suppress(OSError):  # such as a closed pipe, which Python then reports as usual
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                stream.flush()
        if statuses:
            os._exit(statuses[0])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command line without the program name. None reads `sys.argv`, and tunes the process, which
            is then known to be this command's own.

    Returns:
        The exit status, a value of `ExitStatus`.
    """
    options = vars(build_parser().parse_args(arguments))
    statuses: list[int] = []
    if arguments is None:
        gc.set_threshold(1_000_000)  # more objects than the imports create, none of which is garbage
        atexit.register(_exit_without_teardown, statuses)
        if os.path.exists("/sys/kernel/mm/transparent_hugepage"):  # 4 kB pages make large allocations slow
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    statuses.append(_call_handler(options).value)
    return statuses[0]
