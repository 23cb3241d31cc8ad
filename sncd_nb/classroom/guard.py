"""Detects, while a student's function runs, that it delegates the work that the task asks for."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
MAX_BACKWARD_JUMPS = 3  # in one call: enough to choose between the roots of a polynomial, too few for a solver


@dataclass(frozen=True)
class Restrictions:
    """What a solution must not do.

    Attributes:
        forbidden_functions: Names of functions of the package that it must not call, under any alias.
        allows_helpers: Whether it may call other functions of the notebook or the package.
        allows_loops: Whether it, or any function of the notebook or the package that it calls, may iterate.
    """

    forbidden_functions: tuple[str, ...] = ()
    allows_helpers: bool = True
    allows_loops: bool = True


@cache
def _is_package_file(filename: str) -> bool:
    return filename.endswith(".py") and Path(filename).resolve().is_relative_to(PACKAGE_DIRECTORY)


def _create_loop_tracer(violations: list[str]) -> Callable:
    """Return a trace function for one frame, which counts the jumps back to an earlier instruction."""
    last_offset = -1
    jump_count = 0

    def trace_lines(frame: FrameType, event: str, argument: Any) -> Callable | None:
        nonlocal last_offset, jump_count
        if event == "line":
            jump_count += frame.f_lasti <= last_offset
            last_offset = frame.f_lasti
        if jump_count > MAX_BACKWARD_JUMPS:
            violations.append(f"It runs a loop in `{frame.f_code.co_name}`. This task asks for a closed formula.")
            frame.f_trace_lines = False
        return trace_lines

    return trace_lines


@contextmanager
def watch_calls(function: Callable, restrictions: Restrictions) -> Iterator[list[str]]:
    """Trace the Python calls inside the block, in every thread that it starts.

    Args:
        function: The student's function. Functions that share its globals count as the notebook's.
        restrictions: What to detect.

    Yields:
        A list that receives a message for the student at each violation.
    """
    violations: list[str] = []
    if restrictions == Restrictions():
        yield violations
        return
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    notebook_globals = getattr(function, "__globals__", None)
    own_name = getattr(function, "__qualname__", "")

    def trace_calls(frame: FrameType, event: str, argument: Any) -> Callable | None:
        code = frame.f_code
        is_in_package = _is_package_file(code.co_filename)
        if code.co_filename == __file__ or not (is_in_package or frame.f_globals is notebook_globals):
            return None
        is_own_code = not is_in_package and f"{code.co_qualname}.".startswith(f"{own_name}.")
        if is_in_package and code.co_name in restrictions.forbidden_functions:
            violations.append(f"It calls the package's own `{code.co_name}`. Write that part yourself.")
        elif not restrictions.allows_helpers and not is_own_code:
            violations.append(f"It calls `{code.co_name}`. This task asks you to fix the given code in place.")
        return None if restrictions.allows_loops else _create_loop_tracer(violations)

    previous_tracer = sys.gettrace()
    previous_thread_tracer = threading.gettrace()
    threading.settrace(trace_calls)
    sys.settrace(trace_calls)
    try:
        yield violations
    finally:
        sys.settrace(previous_tracer)
        threading.settrace(previous_thread_tracer)
