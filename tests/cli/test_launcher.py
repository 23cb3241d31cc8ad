"""`sncd discover` under torchrun. This file is also the script that each process runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.fake_encoders import install_fake_encoders
from helpers.runs import build_discover_arguments
from sncd_nb import discover, load
from sncd_nb.cli import main


@pytest.mark.slow
def test_discover_in_two_processes_equals_one(synthetic_dataset):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = build_discover_arguments(**synthetic_dataset.options)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*launcher, "--nproc-per-node=2", __file__, *arguments], env=environment, check=True, timeout=600)
    actual = load(synthetic_dataset.run_directory).predictions
    expected = discover(**synthetic_dataset.options | {"out": None}).predictions
    assert list(actual.path) == list(expected.path)
    assert list(actual.name) == list(expected.name)


if __name__ == "__main__":
    install_fake_encoders(pytest.MonkeyPatch())
    sys.exit(main(sys.argv[1:]))
