import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

from helpers.training import SHORT_SCHEDULE, StreamedImages, assert_identical, create_task, train_both_stages
from sncd_nb.trainer.batches import BatchLoader, extract_features, load_images
from sncd_nb.trainer.device import CPU


def load_index_batches(labeled_count, unlabeled_count, unlabeled_share=0.0):
    task = replace(create_task(labeled_count, unlabeled_count), images=torch.arange(labeled_count + unlabeled_count))
    return list(BatchLoader(task, replace(SHORT_SCHEDULE, unlabeled_share=unlabeled_share, min_steps=30), "cpu"))


@pytest.mark.parametrize(
    "labeled_count, unlabeled_count, share, expected", [(30, 10, 0, 2), (99, 1, 0, 1), (3, 97, 0.5, 4)]
)
def test_batches_have_fixed_composition(labeled_count, unlabeled_count, share, expected):
    batches = load_index_batches(labeled_count, unlabeled_count, share)
    assert len(batches) == 30
    for batch in batches:
        assert (batch.indices >= labeled_count).tolist() == [False] * (8 - expected) + [True] * expected


def test_batch_images_and_labels_match_indices():
    for batch in load_index_batches(30, 10):
        assert torch.equal(batch.images, batch.indices)
        assert torch.equal(batch.labels, batch.indices[:6] % 3)


def test_epoch_covers_every_sample():
    assert len(torch.cat([batch.indices for batch in load_index_batches(3, 97, 0.5)]).unique()) == 100


def test_prefetching_keeps_order():
    batches = load_images(StreamedImages(torch.arange(99) ** 2), torch.arange(99).split(2), CPU)
    assert torch.cat(list(batches)).tolist() == [index**2 for index in range(99)]


def test_streamed_training_equals_in_memory_training(each_precision):
    task = create_task()
    assert_identical(train_both_stages(replace(task, images=StreamedImages(task.images))), train_both_stages(task))


@pytest.mark.slow
def test_streaming_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import dataclasses, multiprocessing, sys
multiprocessing.set_start_method("spawn")
sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
from helpers.training import StreamedImages, create_task, train_both_stages
task = create_task()
print(len(train_both_stages(dataclasses.replace(task, images=StreamedImages(task.images))).history))
""")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=300).split() == ["2"]


def test_reader_error_propagates_unchanged():
    with pytest.raises(IndexError, match="out of bounds"):
        extract_features(nn.Identity(), StreamedImages(torch.zeros(3, 2)), torch.tensor([3]))


def test_extract_features_uses_evaluation_mode_temporarily():
    encoder = nn.Dropout(0.5).train()
    assert torch.equal(extract_features(encoder, torch.ones(300, 2)), torch.ones(300, 2))
    assert encoder.training
