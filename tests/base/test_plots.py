import numpy as np
import pytest
import torch
from PIL import Image

from sncd_nb.base.plots import create_figure, plot_heatmap, plot_history, plot_image_rows

GRADIENT = np.arange(48, dtype=np.uint8).reshape(4, 4, 3) * 5


def render_image(image):
    return np.asarray(plot_image_rows({"title": [image]}).axes[0].images[0].get_array())


def test_create_figure_removes_unused_axes():
    figure, axes = create_figure(5, column_count=3)
    assert figure.axes == axes
    assert len(axes) == 5


@pytest.mark.parametrize("image", [GRADIENT, GRADIENT / 255, torch.from_numpy(GRADIENT).permute(2, 0, 1)])
def test_plot_image_rows_renders_every_format_like_pil(image):
    assert np.array_equal(render_image(image), render_image(Image.fromarray(GRADIENT)))


def test_plot_image_rows_renders_grayscale_array():
    assert np.array_equal(render_image(GRADIENT[..., 0]), render_image(GRADIENT[..., [0, 0, 0]]))


def test_plot_image_rows_keeps_one_pixel_of_extreme_aspect_ratio():
    assert (render_image(Image.new("RGB", (5000, 1))) == 0).all(-1).any(1).sum() == 1


def test_plot_image_rows_does_not_parse_titles_as_math():
    assert plot_image_rows({r"$\unknown$": []})._repr_png_().startswith(b"\x89PNG")


def test_plot_history_plots_each_quantity_at_its_epochs():
    figure = plot_history([{"loss": 2.0, "seconds": 1.0}, {"loss": 1.0, "accuracy": 0.5, "seconds": 1.0}])
    points_by_title = {ax.get_title(): ax.lines[0].get_xydata().tolist() for ax in figure.axes}
    assert points_by_title == {"loss": [[1, 2], [2, 1]], "accuracy": [[2, 0.5]]}


@pytest.mark.parametrize(("value_format", "expected"), [(".1f", ["1.0", "2.0"]), ("", [])])
def test_plot_heatmap_annotates_cells_with_value_format(value_format, expected):
    _, (ax,) = create_figure()
    plot_heatmap(ax, torch.tensor([[1.0, 2.0]], requires_grad=True), ["row"], ["a", "b"], value_format)
    assert [text.get_text() for text in ax.texts] == expected
