"""Runs several methods with several seeds on the same images."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..base.configs import RecipeName
from ..base.errors import InputError
from ..base.launcher import is_main_process
from .benchmark import run_benchmark
from .methods import Method
from .options import BenchmarkOptions, check_options, select_configs
from .records import Record

DEFAULT_METHODS = (Method.ZERO_SHOT, Method.KMEANS, Method.UNO, Method.SNCD)
DEFAULT_SEED_COUNT = 3

_METHOD_SPECIFIC_OPTIONS = ("namer", "scorer", "clusterer", "trained", "vectors", "backbone", "preset", "max_minutes")


def _select_method_options(shared: BenchmarkOptions, method: Any) -> BenchmarkOptions:
    """Keep the shared options that apply to one method."""
    options = replace(shared, method=method)
    if method in (Method.ZERO_SHOT, Method.SNCD_ADAPTER):
        options = replace(options, recipe=RecipeName.FROZEN, preset=None, max_minutes=None)
    if method == Method.ZERO_SHOT:
        options = replace(options, backbone=None)
    if method != Method.SNCD:
        options = replace(options, namer=None, scorer=None, clusterer=None, trained=None)
    namer_type = options.namer_type
    if not options.trains_on_word_vectors and not getattr(namer_type, "reads_word_vectors", False):
        options = replace(options, vectors=None)
    settings = {key: value for key, value in shared.settings.items() if options.accepts_setting(key)}
    if options.recipe != shared.recipe:
        settings.pop("image_size", None)  # the size of the ResNet's views, not of the backbone's input
    # Computed once: code that changes a variable as it runs would get another fingerprint for each seed.
    return replace(options, settings=settings, code_version=options.describe_custom_code().get("code"))


def _check_comparison(shared: BenchmarkOptions, method_options: Sequence[BenchmarkOptions]) -> None:
    """Report bad input before the first run, and refuse an option that no method would use."""
    for options in method_options:
        check_options(options)
        select_configs(replace(options, preset=options.preset or "cpu") if options.is_paper_recipe else options)
    method_names = ", ".join(options.method_name for options in method_options)
    for name in _METHOD_SPECIFIC_OPTIONS:
        if getattr(shared, name) is not None and all(getattr(options, name) is None for options in method_options):
            raise InputError(f"None of the methods {method_names} takes the option {name}. Leave it out.")
    for key in shared.settings:
        if all(key not in options.settings for options in method_options):
            raise InputError(f"None of the methods {method_names} has the setting {key!r}.")


def _get_directory_name(options: BenchmarkOptions) -> str:
    """Each version of a user's code gets its own directory, so an edit repeats only the runs that it affects."""
    name = f"{options.method_name}-{options.code_version}" if options.code_version else options.method_name
    return re.sub(r"[^\w.+-]", "", name)


def compare_methods(
    dataset: str,
    out: str | Path | None = None,
    *,
    methods: Sequence[str | Callable[..., Any]] = DEFAULT_METHODS,
    seeds: Iterable[int] = range(DEFAULT_SEED_COUNT),
    callback_factory: Callable[[str], Callable[[Any], Any]] | None = None,
    **keywords: Any,
) -> list[Record]:
    """Run each method with each seed. `create_comparison_table` summarizes the result.

    Args:
        dataset: One of `DATASETS`, such as `"custom"`.
        out: Holds a run directory `METHOD/seed-N` for each run. Finished runs are not repeated. None stores nothing.
        methods: Values of `Method`, or your own `Learner` classes. `zero-shot` and `sncd-adapter` use pretrained
            models with either recipe.
        seeds: The random seeds. They vary the training, not the split.
        callback_factory: Takes the name of a run, such as `uno/seed-0`, and returns a callback for that run.
        **keywords: The attributes of `BenchmarkOptions`. Each option and setting goes to the methods that have it.

    Returns:
        One record for each method and seed.
    """
    if "method" in keywords or "seed" in keywords or isinstance(methods, str):
        raise InputError("compare_methods takes the lists `methods` and `seeds`. For a single run, use run_benchmark.")
    start_time = time.monotonic()
    shared = BenchmarkOptions(**keywords)
    seeds = list(dict.fromkeys(seeds))
    if not methods or not seeds:
        raise InputError("A comparison needs at least one method and one seed.")
    method_options = [_select_method_options(shared, method) for method in dict.fromkeys(methods)]
    _check_comparison(shared, method_options)

    records = []
    runs = [replace(options, seed=seed) for seed in seeds for options in method_options]
    progress_bar = tqdm(runs, desc="benchmark", unit="run", disable=None if is_main_process() else True)
    for options in progress_bar:
        run_name = f"{_get_directory_name(options)}/seed-{options.seed}"
        progress_bar.set_postfix_str(run_name)
        if callback_factory:
            options = replace(options, callbacks=[*options.callbacks, callback_factory(run_name)])
        if options.max_minutes is not None:
            elapsed_minutes = (time.monotonic() - start_time) / 60
            options = replace(options, max_minutes=max(0, options.max_minutes - elapsed_minutes))
        records.append(run_benchmark(dataset, out and Path(out, run_name), **vars(options)))
    return records
