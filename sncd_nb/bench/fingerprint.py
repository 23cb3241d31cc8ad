"""Fingerprints a user's code, so that a stored score is never reported for code that has been edited since."""

import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_SCALAR_TYPES = (str, bytes, int, float, complex, PurePath, np.generic, type(None))
_IGNORED_ATTRIBUTES = {
    "__annotations__",
    "__doc__",
    "__module__",
    "__dict__",
    "__weakref__",
    "__firstlineno__",
    "__slotnames__",
}


def _is_user_module(module_name: str) -> bool:
    if module_name.partition(".")[0] in sys.stdlib_module_names - {"__main__"}:
        return False
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return module_name.partition(".")[0] != "sncd_nb" and not path.startswith(_LIBRARY_DIRECTORIES)


def _list_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that a function and its nested functions use."""
    nested_code = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for nested in nested_code for name in _list_names(nested))]


def _list_function_parts(function: FunctionType) -> list[Any]:
    """Return a function's code, and the values that it reads from its closure and from the user's modules."""
    names = _list_names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in values if isinstance(value, ModuleType) and _is_user_module(value.__name__)]:
        values += [vars(module)[name] for name in names if name in vars(module)]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, values]


def _list_parts(value: Any) -> list[Any]:
    """Return the values that determine the behavior of `value`. A library's code counts by its name alone."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType | type) and not _is_user_module(value.__module__ or ""):
        wrapped = [value.__wrapped__] if hasattr(value, "__wrapped__") else []
        return [value.__qualname__, *wrapped]
    if isinstance(value, FunctionType):
        return _list_function_parts(value)
    if isinstance(value, type):
        attributes = {name: item for name, item in vars(value).items() if name not in _IGNORED_ATTRIBUTES}
        return [value.__bases__, attributes]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, torch.nn.Module) or is_dataclass(value) or _is_user_module(type(value).__module__):
        return [type(value), getattr(value, "__dict__", None)]
    return [type(value)]


def _serialize(value: Any, visited: dict[int, Any]) -> Iterator[bytes]:
    if isinstance(value, _SCALAR_TYPES):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, torch.Tensor):
        yield value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    elif id(value) not in visited:
        if not isinstance(value, tuple | frozenset):  # whether equal constants are shared is up to the compiler
            visited[id(value)] = value  # the reference keeps its id from being reused
        for part in _list_parts(value):
            yield from _serialize(part, visited)


def compute_code_fingerprint(value: Any) -> str:
    """Hash a user's functions, classes and modules, with the helpers, constants and weights that they refer to.

    It reads bytecode, so it works in a notebook, and comments do not affect it. It does not cover files that the
    code opens, or the code of installed packages.

    Args:
        value: A class, a function, an `nn.Module` or a callable object, or a collection of them.
    """
    digest = hashlib.sha256()
    for chunk in _serialize(value, {}):
        digest.update(chunk + b"\0")
    return digest.hexdigest()[:16]
