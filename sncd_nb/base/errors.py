"""The exceptions that are addressed to the user."""

import importlib.util


class InputError(ValueError):
    """Input that cannot be used. The message names the file or value, and the remedy."""


class OutOfTime(Exception):
    """Training reached its wall-clock limit. Its state is saved, and the same call resumes it."""


def require_extra(module_name: str, extra: str, feature: str) -> None:
    """Check that an optional dependency is installed, without importing it.

    Args:
        module_name: Top-level module that the feature imports, such as `openpyxl`.
        extra: Name of the extra in pyproject.toml that installs the module.
        feature: Subject of the error message, such as `Reading labels.xlsx`.

    Raises:
        InputError: If the module is not installed.
    """
    if importlib.util.find_spec(module_name) is None:
        raise InputError(
            f"{feature} needs {module_name}, which is not installed. Install the extra {extra!r}: "
            f'run pip install ".[{extra}]" in the sncd_nb source directory.'
        )
