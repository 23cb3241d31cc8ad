"""Embedding a whole set of images or texts: cache lookup, batching, and sharding among processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from ..io.batches import compute_cache_keys, read_batches
from ..io.images import ImageSet
from ..trainer.device import Device, select_device
from ..trainer.distributed import get_rank_and_world_size, init_process_group
from .cache import EmbeddingCache, Embeddings

_GPU_BATCH_SIZE = 256
_CPU_BATCH_PIXELS = 96 * 112**2  # per thread
_TEXT_BATCH_SIZE = 32

_is_sharding = ContextVar("is_sharding", default=False)


class ImageBatchEncoder(Protocol):
    """A model that `embed_images` can run."""

    name: str
    device: torch.device

    @property
    def image_size(self) -> int:
        """Side of the model's input in pixels. Reading it may load the model."""

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Convert one RGB image to an array of fixed shape. Called in several threads.

        Args:
            image: An RGB image.
        """

    def encode_image_batch(self, pixels: Tensor) -> Tensor:
        """Compute (batch_size, dim) fp32 embeddings on the CPU.

        Args:
            pixels: (batch_size, ...) the stacked results of `preprocess_image`.
        """


@contextmanager
def shard_embedding(device: Device) -> Iterator[None]:
    """Divide the embedding work in a `with` block among the processes that a launcher such as torchrun started.

    Every process must make the same `encode_images` and `encode_texts` calls in the same order, and each receives
    the complete, identical result. Without a launcher this has no effect.

    Args:
        device: This process's device, which selects the backend of the process group.
    """
    init_process_group(select_device(device))
    _, world_size = get_rank_and_world_size()
    token = _is_sharding.set(world_size > 1)
    try:
        yield
    finally:
        _is_sharding.reset(token)


def _select_shard(keys: Sequence[str]) -> Sequence[str]:
    """Keys are sharded before the cache lookup, because processes on other machines have other caches."""
    if not _is_sharding.get():
        return keys
    rank, world_size = get_rank_and_world_size()
    return keys[rank::world_size]


def _merge_shards(shard: dict[str, Any]) -> dict[str, Any]:
    if not _is_sharding.get():
        return shard
    shards: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(shards, shard)
    return {key: value for other_shard in shards for key, value in other_shard.items()}


def _stack_embeddings(embeddings: Embeddings, keys: Sequence[str]) -> Tensor:
    if not keys:
        return torch.empty(0, 0)
    return torch.from_numpy(np.stack([embeddings[key] for key in keys])).float()


def _choose_batch_size(device: torch.device, image_size: int) -> int:
    if device.type == "cuda":
        return _GPU_BATCH_SIZE
    return max(4, _CPU_BATCH_PIXELS // image_size**2) * torch.get_num_threads()


def _encode_in_batches(
    encoder: ImageBatchEncoder, images: ImageSet, indices: Sequence[int], failures: dict[int, str]
) -> Iterator[tuple[list[int], Tensor]]:
    if not indices:  # a full cache hit must not load the model
        return
    image_size = encoder.image_size

    def load_image(index: int) -> np.ndarray:
        return encoder.preprocess_image(images.open_image(index, image_size))

    batch_size = _choose_batch_size(encoder.device, image_size)
    for batch in read_batches(load_image, indices, batch_size, failures, encoder.name):
        yield list(batch), encoder.encode_image_batch(torch.from_numpy(np.stack(list(batch.values()))))


def embed_images(encoder: ImageBatchEncoder, images: ImageSet, cache_key: str | None) -> tuple[Tensor, dict[int, str]]:
    """Embed each distinct image once.

    Args:
        encoder: The model. It is not loaded if the cache holds every image.
        images: The images.
        cache_key: Identifies the model and its preprocessing; None bypasses the cache.

    Returns:
        (readable_count, dim) embeddings of the readable images in order, and the reason for each other index.
    """
    failures: dict[int, str] = {}
    key_by_index = compute_cache_keys(images, failures)
    index_by_key = {key: index for index, key in key_by_index.items()}
    keys = _select_shard(list(index_by_key))
    cache = None if cache_key is None else EmbeddingCache(cache_key)
    embeddings = {} if cache is None else cache.read(keys)

    missing_indices = [index_by_key[key] for key in keys if key not in embeddings]
    decoding_failures: dict[int, str] = {}
    for batch_indices, batch_embeddings in _encode_in_batches(encoder, images, missing_indices, decoding_failures):
        batch_keys = [key_by_index[index] for index in batch_indices]
        if cache is None:
            embeddings.update(zip(batch_keys, batch_embeddings.numpy()))
        else:
            embeddings.update(cache.write(batch_keys, batch_embeddings))

    embeddings = _merge_shards(embeddings)
    reason_by_key = _merge_shards({key_by_index[index]: reason for index, reason in decoding_failures.items()})
    failures.update({index: reason_by_key[key] for index, key in key_by_index.items() if key in reason_by_key})
    readable_keys = [key for index, key in key_by_index.items() if index not in failures]
    return _stack_embeddings(embeddings, readable_keys), failures


def embed_texts(encode_batch: Callable[[Sequence[str]], Tensor], texts: Sequence[str], cache_key: str) -> Tensor:
    """Embed each distinct text once.

    Args:
        encode_batch: Maps texts to (batch_size, dim) fp32 embeddings on the CPU. Not called on a full cache hit.
        texts: The texts.
        cache_key: Identifies the model.

    Returns:
        (text_count, dim) embeddings.
    """
    keys = _select_shard(list(dict.fromkeys(texts)))
    cache = EmbeddingCache(f"{cache_key} text")
    embeddings = cache.read(keys)
    missing_texts = [text for text in keys if text not in embeddings]
    for start in tqdm(range(0, len(missing_texts), _TEXT_BATCH_SIZE), "encoding texts", delay=1, disable=None):
        batch = missing_texts[start : start + _TEXT_BATCH_SIZE]
        embeddings.update(cache.write(batch, encode_batch(batch)))
    return _stack_embeddings(_merge_shards(embeddings), texts)
