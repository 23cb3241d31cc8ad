"""Plotting functions that the lessons and the command line share."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageOps

_DPI = 80
_THUMBNAIL_SIZE = 56  # pixels, like the next two
_THUMBNAIL_GAP = 4
_TITLE_HEIGHT = 22
_MAX_HORIZONTAL_LABEL_LENGTH = 24  # characters in all column labels together


class _NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot's global state."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(
    panel_count: int = 1, width: float = 4, height: float = 3, column_count: int = 4, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of axes.

    Args:
        panel_count: Number of axes.
        width: Width of each panel in inches.
        height: Height of each panel in inches.
        column_count: Maximum number of panels in a row.
        **subplot_options: Passed to `Figure.subplots`, such as `sharey=True`.

    Returns:
        The figure, and its axes in row-major order.
    """
    column_count = min(panel_count, column_count)
    row_count = math.ceil(panel_count / column_count)
    figure = _NotebookFigure(figsize=(width * column_count, height * row_count), dpi=_DPI, layout="constrained")
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused_ax in axes[panel_count:]:
        unused_ax.remove()
    return figure, axes[:panel_count]


def _convert_to_pil(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return image.convert("RGB")
    if hasattr(image, "permute"):
        image = image.cpu().permute(1, 2, 0)
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.dtype.kind == "f":
        pixels = (pixels.clip(0, 1) * 255).round()
    channels = [0, 0, 0] if pixels.shape[2] == 1 else [0, 1, 2]
    return Image.fromarray(pixels.astype(np.uint8)[..., channels])


def _create_thumbnail(image: Image.Image) -> Image.Image:
    """Fit `image` into a white square, without smoothing if it is enlarged."""
    scale = _THUMBNAIL_SIZE / max(image.size)
    resampling = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS
    resized = image.resize([max(1, round(length * scale)) for length in image.size], resampling)
    return ImageOps.pad(resized, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), color="white")


def plot_image_rows(images_by_title: Mapping[str, Sequence[Any]], images_per_row: int = 10) -> Figure:
    """Plot one titled row of thumbnails for each entry.

    Args:
        images_by_title: PIL images, (height, width[, channel]) arrays or (channel, height, width) tensors, as uint8
            or as floats in [0, 1].
        images_per_row: Maximum number of images shown for a title.
    """
    column_width = _THUMBNAIL_SIZE + _THUMBNAIL_GAP
    row_height = _THUMBNAIL_SIZE + _TITLE_HEIGHT
    row_count = max(len(images_by_title), 1)
    canvas_size = (images_per_row * column_width + _THUMBNAIL_GAP, row_count * row_height + _THUMBNAIL_GAP)
    canvas = Image.new("RGB", canvas_size, "white")
    figure = _NotebookFigure(figsize=(canvas.width / _DPI, canvas.height / _DPI), dpi=_DPI)
    ax = figure.add_axes((0, 0, 1, 1))
    for row, (title, images) in enumerate(images_by_title.items()):
        top = row * row_height + _TITLE_HEIGHT
        ax.text(_THUMBNAIL_GAP, top - _THUMBNAIL_GAP - 2, title, parse_math=False, fontsize=11)
        for column, image in enumerate(images[:images_per_row]):
            canvas.paste(_create_thumbnail(_convert_to_pil(image)), (_THUMBNAIL_GAP + column * column_width, top))
    ax.imshow(canvas, interpolation="nearest", aspect="auto")
    ax.set_axis_off()
    return figure


def plot_history(history: list[dict[str, float]]) -> Figure:
    """Plot each logged quantity, except `seconds`, against the epoch.

    Args:
        history: One dictionary of logged values per epoch. A key may be missing from some epochs.
    """
    keys = list(dict.fromkeys(key for record in history for key in record if key != "seconds"))
    figure, axes = create_figure(max(len(keys), 1), 2.8, 2.2)
    for ax, key in zip(axes, keys):
        value_by_epoch = {epoch: record[key] for epoch, record in enumerate(history, 1) if key in record}
        ax.plot(list(value_by_epoch), list(value_by_epoch.values()), marker=".")
        ax.set(xlabel="epoch", title=key.replace("_", " "))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure


def plot_heatmap(
    ax: Axes,
    values: Any,
    row_labels: Sequence[Any],
    column_labels: Sequence[Any],
    value_format: str = ".2f",
    limits: tuple[float, float] | None = None,
    **axis_properties: str,
) -> None:
    """Plot a matrix as an annotated heatmap.

    Args:
        ax: The axes to draw on.
        values: (row_count, column_count) array or tensor.
        row_labels: Tick label of each row.
        column_labels: Tick label of each column.
        value_format: Format specification of the value printed in each cell; an empty string prints none.
        limits: Values at the two ends of the color scale; by default the range of `values`, extended down to 0.
        **axis_properties: Passed to `Axes.set`, such as `title`, `xlabel` and `ylabel`.
    """
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    values = np.asarray(values)
    min_value, max_value = limits or (min(values.min(), 0), values.max())
    ax.imshow(values, cmap="Blues", vmin=min_value, vmax=max_value, aspect="auto", interpolation="nearest")

    column_texts = [str(label) for label in column_labels]
    text_options: dict[str, Any] = {}
    if len("".join(column_texts)) > _MAX_HORIZONTAL_LABEL_LENGTH:
        text_options = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(column_texts)), column_texts, parse_math=False, **text_options)
    ax.set_yticks(range(len(row_labels)), [str(label) for label in row_labels], parse_math=False)

    if value_format:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if value - min_value > 0.6 * (max_value - min_value) else "black"
            text = format(value, value_format)
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize=9, in_layout=False)
    ax.set(**axis_properties)
