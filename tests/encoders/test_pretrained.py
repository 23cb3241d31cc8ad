import hashlib

import pytest

from sncd_nb.base.configs import FrozenConfig
from sncd_nb.base.errors import InputError
from sncd_nb.encoders.hub import PINNED_REVISIONS
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.pretrained import PretrainedModel
from sncd_nb.encoders.text_encoder import create_text_encoders
from sncd_nb.encoders.vision_language import VisionLanguageModel


def test_default_models_are_pinned_without_hub_access(monkeypatch):
    monkeypatch.delattr("sncd_nb.encoders.pretrained.download_model")
    models = [TimmImageEncoder(FrozenConfig()), VisionLanguageModel(), *create_text_encoders()]
    assert {model.location: model.revision for model in models} == PINNED_REVISIONS


def test_recorded_revision_overrides_pinned_one():
    assert VisionLanguageModel(revision="a" * 40).revision == "a" * 40


@pytest.mark.parametrize("prefix", ["", "hf_hub:", "hf-hub:"])
def test_hub_name_accepts_timm_prefix_and_revision(prefix):
    model = TimmImageEncoder(FrozenConfig(f"{prefix}timm/resnet18.a1_in1k@{'a' * 40}"))
    assert (model.location, model.revision) == ("timm/resnet18.a1_in1k", "a" * 40)


def test_directory_revision_is_hash_that_stored_runs_recorded(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    assert PretrainedModel(str(tmp_path)).revision == hashlib.sha256(b"weights").hexdigest()[:40]


@pytest.mark.parametrize("file_name", ["model.safetensors", "pytorch_model.bin", "model.pth"])
def test_changed_weights_are_refused(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(b"weights")
    revision = PretrainedModel(str(tmp_path)).revision
    (tmp_path / file_name).write_bytes(b"other weights")
    with pytest.raises(InputError, match="changed after the run"):
        _ = PretrainedModel(str(tmp_path), revision=revision).revision
