import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.support.diagram import plot_architecture, plot_course_map


@pytest.mark.parametrize("lesson", [*range(1, 21), "10b"])
def test_course_map_highlights_part_of_the_map_for_every_lesson(lesson):
    assert len({patch.get_edgecolor() for patch in plot_course_map(lesson).axes[0].patches}) == 2


def test_course_map_rejects_unknown_lesson():
    with pytest.raises(InputError, match="got 21"):
        plot_course_map(21)


def test_architecture_formulas_render():
    assert plot_architecture()._repr_png_().startswith(b"\x89PNG")
