"""Calls a student's function. This is the part of checking and grading that runs in the student's process."""

import json
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from .guard import Restrictions, watch_calls

UNDEFINED_MESSAGE = "The function is not defined. Keep its name, and check that its cell runs."


@dataclass(frozen=True)
class Response:
    """The outcome of calling a function on several inputs.

    Attributes:
        values: What each call returned, as plain numbers and nested lists.
        error: Why there are no values, addressed to the student; empty on success.
    """

    values: list = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class Request:
    """What the grader asks a student's kernel to run. It holds no expected value.

    Attributes:
        function_name: The function to call, in the notebook's namespace.
        calls: The positional arguments of each call.
        restrictions: What the function must not do.
        model_source: A program that defines `replaced_functions`.
        replaced_functions: Functions whose model answers replace the student's during the calls.
    """

    function_name: str
    calls: list[tuple]
    restrictions: Restrictions
    model_source: str = ""
    replaced_functions: tuple[str, ...] = ()


def _find_gradient_error(value: Any, arguments: tuple) -> str:
    """Check that each argument that requires a gradient gets a finite one."""
    for argument in arguments:
        if not (torch.is_tensor(argument) and argument.requires_grad):
            continue
        gradient = None
        if torch.is_tensor(value) and value.requires_grad:
            gradient = torch.autograd.grad(value.sum(), argument, retain_graph=True, allow_unused=True)[0]
        if gradient is None:
            return "No gradient reaches the input. Look for .item(), .detach(), NumPy or torch.tensor(...)."
        if value.isfinite().all() and not gradient.isfinite().all():
            return "The value is finite but its gradient is not. Keep zeros out of the logarithm itself."
    return ""


def run_calls(function: Any, calls: list[tuple], restrictions: Restrictions) -> Response:
    """Call a function on copies of the arguments, and stop at the first error.

    Args:
        function: The student's function, or whatever its name is bound to.
        calls: The positional arguments of each call.
        restrictions: What the function must not do.
    """
    if not callable(function):
        return Response(error=UNDEFINED_MESSAGE)
    values = []
    for call in calls:
        arguments = deepcopy(call)  # the function may modify them in place
        try:
            with torch.enable_grad(), watch_calls(function, restrictions) as violations:
                value = function(*arguments)
            gradient_error = _find_gradient_error(value, arguments)
        except Exception as error:
            return Response(error=f"It raised {type(error).__name__}: {error}")
        if violations:
            return Response(error=violations[0])
        if value is None:
            return Response(error="It returns nothing yet. Replace the dots with your code, and end with `return`.")
        if gradient_error:
            return Response(error=gradient_error)
        try:
            values.append(torch.as_tensor(value, dtype=torch.float64).tolist())
        except (TypeError, ValueError, RuntimeError):
            return Response(error=f"It returns a {type(value).__name__}. Return one tensor or one number.")
    return Response(values)


def write_request(request: Request, path: Path) -> None:
    """Store a request for `serve_request`.

    Args:
        request: The request.
        path: The file to create.
    """
    torch.save(vars(request) | {"restrictions": asdict(request.restrictions)}, path)


def serve_request(namespace: dict[str, Any], request_path: str, response_path: str) -> None:
    """Run a stored request in a student's kernel.

    Args:
        namespace: The notebook's globals.
        request_path: A file from `write_request`.
        response_path: Where the `Response` is written, as JSON.
    """
    fields = torch.load(request_path, weights_only=True)
    request = Request(**fields | {"restrictions": Restrictions(**fields["restrictions"])})
    model_namespace: dict[str, Any] = {}
    exec(request.model_source, model_namespace)
    torch.manual_seed(0)
    student_functions = {name: namespace.get(name) for name in request.replaced_functions}
    namespace |= {name: model_namespace[name] for name in request.replaced_functions}
    try:
        response = run_calls(namespace.get(request.function_name), request.calls, request.restrictions)
        Path(response_path).write_text(json.dumps(vars(response)))
    finally:
        namespace |= student_functions
