import numpy as np
import pytest
from PIL import Image

from sncd_nb.io.sources import load_unlabeled_images


@pytest.fixture(autouse=True)
def use_fp32_and_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SNCD_PRECISION", "fp32")
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def pil_images():
    """Three distinct images that are wider than high, so that a crop differs from a resize."""
    generator = np.random.default_rng(0)
    return [Image.fromarray(generator.integers(0, 256, (4, 6, 3), np.uint8)).resize((96, 64)) for _ in range(3)]


@pytest.fixture
def images(pil_images):
    return load_unlabeled_images(pil_images)
