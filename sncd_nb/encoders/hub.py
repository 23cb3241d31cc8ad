"""Model files: pinned revisions, downloads from the Hugging Face Hub, and the errors of both."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import InputError
from ..base.files import read_text

# The shipped vocabulary embeddings and the confidence calibration were computed with these commits.
PINNED_REVISIONS = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
}
MAX_TIMEOUT_SECONDS = 24 * 3600
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "tokenizer.model", "vocab.txt", "vocab.json")

_CHECKPOINT_NAMES = ("model.safetensors", "pytorch_model.bin")  # in order of preference
# Configuration and tokenizer files, and the numbered module directories of sentence-transformers.
_METADATA_PATTERNS = ["*.json", "*.model", "vocab.txt", "merges.txt", "[0-9]_*/*"]
_EXPORT_PATTERNS = ["onnx/*", "openvino/*", "coreml/*"]

RequiredFiles = Sequence[Sequence[str]]  # one file of each inner sequence must exist


def limit_hub_timeouts() -> None:
    """Cap the timeouts that `HF_HUB_ETAG_TIMEOUT` and `HF_HUB_DOWNLOAD_TIMEOUT` set, at one day.

    The hub's HTTP client passes them to `epoll`, which takes milliseconds as a 32-bit integer. A timeout over 24
    days, the usual way to ask for none, raises `OverflowError` there.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


def find_checkpoint_files(directory: Path) -> list[Path]:
    """Return the weight files that transformers loads from a directory: one file, or all shards.

    Args:
        directory: A saved model.

    Returns:
        An empty list if there is no complete checkpoint.
    """
    for checkpoint_name in _CHECKPOINT_NAMES:
        if (directory / checkpoint_name).is_file():
            return [directory / checkpoint_name]
        index_path = directory / f"{checkpoint_name}.index.json"
        if index_path.is_file():
            shard_names = set(json.loads(read_text(index_path))["weight_map"].values())
            shard_paths = [directory / shard_name for shard_name in sorted(shard_names)]
            if all(path.is_file() for path in shard_paths):
                return shard_paths
    return []


def find_missing_file(directory: Path, required_files: RequiredFiles, needs_checkpoint: bool) -> str | None:
    """Return the name of a file that a model directory lacks, or None.

    transformers does not report missing tokenizer files: it builds an empty tokenizer.

    Args:
        directory: A saved model.
        required_files: Groups of alternative file names.
        needs_checkpoint: Whether the weights are required too.
    """
    for alternatives in required_files:
        if not any((directory / file_name).is_file() for file_name in alternatives):
            return alternatives[0]
    if needs_checkpoint and not find_checkpoint_files(directory):
        return " or ".join(_CHECKPOINT_NAMES)
    return None


def download_model(
    repository: str, revision: str | None, required_files: RequiredFiles, needs_checkpoint: bool
) -> Path:
    """Return a model's snapshot directory. No request is sent if the hub cache holds the required files.

    Args:
        repository: Hub name, such as `google/siglip-base-patch16-224`.
        revision: Commit, branch or tag; None is the main branch.
        required_files: Groups of alternative file names.
        needs_checkpoint: Whether to download the weights, in one format only.
    """
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached_config = try_to_load_from_cache(repository, "config.json", revision=revision)
    if isinstance(cached_config, str):
        directory = Path(cached_config).parent
        if find_missing_file(directory, required_files, needs_checkpoint) is None:
            return directory

    def download_files(patterns: list[str]) -> Path:
        return Path(
            snapshot_download(repository, revision=revision, allow_patterns=patterns, ignore_patterns=_EXPORT_PATTERNS)
        )

    print(f"Downloading {repository} from the Hugging Face Hub; later runs use the cached copy.", file=sys.stderr)
    # The weights come last, so that an interrupted download never passes for a complete one.
    directory = download_files(_METADATA_PATTERNS)
    for checkpoint_name in _CHECKPOINT_NAMES:
        if needs_checkpoint and not find_checkpoint_files(directory):
            directory = download_files([checkpoint_name, checkpoint_name.replace(".", "-*-of-*.")])
    return directory


def _list_causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while causes[-1].__cause__ is not None and causes[-1].__cause__ not in causes:
        causes.append(causes[-1].__cause__)
    return causes


def _explain_hub_error(error: Exception, repository: str) -> str:
    """Return the cause and the remedy. The client wraps most HTTP errors in one that blames the connection."""
    from huggingface_hub import constants, errors

    causes = _list_causes(error)

    def is_caused_by(*error_types: type[BaseException]) -> bool:
        return any(isinstance(cause, error_types) for cause in causes)

    reason = _summarize_error(causes[-1])
    responses = [getattr(cause, "response", None) for cause in causes]
    status_code = next((response.status_code for response in responses if response is not None), None)
    if is_caused_by(errors.GatedRepoError):
        return f"it is gated. Accept its terms at https://huggingface.co/{repository}, then run `hf auth login`."
    if is_caused_by(errors.RevisionNotFoundError):
        return "the hub does not have the requested revision."
    if is_caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
        return "no such directory or hub repository exists. Check the name; for a private model, run `hf auth login`."
    if status_code == 429:
        return "the hub is rate-limiting requests (HTTP 429). Retry later, or run `hf auth login` for a higher limit."
    if status_code is not None:
        return f"the hub responded with HTTP {status_code} ({reason})."
    is_transport_error = any(type(cause).__module__.startswith(("httpx", "requests")) for cause in causes)
    if is_transport_error or is_caused_by(ConnectionError, TimeoutError, errors.LocalEntryNotFoundError):
        return (
            f"it is not in the cache, and the hub is unreachable ({reason}). To work offline, run `hf download "
            f"{repository}{_format_revision_option(repository)}` on a connected machine and copy its "
            "~/.cache/huggingface directory to this one."
        )
    cache_directory = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    if type(causes[-1]).__name__ == "SafetensorError":
        return f"its cached weights are corrupt ({reason}). Delete {cache_directory} to download them again."
    return f"{_summarize_error(error)}."


def _format_revision_option(repository: str) -> str:
    return f" --revision {PINNED_REVISIONS[repository]}" if repository in PINNED_REVISIONS else ""


def _summarize_error(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


@contextmanager
def access_model_files(location: str) -> Iterator[None]:
    """Enclose code that downloads or loads a model: cap the hub's timeouts, and turn failures into `InputError`.

    Args:
        location: The model's hub name or directory.

    Raises:
        InputError: With the cause in its message, and the original exception as its `__cause__`.
    """
    is_local = Path(location).is_dir()
    if not is_local:
        limit_hub_timeouts()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        explanation = f"{_summarize_error(error)}." if is_local else _explain_hub_error(error, location)
        raise InputError(f"Cannot load the model {location}: {explanation}") from error
