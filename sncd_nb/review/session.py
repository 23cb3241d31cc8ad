"""The request protocol between the page and Python, over a WebSocket or a notebook kernel."""

import json
import logging
from enum import StrEnum
from typing import Any

from ..base.errors import InputError
from .projection import compute_map
from .serialization import serialize_snapshot
from .snapshot import EditHandler, ImageLoader, ReviewSnapshot, SnapshotGetter, parse_edit
from .thumbnails import encode_thumbnail, to_data_url

MAX_THUMBNAIL_SIZE = 1200


class RequestType(StrEnum):
    """The `type` field of a request."""

    SNAPSHOT = "snapshot"
    EDIT = "edit"
    THUMBNAILS = "thumbnails"
    MAP = "map"
    PING = "ping"


class ReviewSession:
    """Handles the page's requests. Call `handle_request` from one thread at a time.

    Args:
        get_snapshot: Returns the current state of the run.
        apply_edit: Stores an edit.
        load_image: Source of the images, or None if they are unavailable.
    """

    def __init__(self, get_snapshot: SnapshotGetter, apply_edit: EditHandler, load_image: ImageLoader | None) -> None:
        self._get_snapshot = get_snapshot
        self._apply_edit = apply_edit
        self._load_image = load_image
        self._maps: dict[str, list[list[int]]] = {}
        self._set_snapshot(get_snapshot())

    def handle_request(self, text: str) -> str:
        """Handle one request.

        Args:
            text: A JSON object with `id`, `type` and the `pathsHash` of the snapshot that the page displays.

        Returns:
            A JSON object with the same `id`, and with `error` if the request failed.
        """
        request = json.loads(text)
        try:
            response = self._dispatch(request)
        except InputError as error:
            response = {"error": str(error)}
        except Exception as error:  # Whatever the cause, the page must report that the edit is not stored.
            logging.getLogger(__name__).exception("A request from the review page failed.")
            response = {"error": f"{type(error).__name__}: {error}"}
        return json.dumps({"id": request["id"], **response}, separators=(",", ":"))

    def get_thumbnail(self, paths_hash: str, sample_index: int, size: int) -> bytes:
        """Return a JPEG, or no bytes if the run has no such image.

        Args:
            paths_hash: Identifies the list of paths that `sample_index` refers to.
            sample_index: The image.
            size: Side of the thumbnail in pixels, at most `MAX_THUMBNAIL_SIZE`.
        """
        is_valid = 0 <= sample_index < len(self._snapshot.paths) and 0 < size <= MAX_THUMBNAIL_SIZE
        if self._load_image is None or paths_hash != self._paths_hash or not is_valid:
            return b""
        return encode_thumbnail(self._load_image, sample_index, size)

    def _dispatch(self, request: dict[str, Any]) -> dict[str, Any]:
        paths_hash = request.get("pathsHash", "")
        match RequestType(request["type"]):
            case RequestType.PING:
                return {}
            case RequestType.THUMBNAILS:
                jpegs = [self.get_thumbnail(paths_hash, index, size) for index, size in request["thumbnails"]]
                return {"thumbnails": [to_data_url(jpeg) for jpeg in jpegs]}
            case RequestType.MAP:
                return {"coordinates": self._get_map(paths_hash)}
            case RequestType.EDIT:
                if not self._snapshot.editable:
                    raise InputError("This run does not accept answers.")
                snapshot = self._apply_edit(parse_edit(request["edit"]))
            case RequestType.SNAPSHOT:
                snapshot = self._get_snapshot()
        response: dict[str, Any] = {"snapshot": self._set_snapshot(snapshot)}
        if paths_hash != self._paths_hash:
            response["paths"] = list(snapshot.paths)
        return response

    def _get_map(self, paths_hash: str) -> list[list[int]]:
        if self._snapshot.features is None or paths_hash != self._paths_hash:
            raise InputError("The run has no map of these images. Reload the page.")
        if paths_hash not in self._maps:
            self._maps = {paths_hash: compute_map(self._snapshot.features).tolist()}
        return self._maps[paths_hash]

    def _set_snapshot(self, snapshot: ReviewSnapshot) -> dict[str, Any]:
        serialized = serialize_snapshot(snapshot, has_images=self._load_image is not None)
        self._snapshot = snapshot
        self._paths_hash = serialized["pathsHash"]
        return serialized
