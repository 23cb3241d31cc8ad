from dataclasses import replace

import pytest
import torch

from helpers.runs import is_all_correct
from helpers.synthetic import create_swatch
from helpers.training import TINY_CONFIG, assert_finite_and_normalized, create_task, train_both_stages
from sncd_nb.base.configs import apply_overrides
from sncd_nb.base.errors import InputError
from sncd_nb.trainer.device import CPU, Precision, seeded, select_device, select_precision


def mock_two_gpus(monkeypatch, capability):
    monkeypatch.delenv("SNCD_PRECISION", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Mock GPU")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)


@pytest.mark.parametrize("requested", ["gpu", "", "meta", "cuda:x", 0])
def test_select_device_rejects_invalid_name(requested):
    with pytest.raises(InputError, match="device must be cpu, cuda"):
        select_device(requested)


@pytest.mark.parametrize("requested", ["cuda:99", "mps:9"])
def test_select_device_rejects_absent_device(requested):
    with pytest.raises(InputError, match=f"Cannot use {requested}"):
        select_device(requested)


def test_select_device_follows_local_rank(monkeypatch):
    mock_two_gpus(monkeypatch, (9, 0))
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [str(select_device(name)) for name in (None, "cuda", "cuda:0", "cpu")] == [
        "cuda:1",
        "cuda:1",
        "cuda:0",
        "cpu",
    ]


def test_unsupported_gpu_falls_back_to_cpu_with_warning(monkeypatch):
    mock_two_gpus(monkeypatch, (7, 0))
    with pytest.warns(UserWarning, match="Mock GPU has compute capability 7.0.* 7.5 or higher"):
        assert select_device() == CPU


def test_requested_unsupported_gpu_is_rejected(monkeypatch):
    mock_two_gpus(monkeypatch, (6, 0))
    with pytest.raises(InputError, match="compute capability 6.0"):
        select_device("cuda")


@pytest.mark.parametrize("capability, expected", [((7, 5), Precision.FP16), ((9, 0), Precision.BF16)])
def test_gpu_precision_follows_compute_capability(capability, expected, monkeypatch):
    mock_two_gpus(monkeypatch, capability)
    assert select_precision("cuda") is expected


def test_invalid_precision_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("SNCD_PRECISION", "half")
    with pytest.raises(InputError, match="SNCD_PRECISION.*'half'"):
        select_precision()


def test_seeded_draws_depend_on_all_keys():
    draws = []
    for keys in [(0, 1), (0, 1), (1, 0)]:
        with seeded(*keys):
            draws.append(torch.rand(3).tolist())
    assert draws[0] == draws[1] != draws[2]


def test_cpu_training_does_not_initialize_gpu(monkeypatch):
    def fail(*args, **kwargs):
        pytest.fail("A GPU function was called.")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", fail)
    monkeypatch.setattr("sncd_nb.trainer.device._detect_device_type", fail)
    for name in ("_lazy_init", "_lazy_call"):
        monkeypatch.setattr(torch.cuda.random, name, fail)
    task = create_task()
    learner = train_both_stages(task, apply_overrides(TINY_CONFIG, {"discovery.adam": True}), device="cpu")
    assert_finite_and_normalized(learner, task)


def test_mps_memory_format_keeps_batch_norm_inputs_contiguous(monkeypatch):
    """On MPS, batch norm has wrong gradients for channels-last inputs, which channels-last images could cause."""
    monkeypatch.setattr(torch, "channels_last", torch.contiguous_format)  # what `move_model` selects there
    task = create_task()
    channels_last_images = task.images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    is_contiguous = set()

    def record_format(module, inputs):
        if isinstance(module, torch.nn.BatchNorm2d) and module.training:
            is_contiguous.add(inputs[0].is_contiguous())

    with torch.nn.modules.module.register_module_forward_pre_hook(record_format):
        train_both_stages(replace(task, images=channels_last_images))
    assert is_contiguous == {True}


@pytest.mark.parametrize("pipeline", ["vision", "words", "paper"])
def test_discover_and_predict_run_on_second_device(pipeline, synthetic_dataset, each_precision, fake_device):
    from sncd_nb import discover, load

    random_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()
    options = synthetic_dataset.paper_options if pipeline == "paper" else {"namer": pipeline}
    result = discover(**synthetic_dataset.options, **options)
    predictions = load(synthetic_dataset.run_directory).predict([create_swatch("red", 99)])
    assert len(result.predictions) == 36
    assert predictions.confidence.between(0, 1).all()
    assert pipeline == "paper" or is_all_correct(result)
    assert torch.equal(random_state, torch.get_rng_state())
    assert torch.get_num_threads() == thread_count
