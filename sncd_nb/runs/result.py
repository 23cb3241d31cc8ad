"""What `discover` and `load` return."""

import html
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import InputError, require_extra
from ..base.files import read_json, read_text, write_text
from ..io.batches import compute_intensity_window, hash_images
from ..io.images import ImageSet
from ..io.predictions import Prediction
from ..io.sources import attach_embeddings, load_unlabeled_images
from ..review.report import render_report
from ..review.snapshot import ImageLoader
from . import actions
from .annotations.corrections import Corrections
from .annotations.image_index import ImageIndex
from .annotations.log import AnnotationLog, EventKind
from .batches import RunImages, add_prefix, create_batch, relocate_batches, select_new_images
from .directory import METRICS_FILE, REPORT_FILE, holds_run, read_manifest, stage_run
from .export import export_images
from .export_rows import create_export_rows
from .job import require_readable
from .record import ImageBatch, RunRecord
from .repository import RunRepository, write_run
from .result_editor import ResultEditor
from .snapshots import create_snapshot
from .stages import NO_CUSTOM_STAGES, CustomStages
from .state import RunState
from .store import RunStore
from .summaries import create_dataframe, plot_clusters

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from torch import Tensor

    from ..metrics import Scores
    from ..trainer.device import Device
    from .models.base import FitOutput, Model


def _load_model(device: "Device", stages: CustomStages, run_directory: Path, record: RunRecord) -> "Model":
    from .models.loading import load_model

    return load_model(run_directory, read_manifest(run_directory), device, record.images.hashes, stages)


class Result(ResultEditor):
    """Clustered and named images, the model that named them, and a person's answers.

    A method that changes the result also saves it, if it has a run directory. In a notebook it displays its images.
    The tables are in `ResultView` and the methods for answering in `ResultEditor`; this class adds images and files.

    Args:
        repository: The run's state and storage.
        given_images: Batch index -> its images, where they are in memory or have moved.
        metrics: The scores, if the truth was given.

    Attributes:
        metrics: The scores at the time when the truth was given, or None.
    """

    def __init__(
        self, repository: RunRepository, given_images: Mapping[int, ImageSet], metrics: dict[str, Any] | None = None
    ):
        super().__init__(repository)
        self.metrics = metrics
        self._given_images = dict(given_images)
        self._run_images: RunImages | None = None

    @classmethod
    def from_fit(
        cls, fit: "FitOutput", run_directory: Path | None = None, corrections: Corrections | None = None
    ) -> "Result":
        """Create the result of a new run. Nothing is written until `write` or `save`.

        Args:
            fit: What the recipe returned.
            run_directory: Where the run will be stored. The answers that it already holds apply.
            corrections: Further answers, from `read_corrections`.
        """
        images = fit.images
        record = RunRecord(
            images=ImageIndex(images.ids, images.hashes or []),
            batches=[ImageBatch(len(images), images.source and images.source.resolve())],
            rows=fit.predictions or (),
            skipped=fit.skipped,
            notes=fit.notes,
            history=fit.history,
            issues=fit.issues,
        )
        log = RunStore(run_directory).read_replaced_context(record.images).log if run_directory else AnnotationLog()
        state = RunState(fit.model, record, log.append(corrections or ()))
        state = state.advance(state.log, state.record)
        load_model = partial(_load_model, fit.model.device, getattr(fit.model, "stages", NO_CUSTOM_STAGES))
        return cls(RunRepository(state, run_directory, load_model), {0: images})

    def apply_corrections(self, corrections: Corrections) -> None:
        """Store the corrections that `discover` is given for a finished run, and update the report.

        Args:
            corrections: The result of `read_corrections`.
        """
        if any(event.kind != EventKind.NO_EFFECT for event in corrections):
            self._commit(lambda _: list(corrections))
            self.save()

    def review(self) -> Any:
        """Return the review page as a notebook widget. Answers that are given in it update this result."""
        require_extra("anywidget", "notebook", "result.review()")
        from ..review.widget import create_widget

        return create_widget(self.get_snapshot, self.apply_edit, self.load_image)

    # More images

    def _extract_features(self, images: ImageSet) -> tuple[ImageSet, "Tensor"]:
        """Return the readable images, with the run's intensity window, and their features."""
        window = self.manifest.intensity_window
        images = images.with_intensity_window(
            None if window is None else compute_intensity_window(images, stored=window)
        )
        features, failures = self.model.extract_features(images)
        images = images.drop_failed(failures)
        if images.skipped:
            reasons = "; ".join(f"{path}: {reason}" for path, reason in list(images.skipped.items())[:20])
            warnings.warn(f"Skipped {len(images.skipped)} file(s). {reasons}", stacklevel=3)
        return images, features

    def _load_images(self, source: Any, embeddings: Any = None) -> ImageSet:
        images = load_unlabeled_images(source, [self.run_directory] if self.run_directory else [])
        if embeddings is not None:
            (images,) = attach_embeddings(embeddings, images)
        require_readable(images, range(len(images)), "the images")
        return images

    def _get_conditioned_model(self) -> "Model":
        posterior = self._refresh().posterior
        return posterior.model if posterior else self.model

    def features(self, images: Any) -> "Tensor":
        """Return the image encoder's (image_count, feature_dim) features.

        Args:
            images: Anything that `discover` takes as `unlabeled`.
        """
        return self._extract_features(self._load_images(images))[1]

    def scores(self, images: Any) -> "Scores":
        """Return logits over the known classes and the clusters, and over `known + names`, for lesson 02's protocols.

        Args:
            images: Anything that `discover` takes as `unlabeled`.
        """
        return self._get_conditioned_model().compute_scores(*self._extract_features(self._load_images(images)))

    def predict_rows(self, images: Any, novel_only: bool = False, embeddings: Any = None) -> list[Prediction]:
        """Return the rows of `predict` as named tuples, which need no pandas.

        Args:
            images: Anything that `discover` takes as `unlabeled`.
            novel_only: Exclude the known classes.
            embeddings: Their features, if the run was made from your own.
        """
        readable_images, features = self._extract_features(self._load_images(images, embeddings))
        classes = self.state.annotations.classes
        rows = self._get_conditioned_model().predict(readable_images, features, novel_only)
        return [row._replace(name=classes.get_name(row.name)) for row in rows]

    def predict(self, images: Any, novel_only: bool = False, embeddings: Any = None) -> "DataFrame":
        """Name more images, without adding them to the run. An image of a known class has cluster -1.

        Args:
            images: Anything that `discover` takes as `unlabeled`.
            novel_only: Exclude the known classes.
            embeddings: Their features, if the run was made from your own.
        """
        return create_dataframe(self.predict_rows(images, novel_only, embeddings), Prediction._fields)

    def add(self, images: Any, embeddings: Any = None) -> "Result":
        """Add images to the run. They are named with all that it has learned, and can be answered like the others.

        The earlier image files are not read. Clusters are computed again, so their numbers change.

        Args:
            images: Anything that `discover` takes as `unlabeled`. Those that the run already has are left out; if
                they are a batch that has moved, its new location is stored.
            embeddings: Their features, if the run was made from your own.

        Returns:
            This result, updated.
        """
        self._require_learning()
        given_images = hash_images(self._load_images(images, embeddings))
        record = self._refresh().record
        if relocate_batches(record, given_images) is not record:
            self._store_locations([given_images])
        new_images = select_new_images(record, given_images)
        if len(new_images):
            new_images, features = self._extract_features(new_images)
        if not len(new_images):
            warnings.warn("The run already has all of these images that can be read. Nothing is added.", stacklevel=2)
            return self
        with self._transact() as change:
            state = change.include_table_edits()
            batch = create_batch(state.record, new_images)
            change.state = actions.add_batch(state, batch, add_prefix(new_images, batch.prefix), features)
        self._given_images[len(self.state.record.batches) - 1] = new_images
        if self.run_directory:
            self._write_report(self.run_directory)
        return self

    # Files and figures

    def _get_run_images(self) -> RunImages:
        record = self.state.base_record
        if self._run_images is None or self._run_images.index.tag != record.images.tag:
            self._run_images = RunImages(record, self.run_directory, self._given_images, self.manifest.intensity_window)
        return self._run_images

    def _store_locations(self, image_sets: Sequence[ImageSet]) -> None:
        """Write the derived files, with the new source of each batch that has moved to one of `image_sets`."""
        with self._transact() as change:
            record = change.state.base_record
            stored_batches = record.batches
            for images in image_sets:
                record = relocate_batches(record, images)
            change.state = change.state.advance(change.state.log, record)
            change.is_rewrite_requested = True
        for batch_index, batch in enumerate(record.batches):
            if batch != stored_batches[batch_index]:
                self._given_images.pop(batch_index, None)
                self._run_images = None

    @property
    def images(self) -> ImageSet | None:
        """The run's images that can be found, under their paths in the run, or None if there are none."""
        return self._get_run_images().images

    @property
    def load_image(self) -> ImageLoader | None:
        """A function from (sample index, minimum side) to the image, or None if no image can be found."""
        if self.images is None:
            return None
        return lambda sample_index, size: self._get_run_images().open_image(sample_index, size)

    def _require_images(self) -> tuple[ImageSet, ImageLoader]:
        if self.images is None or self.load_image is None:
            raise InputError("A run directory does not hold its images. Open it with load(run, images=...).")
        return self.images, self.load_image

    def _write_report(self, output_directory: Path, run_directory: Path | None = None) -> None:
        previous_report = ""
        if self.run_directory:
            with suppress(InputError):
                previous_report = read_text(self.run_directory / REPORT_FILE)
        snapshot = create_snapshot(self.state, run_directory or output_directory)
        write_text(output_directory / REPORT_FILE, render_report(snapshot, self.load_image, previous_report))

    def write(self, staging_directory: Path) -> None:
        """Write every file of the run. The answers that its directory already holds are kept, and apply.

        Args:
            staging_directory: What `stage_run` yields.
        """
        self._repository.state = write_run(self.state, staging_directory, self.metrics)
        self._write_report(staging_directory, staging_directory.parent)

    def save(self, run_directory: str | Path | None = None, overwrite: bool = False) -> None:
        """Write a run directory that `load` and the commands open.

        Args:
            run_directory: Where to write a copy. By default, this result's own directory is brought up to date.
            overwrite: Replace what the directory holds, except its answers.
        """
        target = Path(run_directory).expanduser().absolute() if run_directory else self.run_directory
        if target is None:
            raise InputError("This result has no run directory yet. Give one.")
        is_own_directory = self.run_directory is not None and target.resolve() == self.run_directory.resolve()
        if is_own_directory and holds_run(target, self.manifest):
            self._store_locations(list(self._given_images.values()))
            self._write_report(target)
            return
        state = self._refresh()
        record = replace(state.record, batches=self._get_run_images().batches)
        copy = Result(self._repository.copy(state.advance(state.log, record)), self._given_images, self.metrics)
        with stage_run(target, self.manifest, overwrite) as staging_directory:
            copy.write(staging_directory)
        if self.run_directory is None or is_own_directory:
            self._repository = self._repository.copy(copy.state, target)

    def export(
        self,
        output_directory: str | Path,
        min_confidence: float = 0.0,
        split: Mapping[str, float] | Sequence[float] | str | None = None,
        seed: int = 0,
    ) -> int:
        """Copy the named images into one directory for each class, with a metadata.csv.

        Args:
            output_directory: A new or empty directory.
            min_confidence: Images with a lower confidence are left out.
            split: Fractions for train and test, or for train, validation and test. Duplicates stay together.
            seed: Seed of the split.

        Returns:
            The number of copied images.
        """
        rows = create_export_rows(self._refresh().context)
        images, _ = self._require_images()
        rows = self._get_run_images().drop_missing_images(rows)
        return export_images(rows, images, Path(output_directory).expanduser(), min_confidence, split, seed)

    def show(self, per_row: int = 10, groups: int = 20) -> "Figure":
        """Draw a row of images for each of the largest clusters, from its most confident image to its least.

        Args:
            per_row: The maximum number of images of a cluster.
            groups: The maximum number of clusters.
        """
        _, load_image = self._require_images()
        return plot_clusters(self.state, load_image, per_row, groups)

    def _repr_html_(self) -> str:
        text = "".join(f"<p>{html.escape(line)}</p>" for line in [repr(self), *self.notes])
        if self.images is None:
            return text
        png = BytesIO()
        self.show().savefig(png, format="png")
        return f'{text}<img alt="The named clusters" src="data:image/png;base64,{b64encode(png.getvalue()).decode()}">'


def load(
    run: str | Path,
    images: Any = None,
    device: "Device" = None,
    *,
    backbone: Any = None,
    scorer: Any = None,
    clusterer: Any = None,
) -> Result:
    """Open a run directory of any released format. Nothing is written, and no pretrained model loads.

    Args:
        run: The run directory.
        images: The unlabeled images that the run started with, if they have moved or were never files.
        device: Where encoders run; by default the fastest available.
        backbone: Your own backbone, if the run was fitted with one and is to read more images.
        scorer: Your own scorer, if the run was fitted with one and is to take more images.
        clusterer: Your own clusterer, likewise.
    """
    run_directory = Path(run).expanduser()
    read_manifest(run_directory)  # refuses anything but a finished run, before the slower steps
    given_images = {} if images is None else {0: load_unlabeled_images(images, [run_directory])}
    metrics = read_json(run_directory / METRICS_FILE) if (run_directory / METRICS_FILE).exists() else None
    load_model = partial(_load_model, device, CustomStages(backbone, scorer, clusterer))
    return Result(RunRepository.open(run_directory, load_model), given_images, metrics)
