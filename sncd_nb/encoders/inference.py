"""One batch through a network: mixed precision, CPU threads, and recovery from overflow and exhausted GPU memory."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..base.errors import InputError
from ..trainer.device import DTYPES, Precision

Inputs = Mapping[str, Tensor]  # keyword arguments of a forward function, each (batch_size, ...)


def normalize_pixels(pixels: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Standardize a batch of images on its own device.

    Args:
        pixels: (batch_size, height, width, 3) uint8.
        mean: (3,) for values in [0, 1].
        std: (3,) for values in [0, 1].

    Returns:
        (batch_size, 3, height, width) fp32.
    """
    return ((pixels / 255 - mean.to(pixels.device)) / std.to(pixels.device)).permute(0, 3, 1, 2)


@contextmanager
def report_out_of_memory(model_name: str, device: torch.device) -> Iterator[None]:
    """Turn `torch.OutOfMemoryError` into an `InputError` that names the model and the device.

    Args:
        model_name: The model that is moved or run in the `with` block.
        device: Its device.
    """
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{device} ran out of memory for {model_name}. Stop other programs that use the GPU, choose a smaller "
            "model, or give --device cpu."
        ) from error


def prepare_network(network: nn.Module, model_name: str, device: torch.device, precision: Precision) -> None:
    """Move an fp32 network to its device, in place.

    For bf16, the weights that autocasting would convert on every call are converted once. For fp16 they stay in
    fp32, so that `run_inference` can repeat a computation that overflows.

    Args:
        network: The network.
        model_name: For error messages.
        device: Where it runs.
        precision: The precision that `run_inference` will be given.
    """
    if precision is Precision.BF16:
        for module in network.modules():
            if type(module) in (nn.Linear, nn.Conv2d, nn.MultiheadAttention):
                module.to(torch.bfloat16)
    with report_out_of_memory(model_name, device):
        network.to(device)


def _split_inputs(inputs: Inputs, chunk_count: int) -> list[Inputs]:
    chunks_by_name = [tensor.tensor_split(chunk_count) for tensor in inputs.values()]
    return [dict(zip(inputs, chunks)) for chunks in zip(*chunks_by_name)]


def _get_batch_size(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))


def _run_forward(forward: Callable[..., Tensor], inputs: Inputs, device: torch.device, precision: Precision) -> Tensor:
    """Halve the batch for as long as it does not fit in GPU memory."""
    half_dtype = None if precision is Precision.FP32 else DTYPES[precision]
    try:
        with torch.no_grad(), torch.autocast(device.type, half_dtype, enabled=half_dtype is not None):
            return forward(**{name: tensor.to(device) for name, tensor in inputs.items()}).float().cpu()
    except torch.OutOfMemoryError:
        if _get_batch_size(inputs) == 1:
            raise
    # Outside the handler, whose traceback keeps the failed attempt's tensors allocated.
    return torch.cat([_run_forward(forward, half, device, precision) for half in _split_inputs(inputs, 2)])


def _map_in_threads(function: Callable[[Inputs], Tensor], chunks: list[Inputs]) -> list[Tensor]:
    """Give each CPU thread whole chunks, so that threads do not synchronize after every operator."""
    thread_count = torch.get_num_threads()
    if thread_count == 1 or len(chunks) == 1:
        return [function(chunk) for chunk in chunks]
    try:
        with ThreadPoolExecutor(thread_count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(function, chunks))
    finally:
        torch.set_num_threads(thread_count)  # new threads inherit the last value that any thread has set


def run_inference(
    forward: Callable[..., Tensor],
    inputs: Inputs,
    model_name: str,
    device: torch.device,
    precision: Precision,
    chunk_size: int | None = None,
) -> Tensor:
    """Compute a batch's embeddings. Samples that overflow in fp16 are computed again in fp32.

    Args:
        forward: Maps `inputs`, as keyword arguments on `device`, to (batch_size, dim).
        inputs: Tensors (batch_size, ...) on the CPU.
        model_name: For error messages.
        device: The device of the weights.
        precision: The precision of autocasting.
        chunk_size: If given, the batch is split into chunks of at most this many samples, small enough for the CPU
            cache, which run in parallel threads.

    Returns:
        (batch_size, dim) finite values, in fp32 on the CPU.
    """
    chunks = [inputs] if chunk_size is None else _split_inputs(inputs, -(-_get_batch_size(inputs) // chunk_size))
    with report_out_of_memory(model_name, device):
        embeddings = torch.cat(_map_in_threads(lambda chunk: _run_forward(forward, chunk, device, precision), chunks))
        overflowed = ~embeddings.isfinite().all(1)
        if overflowed.any() and precision is Precision.FP16:
            retried_inputs = {name: tensor[overflowed] for name, tensor in inputs.items()}
            embeddings[overflowed] = _run_forward(forward, retried_inputs, device, Precision.FP32)
    if not embeddings.isfinite().all():
        raise InputError(f"{model_name} returns NaN or infinite values. Check its weights.")
    return embeddings
