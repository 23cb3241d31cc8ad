"""The default models, against stored outputs of release 0.3.0 and against their libraries' own pipelines."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sncd_nb.base.configs import FrozenConfig
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.int8 import is_int8_supported
from sncd_nb.encoders.prompts import encode_class_names
from sncd_nb.encoders.text_encoder import compute_text_views
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.encoders.vocabulary import encode_words, find_synonyms, load_default_vocabulary
from sncd_nb.io.sources import load_unlabeled_images

pytestmark = pytest.mark.slow

PHOTO_DIRECTORY = str(files("sncd_nb") / "assets" / "photos")
GOLDEN_TEXTS = ["A photo of a T-shirt/top.", 'speed limit (30km/h),  "wet"', "crème brûlée", "", "word " * 100]


@pytest.fixture(scope="module")
def golden():
    """Outputs of release 0.3.0 on the shipped photos, computed in fp32 and stored in fp16."""
    with np.load(Path(__file__).with_name("golden_0.3.0.npz")) as arrays:
        return {key: torch.from_numpy(array).float() for key, array in arrays.items()}


@pytest.fixture(scope="module")
def photos():
    return load_unlabeled_images(PHOTO_DIRECTORY)


@pytest.fixture(scope="module")
def siglip():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SNCD_PRECISION", "fp32")
        return VisionLanguageModel(device="cpu")


def assert_equal_in_fp16(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize(
    "key, config",
    [
        ("dinov2_112", FrozenConfig()),
        ("dinov2_154", FrozenConfig(image_size=154)),
        ("dinov2_154_plain", FrozenConfig(image_size=154, lanczos=False, centred=False)),
        ("resnet18_64", FrozenConfig("resnet18.a1_in1k", image_size=64)),
        ("resnet18_64", FrozenConfig("timm/resnet18.a1_in1k", image_size=64)),
        ("resnet18_64", FrozenConfig("hf_hub:timm/resnet18.a1_in1k", image_size=64)),
    ],
)
def test_image_features_match_golden_outputs(golden, photos, key, config):
    features, _ = TimmImageEncoder(config, "cpu").encode_images(photos)
    assert_equal_in_fp16(features, golden[key])


def test_siglip_image_embeddings_match_golden_outputs(golden, photos, siglip):
    assert_equal_in_fp16(siglip.encode_images(photos), golden["siglip_images"])


def test_siglip_text_embeddings_match_golden_outputs(golden, siglip):
    assert_equal_in_fp16(siglip.encode_texts(GOLDEN_TEXTS), golden["siglip_texts"])


def test_siglip_logit_parameters_match_golden_outputs(golden, siglip):
    assert [siglip.logit_scale, siglip.logit_bias] == pytest.approx(golden["siglip_scale_and_bias"].tolist())


def test_prompt_ensemble_matches_golden_outputs(golden, siglip):
    embeddings = encode_class_names(siglip.encode_texts, ["maple_tree", "Cat"], "a photo", {"Cat": "a small pet"})
    assert_equal_in_fp16(embeddings, golden["siglip_class_names"])


def test_text_views_match_golden_outputs(golden):
    assert_equal_in_fp16(torch.stack(compute_text_views(["maple_tree"])), golden["text_views"])


@pytest.mark.skipif(not is_int8_supported(torch.device("cpu")), reason="int8 needs an x86 CPU")
def test_int8_embeddings_stay_close_to_golden_outputs(golden, photos, monkeypatch):
    monkeypatch.delenv("SNCD_PRECISION")
    model = VisionLanguageModel(device="cpu")
    embeddings = {
        "dinov2_112": TimmImageEncoder(FrozenConfig(), "cpu").encode_images(photos)[0],
        "siglip_images": model.encode_images(photos),
        "siglip_texts": model.encode_texts(GOLDEN_TEXTS),
    }
    for key, actual in embeddings.items():
        expected = golden[key]
        similarities = F.cosine_similarity(actual - actual.mean(0), expected - expected.mean(0))
        assert 0.98 < similarities.min() < 0.99999, key


def test_siglip_logits_match_its_own_processor(photos, siglip):
    from transformers import AutoModel, AutoProcessor

    texts = ["A photo of a cat.", "a photo of a maple tree."]
    image = photos.open_image(0, 10_000)
    inputs = AutoProcessor.from_pretrained(siglip.directory)(
        text=texts, images=image, padding="max_length", return_tensors="pt"
    )
    with torch.no_grad():
        expected = AutoModel.from_pretrained(siglip.directory)(**inputs).logits_per_image
    actual = siglip.compute_logits(siglip.encode_images(load_unlabeled_images([image])), siglip.encode_texts(texts))
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0)


def test_shipped_vocabulary_matches_pinned_model(siglip):
    words, embeddings = load_default_vocabulary()
    indices = list(range(0, len(words), len(words) // 4))
    similarities = encode_words(siglip, [words[index] for index in indices]) @ embeddings.T
    assert similarities.argmax(1).tolist() == indices
    assert similarities.amax(1).min() > 0.98


def test_find_synonyms_separates_related_classes(siglip):
    names = ["sofa", "frog", "couch", "toad", "early blight", "late blight"]
    assert find_synonyms(siglip, names) == [("sofa", "couch")]


def test_full_cache_hit_imports_no_model_library(photos, siglip):
    photo_path = str(Path(PHOTO_DIRECTORY, photos.ids[0]))
    photo = load_unlabeled_images([photo_path])
    TimmImageEncoder(FrozenConfig(), "cpu").encode_images(photo)
    siglip.compute_logits(siglip.encode_images(photo), siglip.encode_texts(["a cat"]))
    script = f"""
import sys
from sncd_nb.base.configs import FrozenConfig
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.io.sources import load_unlabeled_images

photo = load_unlabeled_images([{photo_path!r}])
TimmImageEncoder(FrozenConfig(), "cpu").encode_images(photo)
model = VisionLanguageModel(device="cpu")
model.compute_logits(model.encode_images(photo), model.encode_texts(["a cat"]))
print(sorted({{"timm", "transformers", "torchvision"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
