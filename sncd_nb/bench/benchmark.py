"""Runs one method with one seed on one data set, and scores it under both protocols."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.configs import PRESETS, FrozenConfig, RecipeConfig, RecipeName, config_to_dict
from ..base.errors import InputError, OutOfTime
from ..base.files import compute_fingerprint, read_json, write_json
from ..base.launcher import is_main_process
from ..io.batches import hash_images
from ..io.predictions import Prediction
from ..io.word_vectors import GLOVE
from ..runs.directory import METRICS_FILE, STAGING_DIRECTORY, read_manifest
from ..runs.execution import execute_job, fit_run, reopen_run
from ..runs.job import Job, create_job
from ..runs.manifest import RunManifest
from ..runs.namers import Namer, PaperNamer, VisionNamer, is_sentence_model
from ..runs.request import Request, select_config
from ..runs.result import load
from ..runs.stages import CustomStages
from .datasets import CUSTOM_DATASET, IMAGENET_DATASETS, Split, load_split
from .methods import Method
from .options import BenchmarkOptions, check_options, select_configs
from .records import Record, add_result, get_run_key, read_results

if TYPE_CHECKING:
    from ..trainer.checkpoints import Checkpointer
    from .predictors import Predictor

_ELAPSED_TIME_FILE = "time.json"  # in the staging directory


class _Stopwatch:
    """Measures the wall-clock and CPU time of a run, including the earlier calls that stopped at the time limit."""

    def __init__(self, run_directory: Path | None, overwrite: bool):
        self.start_time = time.monotonic()
        self.start_cpu_time = time.process_time()
        self.path = run_directory / STAGING_DIRECTORY / _ELAPSED_TIME_FILE if run_directory else None
        self.earlier_seconds = [0.0, 0.0]
        if self.path and self.path.exists() and not overwrite:
            self.earlier_seconds = read_json(self.path)

    def get_times(self) -> dict[str, float]:
        return {
            "seconds": round(self.earlier_seconds[0] + time.monotonic() - self.start_time, 1),
            "cpu_seconds": round(self.earlier_seconds[1] + time.process_time() - self.start_cpu_time, 1),
        }

    def save(self) -> None:
        if self.path and is_main_process():
            write_json(self.path, list(self.get_times().values()))


@dataclass(frozen=True)
class _RecordOutcome:
    """The outcome of a job that stores no model."""

    record: Record

    def write(self, staging_directory: Path) -> None:
        write_json(staging_directory / METRICS_FILE, self.record)


def _read_record_outcome(run_directory: Path) -> _RecordOutcome:
    return _RecordOutcome(read_json(run_directory / METRICS_FILE))


@dataclass(frozen=True)
class _Benchmark:
    """A checked call of `run_benchmark`. `header` is the part of its record that is known beforehand."""

    options: BenchmarkOptions
    split: Split
    job: Job
    features_config: FrozenConfig | None
    header: Record
    stopwatch: _Stopwatch

    def _create_record(self, predict: "Predictor", predictions: Sequence[Prediction] = ()) -> Record:
        from .measurements import describe_hardware, measure_scores

        scores = measure_scores(predict, self.split, self.job.manifest, predictions, self.options.tsne)
        context = {"hardware": describe_hardware(self.job.device), "time": self.stopwatch.get_times()}
        return self.header | scores | context

    def _run_discover(self) -> Record:
        job = self.job
        result = execute_job(job, partial(fit_run, job, None, {}), partial(reopen_run, job, None, {}))
        stored = result.metrics or {}
        is_record = self.header.keys() <= stored.keys()
        if is_record and get_run_key(stored) == get_run_key(self.header) and ("map" in stored or not self.options.tsne):
            return stored
        from .predictors import create_model_predictor

        record = self._create_record(create_model_predictor(result.model), result.rows)
        if is_record:
            record["time"] = stored["time"]  # the model was only scored again
        if job.run_directory and is_main_process():
            write_json(job.run_directory / METRICS_FILE, record)
        return record

    def _compute_record(self, checkpointer: "Checkpointer") -> _RecordOutcome:
        from .predictors import create_zero_shot_predictor, rename_clusters, train_learner

        if self.options.trained:
            predict = rename_clusters(load(self.options.trained, device=self.job.device).model, self.job)
        elif self.options.method == Method.ZERO_SHOT:
            predict = create_zero_shot_predictor(self.job)
        else:
            predict = train_learner(self.options, self.job, self.features_config, checkpointer)
        return _RecordOutcome(self._create_record(predict))

    def run(self) -> Record:
        try:
            if self.options.uses_discover:
                return self._run_discover()
            return execute_job(self.job, self._compute_record, _read_record_outcome).record
        except OutOfTime:
            self.stopwatch.save()
            raise


def _create_placeholder_namer(method_name: str) -> type[Namer]:
    """Other methods name their own clusters, if they name at all. The manifest records the method as their namer."""
    return type(method_name, (PaperNamer,), {"title": method_name, "trains_on_word_vectors": False})


def _fill_defaults(dataset: str, options: BenchmarkOptions) -> BenchmarkOptions:
    """Fill in the word vectors and the preset. A bad setting is reported here, before the images are listed."""
    if options.vectors is None and options.trains_on_word_vectors:
        options = replace(options, vectors=GLOVE)
    if options.is_paper_recipe and options.preset is None:
        select_configs(replace(options, preset="cpu"))  # before PyTorch is imported to find the device
        default_config = select_config(RecipeName.PAPER, None, {}, options.device)
        default_preset = next(name for name, config in PRESETS.items() if config == default_config)
        options = replace(options, preset="imagenet" if dataset in IMAGENET_DATASETS else default_preset)
    return options


def _load_options_split(dataset: str, options: BenchmarkOptions, trained_manifest: RunManifest | None) -> Split:
    words: str | Path | set[str] | None = None
    if trained_manifest:
        words = set(" ".join(trained_manifest.class_names).split())
    elif isinstance(options.vectors, str | Path) and not is_sentence_model(options.vectors):
        words = options.vectors
    return load_split(dataset, options.data, options.split_seed, options.per_class, words, options.novel)


def _require_same_training(trained: Any, stored: RunManifest, request: Request) -> None:
    placeholder = _create_placeholder_namer(Method.SNCD)
    requested = create_job(replace(request, namer=placeholder, vectors=None)).manifest
    names = ("config", "seed", "known_names", "novel_names", "labeled", "unlabeled")
    differences = stored.list_differences(replace(stored, **{name: getattr(requested, name) for name in names}))
    if differences:
        raise InputError(f"{trained} has other inputs: {'; '.join(differences[:4])}. Give the options that made it.")


def _create_request(options: BenchmarkOptions, split: Split, config: RecipeConfig, out: Path | None) -> Request:
    namer_type = options.namer_type or _create_placeholder_namer(options.method_name)
    is_engine_run = options.uses_discover and not options.is_paper_recipe
    return Request(
        labeled=split.labeled,
        unlabeled=split.unlabeled,
        names=split.novel_names,
        out=out,
        recipe=config,
        namer=VisionNamer if options.method == Method.ZERO_SHOT else namer_type,
        vectors=options.vectors,
        settings=options.settings if is_engine_run else {},
        seed=options.seed,
        overwrite=options.overwrite,
        max_minutes=options.max_minutes,
        device=options.device,
        closed=True,
        stages=CustomStages(options.backbone, options.scorer, options.clusterer) if is_engine_run else CustomStages(),
    )


def _describe_vectors(vectors: Any, manifest: RunManifest) -> str | None:
    if isinstance(vectors, Mapping):
        return manifest.word_vectors
    return Path(vectors).name if vectors else None


def _describe_settings(manifest: RunManifest, features_config: FrozenConfig | None) -> dict[str, Any]:
    settings = config_to_dict(manifest.config)
    if features_config:
        settings |= {"name": "adapter", "backbone": features_config.backbone, "image_size": features_config.image_size}
    if manifest.engine_overrides:
        settings["engine"] = manifest.engine_overrides
    return settings


def _create_header(
    dataset: str, options: BenchmarkOptions, split: Split, manifest: RunManifest, features_config: FrozenConfig | None
) -> Record:
    settings = _describe_settings(manifest, features_config)
    header = {
        "dataset": dataset,
        "split": "paper" if options.split_seed is None else f"random {options.split_seed}",
        "new": split.novel_names,
        "images": {"labeled": len(split.labeled), "unlabeled": len(split.unlabeled), "test": len(split.test)},
        "method": options.method_name,
        "recipe": str(options.recipe),
        "namer": options.namer_type.title if options.namer_type else None,
        "track": options.track.value,
        "head": "lowest training loss, last epoch",
        "preset": options.preset,
        "vectors": _describe_vectors(options.vectors, manifest),
        "changes": {key: reduce(getitem, key.split("."), settings) for key in options.settings},
        "settings": settings,
        "seed": manifest.seed,
    }
    if dataset == CUSTOM_DATASET:
        image_sets = (split.labeled, split.unlabeled, split.test)
        content = [split.truth, *([images.labels, hash_images(images).hashes] for images in image_sets)]
        header |= {"split": CUSTOM_DATASET, "data": compute_fingerprint(content)}
    return header | options.describe_custom_code()


def _get_manifest_extra(options: BenchmarkOptions, header: Record) -> dict[str, Any]:
    """Return what a stored record depends on beyond the inputs of `discover`."""
    extra: dict[str, Any] = {key: header[key] for key in ("data", "code") if key in header}
    if not options.uses_discover:
        extra |= {"method": header["method"], "test": header["images"]["test"], "tsne": options.tsne}
    if options.uses_adapter:
        extra |= {key: header["settings"][key] for key in ("backbone", "image_size")}
    return extra


def run_benchmark(dataset: str, out: str | Path | None = None, **keywords: Any) -> Record:
    """Run one method with one seed, and return its record.

    Args:
        dataset: One of `DATASETS`, such as `"cifar100-20"` or `"custom"`.
        out: The run directory, where metrics.json keeps the record. The same call resumes the run, or returns the
            stored record once it is finished. None stores nothing.
        **keywords: The attributes of `BenchmarkOptions`.

    Raises:
        InputError: If an input cannot be used, or `out` holds a run with other inputs or other code.
        OutOfTime: At `max_minutes`.
    """
    options = BenchmarkOptions(**keywords)
    run_directory = None if out is None else Path(out).expanduser()
    stopwatch = _Stopwatch(run_directory, options.overwrite)
    check_options(options)
    trained_manifest = None
    if options.trained:
        trained_directory = Path(options.trained).expanduser()
        trained_manifest = read_manifest(trained_directory)
        if run_directory and trained_directory.resolve() == run_directory.resolve():
            raise InputError(f"--out is the --trained run, {options.trained}. Give the new names their own directory.")
    if options.results is not None and Path(options.results).expanduser().exists():
        read_results(options.results)  # a wrong file is reported before the training
    options = _fill_defaults(dataset, options)
    config, features_config = select_configs(options)
    split = _load_options_split(dataset, options, trained_manifest)

    request = replace(_create_request(options, split, config, run_directory), start_time=stopwatch.start_time)
    if trained_manifest:
        _require_same_training(options.trained, trained_manifest, request)
        job = create_job(replace(request, recipe=RecipeName.FROZEN))  # a namer needs no more than a frozen run's inputs
        manifest = replace(job.manifest, config=config)
    else:
        job = create_job(request)
        manifest = job.manifest
    header = _create_header(dataset, options, split, manifest, features_config)
    job = replace(job, manifest=replace(manifest, extra=_get_manifest_extra(options, header)))

    record = _Benchmark(options, split, job, features_config, header, stopwatch).run()
    if options.results is not None and is_main_process():
        add_result(options.results, record)
    return record
