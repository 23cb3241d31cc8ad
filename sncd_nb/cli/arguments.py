"""Building blocks of the command-line parser that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
OptionGroup: TypeAlias = argparse._ActionsContainer


class _SetAction(argparse.Action):
    """Collects repeated `--set KEY=VALUE` options into a dictionary."""

    def __call__(self, parser: Any, namespace: Any, assignment: Any, option_string: str | None = None) -> None:
        key, separator, value = assignment.partition("=")
        if not separator:
            parser.error(f"--set takes KEY=VALUE, got {assignment!r}")
        namespace.settings = namespace.settings | {key.strip(): value.strip()}


def add_command(commands: Subparsers, name: str, handler: Callable[..., None], summary: str) -> argparse.ArgumentParser:
    """Add a subcommand.

    Args:
        commands: The subparsers of `sncd`.
        name: What the user types.
        handler: Called with the parsed options as keywords.
        summary: One line for `--help`.

    Returns:
        The subcommand's parser.
    """
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    return parser


def add_device_option(group: OptionGroup) -> None:
    """Add `--device`.

    Args:
        group: A parser or one of its argument groups.
    """
    group.add_argument("--device", metavar="cpu|cuda|cuda:N|mps", help="default: the fastest available")


def add_run_options(group: OptionGroup) -> None:
    """Add `--overwrite`, `--seed` and `--device`.

    Args:
        group: A parser or one of its argument groups.
    """
    group.add_argument("--overwrite", action="store_true", help="replace what --out holds, except your answers")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="random seed (default: %(default)s)")
    add_device_option(group)


def add_method_options(group: OptionGroup) -> None:
    """Add the options that select and configure a recipe.

    Args:
        group: A parser or one of its argument groups.
    """
    group.add_argument(
        "--recipe",
        default="frozen",
        metavar="frozen|paper",
        help="pretrained models (default), or the paper's training",
    )
    group.add_argument("--namer", metavar="vision|words|paper", help="default: vision; with the paper recipe, paper")
    group.add_argument(
        "--vectors", metavar="SOURCE", help="word vectors: a file, a gensim download, or sentence-transformers/NAME"
    )
    group.add_argument("--preset", metavar="NAME", help="of the paper recipe: cifar, imagenet, colab, cpu or demo")
    group.add_argument(
        "--set",
        action=_SetAction,
        dest="settings",
        default={},
        metavar="KEY=VALUE",
        help="change a setting; repeatable",
    )
    group.add_argument(
        "--max-minutes", type=float, metavar="M", help="stop the paper recipe's training by then, with exit status 75"
    )
