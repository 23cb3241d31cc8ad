"""Stores lists of strings in a safetensors file, which holds only tensors."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor


def encode_strings(strings: Sequence[str]) -> Tensor:
    """Encode strings as the bytes of a JSON list.

    Args:
        strings: Any strings.

    Returns:
        (byte_count,) uint8.
    """
    return torch.frombuffer(bytearray(json.dumps(list(strings)).encode()), dtype=torch.uint8)


def decode_strings(encoded: Tensor) -> list[str]:
    """Invert `encode_strings`.

    Args:
        encoded: (byte_count,) uint8.
    """
    return json.loads(encoded.numpy().tobytes())
