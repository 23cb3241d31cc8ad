"""Collective operations that make training in several processes equal to training in one."""

# Each process encodes its shard of a batch, and `all_gather` gives every process all the features. The heads, Sinkhorn,
# the mutual information and the prototypes therefore see the whole batch, and need no distributed code. In the backward
# pass `all_gather` sums the processes' equal gradients and `DistributedDataParallel` averages them, which gives the
# gradient of one process on the whole batch. A schedule's `batch` is that whole batch, so its `lr` needs no scaling.

import os
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..base.errors import require_extra

_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")  # torchrun, MPI


def get_rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of processes: (0, 1) without a process group."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return 0, 1


def init_process_group(device: torch.device) -> None:
    """Initialize the process group, if a launcher has started several processes and there is none yet.

    Args:
        device: This process's device, which selects the backend.
    """
    _, world_size = get_rank_and_world_size()
    if world_size == 1 and any(int(os.environ.get(name, 1)) > 1 for name in _WORLD_SIZE_VARIABLES):
        require_extra("accelerate", "distributed", "Running in several processes")
        from accelerate import PartialState

        PartialState(cpu=device.type == "cpu")


def shard_indices(indices: Tensor) -> Tensor:
    """Return this process's contiguous shard. The last index is repeated to make the shards equally long.

    Args:
        indices: (sample_count,) the same in every process.

    Returns:
        (ceil(sample_count / world_size),) indices.
    """
    rank, world_size = get_rank_and_world_size()
    if world_size == 1:
        return indices
    padding = indices[-1:].repeat(-len(indices) % world_size)
    return torch.cat([indices, padding]).view(world_size, -1)[rank]


class _AllReduceSum(torch.autograd.Function):
    """Differentiable sum over processes."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _AllReduceSum.apply(gradient)


def all_gather(tensor: Tensor, dim: int = 0) -> Tensor:
    """Concatenate a tensor from all processes in rank order. Gradients flow back to each process.

    Args:
        tensor: Of the same shape in every process.
        dim: The dimension to concatenate along.
    """
    rank, world_size = get_rank_and_world_size()
    if world_size == 1:
        return tensor
    shards = [tensor if other_rank == rank else torch.zeros_like(tensor) for other_rank in range(world_size)]
    return _AllReduceSum.apply(torch.cat(shards, dim))


class GlobalBatchNorm(nn.BatchNorm2d):
    """Batch norm with statistics over all processes. Unlike `nn.SyncBatchNorm`, it also runs on CPUs."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Normalize this process's shard of a batch.

        Args:
            inputs: (shard_size, channel_count, height, width).
        """
        _, world_size = get_rank_and_world_size()
        if world_size == 1 or not self.training:
            return super().forward(inputs)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        local_statistics = torch.stack(torch.var_mean(inputs.float(), (0, 2, 3), correction=0))
        variances, means = all_gather(local_statistics[:, None], dim=1)
        mean = means.mean(0)
        variance = variances.mean(0) + means.var(0, correction=0)
        value_count = world_size * inputs[:, 0].numel()
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * value_count / (value_count - 1), self.momentum)
        scale = self.weight * torch.rsqrt(variance + self.eps)
        shift = self.bias - mean * scale
        return torch.addcmul(shift[:, None, None], inputs, scale[:, None, None]).to(inputs.dtype)


def convert_batch_norm(encoder: nn.Module) -> None:
    """Turn every `nn.BatchNorm2d` into a `GlobalBatchNorm`, in place. The state dict does not change.

    Args:
        encoder: The model to convert.
    """
    for layer in encoder.modules():
        if type(layer) is nn.BatchNorm2d:
            layer.__class__ = GlobalBatchNorm
