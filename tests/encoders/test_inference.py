from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from sncd_nb.base.errors import InputError
from sncd_nb.encoders.inference import run_inference
from sncd_nb.trainer.device import CPU, Precision

VALUES = torch.arange(14.0).view(7, 2)


def run_on_cpu(forward, values=VALUES, precision=Precision.FP32, chunk_size=None):
    return run_inference(forward, {"values": values}, "my-model", CPU, precision, chunk_size)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_chunks_return_in_order(set_thread_count, thread_count):
    set_thread_count(thread_count)
    assert run_on_cpu(lambda values: -values, chunk_size=2).equal(-VALUES)


def test_thread_count_is_restored(set_thread_count):
    set_thread_count(3)
    run_on_cpu(lambda values: values, chunk_size=2)
    with ThreadPoolExecutor() as pool:
        assert [torch.get_num_threads(), pool.submit(torch.get_num_threads).result()] == [3, 3]


def test_samples_that_overflow_in_fp16_are_retried_in_fp32():
    batch_sizes = []

    def forward(values):
        batch_sizes.append(len(values))
        return F.linear(values, torch.tensor([[1000.0]]))

    assert run_on_cpu(forward, torch.tensor([[1.0], [1000.0]]), Precision.FP16).tolist() == [[1e3], [1e6]]
    assert batch_sizes == [2, 1]


def test_nan_in_fp32_is_refused():
    with pytest.raises(InputError, match="my-model returns NaN"):
        run_on_cpu(lambda values: values / 0)


def create_limited_forward(max_batch_size):
    def forward(values):
        if len(values) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return values

    return forward


def test_batch_is_halved_until_it_fits_in_memory():
    assert run_on_cpu(create_limited_forward(2)).equal(VALUES)


def test_out_of_memory_error_names_its_cause():
    with pytest.raises(InputError, match="ran out of memory for my-model") as error:
        run_on_cpu(create_limited_forward(0))
    assert isinstance(error.value.__cause__, torch.OutOfMemoryError)
