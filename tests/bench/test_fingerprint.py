import subprocess
import sys

import pytest
import torch

from sncd_nb.bench.fingerprint import compute_code_fingerprint

SOURCE = """
import torch
from sncd_nb.training import Sncd

WEIGHT = 0.1

@torch.no_grad()
def compute_penalty(features, power=2):
    return sum(row.pow(power).sum() for row in features)

class Custom(Sncd):
    margin = 3.5

    def compute_losses(self, features, batch):
        assert "loss" in {"loss", "mi", "cluster"}
        return {"loss": super().compute_losses(features, batch)["loss"] + WEIGHT * compute_penalty(features)}
"""


def fingerprint_source(source):
    """Like a notebook cell, the code has no file."""
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    return compute_code_fingerprint(namespace["Custom"])


@pytest.mark.parametrize(
    "old, new",
    [("0.1", "0.2"), ("power=2", "power=1"), (".sum() for", ".mean() for"), ("3.5", "4.5"), ("+ WEIGHT", "- WEIGHT")],
)
def test_fingerprint_detects_edit(old, new):
    assert fingerprint_source(SOURCE.replace(old, new)) != fingerprint_source(SOURCE)


def test_fingerprint_ignores_comments_and_line_numbers():
    assert fingerprint_source("# a comment\n\n" + SOURCE) == fingerprint_source(SOURCE)


def test_fingerprint_detects_changed_weights():
    module = torch.nn.Linear(2, 2)
    original = compute_code_fingerprint(module)
    module.weight.data[0, 0] += 1
    assert compute_code_fingerprint(module) != original


@pytest.mark.slow
def test_fingerprint_is_equal_in_another_process():
    report = "from sncd_nb.bench.fingerprint import *\nprint(compute_code_fingerprint(Custom))"
    output = subprocess.check_output([sys.executable, "-c", SOURCE + report], text=True)
    assert output.strip() == fingerprint_source(SOURCE)
