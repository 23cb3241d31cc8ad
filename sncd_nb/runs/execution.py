"""The one path from a checked job to a finished run directory, for `discover` and for the benchmarks."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from ..base.configs import FrozenConfig
from ..base.errors import InputError
from ..base.files import write_json
from ..base.launcher import is_main_process
from .annotations.corrections import Corrections
from .directory import METRICS_FILE, REQUIRED_FILES, STAGING_DIRECTORY, check_finished, stage_run
from .evaluation import compute_metrics
from .job import Job
from .result import Result, load

if TYPE_CHECKING:
    from ..trainer.checkpoints import Checkpointer
    from .models.base import FitOutput


class Writable(Protocol):
    """The outcome of a job."""

    def write(self, staging_directory: Path, /) -> None:
        """Write the output files.

        Args:
            staging_directory: What `stage_run` yields.
        """


Outcome = TypeVar("Outcome", bound=Writable)


def execute_job(job: Job, compute: Callable[["Checkpointer"], Outcome], reopen: Callable[[Path], Outcome]) -> Outcome:
    """Compute a job and write its run directory, unless that already holds the finished job.

    Args:
        job: The inputs.
        compute: Computes the outcome, resuming from the checkpoints that it is given.
        reopen: Reads the outcome from the finished run directory.
    """
    run_directory = job.run_directory
    if run_directory and check_finished(run_directory, job.manifest, job.overwrite):
        return reopen(run_directory)
    from ..trainer.checkpoints import Checkpointer

    checkpointer = Checkpointer(run_directory and run_directory / STAGING_DIRECTORY, job.deadline)
    if run_directory is None or not is_main_process():
        return compute(checkpointer)
    with stage_run(run_directory, job.manifest, job.overwrite) as staging_directory:
        outcome = compute(checkpointer)
        outcome.write(staging_directory)
    return outcome


def _fit_recipe(job: Job, truth: Mapping[str, str], checkpointer: "Checkpointer") -> "FitOutput":
    if isinstance(job.manifest.config, FrozenConfig):
        from ..encoders.extraction import shard_embedding
        from .models.frozen_fitting import fit_frozen_model

        with shard_embedding(job.device):
            return fit_frozen_model(job)
    from .models.paper import fit_paper_model

    return fit_paper_model(job, checkpointer, truth)


def _compute_result_metrics(result: Result, truth: Mapping[str, str]) -> dict:
    """Only the frozen recipe can give an unlabeled image a known class."""
    known_names = result.known if result.model.accepts_annotations else ()
    return compute_metrics(result.rows, truth, known_names)


def fit_run(
    job: Job, corrections: Corrections | None, truth: Mapping[str, str], checkpointer: "Checkpointer"
) -> Result:
    """Fit the job's recipe. Nothing is written except checkpoints.

    Args:
        job: The inputs.
        corrections: A person's answers, which apply after fitting.
        truth: Path -> true name, for the metrics and the accuracy curves alone.
        checkpointer: Where training keeps its state, and when it must stop.
    """
    from .models.label_conflicts import list_label_conflicts

    output = _fit_recipe(job, truth, checkpointer)
    run_directory = job.run_directory if is_main_process() else None
    result = Result.from_fit(output, run_directory, corrections)
    conflict_notes = list_label_conflicts(job, result.state)
    if conflict_notes:
        result = Result.from_fit(replace(output, notes=output.notes + conflict_notes), run_directory, corrections)
    if truth.keys().isdisjoint(output.images.ids):
        return result
    metrics = _compute_result_metrics(result, truth)
    if output.predictions and output.baseline_clusters:
        pairs = zip(output.predictions, output.baseline_clusters)
        baseline = [prediction._replace(cluster=cluster) for prediction, cluster in pairs]
        metrics["kmeans_clustering"] = compute_metrics(baseline, truth)["clustering"]
    result.metrics = metrics
    return result


def reopen_run(job: Job, corrections: Corrections | None, truth: Mapping[str, str], run_directory: Path) -> Result:
    """Open a finished run that is requested again. Only new answers, and metrics that it lacks, are written to it.

    Args:
        job: The inputs, which equal the run's.
        corrections: A person's answers.
        truth: Path -> true name, for the metrics alone.
        run_directory: The finished run.
    """
    for name in REQUIRED_FILES:
        if not (run_directory / name).exists():
            raise InputError(
                f"The run in {run_directory} has lost its {name}. Give --overwrite (overwrite=True) to redo it."
            )
    from .models.label_conflicts import list_label_conflicts
    from .models.revisions import check_model_revisions

    stages = job.stages
    result = load(
        run_directory,
        job.unlabeled,
        job.device,
        backbone=stages.backbone,
        scorer=stages.scorer,
        clusterer=stages.clusterer,
    )
    check_model_revisions(result.manifest, stages)
    if corrections and is_main_process():
        result.apply_corrections(corrections)
        for note in list_label_conflicts(job, result.state):
            if note not in result.notes:
                warnings.warn(note, stacklevel=1)
    if truth:
        result.metrics = (result.metrics or {}) | _compute_result_metrics(result, truth)
        if is_main_process() and not (run_directory / METRICS_FILE).exists():
            write_json(run_directory / METRICS_FILE, result.metrics)
    return result
