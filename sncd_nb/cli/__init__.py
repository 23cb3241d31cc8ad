"""The `sncd` command. Each handler calls one function of the package and prints the outcome."""

from .entry_point import main

__all__ = ["main"]
