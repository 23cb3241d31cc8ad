"""Fixtures that every test can use. Heavy imports stay inside them, so that collecting a light test is quick."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def session_directory(tmp_path_factory):
    """A temporary directory that all xdist workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(session_directory):
    """Tests share one embedding cache with each other and none with the user, and download no data set."""
    os.environ["SNCD_CACHE"] = str(session_directory / "cache")
    os.environ["SNCD_PHOTOS"] = "fashion"


@pytest.fixture(scope="session")
def wheel_directory(session_directory):
    """A directory with the built wheel installed in it, and the command in its bin/. Put it on PYTHONPATH."""
    build_directory = session_directory / "dist"
    install_directory = session_directory / "wheel"
    with FileLock(session_directory / "wheel.lock"):
        if not install_directory.exists():
            build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", build_directory, ROOT]
            subprocess.run(build, check=True)
            install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index"]
            subprocess.run([*install, "--target", install_directory, *build_directory.glob("*.whl")], check=True)
    return install_directory


@pytest.fixture(params=["fp32", "bf16"])
def each_precision(request, monkeypatch):
    """Runs a test in both precisions. Keep it small: bf16 is slow on a CPU without bf16 units."""
    monkeypatch.setenv("SNCD_PRECISION", request.param)
    return request.param


@pytest.fixture
def fake_device():
    """Makes a fake GPU the default device of this thread. A tensor left on the wrong device raises an error."""
    from helpers.fake_device import FAKE_DEVICE, FakeDevice

    with FakeDevice():
        yield FAKE_DEVICE


@pytest.fixture
def set_thread_count():
    """`torch.set_num_threads`, undone after the test."""
    import torch

    original_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(original_count)


@pytest.fixture(scope="session")
def shared_data():
    """Third-party test data that lies beside the checkout and is never committed."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("../shared/data is absent")
    return directory


@dataclass(frozen=True)
class SyntheticDataset:
    labeled_directory: Path
    unlabeled_directory: Path
    run_directory: Path
    options: dict  # keywords of `discover`
    paper_options: dict  # further keywords that select a tiny paper recipe
    encoder_calls: Counter  # the number of inputs that each fake encoder has received


@pytest.fixture
def synthetic_dataset(tmp_path, monkeypatch):
    """Class directories of known and novel colors in the working directory, fake encoders and an empty cache."""
    from helpers import synthetic
    from helpers.fake_encoders import install_fake_encoders

    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    labeled = synthetic.write_class_directories(tmp_path / "known", dict.fromkeys(synthetic.KNOWN_NAMES, 4))
    unlabeled = synthetic.write_class_directories(tmp_path / "new", dict.fromkeys(synthetic.NOVEL_NAMES, 12))
    vectors = synthetic.write_word_vectors(tmp_path / "vectors.txt")
    return SyntheticDataset(
        labeled_directory=labeled,
        unlabeled_directory=unlabeled,
        run_directory=tmp_path / "run",
        options={"labeled": labeled, "unlabeled": unlabeled, "names": "red,green,blue", "out": tmp_path / "run"},
        paper_options={"recipe": "paper", "preset": "demo", "settings": synthetic.TINY_SETTINGS, "vectors": vectors},
        encoder_calls=install_fake_encoders(monkeypatch),
    )


@pytest.fixture(params=["command line", "python"])
def run_discover(request, synthetic_dataset, capsys):
    """`discover` on the synthetic data set, through each interface. The command's error message is raised."""
    from helpers.runs import build_discover_arguments
    from sncd_nb import InputError, OutOfTime, discover, load
    from sncd_nb.cli import main

    def run_in_python(**overrides):
        return discover(**synthetic_dataset.options | overrides)

    def run_command(**overrides):
        options = synthetic_dataset.options | overrides
        status = main(build_discover_arguments(**options))
        if status:
            error_type = {2: InputError, 75: OutOfTime}[status]
            raise error_type(capsys.readouterr().err.split("sncd: ", 1)[1].strip())
        return load(options["out"])

    return run_in_python if request.param == "python" else run_command
