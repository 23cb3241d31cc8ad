import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from helpers.training import TINY_CONFIG, assert_identical, create_task, get_losses, train_both_stages
from sncd_nb.base.configs import apply_overrides
from sncd_nb.base.errors import InputError, OutOfTime
from sncd_nb.trainer.checkpoints import Checkpointer, TrainingState
from sncd_nb.training import pretrain


@pytest.mark.parametrize("adam", [False, True])
def test_resumed_training_equals_uninterrupted_training(adam, tmp_path, each_precision, fake_device):
    task = create_task()
    config = apply_overrides(TINY_CONFIG, {"discovery.adam": adam, "discovery.epochs": 3})
    expired = Checkpointer(tmp_path, deadline=0)
    for stop in ("1 of pretraining", "1 of discovery", "2 of discovery"):
        with pytest.raises(OutOfTime, match=f"after epoch {stop}"):
            train_both_stages(task, config, checkpointer=expired)
    expected = train_both_stages(task, config)
    assert_identical(train_both_stages(task, config, checkpointer=expired), expected)  # trains the last epoch
    assert_identical(train_both_stages(task, config, checkpointer=expired), expected)  # only loads


def test_checkpoint_of_release_0_3_0_resumes(tmp_path, monkeypatch):
    """0.3.0 wrote the files, stopping after the first epoch of discovery. The losses are those of its resumed run."""
    monkeypatch.setenv("SNCD_PRECISION", "fp32")
    shutil.copytree(Path(__file__).parent / "checkpoints-0.3.0", tmp_path, dirs_exist_ok=True)
    config = apply_overrides(TINY_CONFIG, {"width": 1, "discovery.lr": 0.001})
    learner = train_both_stages(create_task(), config, checkpointer=Checkpointer(tmp_path), device="cpu")
    assert get_losses(learner) == pytest.approx([6.3434, 5.693], rel=0.01)


def is_saved(directory, epoch_count, is_last_epoch=False, deadline=float("inf")):
    model = torch.nn.Linear(4000, 1000)  # 16 MB: due every 3 seconds
    state = TrainingState("stage", model, torch.optim.SGD(model.parameters()), torch.amp.GradScaler(enabled=False))
    with suppress(OutOfTime):
        Checkpointer(directory, deadline).finish_epoch(state, [{"seconds": 1}] * epoch_count, is_last_epoch)
    return (directory / "stage.safetensors").exists()


def test_large_checkpoint_is_rate_limited(tmp_path):
    assert [epoch for epoch in range(1, 8) if is_saved(tmp_path / str(epoch), epoch)] == [3, 6]


@pytest.mark.parametrize("options", [{"is_last_epoch": True}, {"deadline": 0}], ids=str)
def test_checkpoint_is_saved_when_training_stops(tmp_path, options):
    assert is_saved(tmp_path, 1, **options)


def test_damaged_checkpoint_error_names_file(tmp_path):
    (tmp_path / "pretraining.safetensors").write_bytes(b"half a file")
    with pytest.raises(InputError, match="pretraining.safetensors"):
        pretrain(create_task(), TINY_CONFIG, checkpointer=Checkpointer(tmp_path))
