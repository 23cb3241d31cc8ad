"""Box-and-arrow diagrams: the map of the course, and the paper's architecture with its tensor shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from ..base.errors import InputError
from ..base.plots import create_figure


@dataclass(frozen=True)
class _Node:
    x: float
    y: float
    caption: str
    lessons: tuple[str, ...]  # the first one introduces the node, and is printed in its corner


@dataclass(frozen=True)
class _Palette:
    fill: str
    line: str
    text: str


_HIGHLIGHTED = _Palette(fill="#ffe3a3", line="#a85f00", text="black")
_DIMMED = _Palette(fill="#f3f4f6", line="#9aa0a8", text="#565d66")

_COURSE_NODES = {
    "images": _Node(0, 0, "images, some\nwith labels", ("01",)),
    "names": _Node(0, 2, "names of\nall classes", ("01", "10b")),
    "z": _Node(1, 0, "encoder\nfeatures $z$", ("03", "09", "10", "10b")),
    "g": _Node(3, 0, "heads\nclusters $g$", ("04", "09", "10")),
    "s": _Node(1, 1, "prototypes $F$\nvisual scores $s$", ("05", "09")),
    "M": _Node(1, 2, "word vectors\nsimilarity $M$", ("06", "10b")),
    "p": _Node(3, 2, "softmax of $sM$\nnames $p$", ("06", "09", "10b")),
    "mi": _Node(3, 1, "mutual\ninformation", ("07", "09", "11")),
    "pseudo": _Node(2, 1, "Algorithm 1\npseudo-labels", ("08", "09", "11")),
    "metrics": _Node(4, 1, "clustering and\nnaming accuracy", ("02", "11")),
    "12": _Node(0, 3.5, "pretrained\nencoders", ("12",)),
    "13": _Node(1, 3.5, "naming by\nassignment", ("13",)),
    "14": _Node(2, 3.5, "transductive\nzero-shot", ("14",)),
    "15": _Node(3, 3.5, "generalized\ndiscovery", ("15",)),
    "16": _Node(4, 3.5, "number of\nclusters", ("16",)),
    "17": _Node(4, 4.5, "open-set\nrecognition", ("17",)),
    "18": _Node(3, 4.5, "calibration", ("18",)),
    "19": _Node(2, 4.5, "active\nlearning", ("19",)),
    "20": _Node(1, 4.5, "your own\nresearch", ("20",)),
}
_COURSE_PATHS = [
    ("images", "z", "g", "metrics"),
    ("z", "s", "p", "metrics"),
    ("names", "M", "p"),
    ("g", "mi"),
    ("p", "mi"),
    ("g", "pseudo", "s"),
    ("p", "pseudo"),
    tuple(str(lesson) for lesson in range(12, 21)),
]

_ARCHITECTURE_NODES = {
    "x": _Node(1, 0, "views of a batch $x$\n$(V, B, 3, h, w)$", ("04",)),
    "z": _Node(1, 1, "ResNet-18: features $z$\n$(V, B, D)$", ("03",)),
    "logits": _Node(0, 2, "labeled + clustering heads\nlogits $\\ell$: $(V, H, B, C)$", ("04",)),
    "s": _Node(2, 2, "visual scores $s = zF^\\top$\n$(2, B, C)$", ("05",)),
    "F": _Node(3, 2, "prototypes $F$\n$(C, D)$", ("05",)),
    "q": _Node(0, 3, "labels, Sinkhorn: targets $q$\n$(2, H, B, C)$", ("04",)),
    "g": _Node(1, 3, "$g$ = softmax$(\\ell / \\tau)$\n$(V, H, B, C)$", ("04",)),
    "p": _Node(2, 3, "$p$ = softmax$(sM)$\n$(2, B, C)$", ("06",)),
    "M": _Node(3, 3, "name similarity $M$\n$(C, C)$", ("06",)),
    "cluster": _Node(0, 4, "swapped prediction\n$L_\\mathrm{cluster}$", ("04",)),
    "P": _Node(1, 4, "joint $P$: $(2, H, C, C)$\n$L_\\mathrm{MI} = -I(P)$", ("07",)),
    "S": _Node(2, 4, "each epoch: anchor counts $S$\n$(C^u, C^u)$", ("08",)),
    "pseudo": _Node(3, 4, "pseudo-labels: $(N^u,)$\nupdate the novel rows of $F$", ("08",)),
    "loss": _Node(0.5, 5, "$L = L_\\mathrm{cluster} + \\alpha L_\\mathrm{MI}$\nscalar", ("09",)),
}
_ARCHITECTURE_PATHS = [
    ("x", "z", "logits", "q", "cluster", "loss"),
    ("logits", "g", "cluster"),
    ("z", "s", "p", "P", "loss"),
    ("g", "P"),
    ("F", "s"),
    ("M", "p", "S", "pseudo"),
    ("g", "S"),
]


def _draw_graph(
    ax: Axes, nodes: Mapping[str, _Node], paths: Sequence[Sequence[str]], highlighted: Collection[str], box_width: float
) -> None:
    """Draw a box for each node, and an arrow between consecutive nodes of each path."""
    box_height = 0.6
    palettes = {key: _HIGHLIGHTED if key in highlighted else _DIMMED for key in nodes}
    boxes = {}
    for key, node in nodes.items():
        palette = palettes[key]
        left = node.x - box_width / 2
        top = node.y - box_height / 2
        box = FancyBboxPatch((left, top), box_width, box_height, "round,pad=0.03", fc=palette.fill, ec=palette.line)
        boxes[key] = ax.add_patch(box)
        ax.text(node.x, node.y + 0.06, node.caption, ha="center", va="center", color=palette.text, fontsize=9.5)
        ax.text(left - 0.01, top, node.lessons[0], va="top", color=palette.text, fontsize=7.5, weight="bold")
    for path in paths:
        for source, target in pairwise(path):
            arrow = FancyArrowPatch(
                (nodes[source].x, nodes[source].y),
                (nodes[target].x, nodes[target].y),
                patchA=boxes[source],
                patchB=boxes[target],
                arrowstyle="-|>",
                mutation_scale=12,
                color=palettes[target].line,
            )
            ax.add_patch(arrow)
    ax.set_axis_off()


def plot_course_map(lesson: int | str | None = None) -> Figure:
    """Plot the parts of the course.

    Args:
        lesson: The lesson whose parts are highlighted, such as 4 or `10b`; all parts by default.
    """
    lesson_key = str(lesson).zfill(2)
    highlighted = [key for key, node in _COURSE_NODES.items() if lesson is None or lesson_key in node.lessons]
    if not highlighted:
        raise InputError(f"lesson must be a number from 1 to 20 or '10b', got {lesson!r}.")
    figure, (ax,) = create_figure(1, 9, 5)
    _draw_graph(ax, _COURSE_NODES, _COURSE_PATHS, highlighted, box_width=0.72)
    ax.text(-0.39, -0.5, "Part I: the paper's method", weight="bold", fontsize=10)
    ax.text(4.39, -0.5, "09 trains it, 10 and 10b compare it, 11 tests its claims", ha="right", fontsize=9)
    ax.text(-0.39, 3.0, "Part II: discovery with pretrained encoders", weight="bold", fontsize=10)
    ax.set(xlim=(-0.45, 4.45), ylim=(4.9, -0.75))
    return figure


def plot_architecture() -> Figure:
    """Plot the paper's model during discovery, with the shape of each tensor and the lesson that builds it."""
    figure, (ax,) = create_figure(1, 9.6, 5.6)
    _draw_graph(ax, _ARCHITECTURE_NODES, _ARCHITECTURE_PATHS, _ARCHITECTURE_NODES, box_width=0.82)
    ax.text(-0.44, 1.3, "Clustering branch", weight="bold", fontsize=10)
    ax.text(3.44, 1.3, "Classification branch", ha="right", weight="bold", fontsize=10)
    legend = [
        "$B$ images of $h \\times w$ pixels, $V$ views (2 are large)",
        "$D$ feature dimensions, $H$ clustering heads",
        "$C$ classes, $C^u$ of them novel; $N^u$ unlabeled images",
    ]
    ax.text(3.44, -0.3, "\n".join(legend), ha="right", va="top", fontsize=9.5, linespacing=1.5)
    ax.set(xlim=(-0.5, 3.5), ylim=(5.4, -0.5))
    return figure
