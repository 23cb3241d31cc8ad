import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from helpers.training import (
    SHORT_SCHEDULE,
    TINY_CONFIG,
    assert_identical,
    create_task,
    create_untrained_model,
    create_word_vectors,
    get_losses,
)
from sncd_nb.base.configs import ScheduleConfig, apply_overrides
from sncd_nb.base.errors import InputError, OutOfTime
from sncd_nb.data import Task
from sncd_nb.trainer.augmentation import MultiCrop
from sncd_nb.trainer.batches import BatchLoader
from sncd_nb.trainer.checkpoints import Checkpointer, load_tensors
from sncd_nb.trainer.loop import Trainer
from sncd_nb.training import Learner, Sncd, Supervised, create_optimizer, fit, pretrain, train

TASK = create_task()
WORD_VECTORS = create_word_vectors(TASK)
# Operators that read a value back to the host, have a data-dependent shape, or copy from host memory.
UNCAPTURABLE_OPERATORS = {
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "bincount",
    "_unique2",
    "equal",
    "lift_fresh",
}


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        is_indexing = "index" in function.__name__ and isinstance(args[1], list | tuple)
        if is_indexing and any(index is not None and index.dtype == torch.bool for index in args[1]):
            self.names.add("masked_select")
        return function(*args, **(kwargs or {}))


def use_images_as_views(images, indices):
    return [images[None]]


def test_whole_step_uses_only_capturable_operators():
    learner = Sncd(create_untrained_model(), WORD_VECTORS, TINY_CONFIG)
    loader = BatchLoader(TASK, SHORT_SCHEDULE, "cpu")
    trainer = Trainer(learner, create_optimizer(learner, SHORT_SCHEDULE), loader, MultiCrop(TINY_CONFIG))
    batch, *_ = loader
    with OperatorRecorder() as recorder:
        trainer.backward(trainer.compute_loss(batch))
        trainer.update_parameters()
    assert {"rand", "convolution_backward", "_fused_sgd_"} <= recorder.names
    assert not recorder.names & UNCAPTURABLE_OPERATORS


def test_augmentation_and_losses_compile_as_one_graph(monkeypatch):
    graphs = []
    compile_function = torch.compile

    def record_graph(graph, example_inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch,
        "compile",
        lambda function, dynamic, options: compile_function(function, dynamic=dynamic, backend=record_graph),
    )
    torch.compiler.reset()
    compiled = train(create_untrained_model(), TASK, WORD_VECTORS, replace(TINY_CONFIG, compile=True), device="cpu")
    eager = train(create_untrained_model(), TASK, WORD_VECTORS, TINY_CONFIG, device="cpu")
    assert len(graphs) == 1  # no graph break, and no recompilation in the second epoch
    assert {torch.rand, torch.conv2d} <= {node.target for node in graphs[0].graph.nodes}
    assert get_losses(compiled) == get_losses(eager)


def test_history_holds_mean_of_each_epoch():
    class StepCounter(Learner):
        step_count = 0

        def compute_losses(self, features, batch):
            self.step_count += 1
            return {"loss": features.square().mean(), "step": torch.tensor(float(self.step_count))}

    learner = StepCounter(nn.Linear(3, 1), 1)
    fit(
        learner,
        Task(torch.ones(6, 3), torch.arange(6), [], []),
        use_images_as_views,
        ScheduleConfig(2, 2, 0.01),
        device="cpu",
    )
    assert [row["step"] for row in learner.history] == [2, 5]


def test_divergence_raises_before_saving(tmp_path, each_precision):
    config = apply_overrides(TINY_CONFIG, {"pretraining.lr": 1e30})
    with pytest.raises(InputError, match="Lower the learning rate"):
        pretrain(create_task(32), config, checkpointer=Checkpointer(tmp_path))
    assert not list(tmp_path.iterdir())


def test_out_of_memory_error_names_batch_size():
    def exhaust_memory(images, indices):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(InputError, match="out of memory at batch size 8"):
        fit(create_untrained_model(), TASK, exhaust_memory, SHORT_SCHEDULE)


def test_each_fit_reads_precision_and_restores_it(monkeypatch):
    dtypes = []

    class DtypeProbe(Supervised):
        def compute_losses(self, features, batch):
            dtypes.append((features @ features.mT).dtype)
            return super().compute_losses(features, batch)

    learner = DtypeProbe(nn.Flatten(), 3 * 8 * 8, 3)
    for precision in ("bf16", "fp32", "fp16"):
        monkeypatch.setenv("SNCD_PRECISION", precision)
        fit(learner, create_task(4, 0), MultiCrop(TINY_CONFIG, pretraining=True), replace(SHORT_SCHEDULE, epochs=1))
    assert dtypes == [torch.bfloat16, torch.float32, torch.float16]
    assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32


def test_fit_is_independent_of_callers_accelerator(monkeypatch):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, PartialState

    for state in (AcceleratorState, PartialState):
        monkeypatch.setattr(state, "_shared_state", {})
    monkeypatch.setenv("SNCD_PRECISION", "fp32")
    expected = pretrain(TASK, TINY_CONFIG, device="cpu")
    assert not PartialState._shared_state
    accelerator = Accelerator(mixed_precision="bf16", cpu=True)
    assert_identical(pretrain(TASK, TINY_CONFIG, device="cpu"), expected)
    assert accelerator.mixed_precision == "bf16"


def test_fp16_overflow_skips_step_and_keeps_lowered_scale(tmp_path, monkeypatch):
    class FirstEpochOverflow(Learner):
        def compute_losses(self, features, batch):
            weight = self.encoder.weight.clone()
            if not self.history:
                weight.register_hook(lambda gradient: gradient * math.inf)
            return {"loss": weight.sum()}

    monkeypatch.setenv("SNCD_PRECISION", "fp16")
    learner = FirstEpochOverflow(nn.Linear(3, 1, bias=False), 1)
    initial_weight = learner.encoder.weight.detach().clone()
    task = Task(torch.ones(2, 3), torch.arange(2), [], [])
    schedule = ScheduleConfig(2, 2, lr=0.5, final_lr=0.5)
    with pytest.raises(OutOfTime):
        fit(learner, task, use_images_as_views, schedule, checkpointer=Checkpointer(tmp_path, deadline=0))
    fit(learner, task, use_images_as_views, schedule, checkpointer=Checkpointer(tmp_path))
    torch.testing.assert_close(learner.encoder.weight.detach().cpu(), initial_weight - 0.5)
    _, metadata = load_tensors(tmp_path / "training.safetensors")
    assert metadata["scaler"]["scale"] == 2**15
