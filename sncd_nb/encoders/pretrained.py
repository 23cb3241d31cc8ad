"""The identity of a pretrained model: its location, revision, precision and cache key."""

import hashlib
import os
import re
from functools import cached_property
from pathlib import Path

from ..base.errors import InputError
from ..base.files import compute_fingerprint, read_bytes
from ..trainer.device import Device, Precision, select_device, select_precision
from .hub import (
    PINNED_REVISIONS,
    RequiredFiles,
    access_model_files,
    download_model,
    find_checkpoint_files,
    find_missing_file,
)
from .int8 import is_int8_supported

_SOURCE_PREFIX_PATTERN = re.compile(r"^(hf[-_]hub|local-dir):")  # timm's spelling of a hub name and a directory
_COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")


class PretrainedModel:
    """A model on the hub or in a directory. Nothing is downloaded or loaded until it is needed.

    Args:
        name: Hub name, optionally followed by `@revision`, or directory.
        device: Where the model runs; None selects the fastest device.
        revision: The `revision` that a run recorded. The model is then exactly that one, or loading fails.
    """

    required_files: RequiredFiles = (("config.json",),)
    needs_checkpoint = True  # False if the model's library downloads the weights itself
    is_quantizable = False  # whether the features are known to tolerate int8

    def __init__(self, name: str, device: Device = None, revision: str | None = None):
        self.name = name
        self.device = select_device(device)
        self.float_precision: Precision = select_precision(self.device)
        self._source = os.path.expanduser(_SOURCE_PREFIX_PATTERN.sub("", name))
        self.is_local = Path(self._source).is_dir()
        self._requested_revision = revision
        if not self.is_local:
            self._source, _, named_revision = self._source.partition("@")
            self._requested_revision = revision or named_revision or None

    @cached_property
    def location(self) -> str:
        """The hub repository or the directory."""
        return self._source

    @cached_property
    def directory(self) -> Path:
        """The directory with the model's files, which are downloaded if necessary."""
        with access_model_files(self.location):
            directory = Path(self.location)
            if not self.is_local:
                revision = self._requested_revision or PINNED_REVISIONS.get(self.location)
                directory = download_model(self.location, revision, self.required_files, self.needs_checkpoint)
            missing_file = find_missing_file(directory, self.required_files, self.needs_checkpoint)
        if missing_file is not None:
            raise InputError(f"Cannot load the model {self.location}: it has no {missing_file}.")
        return directory

    @cached_property
    def revision(self) -> str:
        """The hub commit, or a hash of a local directory's weights."""
        if not self.is_local:
            revision = self._requested_revision or PINNED_REVISIONS.get(self.location, "")
            return revision if _COMMIT_PATTERN.fullmatch(revision) else self.directory.name
        revision = self._hash_weights()
        if self._requested_revision not in (None, revision):
            raise InputError(
                f"The weights in {self.name} changed after the run. Restore them, or redo the run with --overwrite."
            )
        return revision

    def _hash_weights(self) -> str:
        directory = Path(self.location)
        with access_model_files(self.location):
            paths = find_checkpoint_files(directory)
            if not paths:  # timm also loads checkpoints with other names
                paths = sorted(path for path in directory.iterdir() if path.suffix in (".safetensors", ".bin", ".pth"))
            digest = hashlib.sha256()
            for path in paths:
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()[:40]

    @cached_property
    def uses_int8(self) -> bool:
        """Whether the linear layers are quantized. Setting `SNCD_PRECISION` turns that off."""
        return self.is_quantizable and not os.environ.get("SNCD_PRECISION") and is_int8_supported(self.device)

    @property
    def precision(self) -> str:
        """The number formats in use, such as `fp32` or `bf16+int8`."""
        return f"{self.float_precision}+int8" if self.uses_int8 else str(self.float_precision)

    @cached_property
    def cache_key(self) -> str:
        """What determines the model's outputs, apart from its inputs."""
        version = self.revision
        if self.is_local:  # its configuration and tokenizer can be edited without a change to the weights
            paths = sorted(Path(self.location).rglob("*.json"))
            version = compute_fingerprint([version, *(hashlib.sha256(read_bytes(path)).hexdigest() for path in paths)])
        return f"{Path(self._source).name} {version[:12]} {self.device.type} {self.precision}"
