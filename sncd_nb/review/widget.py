"""`result.review()`: the page in a notebook's output. Needs the `notebook` extra."""

from typing import Any

from anywidget import AnyWidget

from .bundle import bundle_script
from .session import ReviewSession
from .snapshot import EditHandler, ImageLoader, SnapshotGetter


class ReviewWidget(AnyWidget):
    """The review page. It is displayed when it is the last value of a cell."""

    _esm = bundle_script("widget-entry.js")

    def __repr__(self) -> str:
        return "The review page. Run this cell in JupyterLab or Colab to see it."


def create_widget(
    get_snapshot: SnapshotGetter, apply_edit: EditHandler, load_image: ImageLoader | None
) -> ReviewWidget:
    """Create the widget. Data travels in messages, not in its state, so none is saved with the notebook.

    Args:
        get_snapshot: Returns the current state of the run.
        apply_edit: Stores an edit.
        load_image: Source of the images, or None if they are unavailable.
    """
    session = ReviewSession(get_snapshot, apply_edit, load_image)

    def handle_message(widget: ReviewWidget, message: dict[str, str], buffers: Any) -> None:
        widget.send({"response": session.handle_request(message["request"])})

    widget = ReviewWidget()
    widget.on_msg(handle_message)
    return widget
