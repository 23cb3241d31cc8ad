"""Two processes against one. `torchrun` runs this same file as each process's script."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves

from sncd_nb.base.configs import PaperConfig, ScheduleConfig
from sncd_nb.base.errors import OutOfTime
from sncd_nb.data import Task
from sncd_nb.encoder import ResNet18
from sncd_nb.trainer.batches import extract_features
from sncd_nb.trainer.checkpoints import Checkpointer
from sncd_nb.trainer.device import CPU, seeded
from sncd_nb.trainer.distributed import get_rank_and_world_size, init_process_group
from sncd_nb.training import Sncd, Supervised, fit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's loopback interface")]

PRECISIONS = ("fp32", "bf16")
OUTPUTS = ("losses", "gradients", "state", "scores")


def train_and_resume(directory):
    """Two epochs of one step each. After the first, only the last process's deadline has passed."""
    init_process_group(CPU)
    rank, world_size = get_rank_and_world_size()
    config = PaperConfig(8, 4, heads=2, hidden=8, projection=4, k=3)
    with seeded(0):
        images = torch.randint(256, (20, 3, 8, 8), dtype=torch.uint8)
        task = Task(images, torch.arange(9) % 3, list("abc"), list("xyz"))  # neither 9 nor 11 is divisible by 2
        encoder = ResNet18(config)
        learner = Sncd(Supervised(encoder, encoder.feature_dim, 3), torch.randn(6, 5), config)
    gradients = []
    random_draws = []
    completed_call_count = 0

    def create_fixed_views(shard, indices):
        random_draws.append(torch.rand(()).item())
        views = shard / 255
        return [torch.stack([views, views.flip(-1)]), views[None, ..., 2:, 2:]]

    def record_gradients(*_):
        gradients.append([parameter.grad.clone() for parameter in learner.parameters()])

    with register_optimizer_step_pre_hook(record_gradients):
        for deadline in (0 if rank == world_size - 1 else float("inf"), float("inf")):
            with suppress(OutOfTime):
                checkpointer = Checkpointer(directory, deadline)
                fit(
                    learner,
                    task,
                    create_fixed_views,
                    ScheduleConfig(2, 20, 0.002),
                    checkpointer=checkpointer,
                    device=CPU,
                )
                completed_call_count += 1
    scores = learner.predict_scores(extract_features(encoder, images, task.unlabeled_indices))
    return {
        "world_size": world_size,
        "completed_call_count": completed_call_count,
        "random_draws": random_draws,
        "losses": [{key: value for key, value in row.items() if key != "seconds"} for row in learner.history],
        "gradients": gradients[0],
        "state": {key: value for key, value in learner.state_dict().items() if value.is_floating_point()},
        "scores": [scores.cluster_scores, scores.name_scores],
    }


def train_in_each_precision(directory):
    results = {}
    for precision in PRECISIONS:
        with mock.patch.dict(os.environ, SNCD_PRECISION=precision):
            results[precision] = train_and_resume(directory / precision)
    return results


def flatten(values):
    return torch.cat([torch.as_tensor(value).flatten() for value in tree_leaves(values)])


@pytest.fixture(scope="module")
def results_by_rank(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-processes")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, __file__, directory],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=600,
    )
    results = [torch.load(directory / f"{rank}.pt") for rank in range(2)]
    assert results[0]["fp32"]["world_size"] == 2
    assert results[0]["fp32"]["state"]["prototypes.new"].any()  # Algorithm 1 ran
    return results


@pytest.fixture(scope="module")
def single_process_results(tmp_path_factory):
    return train_in_each_precision(tmp_path_factory.mktemp("one-process"))


def test_processes_stay_identical(results_by_rank):
    first, second = results_by_rank
    for precision in PRECISIONS:
        for output in OUTPUTS:
            torch.testing.assert_close(first[precision][output], second[precision][output], rtol=0, atol=0)


def test_processes_augment_independently(results_by_rank):
    first, second = (set(results["fp32"]["random_draws"]) for results in results_by_rank)
    assert len(first | second) == 4


def test_one_expired_deadline_stops_all_processes(results_by_rank):
    assert [results["fp32"]["completed_call_count"] for results in results_by_rank] == [1, 1]


@pytest.mark.parametrize("output", OUTPUTS)
def test_two_processes_equal_one_in_fp32(output, results_by_rank, single_process_results):
    actual = results_by_rank[0]["fp32"][output]
    torch.testing.assert_close(actual, single_process_results["fp32"][output], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("output", OUTPUTS)
def test_two_processes_equal_one_within_bf16_error(output, results_by_rank, single_process_results):
    exact, rounded = (flatten(single_process_results[precision][output]) for precision in PRECISIONS)
    # Two runs that round independently are about 1.4 times as far from each other as from the exact result.
    rounding_error = rounded.dist(exact).clamp(min=2**-7 * exact.norm())
    assert flatten(results_by_rank[0]["bf16"][output]).dist(rounded) < 1.5 * rounding_error


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    process_results = train_in_each_precision(output_directory)
    torch.save(process_results, output_directory / f"{get_rank_and_world_size()[0]}.pt")
    torch.distributed.destroy_process_group()
