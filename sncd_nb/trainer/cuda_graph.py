"""Capture of a whole training step in one CUDA graph."""

from collections.abc import Callable

import torch

from .batches import RawBatch

WARMUP_STEPS = 3


class CudaGraphStep:
    """Runs a training step eagerly `WARMUP_STEPS` times, then captures it, and replays it from then on.

    The eager steps are ordinary training steps. They trigger what cannot be captured: compilation, cuDNN's
    algorithm search, and the allocation of optimizer state. A replay launches all kernels with one call.

    Args:
        step: The step. Its shapes must be static, it must not synchronize with the host, and whatever changes
            between steps must be in tensors that are updated in place.
        device: The CUDA device that it runs on.
    """

    def __init__(self, step: Callable[[RawBatch], None], device: torch.device):
        self.step = step
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()
        self.static_batch: RawBatch | None = None
        self.call_count = 0

    def __call__(self, batch: RawBatch) -> None:
        """Train on one batch.

        Args:
            batch: Has the same shapes in every call.
        """
        if self.static_batch is None:
            self.static_batch = RawBatch(*(tensor.clone() for tensor in batch))
        for static_tensor, tensor in zip(self.static_batch, batch):
            static_tensor.copy_(tensor)
        with torch.cuda.device(self.device):
            if self.call_count < WARMUP_STEPS:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.step(self.static_batch)
                torch.cuda.current_stream().wait_stream(self.stream)
            else:
                if self.call_count == WARMUP_STEPS:
                    with torch.cuda.graph(self.graph, stream=self.stream):
                        self.step(self.static_batch)
                self.graph.replay()
        self.call_count += 1
