import pytest

from helpers.benchmarks import write_cifar_directory
from helpers.fake_encoders import install_fake_encoders


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_cifar_directory(tmp_path_factory.mktemp("colors"))


@pytest.fixture(autouse=True)
def encoder_calls(monkeypatch, tmp_path):
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))
    return install_fake_encoders(monkeypatch)
