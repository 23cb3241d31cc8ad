"""Cluster unlabeled images and name the clusters: Semantic-guided Novel Category Discovery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import audit, discover
    from .base.errors import InputError, OutOfTime
    from .estimator import SNCDClassifier
    from .runs.evaluation import evaluate
    from .runs.result import Result, load

__all__ = ["InputError", "OutOfTime", "Result", "SNCDClassifier", "audit", "discover", "evaluate", "load"]

# Each name is imported on first use, so that `import sncd_nb` loads no third-party library.
_DEFINING_MODULES = {
    "InputError": "base.errors",
    "OutOfTime": "base.errors",
    "Result": "runs.result",
    "SNCDClassifier": "estimator",
    "audit": "api",
    "discover": "api",
    "evaluate": "runs.evaluation",
    "load": "runs.result",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'sncd_nb' has no attribute {name!r}")
    return getattr(import_module(f"sncd_nb.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
