"""The paths and content hashes of a run's images, and which image an annotation refers to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...base.files import compute_fingerprint
from .log import ImageAnnotation


@dataclass(frozen=True)
class ImageIndex:
    """A run's unlabeled images, by sample index.

    Attributes:
        paths: The unique path of each image.
        hashes: Its content hash; "" in formats 1 and 2.
    """

    paths: Sequence[str]
    hashes: Sequence[str]

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def index_by_path(self) -> dict[str, int]:
        """Path -> sample index."""
        return {path: index for index, path in enumerate(self.paths)}

    @cached_property
    def index_by_hash(self) -> dict[str, int]:
        """Content hash -> the sample index of one image with that content."""
        return {content_hash: index for index, content_hash in enumerate(self.hashes) if content_hash}

    @cached_property
    def tag(self) -> str:
        """A short hash of every path and its content. Exported tables carry it."""
        return compute_fingerprint([list(self.paths), list(self.hashes)])[:6]

    def find_image(self, image: ImageAnnotation) -> int | None:
        """Return the sample index of an annotated image, or None if the run does not have it.

        Args:
            image: It is found by its path, or by its content if that path is gone or holds another image.
        """
        index = self.index_by_path.get(image.path)
        if image.content_hash and (index is None or self.hashes[index] not in (image.content_hash, "")):
            return self.index_by_hash.get(image.content_hash)
        return index

    def annotate(self, sample_index: int, name: str = "") -> ImageAnnotation:
        """Return an image as an event stores it.

        Args:
            sample_index: The image.
            name: Its class name.
        """
        return ImageAnnotation(self.paths[sample_index], self.hashes[sample_index], name)
