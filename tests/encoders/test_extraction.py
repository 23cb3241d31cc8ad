import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from helpers.fake_encoders import install_fake_encoders
from helpers.synthetic import write_class_directories
from sncd_nb.base.configs import FrozenConfig
from sncd_nb.encoders.extraction import shard_embedding
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.io.sources import load_unlabeled_images
from sncd_nb.trainer.device import CPU

TEXTS = ["red", "green", "blue", "red"]


@pytest.fixture
def input_counts(monkeypatch):
    return install_fake_encoders(monkeypatch)


@pytest.fixture
def directory(tmp_path):
    return write_class_directories(tmp_path / "images", {"blue": 4, "red": 4})


def encode_directory(directory):
    return TimmImageEncoder(FrozenConfig(image_size=112), "cpu").encode_images(load_unlabeled_images(directory))


def test_renamed_files_are_not_encoded_again(directory, input_counts):
    expected, _ = encode_directory(directory)
    actual, _ = encode_directory(directory.rename(directory.with_name("renamed")))
    assert actual.equal(expected)
    assert input_counts["image_encoder"] == 8


def test_changed_file_is_encoded_again(directory, input_counts):
    encode_directory(directory)
    write_class_directories(directory.with_name("other"), {"green": 1})
    shutil.copy(directory.with_name("other") / "green" / "0.png", directory / "red" / "0.png")
    encode_directory(directory)
    assert input_counts["image_encoder"] == 9


def test_duplicate_files_are_encoded_once(directory, input_counts):
    shutil.copy(directory / "blue" / "0.png", directory / "red" / "4.png")
    features, _ = encode_directory(directory)
    assert features[0].equal(features[8])
    assert input_counts["image_encoder"] == 8


def test_every_copy_of_an_unreadable_file_is_reported(directory, input_counts):
    expected, _ = encode_directory(directory)
    for name in ("blue/1.png", "red/2.png"):
        (directory / name).write_bytes(b"not an image")
    features, failures = encode_directory(directory)
    assert sorted(failures) == [1, 6]
    assert features.equal(expected[[0, 2, 3, 4, 5, 7]])


def test_interrupted_extraction_resumes(directory, input_counts, monkeypatch):
    encode_batch = TimmImageEncoder.encode_image_batch

    def interrupt_second_batch(self, pixels):
        if input_counts["image_encoder"]:
            raise KeyboardInterrupt
        return encode_batch(self, pixels)

    monkeypatch.setattr("sncd_nb.encoders.extraction._choose_batch_size", lambda device, image_size: 3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TimmImageEncoder, "encode_image_batch", interrupt_second_batch)
        encode_directory(directory)
    encode_directory(directory)
    assert input_counts["image_encoder"] == 8


def test_only_new_texts_are_encoded(input_counts):
    VisionLanguageModel(device="cpu").encode_texts(TEXTS)
    embeddings = VisionLanguageModel(device="cpu").encode_texts(["gold", *TEXTS])
    assert embeddings[1].equal(embeddings[4])
    assert input_counts["text_tower"] == 4


def test_sharding_without_launcher_encodes_everything(directory, input_counts):
    with shard_embedding(CPU):
        features, _ = encode_directory(directory)
    assert len(features) == input_counts["image_encoder"] == 8


@pytest.mark.slow
def test_two_processes_each_encode_one_shard_and_receive_everything(directory, input_counts, tmp_path):
    (directory / "blue" / "1.png").write_bytes(b"not an image")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "OMP_NUM_THREADS": "1"}
    subprocess.run([*command, "--nproc-per-node=2", __file__, directory], env=environment, check=True, timeout=600)

    features, failures = encode_directory(directory)
    text_embeddings = VisionLanguageModel(device="cpu").encode_texts(TEXTS)
    outputs = [torch.load(tmp_path / f"rank-{rank}.pt") for rank in range(2)]
    for output in outputs:
        torch.testing.assert_close(output["features"], features, atol=1e-3, rtol=0)
        torch.testing.assert_close(output["text_embeddings"], text_embeddings, atol=1e-3, rtol=0)
        assert output["failures"] == failures
    assert [output["input_counts"] for output in outputs] == [
        {"image_encoder": 4, "text_tower": 2},
        {"image_encoder": 3, "text_tower": 1},
    ]


def run_worker(directory):
    """One process under torchrun, with a cache of its own, as on a second machine."""
    rank = os.environ["RANK"]
    os.environ["SNCD_CACHE"] = str(directory.with_name(f"cache-{rank}"))
    input_counts = install_fake_encoders(pytest.MonkeyPatch())
    with shard_embedding(CPU):
        features, failures = encode_directory(directory)
        text_embeddings = VisionLanguageModel(device="cpu").encode_texts(TEXTS)
    output = {"features": features, "failures": failures, "text_embeddings": text_embeddings}
    torch.save(output | {"input_counts": dict(input_counts)}, directory.with_name(f"rank-{rank}.pt"))


if __name__ == "__main__":
    run_worker(Path(sys.argv[1]))
