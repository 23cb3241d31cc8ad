"""Device and precision selection, and seeded random state."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

import numpy as np
import torch
from torch import Tensor, nn

from ..base.errors import InputError


class Precision(StrEnum):
    """Floating-point format of convolutions and matrix products."""

    FP32 = "fp32"
    BF16 = "bf16"
    FP16 = "fp16"


DTYPES = {Precision.FP32: torch.float32, Precision.BF16: torch.bfloat16, Precision.FP16: torch.float16}
CPU = torch.device("cpu")
Device = str | torch.device | None  # None selects the fastest available device


def _detect_device_type() -> str:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true":  # set by `accelerate launch --cpu`
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _describe_unsupported_gpu(index: int) -> str | None:
    """Return why this build of PyTorch has no kernels for a CUDA device, or None if it has."""
    capabilities = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))  # none under ROCm
    if not capabilities:
        return None
    major, minor = torch.cuda.get_device_capability(index)
    min_capability = min(map(int, capabilities))
    if 10 * major + minor >= min_capability:
        return None
    return (
        f"{torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, but this build of PyTorch needs "
        f"{min_capability / 10} or higher. To use it, install a build for an older CUDA version from pytorch.org."
    )


def select_device(requested: Device = None) -> torch.device:
    """Resolve a device name.

    Args:
        requested: `cpu`, `cuda`, `cuda:N` or `mps`; None selects a GPU if there is a supported one. Under a
            launcher such as torchrun, `cuda` is the GPU of this process's local rank.

    Raises:
        InputError: If the name is invalid, or the requested device is absent or unsupported.
    """
    name = _detect_device_type() if requested is None else str(requested)
    match = re.fullmatch(r"(cpu|cuda|mps)(?::(\d+))?", name)
    if match is None:
        raise InputError(f"device must be cpu, cuda, cuda:N or mps, got {name!r}.")
    device_type = match[1]
    if device_type == "cpu":
        return torch.device(name)
    index = int(match[2] or os.environ.get("LOCAL_RANK", 0))
    device_count = torch.get_device_module(device_type).device_count()
    if index >= device_count:
        raise InputError(
            f"Cannot use {device_type}:{index}: PyTorch finds {device_count} {device_type} devices. Choose cpu."
        )
    problem = _describe_unsupported_gpu(index) if device_type == "cuda" else None
    if problem is None:
        return torch.device(device_type, index)
    if requested is not None:
        raise InputError(f"Cannot use cuda:{index}: {problem}")
    warnings.warn(f"Running on the CPU. {problem}", stacklevel=1)
    return CPU


def move_model(model: nn.Module, device: torch.device) -> None:
    """Move a model in place, in the channels-last memory format, in which convolutions are faster.

    Args:
        model: The model to move.
        device: The target. On MPS the format stays contiguous, because channels-last breaks batch norm there.
    """
    memory_format = torch.contiguous_format if device.type == "mps" else torch.channels_last
    model.to(device, memory_format=memory_format)  # type: ignore[call-overload]


def move_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device, asynchronously where that is safe (CUDA).

    Args:
        tensor: Returned as it is if it is on `device` already.
        device: The target.
    """
    return tensor.to(device, non_blocking=device.type == "cuda")


def select_precision(device: Device = None) -> Precision:
    """Return the fastest precision that the hardware supports, unless `SNCD_PRECISION` sets one.

    Args:
        device: The device that runs the encoder.
    """
    requested = os.environ.get("SNCD_PRECISION")
    if requested:
        if requested not in DTYPES:
            raise InputError(f"SNCD_PRECISION must be fp32, bf16, fp16 or unset, got {requested!r}.")
        return Precision(requested)
    device = select_device(device)
    if device.type == "cuda":
        return Precision.BF16 if torch.cuda.get_device_capability(device) >= (8, 0) else Precision.FP16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return Precision.BF16
    return Precision.FP32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context in which convolutions and matrix products run in `select_precision(device)`.

    Args:
        device: The device whose operators are autocast.
    """
    precision = select_precision(device)
    if precision is Precision.FP32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


def full_precision(tensor: Tensor) -> torch.autocast:
    """Return a context that disables autocasting.

    Args:
        tensor: Any tensor on the device concerned.
    """
    return torch.autocast(tensor.device.type, enabled=False)


def derive_seed(*keys: int) -> int:
    """Hash several integers into one 32-bit seed.

    Args:
        *keys: Non-negative integers, such as a run's seed and an epoch.
    """
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@contextmanager
def seeded(*keys: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed PyTorch's default generators inside a `with` block, and restore their state after it.

    Args:
        *keys: Integers from which the seed is derived.
        device: A GPU whose generator is seeded in addition to the CPU's.
    """
    seed = derive_seed(*keys)
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would also seed every other GPU
        for gpu in gpus:
            state = torch.Generator(gpu).manual_seed(seed).get_state()
            torch.get_device_module(gpu).set_rng_state(state, gpu)
        yield
