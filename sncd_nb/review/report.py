"""report.html: the review page with a snapshot, thumbnails and the map embedded in it."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import Any

import numpy as np

from ..io.tables import FORMULA_PATTERN
from .bundle import extract_data, render_document
from .projection import compute_map
from .serialization import serialize_snapshot
from .snapshot import ImageLoader, IssueKind, ReviewSnapshot
from .thumbnails import encode_thumbnail, to_data_url

MAX_THUMBNAIL_COUNT = 2500
MAX_THUMBNAIL_BYTES = 5_000_000  # Small enough for an email attachment.
_QUERY_COUNT = 60
_ISSUE_COUNT = 300
_LARGE_SIZE = 300
_SMALL_SIZE = 128
_BYTES_PER_PIXEL = 0.5  # Of a detailed photograph, as a small JPEG in base64.
_BATCH_SIZE = 48

_Thumbnails = dict[int, tuple[int, str]]  # sample index -> (size, data URL)


def _interleave(*sequences: list[int]) -> list[int]:
    return [index for indices in zip_longest(*sequences) for index in indices if index is not None]


def _list_issue_indices(snapshot: ReviewSnapshot) -> list[int]:
    paths = []
    for issue in (snapshot.issues or ())[:_ISSUE_COUNT]:
        paths.append(issue.path)
        if issue.issue == IssueKind.DUPLICATE:
            paths.append(issue.suggestion)
    index_by_path = {path: index for index, path in enumerate(snapshot.paths)}
    return [index_by_path[path] for path in paths if path in index_by_path]


def _list_cluster_indices(snapshot: ReviewSnapshot) -> list[int]:
    """All sample indices, taking from each cluster in turn its most typical and its least confident image."""
    clusters = np.asarray(snapshot.clusters).tolist()
    most_typical = np.argsort(-np.asarray(snapshot.typicality, float)).tolist()
    least_confident = np.argsort(snapshot.confidence).tolist()
    ranks: dict[int, int] = {}
    cluster_sizes: dict[int, int] = defaultdict(int)
    for index in dict.fromkeys(_interleave(most_typical, least_confident)):
        ranks[index] = cluster_sizes[clusters[index]]
        cluster_sizes[clusters[index]] += 1
    return sorted(ranks, key=lambda index: (ranks[index], -cluster_sizes[clusters[index]]))


def _select_thumbnail_sizes(snapshot: ReviewSnapshot) -> list[tuple[int, int]]:
    """(sample index, size) of the thumbnails to embed, in order of priority."""
    sizes: dict[int, int] = {}
    if snapshot.editable:
        spot_checks = [check.sample_index for check in snapshot.spot_checks if check.answer is None]
        sizes = {int(index): _LARGE_SIZE for index in [*spot_checks, *snapshot.queries[:_QUERY_COUNT]]}
    affordable_size = (MAX_THUMBNAIL_BYTES / _BYTES_PER_PIXEL / max(len(snapshot.paths), 1)) ** 0.5
    size = int(np.clip(affordable_size, _SMALL_SIZE, _LARGE_SIZE))
    for index in [*_list_issue_indices(snapshot), *_list_cluster_indices(snapshot)]:
        sizes.setdefault(index, size)
    return list(sizes.items())[:MAX_THUMBNAIL_COUNT]


def _create_thumbnails(snapshot: ReviewSnapshot, load_image: ImageLoader, previous: _Thumbnails) -> _Thumbnails:
    def get_thumbnail(request: tuple[int, int]) -> tuple[int, str]:
        index, size = request
        previous_thumbnail = previous.get(index, (0, ""))
        if previous_thumbnail[0] == size:
            return previous_thumbnail
        url = to_data_url(encode_thumbnail(load_image, index, size))
        return (size, url) if url else previous_thumbnail

    requests = _select_thumbnail_sizes(snapshot)
    thumbnails: _Thumbnails = {}
    byte_count = 0
    with ThreadPoolExecutor(4) as executor:  # Pillow releases the GIL while it decodes.
        for start in range(0, len(requests), _BATCH_SIZE):
            if byte_count >= MAX_THUMBNAIL_BYTES:
                break
            batch = requests[start : start + _BATCH_SIZE]
            for (index, _), (size, url) in zip(batch, executor.map(get_thumbnail, batch)):
                if url:
                    thumbnails[index] = (size, url)
                    byte_count += len(url)
    return thumbnails


def _read_reusable_data(previous_report: str, snapshot: ReviewSnapshot) -> tuple[_Thumbnails, Any]:
    """The thumbnails and the map of a previous report, as far as they show the images of `snapshot`."""
    data = extract_data(previous_report)
    if not isinstance(data, dict) or not snapshot.images_hash:
        return {}, None
    if data.get("pile") == snapshot.images_hash:  # The keys of release 0.3.0.
        return {int(index): (size, url) for (index, url), size in zip(data["pictures"].items(), data["sizes"])}, None
    if data.get("imagesHash") != snapshot.images_hash:
        return {}, None
    thumbnails = {int(index): (size, url) for index, (size, url) in data["thumbnails"].items()}
    return thumbnails, data["coordinates"] if data["runId"] == snapshot.run_id else None


def render_report(snapshot: ReviewSnapshot, load_image: ImageLoader | None, previous_report: str = "") -> str:
    """Render report.html, which works from disk and makes no network request.

    Args:
        snapshot: The state of the run.
        load_image: Source of the images, or None if they are unavailable.
        previous_report: Text of the report that this one replaces. If it shows the same images, its thumbnails and
            map are reused, so the report stays complete after the run is moved away from its images.
    """
    thumbnails, coordinates = _read_reusable_data(previous_report, snapshot)
    if load_image is not None:
        thumbnails = _create_thumbnails(snapshot, load_image, thumbnails)
    serialized = serialize_snapshot(snapshot, has_images=bool(thumbnails))
    if coordinates is None and snapshot.features is not None and serialized["hasMap"]:
        coordinates = compute_map(snapshot.features).tolist()
    data = {
        "runId": snapshot.run_id,
        "importedEdits": list(snapshot.imported_edits),
        "imagesHash": snapshot.images_hash,
        "paths": list(snapshot.paths),
        "snapshot": serialized,
        "coordinates": coordinates,
        "thumbnails": thumbnails,
        "formulaPattern": FORMULA_PATTERN.pattern,
    }
    return render_document("report-entry.js", data)
